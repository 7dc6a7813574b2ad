"""The `debug` section."""

import re

import attrs

IMAGE = re.compile(r"[A-Za-z0-9\[][\w.:/@\[\]-]*", re.ASCII)


def _check_images(_: object, __: object, images: tuple[str, ...]) -> None:
    for image in images:
        if not IMAGE.fullmatch(image):
            raise ValueError(f"{image!r} is not an image's name")


@attrs.frozen
class DebugSettings:
    images: tuple[str, ...] = attrs.field(default=(), validator=_check_images)  # offered before the presets
    pane: bool = False  # shells open in a pane, not on the full screen
