"""The `logs` section."""

import attrs


def _positive(_: object, field: "attrs.Attribute[int]", value: int) -> None:
    if value < 1:
        raise ValueError(f"{field.name} must be at least 1")


@attrs.frozen
class LogSettings:
    max_lines: int = attrs.field(default=50_000, validator=_positive)
    max_megabytes: int = attrs.field(default=64, validator=_positive)
    max_pods: int = attrs.field(default=200, validator=_positive)
    tail: int = attrs.field(default=5000, validator=_positive)
    wrap: bool = True
    timestamps: bool = False
    raw: bool = False
    fields: tuple[str, ...] = ()  # none means all
