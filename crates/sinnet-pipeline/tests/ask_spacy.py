"""Prints what spaCy learns from seeded examples, for the tests in `src/training` to compare with.

    python ask_spacy.py parser|ner|lemmatizer FOLDER

The answer is JSON. The examples go to `gold.spacy` and `predicted.spacy` in the folder.
"""

# ruff: noqa: E402
import sys

# Thinc imports PyTorch if it can, which takes seconds.
sys.modules["torch"] = None

import itertools
import json
import random
from pathlib import Path
from typing import Any

import spacy
from spacy.pipeline._parser_internals import nonproj
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Example

TEXTS = Path(__file__).parents[3] / "tests/texts/en.txt"
WORDS = ["the", "Cat", "sat", "on", "mats", "naïve", "42", "."]
SPACES = ["\n", "  ", "\t"]
# With their weights. The last few are too rare to get moves of their own.
RELATIONS = {"nsubj": 60, "obj": 60, "det": 40, "dep": 10, "subtok": 10, "root": 1, "iobj": 1, "cop": 1}
ENTITY_LABELS = ["PER", "LOC", "WORK-OF-ART"]
INCORRECT_KEY = "incorrect"
NOT_ALLOWED = 9000

rng = random.Random(0)
blank = spacy.blank("en")


def chance(probability: float) -> bool:
    return rng.random() < probability


def random_tree(start: int, end: int, may_cross: bool) -> dict[int, int]:
    """The head of each token of one sentence."""
    root = rng.randrange(start, end)
    heads = {root: root}
    if may_cross:
        for token in rng.sample(range(start, end), end - start):
            heads.setdefault(token, rng.choice(list(heads)))
        return heads
    for first, last in [(start, root), (root + 1, end)]:
        while first < last:
            border = rng.randint(first + 1, last)
            subtree = random_tree(first, border, may_cross=False)
            heads |= {token: root if head == token else head for token, head in subtree.items()}
            first = border
    return heads


def random_parse(length: int) -> dict[str, Any]:
    """Arguments of `Doc`: whole trees, trees with gaps, only sentences, or nothing."""
    starts = [index == 0 or chance(0.12) for index in range(length)]
    if chance(0.15):
        return {"sent_starts": starts} if chance(0.4) else {}
    borders = [index for index in range(length) if starts[index]] + [length]
    tree = {}
    for start, end in itertools.pairwise(borders):
        tree |= random_tree(start, end, may_cross=chance(0.3))
    root_label = rng.choice(["ROOT", "ROOT", "root", "main"])
    gap_rate = rng.choice([0, 0, 0, 0.2])
    heads = []
    deps = []
    for token in range(length):
        is_missing = chance(gap_rate)
        relation = rng.choices(list(RELATIONS), list(RELATIONS.values()))[0]
        heads.append(None if is_missing else tree[token])
        deps.append(None if is_missing else root_label if tree[token] == token else relation)
    return {"heads": heads, "deps": deps}


def random_entity_tags(length: int) -> list[str | None]:
    gap_rate = rng.choice([0, 0, 0, 0, 0.3, 0.3, 1])
    tags: list[str | None] = []
    while len(tags) < length:
        if chance(gap_rate):
            tags.append(None)
        elif chance(0.35):
            label = rng.choice(ENTITY_LABELS)
            tags += [f"B-{label}"] + [f"I-{label}"] * rng.choice([0, 0, 1, 2, 3])
        else:
            tags.append("O")
    return tags[:length]


def random_span(doc: Doc) -> Span:
    start = rng.randrange(len(doc))
    return Span(doc, start, min(start + rng.randint(1, 3), len(doc)), rng.choice(ENTITY_LABELS))


def random_gold() -> Doc:
    length = rng.randint(1, 16)
    words = [rng.choice(SPACES if chance(0.07) else WORDS) for _ in range(length)]
    spaces = [not word.isspace() and chance(0.7) for word in words]
    doc = Doc(blank.vocab, words, spaces, ents=random_entity_tags(length), **random_parse(length))
    if chance(0.4):
        # spaCy refuses a span that is both right and wrong.
        right = {(entity.text.strip(), entity.label) for entity in doc.ents}
        spans = [random_span(doc) for _ in range(length)]
        doc.spans[INCORRECT_KEY] = [span for span in spans if (span.text.strip(), span.label) not in right]
    return doc


