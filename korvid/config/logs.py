"""The `logs` section."""

import attrs


@attrs.frozen
class LogSettings:
    max_lines: int = 50_000
