"""`sinnet evaluate` gives the scores of spaCy's `nlp.evaluate`."""

import json
import random
import re
import shutil
import subprocess
import sys

import pytest
import spacy
from small_training import exclusive_cats, frequent_entities, overlapping_cats, overlapping_spans
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Corpus, Example
from spacy.training.converters import conllu_to_docs

SPAN_KEYS = ["sc", "unsorted_sizes", "best_label", "two_labels", "single", "apart"]
# The two programs add and divide in different orders.
TOLERANCE = 1e-9


def run(*arguments):
    command = [sys.executable, "-m", "sinnet", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def sinnet_scores(pipeline, path, *options):
    result = run("evaluate", pipeline, path, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def spacy_scores(nlp, path):
    scores = nlp.evaluate(Corpus(path)(nlp))
    del scores["speed"]
    return scores


def flat(scores, prefix=""):
    entries = {}
    for key, value in scores.items():
        if isinstance(value, dict):
            entries.update(flat(value, f"{prefix}{key}/"))
        else:
            entries[prefix + key] = value
    return entries


def assert_equal_scores(actual, expected):
    assert list(actual) == list(expected)
    assert flat(actual) == pytest.approx(flat(expected), abs=TOLERANCE)


def disagree(doc, generator):
    """Changes some annotations and joins some sentences, so that not all predictions are right."""
    for token in doc:
        if generator.random() < 0.1:
            other = doc[generator.randrange(len(doc))]
            token.tag, token.pos, token.lemma, token.morph = other.tag, other.pos, other.lemma, other.morph
    roots = [sentence.root for sentence in doc.sents]
    for root in roots[1:]:
        if generator.random() < 0.3:
            root.head = roots[0]
            root.dep_ = "conj"


def retokenize(doc, generator):
    """Joins some pairs of tokens and splits some words, so that no tokenizer agrees."""
    with doc.retokenize() as retokenizer:
        for token in list(doc)[:-1:2]:
            chance = generator.random()
            if chance < 0.1 and not token.nbor().is_sent_start:
                retokenizer.merge(doc[token.i : token.i + 2])
            elif chance < 0.2 and len(token) > 3:
                head = (token, 0) if token.head == token else token.head
                values = {"DEP": [token.dep_, "dep"], "TAG": [token.tag_, "XX"]}
                retokenizer.split(token, [token.text[:2], token.text[2:]], [head, (token, 0)], values)


def forget_some(doc, generator):
    """Leaves some tokens without one annotation or another."""
    for token in doc:
        chance = generator.random()
        if chance < 0.1:
            token.tag = token.lemma = 0
        elif chance < 0.2:
            token.pos = 0
            token.set_morph(None)
    unknown = [doc[token.i : token.i + 1] for token in doc if token.ent_iob_ == "O" and token.i % 5 == 0]
    doc.set_ents([], missing=unknown, default="unmodified")


def with_unknown_spaces(doc):
    attributes = ["TAG", "POS", "LEMMA", "HEAD", "DEP", "ENT_IOB", "ENT_TYPE"]
    copy = Doc(doc.vocab, words=[token.text for token in doc])
    copy.from_array(attributes, doc.to_array(attributes))
    copy.cats = doc.cats
    return copy


@pytest.fixture(scope="module")
def gold(tmp_path_factory, oracle, english_texts):
    """A folder of DocBins that have other tokens than the pipelines, and lack some of each annotation."""
    generator = random.Random(0)
    texts = [text.replace(". ", ".\n ", 1).replace(", ", " ,  ", 1) for text in english_texts[:24]]
    teacher = oracle("en_core_web_sm")
    docs = []
    for number, doc in enumerate(teacher.pipe(texts)):
        disagree(doc, generator)
        retokenize(doc, generator)
        doc.ents = frequent_entities(doc)
        if number % 7 != 3:
            doc.cats = exclusive_cats(doc[:6]) | overlapping_cats(doc[:8])
            doc.spans.update({key: overlapping_spans(doc) for key in SPAN_KEYS})
        if number % 5 == 1:
            doc.cats.pop("NAMES", None)
        forget_some(doc, generator)
        docs.append(with_unknown_spaces(doc) if number % 6 == 2 else doc)

    unparsed = teacher.make_doc(english_texts[24][:40])
    unparsed.ents = [Span(unparsed, 0, 2, "ORG")]
    folder = tmp_path_factory.mktemp("gold")
    DocBin(docs=[*docs[:12], teacher.make_doc("")]).to_disk(folder / "a.spacy")
    # Unparsed documents come last, since spaCy gets the arcs of all after one wrong.
    DocBin(docs=[*docs[12:], unparsed, teacher.make_doc(english_texts[25])]).to_disk(folder / "b.spacy")
    return folder


def test_a_published_pipeline_gets_spacys_scores(oracle, gold):
    expected = spacy_scores(oracle("en_core_web_sm"), gold)
    assert all(0 < expected[key] < 1 for key in ["token_f", "morph_acc", "dep_las", "sents_f", "ents_f"])
    assert_equal_scores(sinnet_scores("en_core_web_sm", gold), expected)


def test_an_unparsed_document_changes_no_attachment_score(oracle, english_texts, tmp_path):
    nlp = oracle("en_core_web_sm")
    docs = [nlp.make_doc(english_texts[1]), nlp("The cat sat on the mat and slept.")]
    DocBin(docs=docs).to_disk(tmp_path / "gold.spacy")
    scores = sinnet_scores("en_core_web_sm", tmp_path / "gold.spacy")
    assert scores["dep_uas"] == scores["dep_las"] == 1


@pytest.mark.parametrize(
    "name", ["taggers", "entity_ruler", "textcat", "textcat_multilabel", "spancat_options"]
)
def test_each_kind_of_component_gets_spacys_scores(oracle, trained, gold, name):
    assert_equal_scores(sinnet_scores(trained(name), gold), spacy_scores(oracle(trained(name)), gold))


def f_scores_on(page):
    """The F-score of each section, from its count of gold items and the mistakes that it lists."""
    scores = {}
    for section in page.split('<h2 id="')[1:]:
        title = re.search(">(.*)</h2>", section)[1]
        gold_count = int(re.search(r"All labels.*<td>(\d+)", section)[1])
        spurious, missed = map(int, re.search(r"All kinds<td>\d+<td>(\d+)<td>(\d+)", section).groups())
        found = gold_count - missed
        scores[title] = 2 * found / (2 * found + spurious + missed)
    return scores


SECTION_SCORES = {
    "Entities": "ents_f",
    "Text categories": "cats_micro_f",
    "Dependencies": "dep_las",
    "Tags": "tag_acc",
    "Parts of speech": "pos_acc",
    "Morphology": "morph_acc",
    "Lemmas": "lemma_acc",
    "Sentences": "sents_f",
} | {f"Spans in “{key}”": f"spans_{key}_f" for key in SPAN_KEYS}


@pytest.mark.parametrize("name", ["en_core_web_sm", "textcat", "textcat_multilabel", "spancat_options"])
def test_the_mistakes_on_the_page_add_up_to_spacys_scores(oracle, trained, gold, tmp_path, name):
    pipeline = name if name == "en_core_web_sm" else trained(name)
    result = run("evaluate", pipeline, gold, "--mistakes", tmp_path / "page.html")
    assert result.returncode == 0, result.stderr
    scores = spacy_scores(oracle(pipeline), gold)
    expected = {title: scores[key] for title, key in SECTION_SCORES.items() if scores.get(key) is not None}
    assert expected
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f_scores_on(page) == pytest.approx(expected, abs=TOLERANCE)


def test_the_positive_label_and_the_threshold_count(trained, gold, tmp_path):
    nlp = spacy.load(trained("textcat_multilabel"))
    nlp.get_pipe("textcat_multilabel").cfg["threshold"] = 0.3
    nlp.to_disk(tmp_path / "threshold")
    assert_equal_scores(sinnet_scores(tmp_path / "threshold", gold), spacy_scores(nlp, gold))

    nlp = spacy.blank("en")
    model = spacy.load(trained("textcat")).config["components"]["textcat"]["model"]
    textcat = nlp.add_pipe("textcat", config={"model": model})
    examples = [Example.from_dict(nlp.make_doc("It rained"), {"cats": {"PAST": 1.0, "OTHER": 0.0}})]
    textcat.initialize(lambda: examples, labels=["PAST", "OTHER"], positive_label="PAST")
    nlp.update(examples)
    nlp.to_disk(tmp_path / "binary")
    expected = spacy_scores(nlp, gold)
    assert expected["cats_score_desc"] == "F (PAST)"
    assert_equal_scores(sinnet_scores(tmp_path / "binary", gold), expected)


TREEBANK = """\
# text = Mr. Okafor can't re-open the Leeds Kirkgate shop.
1 Mr. Mr. PROPN NNP Number=Sing 2 compound _ _
2 Okafor Okafor PROPN NNP Number=Sing 5 nsubj _ name=U-PERSON
3-4 can't _ _ _ _ _ _ _ _
3 ca can AUX MD VerbForm=Fin 5 aux _ _
4 n't not PART RB _ 5 advmod _ _
5 re-open reopen VERB VB VerbForm=Inf 0 root _ _
5.1 open _ _ _ _ _ _ 5:conj _
6 the the DET _ PronType=Art|Definite=Def 9 det _ O
7 Leeds Leeds PROPN NNP Number=Sing 8 compound _ B-GPE
8 Kirkgate Kirkgate PROPN NNP Number=Sing 9 compound _ L-GPE
9 shop shop NOUN NN Number=Sing 5 obj _ SpaceAfter=No
10 . . PUNCT . _ 5 punct _ _

1 It it PRON PRP Case=Nom,Acc 2 nsubj _ _
2 shut shut VERB VBD Tense=Past 0 root _ _
3 on on ADP IN _ 4 case _ _
4 Fri Friday PROPN NNP Number=Sing 2 obl _ NE=I-DATE|SpaceAfter=No
5 day _ X GW _ 4 goeswith _ NE=I-DATE
"""


CONTRACTIONS = """\
1 We we PRON PRP Case=Nom 4 nsubj _ _
2-3 won't _ _ _ _ _ _ _ _
2 will will AUX MD VerbForm=Fin 4 aux _ _
3 not not PART RB Polarity=Neg 4 advmod _ _
4 sit sit VERB VB VerbForm=Inf 0 root _ _
5-6 atop _ _ _ _ _ _ _ SpaceAfter=No
5 on on ADP IN _ 6 case _ _
6 top top NOUN NN Number=Sing 4 obl _ _
7 ! ! PUNCT . _ 4 punct _ _
"""


@pytest.mark.parametrize(
    ("rows", "merge"), [(TREEBANK, False), (CONTRACTIONS, True)], ids=["plain", "merged"]
)
def test_conllu_is_scored_as_if_spacy_had_converted_it(oracle, tmp_path, rows, merge):
    lines = [line if line.startswith("#") else line.replace(" ", "\t") for line in rows.splitlines()]
    text = "\n".join(lines) + "\n\n"
    (tmp_path / "gold.conllu").write_text(text)
    docs = conllu_to_docs(text, n_sents=1, merge_subtokens=merge, no_print=True)
    DocBin(docs=docs).to_disk(tmp_path / "gold.spacy")
    expected = spacy_scores(oracle("en_core_web_sm"), tmp_path / "gold.spacy")
    assert_equal_scores(sinnet_scores("en_core_web_sm", tmp_path / "gold.conllu"), expected)


def test_sentences_are_joined_as_spacy_converts_them(oracle, tmp_path):
    lines = [line if line.startswith("#") else line.replace(" ", "\t") for line in TREEBANK.splitlines()]
    text = ("\n".join(lines) + "\n\n") * 4
    (tmp_path / "gold.conllu").write_text(text)
    DocBin(docs=conllu_to_docs(text, n_sents=3, no_print=True)).to_disk(tmp_path / "gold.spacy")
    expected = spacy_scores(oracle("en_core_web_sm"), tmp_path / "gold.spacy")
    actual = sinnet_scores("en_core_web_sm", tmp_path / "gold.conllu", "--sentences-per-doc", 3)
    assert_equal_scores(actual, expected)


def test_a_scorer_may_be_absent_but_not_a_custom_one(trained, gold, tmp_path):
    folder = shutil.copytree(trained("entity_ruler"), tmp_path / "pipeline")
    config = spacy.util.load_config(folder / "config.cfg")
    config["components"]["sentencizer"]["scorer"] = None
    config.to_disk(folder / "config.cfg")
    expected = spacy_scores(spacy.load(folder), gold)
    assert "sents_f" not in expected
    assert_equal_scores(sinnet_scores(folder, gold), expected)

    config["components"]["entity_ruler"]["scorer"] = {"@scorers": "lenient.v1"}
    config.to_disk(folder / "config.cfg")
    result = run("evaluate", folder, gold)
    assert result.returncode != 0
    assert 'component "entity_ruler": Sinnet lacks the scorer "lenient.v1"' in result.stderr
