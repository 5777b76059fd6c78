"""What Sinnet cannot run as spaCy does is refused at load, by name, with a way to do without it."""

import json
import re
import runpy
import shutil

import pytest
import spacy
import srsly
from parity import compare

import sinnet

TEXT = "The city council in Leeds voted on Tuesday."


@pytest.fixture
def copy_of(trained, tmp_path):
    return lambda name: shutil.copytree(trained(name), tmp_path / "pipeline")


def edit_config(folder, path, value):
    config = spacy.util.load_config(folder / "config.cfg")
    *sections, key = path.split("/")
    section = config
    for name in sections:
        section = section[name]
    section[key] = value
    config.to_disk(folder / "config.cfg")


def refusal(source, **options):
    with pytest.raises(ValueError) as caught:
        sinnet.load(source, **options)
    return str(caught.value)


def assert_advice_works(message, folder, intact, expected, **options):
    """The `exclude` in the message names `expected`, and leaves what spaCy gives without those."""
    exclude = json.loads(re.search(r"exclude=(\[.*?\])", message).group(1))
    assert exclude == expected
    doc = sinnet.load(folder, exclude=exclude, **options)(TEXT)
    assert compare(spacy.load(intact, exclude=exclude, **options), [TEXT], [doc]).faults == []


MISH = "spacy.MishWindowEncoder.v2"
UNKNOWN_PARTS = [
    # The pipeline, a key of its [components], the new value, and the components that cannot run then.
    ("parser", "ner/factory", "entity_linker", ["ner"]),
    ("parser", "tagger/factory", "my_own_component", ["tagger"]),
    ("parser", "parser/factory", "beam_parser", ["parser"]),
    ("parser", "tagger/model/@architectures", "spacy.Tagger.v1", ["tagger"]),
    ("parser", "tok2vec/model/encode/@architectures", MISH, ["tok2vec", "tagger", "parser", "ner"]),
    ("spancat", "spancat/suggester/@misc", "spacy.preset_spans_suggester.v1", ["spancat"]),
    ("spancat", "spancat/model/reducer/@layers", "my_reducer.v1", ["spancat"]),
    ("entity_ruler", "entity_ruler/matcher_fuzzy_compare/@misc", "my_compare.v1", ["entity_ruler"]),
    ("ruler_on_lemmas", "lemmatizer/mode", "pos_lookup", ["lemmatizer", "entity_ruler"]),
]


@pytest.mark.parametrize(("name", "key", "value", "unable"), UNKNOWN_PARTS)
def test_an_unknown_part_of_a_component_is_refused(name, key, value, unable, copy_of, trained):
    folder = copy_of(name)
    edit_config(folder, f"components/{key}", value)
    message = refusal(folder)
    assert value in message
    assert f'component "{key.split("/")[0]}"' in message
    assert_advice_works(message, folder, trained(name), unable)


def test_a_parser_with_a_beam_is_refused(copy_of, trained):
    folder = copy_of("parser")
    settings = srsly.read_json(folder / "parser" / "cfg")
    srsly.write_json(folder / "parser" / "cfg", {**settings, "beam_width": 4})
    message = refusal(folder)
    assert "beam" in message
    assert_advice_works(message, folder, trained("parser"), ["parser"])


def test_an_unknown_component_may_stay_if_it_is_disabled(copy_of):
    folder = copy_of("parser")
    edit_config(folder, "components/ner/factory", "entity_linker")
    assert sinnet.load(folder, disable=["ner"]).pipe_names == ["tok2vec", "tagger", "parser"]
    edit_config(folder, "nlp/disabled", ["ner"])
    assert sinnet.load(folder).pipe_names == ["tok2vec", "tagger", "parser"]
    assert "entity_linker" in refusal(folder, enable=["tok2vec", "ner"])


