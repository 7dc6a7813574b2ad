"""The `observability` section. A mistake disables its backend, with a warning, and nothing else."""

import math
import re
from typing import Any

import attrs

from korvid.config.reading import Mistakes, structure
from korvid.errors import did_you_mean
from korvid.observe.web import SetupError, endpoint, header_safe

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_INLINE_CREDENTIAL = re.compile(r"(bearer_?)?token|password|api_?key|username|basic_?auth|authorization", re.I)
_INSECURE = re.compile(r"insecure|verify", re.I)


def _positive(default: float | None) -> Any:
    def check(_: object, field: "attrs.Attribute[float]", value: float | None) -> None:
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{field.name} must be above 0")

    return attrs.field(default=default, validator=check)


@attrs.frozen
class BackendSettings:
    url: str
    token_env: str = ""
    token_file: str = ""
    tenant: str = ""
    timeout_seconds: float = _positive(10)
    default_window_minutes: int | None = _positive(None)
    max_window_minutes: int = _positive(360)
    max_response_bytes: int = _positive(1 << 20)
    max_concurrency: int = _positive(2)
    mask_labels: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        try:
            endpoint(self.url)
        except SetupError as error:
            hint = "; use token_env or token_file" if "@" in self.url else ""
            raise ValueError(f"url: {error}{hint}") from None
        if self.token_env and self.token_file:
            raise ValueError("set token_env or token_file, not both")
        if self.token_env and not _IDENTIFIER.fullmatch(self.token_env):
            raise ValueError("token_env must be the name of a variable, with no $")
        if not header_safe(self.tenant) or self.tenant != self.tenant.strip():
            raise ValueError("tenant must be plain ASCII")
        if self.default_window > self.max_window_minutes:
            raise ValueError("default_window_minutes is above max_window_minutes")
        if wrong := [label for label in self.mask_labels if not _IDENTIFIER.fullmatch(label)]:
            raise ValueError(f"mask_labels takes a list of label names, and {wrong[0]!r} is not one")

    @property
    def default_window(self) -> int:
        return self.default_window_minutes or min(60, self.max_window_minutes)


@attrs.frozen
class PrometheusSettings(BackendSettings):
    max_series: int = _positive(50)


@attrs.frozen
class LabelMappings:
    namespace: str = "namespace"
    pod: str = "pod"
    workload: str = "app"

    def __attrs_post_init__(self) -> None:
        labels = attrs.astuple(self)
        for label in labels:
            if not _IDENTIFIER.fullmatch(label):
                raise ValueError(f"{label!r} is not a valid label name")
            if labels.count(label) > 1:
                raise ValueError(f"two fields map to the label {label!r}")


@attrs.frozen
class LokiSettings(BackendSettings):
    max_lines: int = _positive(200)
    label_mappings: LabelMappings = attrs.Factory(LabelMappings)


@attrs.frozen
class Observability:
    prometheus: PrometheusSettings | None = None
    loki: LokiSettings | None = None
    warnings: tuple[str, ...] = ()


_BACKENDS: dict[str, type[BackendSettings]] = {"prometheus": PrometheusSettings, "loki": LokiSettings}


def read_observability(section: dict[str, Any]) -> Observability:
    backends: dict[str, Any] = {}
    warnings = []
    for name, given in section.items():
        key = f"observability.{name}"
        if name not in _BACKENDS:
            warnings.append(f"{key} is ignored: unknown backend{did_you_mean(name, _BACKENDS)}")
            continue
        try:
            backend = backends[name] = _backend(given, _BACKENDS[name])
        except (Mistakes, SetupError) as error:
            warnings.append(f"{key} is disabled: {'; '.join(str(error).splitlines())}")
            continue
        if endpoint(backend.url).scheme == "http" and (backend.token_env or backend.token_file):
            warnings.append(f"{key}: its token crosses the network in the clear; use an https:// url")
    return Observability(**backends, warnings=tuple(warnings))


def _backend(given: Any, kind: type[BackendSettings]) -> BackendSettings:
    for key in map(str, given if isinstance(given, dict) else ()):
        if _INLINE_CREDENTIAL.fullmatch(key):
            raise SetupError(f"a credential is never stored in config; put token_env or token_file in place of `{key}`")
        if _INSECURE.search(key):
            raise SetupError(
                f"TLS verification cannot be turned off, so remove `{key}`; network.ca_bundle adds an authority"
            )
    return structure(given, kind)
