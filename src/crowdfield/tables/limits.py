"""Size limits, which stop a mistake before it exhausts memory.

Each can be raised by an environment variable: `rows` by CROWDFIELD_MAX_ROWS, and so on.
"""

import os

from crowdfield.errors import InputError

DEFAULTS = {
    "rows": 100_000_000,
    "columns": 20_000,
    "unpacked_bytes": 4_000_000_000,
    "json_depth": 64,
    "time_steps": 1_000_000,
    "grid_cells": 100_000_000,
}


def limit(name: str) -> int:
    """The limit in force."""
    setting = os.environ.get(_variable(name))
    if setting is None:
        return DEFAULTS[name]
    try:
        return int(float(setting))
    except (ValueError, OverflowError):
        raise InputError(f"{_variable(name)} is {setting!r}. Set it to a number.") from None


def check(name: str, amount: float, remedy: str = "") -> None:
    """Refuse an amount above its limit. `remedy` is a sentence on how to need less."""
    if amount > limit(name):
        cause = f"Too many {name.replace('_', ' ')}: {amount:,.0f}; the limit is {limit(name):,}."
        if name == "json_depth":
            cause = f"The JSON is nested {amount:,.0f} deep; the limit is {limit(name):,}."
        raising = f"To raise the limit, set the environment variable {_variable(name)}."
        raise InputError(" ".join(filter(None, [cause, remedy, raising])))


def _variable(name: str) -> str:
    return f"CROWDFIELD_MAX_{name.upper()}"