def parsed_golds() -> list[Doc]:
    paragraphs = TEXTS.read_text(encoding="utf-8").splitlines()
    return list(spacy.load("en_core_web_sm", exclude=["lemmatizer"]).pipe(paragraphs[:25]))


def random_tokens(gold: Doc) -> tuple[list[str], list[bool]]:
    """The gold text as a careless tokenizer would cut it."""
    error_rate = rng.choice([0, 0.05, 0.15])
    words: list[str] = []
    spaces: list[bool] = []
    for token in gold:
        has_space = bool(token.whitespace_)
        pieces = [token.text]
        if len(token) > 1 and chance(error_rate):
            cut = rng.randrange(1, len(token))
            pieces = [token.text[:cut], token.text[cut:]]
        if words and chance(error_rate):
            pieces[0] = words.pop() + " " * spaces.pop() + pieces[0]
        words += pieces
        spaces += [False] * (len(pieces) - 1) + [has_space]
        if has_space and chance(error_rate / 2):
            # A token that shares nothing with any gold token.
            words.append("\r")
            spaces.append(False)
    return words, spaces


def random_predicted(gold: Doc) -> Doc:
    """The document that the component gets, with what earlier components may have set."""
    words, spaces = random_tokens(gold)
    starts = None
    if chance(0.3):
        starts = [True] + rng.choices([True, False, None], [1, 3, 3], k=len(words) - 1)
    doc = Doc(blank.vocab, words, spaces, sent_starts=starts)
    if chance(0.15):
        doc.set_ents([random_span(doc)], default="unmodified")
    return doc


def whitespace_cases() -> list[tuple[Doc, Doc]]:
    """Predicted and gold documents of kinds that chance seldom makes."""
    cases = [
        # Two entities share a token, in which the second has only whitespace.
        (["on\t", "mats"], ["on", "\t", "mats"], ["B-PER", "B-LOC", "I-LOC"]),
        # Each side has whitespace at one place, and it matters whose is passed over first.
        (["on", "\r", "  ", "."], ["on", "  ", "."], ["O", "B-LOC", "O"]),
    ]
    return [
        (Doc(blank.vocab, words, [False] * len(words)), Doc(blank.vocab, gold_words, [False] * 3, ents=tags))
        for words, gold_words, tags in cases
    ]


def saved_examples(pairs: list[tuple[Doc, Doc]], folder: Path) -> list[Example]:
    """Writes the documents and reads them again, so that both sides start from the same files."""
    sides = []
    for side, name in enumerate(["predicted.spacy", "gold.spacy"]):
        DocBin(docs=[pair[side] for pair in pairs]).to_disk(folder / name)
        sides.append(DocBin().from_disk(folder / name).get_docs(blank.vocab))
    return [Example(*pair) for pair in zip(*sides, strict=True)]


def features(example: Example) -> list[str]:
    """The hard cases that an example has."""
    gold = example.reference
    predicted = example.predicted
    gold_groups = [[gold[int(index)] for index in example.alignment.x2y[token.i]] for token in predicted]
    merged = [group[1:] for group in gold_groups if len(group) > 1]
    joined_on = list(itertools.chain(*merged))
    split = [token for token in gold if len(example.alignment.y2x[token.i]) > 1]
    has_arcs = gold.has_annotation("DEP")
    has_sentences = gold.has_annotation("SENT_START")
    has_entities = gold.has_annotation("ENT_IOB")
    found = {
        "crossing arcs": nonproj.is_nonproj_tree([token.head.i for token in gold]),
        "several sentences": has_sentences and len(list(gold.sents)) > 1,
        "no sentences": not has_sentences,
        "whitespace": any(token.is_space for token in gold),
        "token without gold": [] in gold_groups,
        "split token": bool(split),
        "split token in an entity": any(token.ent_type for token in split),
        "merged tokens": bool(merged),
        "merged across sentences": any(token.is_sent_start for token in joined_on),
        "merged across an entity's start": any(token.ent_iob_ == "B" for token in joined_on),
        "some arcs missing": has_arcs and not gold.has_annotation("DEP", require_complete=True),
        "no arcs": not has_arcs,
        "some entity tags missing": has_entities and any(token.ent_iob == 0 for token in gold),
        "no entity tags": not has_entities,
        "incorrect spans": bool(gold.spans.get(INCORRECT_KEY)),
        "preset sentence start": any(token.is_sent_start for token in predicted[1:]),
        "preset entity": bool(predicted.ents),
    }
    return [name for name, is_found in found.items() if is_found]


