"""The `audit` section."""

import attrs

from korvid.config.checks import at_least


@attrs.frozen
class AuditSettings:
    max_megabytes: int = attrs.field(default=50, validator=at_least(1))
    keep: int = attrs.field(default=10, validator=at_least(1))  # rotated files
