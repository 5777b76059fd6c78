"""A damaged file gives an error that names it, and never a panic or other answers."""

import random
import shutil

import pytest
import spacy
from parity import compare

import sinnet

TEXT = "The mice in Leeds were hungry, so Dana bought 3 cheeses on Tuesday."

# Each kind of file, with a small pipeline that needs it.
FILES = [
    ("parser", "config.cfg"),
    ("parser", "meta.json"),
    ("parser", "tokenizer"),
    ("parser", "vocab/lookups.bin"),
    ("parser", "tok2vec/model"),
    ("parser", "tagger/model"),
    ("parser", "tagger/cfg"),
    ("parser", "parser/model"),
    ("parser", "parser/moves"),
    ("parser", "parser/cfg"),
    ("parser", "ner/moves"),
    ("taggers", "vocab/strings.json"),
    ("taggers", "morphologizer/cfg"),
    ("taggers", "attribute_ruler/patterns"),
    ("taggers", "trainable_lemmatizer/trees"),
    ("taggers", "trainable_lemmatizer/cfg"),
    ("textcat", "textcat/model"),
    ("textcat", "textcat/cfg"),
    ("spancat", "spancat/model"),
    ("spancat", "spancat/cfg"),
    ("entity_ruler", "sentencizer.json"),
    ("entity_ruler", "entity_ruler/patterns.jsonl"),
    ("entity_ruler", "entity_ruler/cfg"),
    ("ruler_on_lemmas", "lemmatizer/lookups/lookups.bin"),
    ("default_vectors", "vocab/vectors"),
    ("default_vectors", "vocab/key2row"),
    ("floret_vectors", "vocab/vectors.cfg"),
]


@pytest.fixture(params=FILES, ids="-".join)
def victim(request, trained, tmp_path):
    """A copy of a pipeline's folder, and the path of the file to damage in it."""
    name, file = request.param
    folder = shutil.copytree(trained(name), tmp_path / "pipeline")
    return folder, folder / file


def error_of(folder):
    """The message with which the pipeline fails, if it does. A panic is none of these exceptions."""
    try:
        sinnet.load(folder)(TEXT)
    except (ValueError, KeyError, IndexError, OSError, MemoryError) as error:
        return str(error)
    return None


def test_a_truncated_or_overwritten_file_is_named(victim):
    folder, path = victim
    content = path.read_bytes()
    # A text that is cut at the end of a line may be whole again.
    middle = len(content[: len(content) // 2].rstrip()) - 1
    contents = {
        "truncated": content[:middle],
        "noise": random.Random(0).randbytes(200),
        "a web page": b"<html>Not found</html>\n",
    }
    faults = {}
    for damage, damaged in contents.items():
        path.write_bytes(damaged)
        message = error_of(folder)
        if message is None or str(path) not in message:
            faults[damage] = message
    assert faults == {}


@pytest.mark.filterwarnings("ignore:.*does not have any patterns")
@pytest.mark.parametrize("damage", ["empty", "missing"])
def test_a_lost_file_is_named_unless_spacy_does_without_it(damage, victim):
    folder, path = victim
    path.write_bytes(b"")
    if damage == "missing":
        path.unlink()
    message = error_of(folder)
    if message is None:
        assert compare(spacy.load(folder), [TEXT], [sinnet.load(folder)(TEXT)]).faults == []
    else:
        assert path.name in message


def test_changed_bytes_cause_no_panic(victim):
    folder, path = victim
    content = path.read_bytes()
    generator = random.Random(0)
    messages = []
    for _ in range(12):
        damaged = bytearray(content)
        # Lengths and shapes are mostly near the start.
        reach = generator.choice([min(len(content), 200), len(content)])
        damaged[generator.randrange(reach)] = generator.choice([0, 0x39, 0x7F, 0xC0, 0xDB, 0xDD, 0xFF])
        path.write_bytes(damaged)
        messages.append(error_of(folder))
    assert any(messages)
