"""What can go wrong with a cluster, in the user's words."""

import re
from typing import Any

import msgspec

from korvid.errors import KorvidError


class KubeconfigError(KorvidError):
    pass


class ClusterError(KorvidError):
    pass


class Unreachable(ClusterError):
    """No whole answer came. A write may or may not have landed."""


class SignInNeeded(ClusterError):
    pass


class UnknownKind(ClusterError):
    pass


class ApiError(ClusterError):
    """The server refused. `status` is the Status object that it sent, if any."""

    def __init__(self, message: str, code: int, status: dict[str, Any]) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class Forbidden(ApiError):
    """A right is missing. A refusal by a quota or an admission rule is a plain ApiError."""


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    pass


class Expired(ApiError):
    """The version to watch or continue from is gone."""


def missing_permission(verb: str, resource: str, namespace: str = "") -> str:
    return f"missing permission: {verb} {resource}" + (f" (ns: {namespace})" if namespace else "")


_DENIAL = re.compile(r'cannot (\w+) resource "([^"]+)" in API group "[^"]*"(?: in the namespace "([^"]+)")?')


def refusal(code: int, body: bytes | dict[str, Any]) -> ApiError:
    """The error for a reply's status code and body."""
    try:
        status = body if isinstance(body, dict) else msgspec.json.decode(body, type=dict[str, Any])
        message = str(status.get("message") or "")
    except (msgspec.DecodeError, UnicodeDecodeError):
        assert isinstance(body, bytes)
        status, message = {}, f"the server answered {code}: {body[:200].decode(errors='replace').strip()}"
    message = message or f"the server answered {code}"
    if code == 403 and (denied := _DENIAL.search(message)):
        return Forbidden(missing_permission(denied[1], denied[2], denied[3] or ""), code, status)
    return {404: NotFound, 409: Conflict, 410: Expired}.get(code, ApiError)(message, code, status)
