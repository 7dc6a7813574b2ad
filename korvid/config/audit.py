"""The `audit` section."""

import attrs


def _at_least_one(_: object, field: "attrs.Attribute[int]", value: int) -> None:
    if value < 1:
        raise ValueError(f"{field.name} must be at least 1")


@attrs.frozen
class AuditSettings:
    max_megabytes: int = attrs.field(default=50, validator=_at_least_one)
    keep: int = attrs.field(default=10, validator=_at_least_one)  # rotated files
