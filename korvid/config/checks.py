"""Validators that several sections share."""

import math
from typing import Any

import attrs


def at_least(least: float) -> Any:
    def check(_: object, field: "attrs.Attribute[float]", value: float | None) -> None:
        if value is not None and not least <= value < math.inf:
            raise ValueError(f"{field.name} must be at least {least}")

    return check
