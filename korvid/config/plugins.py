"""The `plugins` section."""

from typing import Any

import attrs


@attrs.frozen
class PluginSettings:
    k9s: bool = True  # read k9s's files
    enabled: tuple[str, ...] = ()  # Python plugins, beside those that are shipped
    disabled: tuple[str, ...] = ()
    settings: dict[str, Any] = attrs.Factory(dict)  # by Python plugin
    programs: dict[str, Any] = attrs.Factory(dict)  # each is checked on its own, like those of k9s's plugins.yaml
