"""Who korvid is to the server: tokens, certificates and their renewal. A failed sign-in never goes on anonymously."""

import base64
import math
import os
import subprocess
import time
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

import attrs
import msgspec
import trio

from korvid.k8s.errors import KubeconfigError, SignInNeeded
from korvid.k8s.kubeconfig import Context, is_set, material
from korvid.nursery.supervise import Backoff
from korvid.text.redact import redact

PLUGIN_SECONDS = 30
_TOKEN_FILE_SECONDS = 60
# A server that refuses every token must not have the plugin run for every request.
_RENEW_AT_MOST_EVERY = 5


@attrs.frozen(repr=False, eq=False)
class Credential:
    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires: float = math.inf


class Credentials:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = trio.Lock()
        self._current: Credential | None = None
        self._renewed_at = -math.inf
        self._failure: SignInNeeded | None = None
        self._retry_at = 0.0
        self._retry = Backoff(10, 300)
        self._oidc = _oidc_settings(context)

    @property
    def may_prompt(self) -> bool:
        """Whether signing in runs a program that may want the terminal."""
        return "exec" in self._context.user

    @property
    def signed_in(self) -> bool:
        return self._current is not None

    @property
    def advice(self) -> str:
        if self.may_prompt:
            return "sign in again with `:login`"
        return f"renew the credentials of user {self._context.user_name!r} in your kubeconfig, then use `:login`"

    async def current(self) -> Credential:
        """A credential that has not expired. Getting one never touches the terminal."""
        async with self._lock:
            if self._current is None or time.time() >= self._current.expires:
                if self._failure and trio.current_time() < self._retry_at:
                    raise SignInNeeded(*self._failure.args)
                return await self._obtain(interactive=False)
            return self._current

    def refused(self, credential: Credential) -> None:
        """The server answered 401: have the next request ask for a new one."""
        if credential is self._current and trio.current_time() > self._renewed_at + _RENEW_AT_MOST_EVERY:
            self._current, self._renewed_at = None, trio.current_time()
            self._oidc.pop("id-token", None)

    async def sign_in(self, terminal: AbstractAsyncContextManager[object], context: Context | None = None) -> None:
        """Start afresh, from a newly read context if one is given. A plugin runs with the terminal borrowed."""
        async with self._lock:
            if context:
                self._context, self._oidc = context, _oidc_settings(context)
            async with terminal if self.may_prompt else nullcontext():
                await self._obtain(interactive=True)

    async def _obtain(self, interactive: bool) -> Credential:
        try:
            self._current = await self._read(interactive)
        except SignInNeeded as error:
            self._current, self._failure = None, error
            self._retry_at = trio.current_time() + self._retry.next_delay()
            raise
        self._failure = None
        self._retry.reset()
        return self._current

    async def _read(self, interactive: bool) -> Credential:
        user = self._context.user
        if not self._context.server.startswith("https:"):
            return Credential()  # as kubectl: no credential crosses the network in the clear
        own = Credential("", material(user, "client-certificate"), material(user, "client-key"))
        if "tokenFile" in user:
            try:
                token = Path(user["tokenFile"]).read_text(errors="replace")
            except OSError as error:
                token = user.get("token", "")
                if not token:
                    raise KubeconfigError(f"cannot read tokenFile {user['tokenFile']}: {error.strerror}") from None
            return attrs.evolve(own, authorization=_bearer(token), expires=time.time() + _TOKEN_FILE_SECONDS)
        if "token" in user:
            return attrs.evolve(own, authorization=_bearer(user["token"]))
        if "username" in user:
            pair = f"{user['username']}:{user.get('password', '')}".encode()
            return attrs.evolve(own, authorization=f"Basic {base64.b64encode(pair).decode()}")
        if "auth-provider" in user:
            if (name := user["auth-provider"].get("name")) != "oidc":
                raise KubeconfigError(f"auth-provider {name!r} was removed from kubectl too; use its exec plugin")
            from korvid.k8s.oidc import id_token  # brings httpx

            token, expires = await id_token(self._oidc)
            return attrs.evolve(own, authorization=_bearer(token), expires=expires)
        if "exec" in user and not own.certificate:
            return await _run_plugin(self._context, interactive)
        return own


