"""A model's labels, which it keeps as text, as the Python values that they were."""

import json
import re
from collections.abc import Sequence

Label = str | int | float | bool

# As JSON, pandas and R write them.
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
# A number of JSON, which has no zeros in front as "007" does. Python refuses very long ones.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?(e[-+][0-9]+)?")


def as_literals(names: Sequence[str]) -> list[Label] | None:
    """The labels as numbers or booleans, if all are such and no two are then equal."""
    values: list[Label] = []
    for name in names:
        value = _literal(name)
        if value is None:
            return None
        values.append(value)
    return values if len(set(values)) == len(values) else None


def _literal(name: str) -> Label | None:
    if name in _BOOLEANS:
        return _BOOLEANS[name]
    if not _NUMBER.fullmatch(name):
        return None
    number: int | float = json.loads(name)
    # A code such as "1.10" would lose something as a number.
    return number if repr(number) == name else None
