"""The `debug` section."""

import attrs


@attrs.frozen
class DebugSettings:
    images: tuple[str, ...] = ()
