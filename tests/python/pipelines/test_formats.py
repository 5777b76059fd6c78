"""spaCy reads the DocBin and CoNLL-U that Sinnet writes, and Sinnet reads spaCy's DocBin."""

import json
import re
import zlib

import numpy
import pytest
import srsly
from spacy.tokens import DocBin, Span
from spacy.training.converters import conllu_to_docs
from spacy.vocab import Vocab
from test_evaluate import assert_equal_scores, run, sinnet_scores, spacy_scores

ODD_TEXTS = [" \tLeeds\u00a0voted.\r\n\r\nI can't  go 🙂 ", "", "\n", "# _ | X", "One"]


@pytest.fixture
def texts(english_texts):
    return [*english_texts[:6], *ODD_TEXTS]


@pytest.fixture
def predict(texts, tmp_path):
    """`predict(pipeline, format)` is the file that the command writes for `texts`."""
    source = tmp_path / "texts.jsonl"
    srsly.write_jsonl(source, [{"text": text} for text in texts])

    def written(pipeline, format):
        path = tmp_path / f"predicted.{'spacy' if format == 'docbin' else format}"
        result = run("predict", pipeline, source, "--format", format, "--output", path)
        assert result.returncode == 0, result.stderr
        return path

    return written


def unscored(doc):
    annotations = doc.to_json()
    annotations.pop("cats", None)
    return annotations, [(token.norm_, token.ent_id_, token.is_sent_start) for token in doc]


@pytest.mark.parametrize("name", ["en_core_web_sm", "entity_ruler", "textcat", "spancat_options"])
def test_spacy_reads_a_docbin_as_its_own(oracle, trained, texts, predict, name):
    pipeline = name if name == "en_core_web_sm" else trained(name)
    own = DocBin(docs=map(oracle(pipeline), texts))
    written = DocBin().from_disk(predict(pipeline, "docbin"))
    assert written.attrs == own.attrs

    # An empty vocabulary shows that the file has all its strings.
    for actual, expected in zip(written.get_docs(Vocab()), own.get_docs(Vocab()), strict=True):
        assert unscored(actual) == unscored(expected)
        assert actual.cats == pytest.approx(expected.cats, abs=1e-4)
        for key, group in expected.spans.items():
            scores = numpy.ravel(group.attrs.get("scores", []))
            numpy.testing.assert_allclose(actual.spans[key].attrs["scores"], scores, atol=1e-4)


def rebuilt_texts(conllu):
    """The text of each document, from FORM and MISC alone."""

    def unescape(spaces):
        return json.loads('"' + spaces.replace(r"\s", " ") + '"')

    for document in re.split(r"(?m)^# newdoc.*\n", conllu)[1:]:
        rows = [line.split("\t") for line in document.split("\n") if "\t" in line]
        text = ""
        for row in rows:
            misc = dict(part.split("=") for part in row[9].split("|") if part != "_")
            usual = "" if "SpaceAfter" in misc or row is rows[-1] else " "
            text += unescape(misc.get("SpacesBefore", "")) + row[1] + unescape(misc.get("SpacesAfter", usual))
        yield text


def word_annotations(docs):
    words = [token for doc in docs for token in doc if not token.is_space]
    return [(word.text, word.lemma_, word.pos_, word.tag_, str(word.morph), word.ent_type_) for word in words]


def arcs(docs):
    words = [token for doc in docs for token in doc if not token.is_space]
    return [(word.dep_, word.head.text, word.ent_iob_) for word in words]


def test_spacy_converts_conllu_back(oracle, texts, predict):
    conllu = predict("en_core_web_sm", "conllu").read_text(encoding="utf-8")
    assert list(rebuilt_texts(conllu)) == [text for text in texts if text.strip()]

    sentences = list(conllu_to_docs(conllu, n_sents=1, no_print=True))
    expected = list(oracle("en_core_web_sm").pipe(texts))
    assert all([token.dep_ for token in sentence].count("ROOT") == 1 for sentence in sentences)
    assert word_annotations(sentences) == word_annotations(expected)
    # Only whitespace changes arcs.
    expected_arcs = arcs(expected[: -len(ODD_TEXTS)])
    assert arcs(sentences)[: len(expected_arcs)] == expected_arcs


def test_a_pipeline_without_a_parser_writes_conllu(trained, texts, predict):
    conllu = predict(trained("textcat"), "conllu").read_text(encoding="utf-8")
    assert list(rebuilt_texts(conllu)) == [text for text in texts if text.strip()]
    assert conllu.count("# text") == conllu.count("# newdoc")


@pytest.mark.parametrize("attrs", [["TAG", "IS_STOP"], ["ENT_TYPE", "ENT_IOB", "HEAD", "SENT_START"]])
def test_a_docbin_may_have_any_columns(oracle, english_texts, tmp_path, attrs):
    nlp = oracle("en_core_web_sm")
    docs = list(nlp.pipe(english_texts[:3]))
    docs[0].user_data["source"] = ("any", 1)
    DocBin(attrs, store_user_data=True, docs=docs).to_disk(tmp_path / "gold.spacy")
    actual = sinnet_scores("en_core_web_sm", tmp_path / "gold.spacy")
    assert_equal_scores(actual, spacy_scores(nlp, tmp_path / "gold.spacy"))


def test_categories_may_be_numbers_of_any_type(oracle, trained, english_texts, tmp_path):
    nlp = oracle(trained("textcat_multilabel"))
    kinds = [bool, int, float, numpy.float32, numpy.int64, numpy.bool_]
    docs = [nlp.make_doc(text) for text in english_texts[: len(kinds)]]
    for number, (doc, kind) in enumerate(zip(docs, kinds, strict=True)):
        doc.cats = {"NAMES": kind(number % 2), "NUMBERS": kind(1 - number % 2), "PRONOUNS": None}
    DocBin(docs=docs).to_disk(tmp_path / "gold.spacy")
    actual = sinnet_scores(trained("textcat_multilabel"), tmp_path / "gold.spacy")
    assert_equal_scores(actual, spacy_scores(nlp, tmp_path / "gold.spacy"))


def test_groups_of_spans_may_be_saved_in_the_old_way(oracle, trained, english_texts, tmp_path):
    nlp = oracle(trained("spancat_options"))
    doc = nlp(english_texts[0])
    doc.spans["single"].append(Span(doc, 0, 3, "NAME", kb_id="Q1", span_id="first"))
    doc.spans["apart"].attrs = {"scores": "none yet", "author": {"name": "a program"}}
    content = srsly.msgpack_loads(zlib.decompress(DocBin(docs=[doc]).to_bytes()))
    content["span_groups"] = [srsly.msgpack_dumps([group.to_bytes() for group in doc.spans.values()])]
    del content["flags"]
    (tmp_path / "old.spacy").write_bytes(zlib.compress(srsly.msgpack_dumps(content)))
    actual = sinnet_scores(trained("spancat_options"), tmp_path / "old.spacy")
    assert_equal_scores(actual, spacy_scores(nlp, tmp_path / "old.spacy"))
