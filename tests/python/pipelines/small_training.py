"""Trains a small pipeline with spaCy. Its answers need not be good, only varied."""

import random

import spacy
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import filter_spans, fix_random_seed

TOPICS = ["PAST", "PRESENT", "OTHER"]
STEPS = 25
SENTENCES_PER_STEP = 6
LEARN_RATE = 0.02


def label_sentences(teacher, texts):
    """Documents of up to two sentences, as the pipeline `teacher` annotates them."""
    docs = []
    for doc in teacher.pipe(texts):
        sentences = list(doc.sents)
        for first in range(0, len(sentences), 2):
            pair = sentences[first : first + 2]
            docs.append(doc[pair[0].start : pair[-1].end].as_doc())
    return docs


def exclusive_cats(doc):
    tags = {token.tag_ for token in doc}
    topic = "OTHER"
    if "VBD" in tags:
        topic = "PAST"
    elif "VBZ" in tags:
        topic = "PRESENT"
    return {label: float(label == topic) for label in TOPICS}


def overlapping_cats(doc):
    tags = {token.tag_ for token in doc}
    return {"NAMES": float("NNP" in tags), "NUMBERS": float("CD" in tags), "PRONOUNS": float("PRP" in tags)}


def overlapping_spans(doc):
    spans = [Span(doc, entity.start, entity.end, "NAME") for entity in doc.ents]
    spans += [Span(doc, chunk.start, chunk.end, "NOUNS") for chunk in doc.noun_chunks]
    spans += [Span(doc, token.i, token.i + 1, "SHORT") for token in doc if len(token) <= 3]
    return spans


def frequent_entities(doc):
    """Names are so rare that a short training would learn to find none, so other nouns count too."""
    nouns = [Span(doc, chunk.start, chunk.end, chunk.root.pos_) for chunk in doc.noun_chunks]
    return filter_spans([*doc.ents, *nouns])


def example_for(nlp, sentence):
    """The sentence, with answers for each of the pipeline's classifiers."""
    reference = Doc(nlp.vocab).from_bytes(sentence.to_bytes(exclude=["tensor"]))
    reference.ents = frequent_entities(reference)
    for name, component in nlp.pipeline:
        factory = nlp.get_pipe_meta(name).factory
        if factory.startswith("spancat"):
            reference.spans[component.key] = overlapping_spans(reference)
        if factory.startswith("textcat"):
            reference.cats = exclusive_cats(sentence) if factory == "textcat" else overlapping_cats(sentence)
    # Some networks read annotations. In training they get the right ones.
    words = [token.text for token in sentence]
    spaces = [bool(token.whitespace_) for token in sentence]
    predicted = Doc(nlp.vocab, words=words, spaces=spaces)
    if nlp.meta.get("reads_annotations"):
        for token, right in zip(predicted, sentence, strict=True):
            token.pos_ = right.pos_
            token.tag_ = right.tag_
    return Example(predicted, reference)


def rename_labels(nlp):
    """Classifiers share `doc.cats`, so each that has a name of its own gets labels of its own."""
    for name, component in nlp.pipeline:
        factory = nlp.get_pipe_meta(name).factory
        if factory.startswith("textcat") and name != factory:
            component.cfg["labels"] = [f"{name}:{label}" for label in component.labels]


def train(recipe, sentences):
    """The pipeline of a recipe in `small_pipelines`, trained on annotated documents."""
    fix_random_seed(0)
    nlp = spacy.blank("en")
    after_initialization = recipe(nlp)
    examples = [example_for(nlp, sentence) for sentence in sentences]
    first_examples = examples[: nlp.meta.get("examples_to_initialize_on")]
    optimizer = nlp.initialize(lambda: first_examples)
    optimizer.learn_rate = LEARN_RATE
    if after_initialization is not None:
        after_initialization()
    generator = random.Random(0)
    for _ in range(STEPS):
        nlp.update(generator.sample(examples, SENTENCES_PER_STEP), sgd=optimizer)
    rename_labels(nlp)
    return nlp