@pytest.mark.parametrize(
    ("key", "registry", "function"),
    [
        ("tokenizer", "@tokenizers", "spacy.zh.ChineseTokenizer"),
        ("tokenizer", "@tokenizers", "spacy.ja.JapaneseTokenizer"),
        ("vectors", "@vectors", "my_vectors.v1"),
        ("before_creation", "@callbacks", "change_the_language"),
        ("after_creation", "@callbacks", "change_the_tokenizer"),
        ("after_pipeline_creation", "@callbacks", "change_the_pipeline"),
    ],
)
def test_an_unknown_part_of_the_whole_is_refused_whatever_is_excluded(key, registry, function, copy_of):
    folder = copy_of("textcat")
    edit_config(folder, f"nlp/{key}", {registry: function})
    message = refusal(folder, exclude=["textcat"])
    assert function in message
    assert "exclude" not in message.replace(str(folder), "")


UNKNOWN_PATTERNS = [
    ({"_": {"is_fruit": True}}, "extension attributes"),
    ({"TEXT": {"REGEX": r"(.)\1"}}, "back-references"),
    ({"TEXT": {"REGEX": r"(?P<letter>.)(?P=letter)"}}, "back-references"),
    ({"TEXT": {"SOUNDS_LIKE": "Leeds"}}, "SOUNDS_LIKE"),
    ({"COLOUR": "red"}, "COLOUR"),
]


@pytest.mark.parametrize(("token", "cause"), UNKNOWN_PATTERNS)
def test_an_unknown_pattern_is_refused_with_its_place(token, cause, copy_of, trained):
    folder = copy_of("entity_ruler")
    patterns = [{"label": "FINE", "pattern": "Leeds"}, {"label": "ODD", "pattern": [token]}]
    srsly.write_jsonl(folder / "entity_ruler" / "patterns.jsonl", patterns)
    message = refusal(folder)
    assert cause in message
    assert re.search(r"patterns\.jsonl\D{1,8}2", message)
    assert_advice_works(message, folder, trained("entity_ruler"), ["entity_ruler"])


def test_an_attribute_ruler_with_an_extension_is_refused(copy_of, trained):
    folder = copy_of("taggers")
    rule = {"patterns": [[{"_": {"is_fruit": True}}]], "attrs": {"POS": "NOUN"}, "index": 0}
    srsly.write_msgpack(folder / "attribute_ruler" / "patterns", [rule])
    message = refusal(folder)
    assert "extension attributes" in message
    assert_advice_works(message, folder, trained("taggers"), ["attribute_ruler"])


def test_a_back_reference_in_the_tokenizer_is_refused(tmp_path):
    nlp = spacy.blank("xx")
    nlp.tokenizer.infix_finditer = re.compile(r"(-)\1").finditer
    nlp.to_disk(tmp_path)
    message = refusal(tmp_path)
    assert "back-references" in message
    assert str(tmp_path / "tokenizer") in message


@pytest.mark.parametrize("option", ["disable", "exclude"])
def test_a_listener_without_its_tok2vec_is_refused(option, trained):
    """spaCy would give the listener zeros."""
    folder = trained("annotations_as_features")
    message = refusal(folder, **{option: ["tok2vec"]})
    assert 'component "tagger"' in message
    assert '"tok2vec"' in message
    # The user adds the advice to what they have.
    advised = json.loads(re.search(r"exclude=(\[.*?\])", message).group(1))
    assert sinnet.load(folder, exclude=["tok2vec", *advised]).pipe_names == ["parser", "ner"]


def test_enabling_only_a_listener_is_refused():
    message = refusal("en_core_web_sm", enable=["parser"])
    assert 'component "parser"' in message
    assert '"tok2vec"' in message
    assert sinnet.load("en_core_web_sm", enable=["ner"]).pipe_names == ["ner"]


def test_loading_a_package_runs_none_of_its_code(trained, tmp_path, monkeypatch):
    package = tmp_path / "en_marking"
    shutil.copytree(trained("entity_ruler"), package / "en_marking-1.0.0")
    srsly.write_json(package / "meta.json", {"lang": "en", "name": "marking", "version": "1.0.0"})
    mark = tmp_path / "mark"
    (package / "__init__.py").write_text(f"open({str(mark)!r}, 'w').close()\n")
    monkeypatch.syspath_prepend(tmp_path)

    for source in ["en_marking", package]:
        assert "Tuesday" in [entity.text for entity in sinnet.load(source)(TEXT).ents]
    assert not mark.exists()

    runpy.run_path(package / "__init__.py")
    assert mark.exists()
