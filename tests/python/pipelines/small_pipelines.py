"""Recipes for small English pipelines, which between them use all that Sinnet can load.

A recipe adds components to a blank pipeline. It may return a function to call after initialization.
"""

import numpy
from parity import sample_texts
from spacy.lookups import Lookups
from spacy.vectors import Vectors

WIDTH = 16
RECIPES = {}
LISTENER = {"@architectures": "spacy.Tok2VecListener.v1", "width": WIDTH, "upstream": "*"}

# No two of these match the same tokens, since spaCy would then choose by the order of a Python set.
ENTITY_PATTERNS = [
    {"label": "GPE", "pattern": "Leeds", "id": "leeds"},
    {"label": "RIVER", "pattern": "River Aire", "id": "aire"},
    {"label": "ORG", "pattern": "Halvorsen Marine Inc."},
    {"label": "BODY", "pattern": "city council"},
    {"label": "BODY", "pattern": "council in Leeds voted"},
    {"label": "DAY", "pattern": [{"LOWER": {"REGEX": "^(mon|tues|fri)day$"}}], "id": "weekday"},
    {"label": "MONEY", "pattern": [{"IS_CURRENCY": True}, {"LIKE_NUM": True, "OP": "+"}]},
    {"label": "PLACE", "pattern": [{"LOWER": {"IN": ["in", "at"]}}, {"LOWER": "the"}, {"IS_ALPHA": True}]},
]


def recipe(function):
    RECIPES[function.__name__] = function
    return function


def encoder(attrs=("NORM", "SUFFIX", "SHAPE"), vectors=False, window_size=1, depth=1, maxout_pieces=2):
    return {
        "@architectures": "spacy.Tok2Vec.v2",
        "embed": {
            "@architectures": "spacy.MultiHashEmbed.v2",
            "width": WIDTH,
            "attrs": list(attrs),
            "rows": [200 + 50 * column for column in range(len(attrs))],
            "include_static_vectors": vectors,
        },
        "encode": {
            "@architectures": "spacy.MaxoutWindowEncoder.v2",
            "width": WIDTH,
            "window_size": window_size,
            "maxout_pieces": maxout_pieces,
            "depth": depth,
        },
    }


def hash_embed_cnn(subword_features=True, vectors=None):
    return {
        "@architectures": "spacy.HashEmbedCNN.v2",
        "width": WIDTH,
        "depth": 2,
        "embed_size": 300,
        "window_size": 1,
        "maxout_pieces": 3,
        "subword_features": subword_features,
        "pretrained_vectors": vectors,
    }


def add_tok2vec(nlp, model=None):
    nlp.add_pipe("tok2vec", config={"model": model or encoder()})


def add_tagger(nlp, factory, name=None, tok2vec=LISTENER, **settings):
    model = {"@architectures": "spacy.Tagger.v2", "tok2vec": tok2vec}
    return nlp.add_pipe(factory, name, config={"model": model, **settings})


def add_transitions(nlp, factory, tok2vec=LISTENER, **options):
    model = {
        "@architectures": "spacy.TransitionBasedParser.v2",
        "state_type": factory,
        "extra_state_tokens": False,
        "hidden_width": WIDTH,
        "maxout_pieces": 2,
        "use_upper": True,
        "tok2vec": tok2vec,
        **options,
    }
    settings = {"min_action_freq": 5} if factory == "parser" else {}
    return nlp.add_pipe(factory, config={"model": model, **settings})


def add_spancat(nlp, factory, name, suggester, tok2vec=LISTENER, **settings):
    model = {
        "@architectures": "spacy.SpanCategorizer.v1",
        "tok2vec": tok2vec,
        "reducer": {"@layers": "spacy.mean_max_reducer.v1", "hidden_size": WIDTH},
        "scorer": {"@layers": "spacy.LinearLogistic.v1" if factory == "spancat" else "Softmax.v2"},
    }
    config = {"model": model, "suggester": suggester, "spans_key": name, **settings}
    nlp.add_pipe(factory, name, config=config)


def sizes(*sizes):
    return {"@misc": "spacy.ngram_suggester.v1", "sizes": list(sizes)}


def size_range(least, most):
    return {"@misc": "spacy.ngram_range_suggester.v1", "min_size": least, "max_size": most}


def bag_of_words(is_exclusive, version=3, **options):
    model = {"exclusive_classes": is_exclusive, "ngram_size": 1, "no_output_layer": False}
    if version == 3:
        model["length"] = 3000
    return {"@architectures": f"spacy.TextCatBOW.v{version}", **model, **options}


