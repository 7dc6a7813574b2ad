"""The kubeconfig's `oidc` auth-provider. Renewed tokens are kept in memory only."""

import base64
import json
import ssl
import time
from typing import Any

import httpx

from korvid.k8s.errors import SignInNeeded
from korvid.k8s.kubeconfig import material
from korvid.k8s.tls import trusting

_EARLY_SECONDS = 10


async def id_token(settings: dict[str, Any]) -> tuple[str, float]:
    """A token and when to renew it. The settings are updated with what the issuer sends."""
    if _expiry(settings.get("id-token", "")) <= time.time():
        if not settings.get("refresh-token"):
            raise SignInNeeded(
                "authentication expired: the kubeconfig has no OIDC refresh-token; sign in, then `:login`"
            )
        try:
            await _renew(settings)
        except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, KeyError, TypeError, ValueError) as error:
            why = (
                f"it answered {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else repr(error)
            )
            raise SignInNeeded(
                f"authentication expired: the OIDC issuer gave no token ({why}); sign in, then `:login`"
            ) from None
    return settings["id-token"], max(_expiry(settings["id-token"]), time.time() + _EARLY_SECONDS)


async def _renew(settings: dict[str, Any]) -> None:
    async with httpx.AsyncClient(
        verify=trusting(material(settings, "idp-certificate-authority")), timeout=15
    ) as client:
        issuer = await client.get(settings["idp-issuer-url"].rstrip("/") + "/.well-known/openid-configuration")
        endpoint = issuer.raise_for_status().json()["token_endpoint"]
        form = {"grant_type": "refresh_token", "refresh_token": settings["refresh-token"]}
        name, secret = settings["client-id"], settings.get("client-secret") or ""
        # Issuers differ in where they want the client's identity.
        reply = await client.post(endpoint, data=form, auth=(name, secret))
        if reply.is_client_error:
            reply = await client.post(endpoint, data=form | {"client_id": name, "client_secret": secret})
        tokens = reply.raise_for_status().json()
    settings["id-token"] = tokens["id_token"]
    settings["refresh-token"] = tokens.get("refresh_token") or settings["refresh-token"]


def _expiry(token: str) -> float:
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"]) - _EARLY_SECONDS
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        return 0
