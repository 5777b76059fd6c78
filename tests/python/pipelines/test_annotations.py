"""Whole pipelines give spaCy's annotations."""

import pytest
import spacy
from javascript import assert_native_documents
from parity import Comparison, compare, hard_texts, sample_texts, scores_of
from small_pipelines import RECIPES

import sinnet

PUBLISHED = ["en_core_web_sm", "de_core_news_sm"]
ODD_TEXTS = [
    "",
    " ",
    "\n\n\t ",
    "Yes",
    "😀",
    "  Leading and trailing  \n",
    "Two  spaces,\ta tab,\r\nand a\u00a0hard one. \n\n New York \n City is next.",
    "👩\u200d👩\u200d👧 cafe\u0301 ❤\ufe0f 𝒜 中文 \x00",
    "a" * 99 + " " + "B" * 100 + " " + "é7" * 2000,
    "?!" * 40,
    "_ X agent ROOT det",
]


def assert_agreement(oracle, texts, docs):
    comparison = compare(oracle, texts, docs)
    assert comparison.faults == []
    # Even on a CPU that rounds differently, near-ties are rare.
    assert len(comparison.near_ties) <= 1 + len(texts) // 20


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_pipeline_gives_spacys_annotations(name, oracle):
    language = name[:2]
    texts = sample_texts(language) + ODD_TEXTS + hard_texts(oracle(name), language, 60)
    assert_agreement(oracle(name), texts, sinnet.load(name).pipe(texts))


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_disabled_senter_can_stand_in_for_the_parser(name, oracle):
    texts = sample_texts(name[:2])
    enabled = ["senter", "ner"]
    expected = spacy.load(name, exclude=[other for other in oracle(name).pipe_names if other != "ner"])
    expected.enable_pipe("senter")
    assert expected.pipe_names == enabled
    assert_agreement(expected, texts, sinnet.load(name, enable=enabled).pipe(texts))


@pytest.mark.parametrize("name", RECIPES)
def test_a_small_pipeline_gives_spacys_annotations_and_scores(name, trained, oracle, english_texts):
    folder = trained(name)
    texts = english_texts + ODD_TEXTS
    docs = list(sinnet.load(folder).pipe(texts))
    assert_agreement(oracle(folder), texts, docs)

    # Agreement would mean little if training had left the pipeline with one answer for everything.
    answers = set()
    for doc in docs:
        answers.update((token.tag_, token.dep_, token.ent_iob_, token.lemma_) for token in doc)
        answers.update(round(score, 1) for score in scores_of(doc))
    assert len(answers) >= 3


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_document_of_several_pages_is_annotated_as_one(name, oracle):
    paragraphs = sample_texts(name[:2])
    text = "\n\n".join(paragraphs) + " " + " ".join(reversed(paragraphs + paragraphs[:5]))
    doc = sinnet.load(name)(text)
    assert len(doc) > 5000
    assert_agreement(oracle(name), [text], [doc])


@pytest.mark.parametrize("name", ["textcat_architectures", "spancat_options", "annotations_as_features"])
def test_a_small_pipeline_reads_across_pages(name, trained, oracle, english_texts):
    texts = ["A short text comes first.", " ".join(english_texts), "Another follows."]
    assert_agreement(oracle(trained(name)), texts, sinnet.load(trained(name)).pipe(texts))


def test_listeners_agree_on_a_document_too_long_to_keep_its_tensor(trained, oracle, english_texts):
    # The repeats fall on different parts of the pages, and add no new near-ties.
    text = " ".join(english_texts[:20] * 110)
    doc = sinnet.load(trained("parser"))(text)
    assert len(doc) > 2**16
    assert_agreement(oracle(trained("parser")), [text], [doc])


def pipeline_named(name, trained):
    return sinnet.load(name if name in PUBLISHED else trained(name))


@pytest.fixture
def restored_thread_count():
    count = sinnet.num_threads()
    yield
    sinnet.set_num_threads(count)


@pytest.mark.usefixtures("restored_thread_count")
@pytest.mark.parametrize("name", ["en_core_web_sm", "textcat_architectures", "spancat_options"])
def test_the_number_of_threads_changes_no_bit(name, trained, english_texts):
    texts = [*english_texts, *ODD_TEXTS, " ".join(english_texts[:50]), *reversed(english_texts)]
    results = []
    for count in [1, 2, 3]:
        sinnet.set_num_threads(count)
        # Each count gets a new pipeline, so that none finds its answers in another's caches.
        nlp = pipeline_named(name, trained)
        docs = [*nlp.pipe(texts), nlp(texts[0])]
        assert docs[0].tensor.any()
        results.append([(doc.to_json(), scores_of(doc), doc.tensor.tobytes()) for doc in docs])
    assert results[1] == results[0]
    assert results[2] == results[0]


@pytest.mark.parametrize("name", [*PUBLISHED, "multilabel_architectures", "spancat_options"])
def test_one_text_a_call_gives_what_a_batch_does(name, trained, oracle):
    nlp = pipeline_named(name, trained)
    texts = sample_texts("de" if name == "de_core_news_sm" else "en") + ODD_TEXTS
    comparison = Comparison(oracle(name if name in PUBLISHED else trained(name)))
    for text, in_batch in zip(texts, nlp.pipe(texts), strict=True):
        comparison.add(in_batch, nlp(text))
    assert comparison.faults == []


def test_an_empty_text_gets_zeros_also_among_others(trained):
    docs = list(sinnet.load(trained("textcat")).pipe(["It rained.", ""]))
    assert sum(docs[0].cats.values()) == pytest.approx(1)
    assert docs[1].cats == {"PAST": 0, "PRESENT": 0, "OTHER": 0}


@pytest.mark.parametrize("name", [*PUBLISHED, *RECIPES])
def test_webassembly_gives_the_native_annotations(name, trained):
    nlp = sinnet.load(name if name in PUBLISHED else trained(name))
    assert_native_documents(nlp.path, list(nlp.pipe(sample_texts(nlp.lang) + ODD_TEXTS)))