def add_all_classifiers(nlp, factory):
    is_exclusive = factory == "textcat"

    def pooled(architecture, tok2vec, **options):
        return {
            "@architectures": architecture,
            "tok2vec": tok2vec,
            "exclusive_classes": is_exclusive,
            **options,
        }

    def reduced(tok2vec, *ways):
        options = {f"use_reduce_{way}": way in ways for way in ["first", "last", "max", "mean"]}
        return pooled("spacy.TextCatReduce.v1", tok2vec, **options)

    def ensemble(tok2vec):
        linear_model = bag_of_words(is_exclusive)
        return {
            "@architectures": "spacy.TextCatEnsemble.v2",
            "tok2vec": tok2vec,
            "linear_model": linear_model,
        }

    models = {
        "old_words": bag_of_words(is_exclusive, version=2, ngram_size=2),
        "trigrams": bag_of_words(is_exclusive, ngram_size=3),
        "raw_scores": bag_of_words(is_exclusive, no_output_layer=True),
        "ensemble": ensemble(encoder()),
        "listening_ensemble": ensemble(LISTENER),
        "attention": pooled("spacy.TextCatParametricAttention.v1", LISTENER),
        "cnn": pooled("spacy.TextCatCNN.v2", hash_embed_cnn()),
        "all_reductions": reduced(LISTENER, "first", "last", "max", "mean"),
        "two_reductions": reduced(LISTENER, "last", "max"),
    }
    add_tok2vec(nlp)
    for name, model in models.items():
        nlp.add_pipe(factory, name, config={"model": model})


def add_ruler(nlp, name="entity_ruler", patterns=ENTITY_PATTERNS, **settings):
    """Returns the function that gives the ruler its patterns, which initialization would clear."""
    ruler = nlp.add_pipe("entity_ruler", name, config=settings)
    return lambda: ruler.add_patterns(patterns)


def random_rows(count):
    return numpy.random.default_rng(0).normal(size=(count, 12)).astype("f")


@recipe
def textcat(nlp):
    nlp.add_pipe("textcat", config={"model": bag_of_words(True)})


@recipe
def textcat_multilabel(nlp):
    nlp.add_pipe("textcat_multilabel", config={"model": bag_of_words(False)})


@recipe
def textcat_architectures(nlp):
    add_all_classifiers(nlp, "textcat")


@recipe
def multilabel_architectures(nlp):
    add_all_classifiers(nlp, "textcat_multilabel")


@recipe
def spancat(nlp):
    add_spancat(nlp, "spancat", "spancat", sizes(1, 2), encoder(), spans_key="sc")


@recipe
def spancat_options(nlp):
    add_tok2vec(nlp)
    add_spancat(nlp, "spancat", "unsorted_sizes", sizes(3, 1), threshold=0.3)
    add_spancat(nlp, "spancat", "best_label", size_range(1, 2), threshold=0.2, max_positive=1)
    add_spancat(nlp, "spancat", "two_labels", sizes(1), threshold=0.02, max_positive=2)
    add_spancat(nlp, "spancat_singlelabel", "single", sizes(1, 2), negative_weight=0.5)
    add_spancat(
        nlp, "spancat_singlelabel", "apart", size_range(1, 3), negative_weight=0.2, allow_overlap=False
    )


@recipe
def entity_ruler(nlp):
    nlp.add_pipe("sentencizer")
    return add_ruler(nlp)


@recipe
def ruler_before_ner(nlp):
    """Several of the ruler's labels are unknown to the recognizer."""
    add_patterns = add_ruler(nlp)
    add_transitions(nlp, "ner", encoder())
    return add_patterns


@recipe
def rulers_after_ner(nlp):
    add_transitions(nlp, "ner", hash_embed_cnn())
    add_modest = add_ruler(nlp)
    phrases = [
        {"label": "SHOUTED", "pattern": "OF THE", "id": "of"},
        {"label": "SHOUTED", "pattern": "south KOREA"},
        {"label": "SHOUTED", "pattern": "dana"},
        {"label": "SHOUTED", "pattern": "ON TUESDAY TO"},
    ]
    add_overwriting = add_ruler(nlp, "overwriting", phrases, overwrite_ents=True, phrase_matcher_attr="LOWER")

    def add_patterns():
        add_modest()
        add_overwriting()

    return add_patterns


@recipe
def ruler_on_lemmas(nlp):
    """A lookup lemmatizer, and a ruler whose phrases go through it."""
    lemmatizer = nlp.add_pipe("lemmatizer", config={"mode": "lookup"})
    lookups = Lookups()
    lookups.add_table("lemma_lookup", {"was": "be", "is": "be", "are": "be", "mice": "mouse", "had": "have"})
    # Its own initialization would ask for a package of tables.
    lemmatizer.initialize = lambda get_examples, nlp: None
    lemmatizer.lookups = lookups
    phrases = [{"label": "BEING", "pattern": "was"}, {"label": "PEST", "pattern": "The mouse"}]
    return add_ruler(nlp, patterns=phrases, phrase_matcher_attr="LEMMA")


