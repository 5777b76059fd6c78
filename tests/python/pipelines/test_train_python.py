"""What `sinnet.train` adds for pipelines: data in memory, spaCy's tokenizers, and its own advice."""

import json
import subprocess
import sys

import pytest
import spacy
from helpers import run_python
from small_pipelines import bag_of_words, encoder
from spacy.tokens import DocBin
from spacy.training import Example
from thinc.api import Config
from training_runs import FEW_STEPS, blank, config_of, files_under, gold_docs

import sinnet

PAIRS = [
    ("Anna moved to Oslo.", {"entities": [(0, 4, "PERSON"), (14, 18, "CITY")]}),
    ("😀 Is Zoë in Köln?\nNo.", {"entities": [(5, 8, "PERSON"), (12, 16, "CITY")]}),
    ("Nobody came.", {"entities": []}),
]
ROWS = [{"text": text, **annotations} for text, annotations in PAIRS]
OWN_TOKENIZER = {"@tokenizers": "sinnet.Tokenizer.v1"}


def ner_config(language="en", tokenizer=OWN_TOKENIZER):
    model = {"@architectures": "spacy.TransitionBasedParser.v2", "hidden_width": 16, "tok2vec": encoder()}
    config = config_of({"ner": {"factory": "ner", "model": model}}, language)
    config["nlp"]["tokenizer"] = tokenizer
    return config


def spacy_ner_config(language="en"):
    return ner_config(language, {"@tokenizers": "spacy.Tokenizer.v1"})


def train(config, folder, data=PAIRS, **arguments):
    return sinnet.train(config, folder, FEW_STEPS, train=data, dev=data, **arguments)


