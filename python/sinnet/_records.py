"""Texts and rows in memory, as the lines that the engine reads. A row becomes an object of JSON.

This never imports pandas. A program that passes a frame has imported it already.
"""

import datetime
import decimal
import json
import math
import numbers
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy

# Gives the text of a column's name.
NameColumn = Callable[[Any], str]

# What may hold the words of a sentence.
_LISTS = (list, tuple, numpy.ndarray)


class Lines(NamedTuple):
    """As `predictor.rs` reads them."""

    strings: list[str]
    # Whether they are objects of JSON, and not texts.
    are_rows: bool
    # A tagger's lists of words, in place of the strings.
    sentences: Sequence[list[str]] = ()


def to_lines(inputs: Any, name: str, name_column: NameColumn = str) -> Lines:
    """A line for each text or row. Errors call the inputs `name`, and count them from 1."""
    if is_frame(inputs):
        return Lines(_frame_rows(inputs, name_column), are_rows=True)
    items = to_list(inputs, name)
    are_rows = bool(items) and isinstance(items[0], Mapping)
    strings = []
    for number, item in enumerate(items, 1):
        if are_rows and isinstance(item, Mapping):
            strings.append(_json_object(item, name_column))
        elif not are_rows and isinstance(item, str):
            strings.append(item)
        elif not are_rows and is_missing(item):
            strings.append("")
        else:
            expected = "a dict" if are_rows else "a string"
            expected += " or a dict of columns" if number == 1 else ", like the inputs before it"
            raise TypeError(f"{name}:{number}: expected {expected}, got {type(item).__name__}")
    return Lines(strings, are_rows)


def to_sentences(inputs: Any, name: str) -> Lines:
    """A tagger's inputs, which are all texts or all lists of words."""
    if is_frame(inputs):
        return to_lines(inputs, name)
    items = to_list(inputs, name)
    if not items or not isinstance(items[0], _LISTS):
        return to_lines(items, name)
    for number, item in enumerate(items, 1):
        if not isinstance(item, _LISTS):
            expected = "a list of words, like the inputs before it"
            raise TypeError(f"{name}:{number}: expected {expected}, got {type(item).__name__}")
        for word in item:
            if not isinstance(word, str):
                raise TypeError(f"{name}:{number}: expected words as strings, got {type(word).__name__}")
    return Lines([], are_rows=False, sentences=[list(item) for item in items])


def is_frame(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def to_list(inputs: Any, name: str) -> list[Any]:
    """The items of anything but a frame. It refuses one input, whose letters or keys would pass for many."""
    if isinstance(inputs, str | bytes):
        raise TypeError(f"{name}: expected a list of texts, got one text: pass [text]")
    if isinstance(inputs, Mapping):
        raise TypeError(f"{name}: expected a list of rows, got one dict: pass [row], or a pandas frame")
    if isinstance(inputs, numpy.ndarray):
        return _array_items(inputs, name)
    if not isinstance(inputs, Iterable):
        raise TypeError(f"{name}: expected a list or a pandas frame, got {type(inputs).__name__}")
    return list(inputs)


def _array_items(array: Any, name: str) -> list[Any]:
    if array.ndim != 1:
        raise TypeError(
            f"{name}: an array of shape {array.shape} has no column names: "
            "pass a pandas frame, a list of dicts, or texts in one dimension"
        )
    if array.dtype.names is None:
        return list(array)
    return [{column: record[column] for column in array.dtype.names} for record in array]


def _frame_rows(frame: Any, name_column: NameColumn) -> list[str]:
    """It goes by columns, since a row of pandas gives all its cells one type."""
    rows: list[list[str]] = [[] for _ in range(len(frame))]
    for column, cells in frame.items():
        key = json.dumps(name_column(column))
        for row, cell in zip(rows, cells.tolist(), strict=True):
            row.append(f"{key}:{_json_value(cell)}")
    return ["{" + ",".join(row) + "}" for row in rows]


def _json_object(row: Mapping[Any, Any], name_column: NameColumn = str) -> str:
    entries = [f"{json.dumps(name_column(key))}:{_json_value(cell)}" for key, cell in row.items()]
    return "{" + ",".join(entries) + "}"


def _json_value(cell: Any) -> str:
    """It takes any object, since the model may never read the column. Numbers keep all their digits."""
    # The commonest types come first, for speed.
    if type(cell) is int or (type(cell) is float and math.isfinite(cell)):
        return repr(cell)
    if isinstance(cell, str):
        return json.dumps(cell)
    if is_missing(cell):
        return "null"
    if isinstance(cell, bool | numpy.bool_):
        return "true" if cell else "false"
    # numpy counts a duration as an integer, whose unit would be lost.
    if isinstance(cell, numbers.Integral) and not isinstance(cell, numpy.timedelta64):
        return str(int(cell))
    if isinstance(cell, float | numpy.floating | decimal.Decimal):
        return json.dumps(float(cell))
    if isinstance(cell, numpy.ndarray):
        return _json_value(cell.tolist())
    if isinstance(cell, list | tuple | set | frozenset):
        return "[" + ",".join(_json_value(item) for item in cell) + "]"
    if isinstance(cell, Mapping):
        return _json_object(cell)
    if isinstance(cell, bytes):
        return json.dumps(cell.decode(errors="backslashreplace"))
    if isinstance(cell, datetime.datetime):
        # pandas reads the date of a CSV file as midnight, and writes it back without the time.
        return json.dumps(str(cell).removesuffix(" 00:00:00"))
    return json.dumps(str(cell))


def is_missing(value: Any) -> bool:
    """Whether it is one of the ways in which Python, numpy and pandas mark a gap."""
    if value is None:
        return True
    if isinstance(value, float | numpy.floating):
        return math.isnan(value)
    if isinstance(value, decimal.Decimal):
        return value.is_nan()
    if isinstance(value, numpy.datetime64 | numpy.timedelta64):
        return bool(numpy.isnat(value))
    pandas = sys.modules.get("pandas")
    return value is numpy.ma.masked or (pandas is not None and (value is pandas.NA or value is pandas.NaT))