@recipe
def taggers(nlp):
    add_tok2vec(nlp, encoder(window_size=2, depth=2, maxout_pieces=3))
    add_tagger(nlp, "tagger")
    add_tagger(nlp, "senter")
    rules = nlp.add_pipe("attribute_ruler")
    add_tagger(nlp, "morphologizer", overwrite=False, extend=True)
    add_tagger(nlp, "trainable_lemmatizer", top_k=3, min_tree_freq=2, backoff="lower")

    def add_rules():
        rules.add([[{"IS_TITLE": True}]], {"MORPH": "Number=Dual|Style=Title", "LEMMA": "title"})
        rules.add([[{"LOWER": "the"}, {}]], {"POS": "X"}, index=-1)

    return add_rules


@recipe
def overwriting_taggers(nlp):
    """Each has a component before it that sets the same attribute."""
    add_tok2vec(nlp, hash_embed_cnn(subword_features=False))
    nlp.add_pipe("sentencizer", config={"punct_chars": [",", "."]})
    rules = nlp.add_pipe("attribute_ruler")
    add_tagger(nlp, "tagger", overwrite=True)
    add_tagger(nlp, "senter", overwrite=True)
    add_tagger(nlp, "morphologizer", overwrite=True, extend=True)
    add_tagger(nlp, "trainable_lemmatizer", overwrite=True, backoff=None)
    values = {"MORPH": "Number=Dual|Style=Title", "LEMMA": "title", "TAG": "TITLE", "POS": "X"}
    return lambda: rules.add([[{"IS_TITLE": True}]], values)


@recipe
def parser(nlp):
    """A tagger, a parser and a recognizer that share a tok2vec, as in the published pipelines."""
    add_tok2vec(nlp, encoder(depth=2))
    add_tagger(nlp, "tagger")
    add_transitions(nlp, "parser")
    add_transitions(nlp, "ner")


@recipe
def extra_state_tokens(nlp):
    """The parser also has to keep the sentencizer's boundaries."""
    nlp.add_pipe("sentencizer")
    add_tok2vec(nlp)
    add_transitions(nlp, "parser", extra_state_tokens=True, maxout_pieces=3)
    add_transitions(nlp, "ner", extra_state_tokens=True, maxout_pieces=1)


@recipe
def no_upper_layer(nlp):
    add_tok2vec(nlp)
    add_transitions(nlp, "parser", use_upper=False)
    add_transitions(nlp, "ner", use_upper=False, maxout_pieces=3)


@recipe
def added_labels(nlp):
    """Training makes use of some of the added labels, and others stay masked."""
    add_tok2vec(nlp)
    parser = add_transitions(nlp, "parser")
    ner = add_transitions(nlp, "ner")
    # Most labels are not in so few examples. The recognizer adds the rest as it meets them.
    nlp.meta["examples_to_initialize_on"] = 3

    def add_labels():
        for label in ["UNUSED", "PERSON"]:
            ner.add_label(label)
        for label in ["unused", "amod", "dobj", "advmod", "aux"]:
            parser.add_label(label)

    return add_labels


@recipe
def annotations_as_features(nlp):
    nlp.meta["reads_annotations"] = True
    add_tok2vec(nlp)
    add_tagger(nlp, "tagger")
    add_tagger(nlp, "morphologizer")
    add_transitions(nlp, "parser", encoder(["POS", "TAG", "LOWER", "IS_PUNCT", "LENGTH", "SPACY"]))
    add_transitions(nlp, "ner", encoder(["ORTH", "PREFIX", "POS", "DEP", "MORPH", "SENT_START", "LIKE_NUM"]))


@recipe
def default_vectors(nlp):
    words = sorted({word for text in sample_texts("en")[::2] for word in text.split()})
    keys = [nlp.vocab.strings.add(word) for word in words]
    nlp.vocab.vectors = Vectors(strings=nlp.vocab.strings, data=random_rows(len(keys)), keys=keys)
    add_tok2vec(nlp, encoder(["SHAPE"], vectors=True))
    add_tagger(nlp, "tagger")
    add_transitions(nlp, "ner", hash_embed_cnn(vectors=True))


@recipe
def floret_vectors(nlp):
    settings = {"mode": "floret", "minn": 2, "maxn": 4, "hash_count": 2, "hash_seed": 7}
    nlp.vocab.vectors = Vectors(strings=nlp.vocab.strings, data=random_rows(500), **settings)
    add_tok2vec(nlp, encoder(["SHAPE"], vectors=True))
    add_tagger(nlp, "tagger")