def initialized(factory: str, settings: dict[str, Any], examples: list[Example]) -> Any:
    component = blank.create_pipe(factory, config=settings)
    component.initialize(lambda: examples)
    return component


def class_names(moves: Any) -> list[str]:
    return [moves.get_class_name(index) for index in range(moves.n_moves)]


def walk(moves: Any, example: Example, error_rate: float) -> list[dict[str, Any]]:
    """Each state's costs, and the class by which it was left."""
    state = moves.init_batch([example.predicted])[0]
    gold = moves.init_gold(state, example)
    is_ner = "O" in class_names(moves)
    steps = []
    while not state.is_final():
        gold.update(state)
        costs = [int(moves.get_cost(state, gold, index)) for index in range(moves.n_moves)]
        limit = NOT_ALLOWED - 1 if chance(error_rate) else min(costs)
        choices = [index for index, cost in enumerate(costs) if cost <= limit]
        # An action with many labels should be no likelier than one without.
        action = rng.choice([*{moves.get_class_name(index)[0]: None for index in choices}])
        chosen = rng.choice([index for index in choices if moves.get_class_name(index)[0] == action])
        # Within a preset entity spaCy has one move to choose from, and Sinnet makes none.
        if not (is_ner and example.predicted[state.B(0)].ent_type):
            steps.append({"costs": costs, "chosen": chosen})
        moves.apply_transition(state, moves.get_class_name(chosen))
    return steps


def transitions(factory: str, variants: list[dict[str, Any]], folder: Path) -> dict[str, Any]:
    """The classes under each of the variants of its settings, and walks with those of the last."""
    golds = [random_gold() for _ in range(600)] + parsed_golds()
    examples = saved_examples(whitespace_cases() + [(random_predicted(gold), gold) for gold in golds], folder)
    inventories = []
    for settings in variants:
        moves = initialized(factory, settings, examples).moves
        inventories.append({"settings": settings, "classes": class_names(moves)})
    cases = []
    for example in examples:
        heads, labels = Example(example.reference, example.reference).get_aligned_parse(projectivize=True)
        cases.append(
            {
                "features": features(example),
                "lifted": list(zip(heads, labels, strict=True)),
                "walks": [walk(moves, example, error_rate) for error_rate in [0.1, 0.6]],
            }
        )
    return {"inventories": inventories, "cases": cases}


def random_word_and_lemma() -> tuple[str, str]:
    """There are few letters, so that two words often have several longest common parts."""

    def letters(least: int, most: int) -> str:
        return "".join(rng.choices("abAß語𝔞", k=rng.randint(least, most)))

    if chance(0.25):
        return letters(1, 7), letters(0, 7)
    # spaCy knows `X`, `det` and `root` by numbers that are not their hashes.
    stem = letters(1, 3)
    prefix = rng.choice(["", "", "ge"])
    return prefix + stem + rng.choice(["", "s", "X", "root"]), stem + rng.choice(["", "en", "det"])


def edit_trees(folder: Path) -> list[dict[str, Any]]:
    """For several `min_tree_freq`: the trees, the tree of each class, and each example's class."""
    pairs = [random_word_and_lemma() for _ in range(400)]
    golds = [Doc(blank.vocab, [word], [False], lemmas=[lemma]) for word, lemma in pairs]
    examples = saved_examples([(Doc(blank.vocab, [gold.text], [False]), gold) for gold in golds], folder)
    answers = []
    for min_count in [1, 3]:
        lemmatizer = initialized("trainable_lemmatizer", {"min_tree_freq": min_count}, examples)
        trees = [lemmatizer.trees[index] for index in range(len(lemmatizer.trees))]
        classes = [lemmatizer.tree2label.get(lemmatizer.trees.add(*pair)) for pair in pairs]
        answers.append(
            {"min_count": min_count, "trees": trees, "labels": lemmatizer.labels, "classes": classes}
        )
    return answers


def main(job: str, folder: Path) -> None:
    jobs = {
        "parser": lambda: transitions(job, [{"min_action_freq": count} for count in [1, 5, 30]], folder),
        "ner": lambda: transitions(job, [{"incorrect_spans_key": INCORRECT_KEY}], folder),
        "lemmatizer": lambda: edit_trees(folder),
    }
    print(json.dumps(jobs[job]()))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