def _oidc_settings(context: Context) -> dict[str, Any]:
    return dict((context.user.get("auth-provider") or {}).get("config") or {})


def _bearer(token: object) -> str:
    token = str(token).strip()
    if not token or not token.isascii() or not token.isprintable():
        raise KubeconfigError("the token is empty or holds characters that no token has")
    return f"Bearer {token}"


class _PluginStatus(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _PluginReply(msgspec.Struct):
    status: _PluginStatus


async def _run_plugin(context: Context, interactive: bool) -> Credential:
    plugin = context.user["exec"]
    if not isinstance(plugin, dict) or not plugin.get("command"):
        raise KubeconfigError(f"user {context.user_name!r}: exec needs a command")
    name, mode = Path(plugin["command"]).name, plugin.get("interactiveMode")
    if mode == "Always" and not interactive:
        raise SignInNeeded(f"sign-in needed: `:login` ({name} asks for the terminal)")
    reads_input = interactive and mode != "Never"
    environment = os.environ | {item["name"]: item.get("value") or "" for item in plugin.get("env") or []}
    environment["KUBERNETES_EXEC_INFO"] = _exec_info(context, reads_input)
    try:
        with trio.fail_after(math.inf if interactive else PLUGIN_SECONDS):
            result = await trio.run_process(
                [plugin["command"], *(argument or "" for argument in plugin.get("args") or [])],
                env=environment,
                stdin=None if reads_input else subprocess.DEVNULL,
                capture_stdout=True,
                capture_stderr=not interactive,
                start_new_session=not interactive,  # keeps /dev/tty from it
                check=False,
            )
    except OSError as error:
        hint = plugin.get("installHint") or ""
        raise SignInNeeded(f"cannot run the credential plugin {name}: {error.strerror}. {hint}".strip()) from None
    except trio.TooSlowError:
        raise SignInNeeded(f"sign-in needed: `:login` ({name} gave no answer in {PLUGIN_SECONDS} s)") from None
    if result.returncode:
        said = redact((result.stderr or b"").decode(errors="replace")).strip()[-300:]
        raise SignInNeeded(f"sign-in needed: `:login` ({name} failed: {said or f'exit code {result.returncode}'})")
    try:
        status = msgspec.json.decode(result.stdout, type=_PluginReply).status
    except (msgspec.DecodeError, UnicodeDecodeError):
        status = _PluginStatus()
    if not status.token and not (status.client_certificate_data and status.client_key_data):
        raise SignInNeeded(f"sign-in needed: `:login` ({name} printed no credential)")
    expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
    return Credential(
        _bearer(status.token) if status.token else "",
        status.client_certificate_data.encode(),
        status.client_key_data.encode(),
        # Expired on arrival means that our clock is wrong; a 401 will tell when it really has.
        expires if expires > time.time() else math.inf,
    )


def _exec_info(context: Context, interactive: bool) -> str:
    plugin, cluster = context.user["exec"], context.cluster
    spec: dict[str, Any] = {"interactive": interactive}
    if is_set(plugin, "provideClusterInfo"):
        extensions = {item.get("name"): item.get("extension") for item in cluster.get("extensions") or []}
        details = {key: cluster.get(key) for key in ("server", "tls-server-name", "proxy-url")} | {
            "insecure-skip-tls-verify": is_set(cluster, "insecure-skip-tls-verify"),
            "certificate-authority-data": material(cluster, "certificate-authority"),
            "config": extensions.get("client.authentication.k8s.io/exec"),
        }
        spec["cluster"] = {key: value for key, value in details.items() if value}
    return msgspec.json.encode(
        {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    ).decode()
