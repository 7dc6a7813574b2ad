"""The `logs` section."""

import attrs

from korvid.config.checks import at_least


@attrs.frozen
class LogSettings:
    max_lines: int = attrs.field(default=50_000, validator=at_least(1))
    max_megabytes: int = attrs.field(default=64, validator=at_least(1))
    max_pods: int = attrs.field(default=200, validator=at_least(1))
    tail: int = attrs.field(default=5000, validator=at_least(1))
    wrap: bool = True
    timestamps: bool = False
    raw: bool = False
    fields: tuple[str, ...] = ()  # none means all
