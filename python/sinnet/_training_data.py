"""The data that `sinnet.train` gets in memory, as the content of a file that the engine reads."""

import json
from collections.abc import Mapping
from typing import Any

from . import _from_spacy, _native
from ._pipeline import Doc
from ._records import is_frame, to_lines, to_list


def to_file(data: Any, name: str, config: _native.TrainingConfig) -> bytes | None:
    """The content of a file with the same examples. Rows become JSON Lines."""
    if data is None:
        return None
    if not is_frame(data) and not _from_spacy.is_docbin(data):
        data = _items(data, name)
    if _from_spacy.has_documents(data):
        if not config.is_pipeline():
            raise TypeError(f"{name}: only a spaCy pipeline takes spaCy's documents")
        return _from_spacy.to_docbin_file(data, name)

    if isinstance(data, list) and config.is_pipeline():
        data = [_as_record(item, f"{name}:{number}") for number, item in enumerate(data, 1)]
    elif isinstance(data, list) and data and isinstance(data[0], tuple | list):
        data = _pairs_as_rows(data, name, config)
    return _text_file(data, name)


def _items(data: Any, name: str) -> list[Any]:
    # Its tokens would pass for the examples.
    if isinstance(data, Doc) or _from_spacy.is_document(data):
        raise TypeError(f"{name}: expected a list of documents, got one: pass [doc]")
    return to_list(data, name)


def _text_file(data: Any, name: str) -> bytes:
    strings = to_lines(data, name).strings
    if not strings:
        raise ValueError(f"{name}: there are no examples")

    lines = []
    for number, string in enumerate(strings, 1):
        line = string.removesuffix("\n").removesuffix("\r")
        if "\n" in line or "\r" in line:
            raise ValueError(f"{name}:{number}: a string stands for one line of a file, and this has several")
        lines.append(line + "\n")
    return "".join(lines).encode()


def _as_record(item: Any, place: str) -> Any:
    """One of a pipeline's examples as a row of JSON Lines. Rows and lines stay as they are."""
    if isinstance(item, Doc):
        return item.to_json()
    if not isinstance(item, tuple | list):
        return item
    if len(item) != 2 or not isinstance(item[0], str):
        raise TypeError(f'{place}: expected a pair such as (text, {{"entities": [(start, end, label)]}})')
    text, annotations = item
    if isinstance(annotations, Mapping):
        return {**annotations, "text": text}
    # Under this key, the reader takes a category, a list of them, or a list of spans.
    return {"text": text, "label": annotations}


def _pairs_as_rows(pairs: list[Any], name: str, config: _native.TrainingConfig) -> list[dict[Any, Any]]:
    if _setting(config, "task.name", None) != "text_classifier":
        raise TypeError(f"{name}: only a text classifier takes pairs: pass a frame or a list of dicts")
    text_column = _setting(config, "task.text_column", "text")
    label_column = _setting(config, "task.label_column", "label")
    if isinstance(text_column, list | dict) or isinstance(label_column, list | dict):
        raise TypeError(f"{name}: pairs fill two columns, and the config has others: pass a list of dicts")

    rows = []
    for number, pair in enumerate(pairs, 1):
        if not isinstance(pair, tuple | list) or len(pair) != 2 or isinstance(pair[0], tuple | list):
            raise TypeError(f"{name}:{number}: expected a (text, label) pair, as zip(texts, labels) gives")
        rows.append({text_column: pair[0], label_column: pair[1]})
    return rows


def _setting(config: _native.TrainingConfig, key: str, default: Any) -> Any:
    text = config.setting(key)
    return default if text is None else json.loads(text)
