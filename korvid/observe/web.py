"""HTTP to servers other than the cluster: the one place that decides whom to trust and which addresses are valid."""

import ssl
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from korvid.errors import KorvidError
from korvid.k8s.tls import trusting

if TYPE_CHECKING:
    import httpx


class SetupError(KorvidError):
    pass


def endpoint(url: str) -> SplitResult:
    """A server's address. A message never repeats it, as it may hold a password."""
    try:
        parts = urlsplit(url.strip().rstrip("/"))
        valid = bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.scheme not in ("http", "https") or not url.strip().isprintable() or " " in url.strip():
        raise SetupError("expected an address that starts with http:// or https://")
    if "@" in parts.netloc:
        raise SetupError("it must not hold a username or password")
    if parts.query or parts.fragment:
        raise SetupError("it must not have a ? or # part")
    return parts


def header_safe(value: str) -> bool:
    return value.isascii() and value.isprintable()


def http_options(ca_bundle: str) -> dict[str, Any]:
    """For a client that trusts the system's authorities and the bundle's. Slow: call it in a thread."""
    tls = trusting(b"")
    try:
        if ca_bundle:
            tls.load_verify_locations(cadata=Path(ca_bundle).expanduser().read_text("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        raise SetupError(f"network.ca_bundle: {ca_bundle} holds no PEM certificate") from None
    except OSError as error:
        raise SetupError(f"network.ca_bundle: cannot read {ca_bundle}: {error.strerror}") from None
    # What is meant for this machine must not leave it through a proxy.
    direct = dict.fromkeys(["all://localhost", "all://127.0.0.1", "all://[::1]", "all://0.0.0.0"])
    return {"verify": tls, "mounts": direct, "timeout": None, "headers": {"User-Agent": "korvid"}}


def http_client(ca_bundle: str) -> "httpx.AsyncClient":
    """It follows no redirect. Slow: call it in a thread."""
    import httpx

    try:
        return httpx.AsyncClient(**http_options(ca_bundle))
    except (ImportError, ValueError, httpx.InvalidURL):
        raise SetupError("HTTP_PROXY, HTTPS_PROXY and ALL_PROXY must name an http:// or https:// proxy") from None


def why_unreachable(error: BaseException) -> str:
    """The root of a failed connection, which httpx wraps in errors that say less."""
    while inner := (error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__):
        if isinstance(error, OSError) and error.errno:
            break
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); network.ca_bundle adds an authority"
    return getattr(error, "strerror", None) or str(error) or "the connection closed"
