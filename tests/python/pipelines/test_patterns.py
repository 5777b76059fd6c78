"""Random token patterns match as in spaCy, through an entity ruler and through an attribute ruler."""

import random

import pytest
import spacy
from parity import compare

import sinnet

# Rules give these words their annotations, so that no rounding is involved.
LEXICON = {
    "the": {"POS": "DET", "TAG": "DT", "LEMMA": "the", "DEP": "det", "MORPH": "Definite=Def|PronType=Art"},
    "cat": {"POS": "NOUN", "TAG": "NN", "LEMMA": "cat", "DEP": "nsubj", "MORPH": "Number=Sing"},
    "cats": {"POS": "NOUN", "TAG": "NNS", "LEMMA": "cat", "DEP": "dobj", "MORPH": "Case=Acc,Nom|Number=Plur"},
    "sat": {"POS": "VERB", "TAG": "VBD", "LEMMA": "sit", "MORPH": "Number=Sing|Tense=Past"},
    "oslo": {"POS": "PROPN", "TAG": "NNP", "LEMMA": "Oslo", "MORPH": "_"},
}
WORDS = ["the", "The", "cat", "CAT", "cats", "sat", "Oslo", "café", "catalogue", "12", "ten", "$", ".", "("]
WORDS += ["\n", "a.org", "me@a.org", '"']
FEATURES = ["Number=Sing", "Number=Plur", "Tense=Past", "Case=Acc", "Case=Nom", "Case=Acc,Nom"]
STRINGS = {
    "ORTH": WORDS,
    "TEXT": WORDS,
    "LOWER": ["the", "cat", "cats", "oslo", "Oslo", "catalog"],
    "NORM": ["the", "cat", "$", "ten"],
    "SHAPE": ["xxx", "Xxx", "xxxx", "dd", "XXX"],
    "LEMMA": ["cat", "sit", "Oslo", ""],
    "POS": ["DET", "NOUN", "VERB", "PROPN", ""],
    "TAG": ["DT", "NN", "NNS", "VBD", ""],
    "DEP": ["det", "nsubj", "dobj", ""],
    "MORPH": [*FEATURES, "Number=Sing|Tense=Past", "Tense=Past|Number=Sing", "", "_"],
    "ENT_TYPE": ["CITY", "PET", ""],
    "ENT_ID": ["capital", ""],
}
FLAGS = ["IS_ALPHA", "IS_ASCII", "IS_DIGIT", "IS_LOWER", "IS_UPPER", "IS_TITLE", "IS_PUNCT", "IS_SPACE"]
FLAGS += ["IS_STOP", "IS_BRACKET", "IS_QUOTE", "IS_LEFT_PUNCT", "IS_RIGHT_PUNCT", "IS_CURRENCY"]
FLAGS += ["LIKE_NUM", "LIKE_URL", "LIKE_EMAIL", "IS_SENT_START", "SENT_START", "SPACY"]
OPERATORS = ["!", "?", "*", "+", "{2}", "{1,2}", "{0,2}", "{2,}", "{,2}"]
SET_PREDICATES = ["IN", "NOT_IN", "IS_SUBSET", "IS_SUPERSET", "INTERSECTS"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
EXPRESSIONS = ["^c", "at$", "(?i)^the", r"\d", "^[A-Z]+$", "N.", "^$", "=S"]


def random_predicate(generator, attribute):
    def some(items):
        return generator.choices(items, k=generator.randint(0, 2))

    values = STRINGS[attribute]
    words = [value for value in values if value]
    relation = generator.choice(["IN", "NOT_IN"])
    fuzzy = generator.choice(["FUZZY", "FUZZY1", "FUZZY2", "FUZZY5"])
    predicates = [{name: some(values)} for name in SET_PREDICATES]
    predicates += [{"REGEX": generator.choice(EXPRESSIONS)}, {fuzzy: generator.choice(words)}]
    # spaCy would read the items of these lists as features.
    if attribute != "MORPH":
        predicates += [{"REGEX": {relation: some(EXPRESSIONS)}}, {fuzzy: {relation: some(words)}}]
    return generator.choice(predicates)


def random_condition(generator):
    name = generator.choice(list(STRINGS))
    values = STRINGS[name]
    lengths = generator.sample(range(1, 6), 2)
    conditions = [
        {name: generator.choice(values)},
        {name.lower(): generator.choice(values)},
        {name: random_predicate(generator, name)},
        {name: random_predicate(generator, name)},
        {name: random_predicate(generator, name) | random_predicate(generator, name)},
        {"MORPH": {generator.choice(SET_PREDICATES): generator.sample(FEATURES, generator.randint(1, 3))}},
        {generator.choice(FLAGS): generator.random() < 0.5},
        {generator.choice(FLAGS): generator.random() < 0.5},
        {"LENGTH": generator.choice([lengths[0], {generator.choice(SET_PREDICATES): lengths}])},
        {"LENGTH": {generator.choice(COMPARISONS): generator.choice([3, 4, 2.5])}},
        {"ENT_IOB": generator.choice(["B", "I", "O", ""])},
    ]
    return generator.choice(conditions)


def random_pattern(generator):
    pattern = []
    for _ in range(generator.randint(1, 3)):
        token = {}
        for _ in range(generator.choice([0, 1, 1, 1, 1, 2])):
            condition = random_condition(generator)
            if not {name.upper() for name in token} & {name.upper() for name in condition}:
                token.update(condition)
        if generator.random() < 0.5:
            token["OP"] = generator.choice(OPERATORS)
        pattern.append(token)
    return pattern


def annotating_pipeline():
    nlp = spacy.blank("en")
    # Without special cases it loads faster.
    nlp.tokenizer.rules = {}
    nlp.add_pipe("sentencizer")
    lexicon = nlp.add_pipe("attribute_ruler", "lexicon")
    for word, values in LEXICON.items():
        lexicon.add([[{"LOWER": word}]], values)
    names = [{"label": "CITY", "pattern": "Oslo", "id": "capital"}, {"label": "PET", "pattern": "the cat"}]
    nlp.add_pipe("entity_ruler", "names").add_patterns(names)
    return nlp


def set_entity_rule(ruler, pattern):
    ruler.add_patterns([{"label": "FOUND", "pattern": pattern}])


def set_attribute_rules(ruler, pattern):
    """An entity ruler shows the longest matches. This shows where any match starts or ends."""
    ruler.add([pattern], {"TAG": "FIRST"})
    ruler.add([pattern], {"LEMMA": "last"}, index=-1)


@pytest.mark.parametrize(
    ("factory", "settings", "set_rules"),
    [
        ("entity_ruler", {"overwrite_ents": True}, set_entity_rule),
        ("attribute_ruler", {}, set_attribute_rules),
    ],
)
def test_random_patterns_match_as_in_spacy(factory, settings, set_rules, tmp_path):
    nlp = annotating_pipeline()
    ruler = nlp.add_pipe(factory, config=settings)
    nlp.to_disk(tmp_path)
    faults = []
    matching_patterns = 0
    for seed in range(300):
        generator = random.Random(f"{factory} {seed}")
        pattern = random_pattern(generator)
        ruler.clear()
        set_rules(ruler, pattern)
        ruler.to_disk(tmp_path / factory)
        # spaCy refuses a document in which no token has an annotation that a pattern reads.
        texts = [" ".join(generator.sample(WORDS * 2, 12) + ["the cat."]) for _ in range(4)]
        docs = list(sinnet.load(tmp_path).pipe(texts))
        faults += [f"{pattern}: {fault}" for fault in compare(nlp, texts, docs).faults[:1]]
        tokens = [token for doc in docs for token in doc]
        matching_patterns += any(token.ent_type_ == "FOUND" or token.tag_ == "FIRST" for token in tokens)
    assert not faults, "\n".join(faults)
    assert matching_patterns > 150


@pytest.mark.parametrize("labels", [["FIRST", "SECOND"], ["SECOND", "FIRST"]])
def test_of_equal_matches_the_first_listed_wins(labels, tmp_path):
    """spaCy leaves this to the order of a Python set."""
    nlp = spacy.blank("xx")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": label, "pattern": "Oslo"} for label in labels])
    nlp.to_disk(tmp_path)
    assert [entity.label_ for entity in sinnet.load(tmp_path)("in Oslo").ents] == labels[:1]