def examples():
    return [Example.from_dict(blank("en").make_doc(text), annotations) for text, annotations in PAIRS]


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    """The folder that the same examples give as JSON Lines."""
    folder = tmp_path_factory.mktemp("from_file")
    (folder / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    train(ner_config(), folder / "pipeline", folder / "train.jsonl")
    return folder / "pipeline"


@pytest.mark.parametrize(
    "make_data",
    [
        pytest.param(lambda: PAIRS, id="pairs"),
        pytest.param(lambda: [(row["text"], row["entities"]) for row in ROWS], id="bare spans"),
        pytest.param(lambda: ROWS, id="dicts"),
        pytest.param(lambda: [json.dumps(row) for row in ROWS], id="lines"),
        pytest.param(examples, id="examples"),
        pytest.param(lambda: [example.reference for example in examples()], id="docs"),
        pytest.param(lambda: DocBin(docs=[example.reference for example in examples()]), id="DocBin"),
    ],
)
def test_data_in_memory_trains_as_a_file_does(make_data, from_file, tmp_path):
    nlp = train(ner_config(), tmp_path, make_data())
    assert isinstance(nlp, sinnet.Pipeline)
    assert files_under(tmp_path / "ner") == files_under(from_file / "ner")


def test_sinnets_own_documents_train_as_spacys_do(tmp_path):
    texts = [doc.text for doc in gold_docs()]
    model = {"@architectures": "spacy.TransitionBasedParser.v2", "hidden_width": 16, "tok2vec": encoder()}
    config = config_of({name: {"factory": name, "model": model} for name in ["parser", "ner"]})
    docs = list(sinnet.load("en_core_web_sm").pipe(texts))
    train(config, tmp_path / "own", docs)
    train(config, tmp_path / "spacy", [doc.to_spacy(blank("en").vocab) for doc in docs])
    for name in ["parser", "ner"]:
        assert files_under(tmp_path / "own" / name) == files_under(tmp_path / "spacy" / name)


@pytest.mark.parametrize("label", [lambda name: name, lambda name: {"cats": {name: 1}}], ids=["name", "cats"])
def test_a_textcat_takes_pairs(label, tmp_path):
    config = config_of({"textcat": {"factory": "textcat", "model": bag_of_words(True)}})
    nlp = train(config, tmp_path, [("a late goal", label("sport")), ("fresh bread", label("food"))])
    assert nlp("what a goal").cats["sport"] > 0.5 > nlp("some bread").cats["sport"]


@pytest.mark.parametrize("interpolate", [False, True])
@pytest.mark.parametrize("in_memory", [False, True])
def test_train_takes_the_place_of_the_configs_file(in_memory, interpolate, from_file, tmp_path):
    config = Config().from_disk(
        from_file / "config.cfg",
        interpolate=interpolate,
        overrides={"paths.train": "old", "paths.dev": "old"},
    )
    file = from_file.parent / "train.jsonl"
    train(config, tmp_path, PAIRS if in_memory else file)

    assert files_under(tmp_path / "ner") == files_under(from_file / "ner")
    saved = Config().from_disk(tmp_path / "config.cfg")
    assert saved["corpora"]["train"]["path"] == (None if in_memory else str(file))


@pytest.mark.parametrize(
    ("make_data", "error", "message"),
    [
        (lambda: None, ValueError, "pass train=, with a path or with the data"),
        (lambda: [], ValueError, "<train>: there are no examples"),
        (DocBin, ValueError, "<train>: it has no annotated texts"),
        (lambda: [*PAIRS, ("Oslo", {"entities": [(0, 9, "CITY")]})], ValueError, "<train>:4: "),
        (lambda: [*PAIRS, ("Oslo", 0, 4)], TypeError, "<train>:4: expected a pair such as"),
        (lambda: [*examples(), PAIRS[0]], TypeError, "<train>:4: expected a spaCy Doc or Example"),
        (lambda: [*PAIRS, *examples()], TypeError, "<train>:4: expected a dict"),
        (lambda: blank("en")("Oslo"), TypeError, r"got one: pass \[doc\]"),
        (lambda: PAIRS[0], TypeError, "<train>:2: expected a string"),
    ],
)
def test_wrong_data_is_refused_with_its_place(make_data, error, message, tmp_path):
    with pytest.raises(error, match=message):
        train(ner_config(), tmp_path / "pipeline", make_data())
    assert not (tmp_path / "pipeline").exists()


def test_advice_names_the_arguments_of_python(tmp_path):
    with pytest.raises(ValueError, match="^tokenizer= applies only to a spaCy pipeline's config"):
        sinnet.train("text_classifier", tmp_path, train=[("a", "b")], tokenizer="en_core_web_sm")
    with pytest.raises(TypeError, match="only a spaCy pipeline takes spaCy's documents"):
        sinnet.train("text_classifier", tmp_path, train=examples())
    (tmp_path / "old.jsonl").write_bytes('{"text": "Köln", "entities": []}'.encode("latin-1"))
    with pytest.raises(ValueError, match=r'as in overrides=\{"training.encoding": "[\w-]+"\}'):
        train(ner_config(), tmp_path / "pipeline", tmp_path / "old.jsonl")


def rules_of(nlp):
    return nlp.tokenizer.to_bytes(exclude=["vocab"])


def test_a_spacy_config_gets_the_rules_of_the_installed_spacy(tmp_path):
    train(spacy_ner_config("de"), tmp_path)
    assert rules_of(spacy.load(tmp_path)) == rules_of(blank("de"))


def test_the_command_gets_them_too(from_file, tmp_path):
    spacy_ner_config("nl").to_disk(tmp_path / "ner.cfg")
    # spaCy would import PyTorch, which takes seconds.
    program = (
        "import runpy, sys; sys.modules['torch'] = None; runpy.run_module('sinnet', run_name='__main__')"
    )
    command = [sys.executable, "-c", program, "train", tmp_path / "ner.cfg", "--output", tmp_path / "nl"]
    command += ["--paths.train", from_file.parent / "train.jsonl", "--training.max_steps", "1"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert "The tokenizer is the installed spaCy's" in result.stdout, result.stderr
    assert (tmp_path / "nl/tokenizer").read_bytes() == rules_of(blank("nl"))


@pytest.mark.parametrize(
    ("language", "message"),
    [("ja", "spacy.ja.JapaneseTokenizer, which Sinnet cannot run"), ("english", "correct nlp.lang")],
)
def test_a_language_without_rules_is_refused(language, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(spacy_ner_config(language), tmp_path)


def test_tokenizer_names_the_pipeline_with_the_rules(oracle, tmp_path):
    train(ner_config(), tmp_path, tokenizer="en_core_web_sm")
    assert (tmp_path / "tokenizer").read_bytes() == (oracle("en_core_web_sm").path / "tokenizer").read_bytes()


def test_spacy_is_imported_only_for_its_rules_and_may_be_absent(from_file, tmp_path):
    spacy_ner_config().to_disk(tmp_path / "spacy.cfg")
    output = run_python(
        f"""
import os, sys, sinnet
os.chdir({str(tmp_path)!a})
settings = {{"training.max_steps": 1, "paths.train": {PAIRS!a}}}
sinnet.train("ner", "own", settings, verbose=False)
print("spacy" in sys.modules)
sys.modules["spacy"] = None
sinnet.train("spacy.cfg", "spacy", settings)
"""
    )
    assert output.startswith("False\n")
    assert "The tokenizer is Sinnet's own. For spaCy's, name a pipeline with tokenizer=" in output
    assert (tmp_path / "spacy/tokenizer").read_bytes() == (from_file / "tokenizer").read_bytes()
