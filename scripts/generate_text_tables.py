"""Write the tables in crates/sinnet-text/tables, from the installed spaCy and this Python.

They hold what spaCy keeps in its code and not in a pipeline's folder. Run this with the spaCy and the
Python that Sinnet is compared with: source scripts/environment.sh; python scripts/generate_text_tables.py
"""

import importlib.util
import itertools
import json
import pkgutil
import sys
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import spacy
from spacy.lang import lex_attrs, norm_exceptions, tokenizer_exceptions

TABLES = Path(__file__).parent.parent / "crates" / "sinnet-text" / "tables"

# In the order of the bits in characters.rs.
CHARACTER_TESTS: list[Callable[[str], bool]] = [
    str.isalpha,
    str.isdigit,
    str.isdecimal,
    str.isalnum,
    str.isspace,
    str.isupper,
    str.islower,
    lambda character: unicodedata.category(character) == "Lt",
    lambda character: unicodedata.category(character).startswith("P"),
    lambda character: unicodedata.category(character) == "Sc",
]
LISTED_ATTRIBUTES = ["is_bracket", "is_quote", "is_left_punct", "is_right_punct"]
ALL_CHARACTERS = [chr(code) for code in range(sys.maxunicode + 1)]
# Letters and marks that a language's test for numbers may treat specially.
PROBES = [character for character in ALL_CHARACTERS[33:0x2100] if not character.isdigit()]


def character_runs() -> list[list[int]]:
    """The first code point and the bits of each run of characters that have the same bits."""
    runs: list[list[int]] = []
    for character in ALL_CHARACTERS:
        bits = sum(test(character) << position for position, test in enumerate(CHARACTER_TESTS))
        if not runs or runs[-1][1] != bits:
            runs.append([ord(character), bits])
    return runs


def strings_in_module(function: Callable[[str], bool]) -> set[str]:
    """The items of every list and set beside `function`."""
    found: set[str] = set()
    for value in vars(sys.modules[function.__module__]).values():
        if isinstance(value, list | set | tuple):
            found.update(item for item in value if isinstance(item, str) and item)
    return found


def is_number(text: str, table: dict[str, Any]) -> bool:
    """What `Numbers::contains` in language.rs makes of `table`."""
    if text[:1] in table["signs"]:
        text = text[1:]
    text = "".join(character for character in text if character not in table["ignored"])
    for mark in table["fraction_marks"]:
        parts = text.split(mark)
        if len(parts) == 2 and all(part.isdigit() for part in parts):
            return True
    lower = text.lower()
    endings = ["", *table["endings"]]
    has_digits = any(lower.endswith(end) and lower.removesuffix(end).isdigit() for end in endings)
    return has_digits or lower in table["words"]


def explains_code(table: dict[str, Any], like_num: Callable[[str], bool]) -> bool:
    """Whether the function uses no string and no method that the table lacks. Probes could miss one."""
    code = like_num.__code__
    constants = [item for value in code.co_consts for item in (value if type(value) is tuple else [value])]
    strings = {item for item in constants if isinstance(item, str) and item != like_num.__doc__}
    marks = table["signs"] + table["ignored"] + table["fraction_marks"]
    methods = {"startswith", "replace", "isdigit", "count", "split", "lower"}
    if table["endings"]:
        methods.add("endswith")
    word_lists = {name for name, value in like_num.__globals__.items() if isinstance(value, list | set)}
    return strings <= {"", *marks, *table["endings"]} and set(code.co_names) <= methods | word_lists


def number_table(like_num: Callable[[str], bool]) -> dict[str, Any] | None:
    """A language's test for numbers as a table, or None if it does more than a table can say."""
    listed = strings_in_module(like_num)
    ignored = [mark for mark in PROBES if like_num(f"1{mark}{mark}1")]
    marks = [mark for mark in PROBES if mark not in ignored]
    letter_pairs = map("".join, itertools.product("abcdefghijklmnopqrstuvwxyz", repeat=2))
    table = {
        "signs": "".join(mark for mark in marks if like_num(f"{mark}1")),
        "ignored": "".join(ignored),
        "fraction_marks": "".join(mark for mark in marks if like_num(f"1{mark}1")),
        "endings": [pair for pair in letter_pairs if like_num(f"1{pair}")],
        "words": sorted(word for word in listed if word == word.lower() and like_num(word)),
    }
    probes = [*PROBES, *(f"1{mark}" for mark in PROBES), "1", "1/2/3", "1.5/2", "--1", "1-2"]
    for word in listed:
        probes += [word, word.upper(), word.title(), f"-{word}", f"{word}.", f"{word} {word}", f"1{word}"]
        probes += [f"{word}{end}" for end in ("a", "e", "n", "s", "th", word, f"-{word}")]
    agrees = all(is_number(probe, table) == bool(like_num(probe)) for probe in probes)
    return table if agrees and explains_code(table, like_num) else None


def language_table(code: str) -> dict[str, Any]:
    language = spacy.util.get_lang_class(code)
    getters = {**lex_attrs.LEX_ATTRS, **language.Defaults.lex_attr_getters}
    numbers = number_table(getters[spacy.attrs.LIKE_NUM])
    own = {key for key, getter in getters.items() if getter is not lex_attrs.LEX_ATTRS.get(key)}
    own -= {spacy.attrs.LANG, spacy.attrs.IS_STOP, spacy.attrs.LIKE_NUM}
    return {
        "code": code,
        "own_attributes": sorted(spacy.attrs.NAMES[key] for key in own),
        "has_own_lemmatizer": importlib.util.find_spec(f"spacy.lang.{code}.lemmatizer") is not None,
        "numbers": numbers,
        "stop_words": sorted(language.Defaults.stop_words),
    }


def shared_table() -> dict[str, Any]:
    candidates = [*ALL_CHARACTERS[:0x3000], *(mark * 2 for mark in ALL_CHARACTERS[:128])]
    table = {name: list(filter(getattr(lex_attrs, name), candidates)) for name in LISTED_ATTRIBUTES}
    url_match: Any = tokenizer_exceptions.URL_MATCH
    return {
        **table,
        "norms": norm_exceptions.BASE_NORMS,
        "top_level_domains": sorted(lex_attrs._tlds),
        "url_pattern_id": spacy.strings.get_string_id(url_match.__self__.pattern),
    }


def write_lines(name: str, values: list[Any]) -> None:
    lines = [json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n" for value in values]
    (TABLES / name).write_text("".join(lines), encoding="utf-8")


def main() -> None:
    codes = sorted(module.name for module in pkgutil.iter_modules(spacy.lang.__path__) if module.ispkg)
    write_lines("languages.jsonl", [language_table(code) for code in codes])
    write_lines("characters.json", [character_runs()])
    write_lines("symbols.json", [{name: int(number) for name, number in spacy.symbols.IDS.items()}])
    write_lines("shared.json", [shared_table()])


if __name__ == "__main__":
    main()
