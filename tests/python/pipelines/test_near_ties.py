"""The comparison with spaCy excuses near-ties, and nothing else. Here spaCy plays both sides."""

import pytest
import spacy
from near_ties import MAX_MARGIN, Replay, annotations, trace
from parity import compare
from spacy.tokens import Doc

TEXT = "The ferry from Bergen was late, so Anna Lund sold 3 tickets to her neighbours on Friday."
ANY_MARGIN = float("inf")


@pytest.fixture
def english(oracle):
    return oracle("en_core_web_sm")


def faults_of(nlp, doc):
    return compare(nlp, [doc.text], [doc]).faults


@pytest.mark.parametrize("name", ["en_core_web_sm", "de_core_news_sm"])
def test_a_replay_without_flips_gives_spacys_answer(name, oracle):
    assert trace(oracle(name), oracle(name)(TEXT)).flipped == []


@pytest.mark.parametrize("component", ["tagger", "morphologizer", "lemmatizer", "parser", "ner"])
def test_a_flip_is_traced_only_if_its_margin_is_small_enough(component, oracle):
    nlp = oracle("de_core_news_sm")
    doc = nlp("Die Fähre aus Bergen kam spät, also verkaufte Anna Lund ihre Karten.")
    choices = [tie for tie in Replay(nlp, doc, [], ANY_MARGIN).met if tie.component == component]
    choices.sort(key=lambda tie: tie.margin)
    replays = (Replay(nlp, doc, [tie], tie.margin + MAX_MARGIN) for tie in choices)
    changed = next(replay for replay in replays if replay.distance > 0)
    [tie] = changed.to_flip
    assert tie.margin > 2 * MAX_MARGIN

    assert trace(nlp, changed.doc, tie.margin + MAX_MARGIN).to_flip == [tie]
    assert trace(nlp, changed.doc, tie.margin - MAX_MARGIN) is None
    [fault] = faults_of(nlp, changed.doc)
    assert "no near-tie explains it" in fault


def test_a_real_near_tie_is_excused_but_not_a_fault_beside_it(trained):
    nlp = spacy.load(trained("parser"), enable=["tok2vec", "tagger"])
    tagger = nlp.get_pipe("tagger")
    doc = nlp("ferry")
    [[scores]] = tagger.model.predict([doc])
    best, second = (-scores).argsort()[:2]
    bias = tagger.model.get_ref("softmax").get_param("b")
    bias[second] += scores[best] - scores[second] - MAX_MARGIN / 2

    doc[0].tag_ = tagger.labels[second]
    comparison = compare(nlp, ["ferry"], [doc])
    assert comparison.faults == []
    assert comparison.equal_annotations == 0
    assert "a near-tie of tagger at 'ferry'" in comparison.near_ties[0]

    doc[0].lemma_ = "boat"
    assert len(faults_of(nlp, doc)) == 1


def test_other_tokens_are_a_fault(english):
    comparison = compare(english, ["can't"], [english(Doc(english.vocab, ["can't"], [False]))])
    assert comparison.equal_tokens == 0
    assert len(comparison.faults) == 1


def test_scores_may_differ_only_by_rounding(trained, oracle):
    nlp = oracle(trained("textcat"))
    doc = nlp(TEXT)
    doc.cats["PAST"] += 5e-5
    assert faults_of(nlp, doc) == []
    doc.cats["PAST"] += 1e-4
    assert "the scores of" in faults_of(nlp, doc)[0]


def test_a_missing_span_is_excused_only_at_the_threshold(trained):
    nlp = spacy.load(trained("spancat"))
    settings = nlp.get_pipe("spancat").cfg
    scores = sorted(set(nlp(TEXT).spans["sc"].attrs["scores"].tolist()))
    settings["threshold"] = scores[0] + 1e-5
    without_weakest = nlp(TEXT)
    settings["threshold"] = scores[-1]
    only_strongest = nlp(TEXT)

    settings["threshold"] = scores[0] - 1e-5
    assert annotations(without_weakest) != annotations(nlp(TEXT))
    assert faults_of(nlp, without_weakest) == []
    assert len(faults_of(nlp, only_strongest)) == 1
