"""Texts are cut into spaCy's tokens, by its own rules and by random ones."""

import random
import re

import pytest
import spacy
from parity import LEXICAL_ATTRIBUTES, TOKEN_ATTRIBUTES, compare_tokens, hard_texts, sample_texts
from spacy.tokenizer import Tokenizer

import sinnet

ALL_ATTRIBUTES = TOKEN_ATTRIBUTES + LEXICAL_ATTRIBUTES
# spaCy computes these by code of the language's own.
REFUSED_ATTRIBUTES = {"ca": ["like_num"], "el": ["like_num"], "sl": ["is_currency"]}


@pytest.mark.parametrize("name", ["en_core_web_sm", "de_core_news_sm"])
def test_a_published_tokenizer_agrees_on_random_texts(name, oracle):
    texts = hard_texts(oracle(name), name[:2], 1500)
    assert compare_tokens(oracle(name), sinnet.load(name), texts, ALL_ATTRIBUTES) == []


@pytest.mark.parametrize("language", ["ca", "de", "el", "en", "fr", "it", "pt", "sl"])
def test_a_blank_pipeline_agrees_on_random_texts(language, tmp_path):
    blank = spacy.blank(language)
    blank.to_disk(tmp_path)
    texts = sample_texts(language)[:20] + hard_texts(blank, language, 400)
    nlp = sinnet.load(tmp_path)
    refused = REFUSED_ATTRIBUTES.get(language, [])
    assert compare_tokens(blank, nlp, texts, [name for name in ALL_ATTRIBUTES if name not in refused]) == []
    for name in refused:
        with pytest.raises(ValueError, match=name.upper()):
            getattr(nlp("10")[0], name)


@pytest.mark.parametrize(
    ("language", "number"),
    [("en", "21st"), ("mk", "четврти"), ("kmr", "12emîn"), ("ti", "12ይ"), ("zh", "12。")],
)
def test_numbers_with_endings_are_found_or_refused(language, number, tmp_path):
    blank = spacy.blank(language, config={"nlp": {"tokenizer": {"@tokenizers": "spacy.Tokenizer.v1"}}})
    blank.tokenizer = Tokenizer(blank.vocab)
    blank.to_disk(tmp_path)
    assert blank(number)[0].like_num
    token = sinnet.load(tmp_path)(number)[0]
    try:
        assert token.like_num
    except ValueError as error:
        assert "LIKE_NUM" in str(error)


def test_a_tokenizer_that_was_saved_by_itself_loads(tmp_path):
    """Such a file has a copy of the vocabulary too."""
    blank = spacy.blank("xx")
    blank.to_disk(tmp_path)
    blank.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    blank.tokenizer.to_disk(tmp_path / "tokenizer")
    assert [token.text for token in spacy.load(tmp_path)("gimme")] == ["gim", "me"]
    assert [token.text for token in sinnet.load(tmp_path)("gimme")] == ["gim", "me"]


# With so few characters, random rules often match random texts.
ALPHABET = "aabbAé1-.(_"
ONE_CHARACTER = ["a", "b", "A", "é", "1", "-", r"\.", r"\(", ".", r"\w", r"\W", r"\d", r"\D", r"\S", r"\x61"]
ONE_CHARACTER += [
    "[ab]",
    "[^a]",
    "[a-z]",
    r"[\d.(]",
    r"[^\W\d]",
    r"[\u00e0-\u00ff_]",
    "[-.]",
    "(?i:a)",
    "(?i:É)",
]
REPEATS = ["?", "*", "+", "{2}", "{1,2}", "{2,}", "{,2}"]


def random_assertion(generator, depth):
    behind = "".join(generator.choices(ONE_CHARACTER, k=generator.randint(1, 2)))
    ahead = random_expression(generator, depth - 1)
    looks = [f"(?={ahead})", f"(?!{ahead})", f"(?<={behind})", f"(?<!{behind})"]
    return generator.choice([*looks, *looks, "^", "$", r"\b", r"\B", r"\A", r"\Z"])


def random_piece(generator, depth):
    """A part of a sequence. A repeated group starts with a character, since Sinnet refuses empty loops."""
    character = generator.choice(ONE_CHARACTER)
    repeat = generator.choice(REPEATS) + generator.choice(["", "", "?"])
    kind = generator.choice(["character", "character", "repeat", "group", "loop", "assertion"])
    if kind == "repeat":
        return character + repeat
    if kind == "character" or depth == 0:
        return character
    if kind == "group":
        return f"({random_expression(generator, depth - 1)})"
    if kind == "loop":
        return f"(?:{character}(?:{random_expression(generator, depth - 1)})){repeat}"
    return random_assertion(generator, depth)


def random_expression(generator, depth=2):
    alternatives = []
    for _ in range(generator.choice([1, 1, 2, 3])):
        pieces = [random_piece(generator, depth) for _ in range(generator.randint(1, 3))]
        alternatives.append("".join(pieces))
    return "|".join(alternatives)


def random_rules(generator):
    def expression(template):
        # Users also write affixes without an anchor.
        template = generator.choice([template, template, template, "{}"])
        flags = generator.choice(["", "", "", "(?i)"])
        return re.compile(flags + template.format(random_expression(generator)))

    rules = {
        "prefix_search": expression("^(?:{})").search,
        "suffix_search": expression("(?:{})$").search,
        "infix_finditer": expression("{}").finditer,
        "token_match": expression("^(?:{})$").match,
        "url_match": expression("^(?:{})$").match,
    }
    rules = {
        name: rule for name, rule in rules.items() if generator.random() < (0.3 if "match" in name else 0.8)
    }
    special_cases = {}
    for _ in range(4):
        pieces = [random_word(generator, 2) for _ in range(generator.randint(1, 2))]
        special_cases["".join(pieces)] = [{"ORTH": piece, "NORM": "special"} for piece in pieces]
    return {"rules": special_cases, "faster_heuristics": generator.random() < 0.7, **rules}


def random_word(generator, most_characters):
    return "".join(generator.choices(ALPHABET, k=generator.randint(1, most_characters)))


def test_random_rules_cut_as_in_spacy(tmp_path):
    blank = spacy.blank("xx")
    blank.to_disk(tmp_path)
    faults = []
    for seed in range(300):
        generator = random.Random(seed)
        rules = random_rules(generator)
        blank.tokenizer = Tokenizer(blank.vocab, **rules)
        blank.tokenizer.to_disk(tmp_path / "tokenizer", exclude=["vocab"])
        texts = [" ".join(random_word(generator, 7) for _ in range(3)) for _ in range(15)]
        differences = compare_tokens(blank, sinnet.load(tmp_path), texts, TOKEN_ATTRIBUTES)
        if differences:
            faults.append(f"seed {seed}: {differences[0]}")
    assert faults == []
