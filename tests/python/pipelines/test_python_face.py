"""`sinnet.load` and `Pipeline`: finding a pipeline, choosing components, and streams of texts."""

import copy
import gc
import importlib.util
import itertools
import json
import os
import pickle
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import run_python

import sinnet

TEXT = "Apple is buying a startup in London. It costs $1 billion."


@pytest.fixture(scope="module")
def loaded():
    return sinnet.load("en_core_web_sm")


@pytest.fixture
def nlp(loaded):
    """A pipeline whose components a test may turn on and off."""
    return copy.copy(loaded)


@pytest.fixture
def two_threads():
    before = sinnet.num_threads()
    sinnet.set_num_threads(2)
    yield
    sinnet.set_num_threads(before)


def as_json(docs):
    return [doc.to_json() for doc in docs]


def test_the_first_document_needs_no_costly_module():
    printed = run_python(
        "import sys\n"
        "before = set(sys.modules)\n"
        "import sinnet\n"
        "nlp = sinnet.load('en_core_web_sm')\n"
        f"for doc in [nlp({TEXT!r}), *nlp.pipe(['Another.'])]:\n"
        "    doc.to_json(), doc.ents, doc.cats, doc.spans, doc[0].morph, list(doc.noun_chunks)\n"
        "print(*(set(sys.modules) - before))"
    )
    packages = {name.partition(".")[0] for name in printed.split()}
    assert packages - {"__future__", "importlib", "warnings"} == {"sinnet"}


def test_a_pipeline_describes_itself_as_in_spacy(nlp, oracle):
    expected = oracle("en_core_web_sm")
    assert isinstance(nlp, sinnet.Pipeline)
    for name in ["pipe_names", "component_names", "disabled", "pipe_labels", "lang", "path"]:
        assert getattr(nlp, name) == getattr(expected, name)
    for key in ["name", "version", "license", "labels", "pipeline", "disabled"]:
        assert nlp.meta[key] == expected.meta[key]
    assert nlp.has_pipe("ner") and not nlp.has_pipe("senter")
    assert repr(nlp) == f"<Pipeline 'en_core_web_sm': {', '.join(expected.pipe_names)}>"


@pytest.fixture
def package(tmp_path, trained):
    """A package that holds a pipeline, in a folder that is not on `sys.path`. It cannot be imported."""
    folder = tmp_path / "en_own"
    folder.mkdir()
    (folder / "__init__.py").write_text("raise SystemExit('imported')")
    (folder / "meta.json").write_text(json.dumps({"lang": "en", "name": "own", "version": "1.0"}))
    (folder / "en_own-1.0").symlink_to(trained("entity_ruler"))
    return folder


def test_a_package_is_found_on_the_present_path(package, monkeypatch):
    with pytest.raises(ValueError, match="en_own: .* nor an installed spaCy pipeline"):
        sinnet.load("en_own")
    monkeypatch.syspath_prepend(package.parent)
    for source in ["en_own", "en-own", package, package / "en_own-1.0"]:
        assert sinnet.load(source).path == package / "en_own-1.0"


def test_an_editable_install_is_found(package, monkeypatch):
    class Finder:
        def find_spec(self, name, path, target=None):
            if name == "en_own":
                return importlib.util.spec_from_file_location(name, package / "__init__.py")

    monkeypatch.setattr("sys.meta_path", [*sys.meta_path, Finder()])
    assert sinnet.load("en_own").pipe_names == ["sentencizer", "entity_ruler"]


def test_sinnets_own_folder_wins_over_a_package_and_takes_no_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = [("a goal", "sport"), ("some soup", "food")] * 5
    sinnet.train("text_classifier", "en_core_web_sm", {"training.max_epochs": 1}, train=examples)
    assert isinstance(sinnet.load("en_core_web_sm"), sinnet.Predictor)
    with pytest.raises(ValueError, match="only for spaCy's pipelines"):
        sinnet.load(Path("en_core_web_sm"), disable="ner")


def test_the_options_choose_components():
    nlp = sinnet.load("en_core_web_sm", disable="ner", exclude=iter(["parser", "senter"]))
    assert nlp.component_names == ["tok2vec", "tagger", "attribute_ruler", "lemmatizer", "ner"]
    assert nlp.disabled == ["ner"]
    assert list(nlp(TEXT).to_json()) == ["text", "tokens"]
    assert sinnet.load("en_core_web_sm", enable="ner").pipe_names == ["ner"]


def test_components_are_turned_off_and_on(nlp, oracle):
    names = nlp.pipe_names
    without_parser = oracle("en_core_web_sm")(TEXT, disable=["parser"]).to_json()
    assert nlp(TEXT, disable="parser").to_json() == without_parser
    assert as_json(nlp.pipe([TEXT], disable=["parser"])) == [without_parser]

    with pytest.raises(ZeroDivisionError), nlp.select_pipes(disable=["parser", "senter"]) as turned_off:
        assert turned_off == ["parser"]
        assert nlp(TEXT).to_json() == without_parser
        raise ZeroDivisionError
    assert nlp.pipe_names == names

    turned_off = nlp.select_pipes(enable=[])
    assert nlp(TEXT).to_json() == nlp.make_doc(TEXT).to_json()
    turned_off.restore()
    assert nlp.pipe_names == names

    nlp.disable_pipe("parser")
    nlp.enable_pipe("senter")
    doc = nlp(TEXT)
    assert len(list(doc.sents)) == 2 and not doc.has_annotation("DEP")


def test_a_pickle_keeps_the_options_and_the_choice_of_components(english_texts):
    nlp = sinnet.load("en_core_web_sm", exclude=["parser", "ner"], quantize=english_texts[:10])
    nlp.enable_pipe("senter")
    nlp.disable_pipe("lemmatizer")
    printed = run_python(
        f"import json, pickle; nlp = pickle.loads({pickle.dumps(nlp)!r}); doc = nlp({TEXT!r})\n"
        "print(json.dumps([nlp.disabled, doc.to_json(), doc.vector_norm]))"
    )
    assert json.loads(printed) == [["lemmatizer"], nlp(TEXT).to_json(), nlp(TEXT).vector_norm]


def test_pipe_keeps_the_order_over_many_rounds(trained, two_threads):
    nlp = sinnet.load(trained("entity_ruler"))
    texts = [f"Text {number}. " * (number % 7) for number in range(10_000)]
    outputs = nlp.pipe(zip(texts, itertools.count()), as_tuples=True, n_process=4)
    assert [(number, doc.text) for doc, number in outputs] == list(enumerate(texts))
    assert list(nlp.pipe([])) == []


def test_pipe_reads_only_so_far_ahead(trained):
    nlp = sinnet.load(trained("entity_ruler"))
    numbers = itertools.count()
    docs = nlp.pipe(map(str, numbers), batch_size=3)
    assert next(numbers) == 0
    assert [next(docs).text for _ in range(4)] == ["1", "2", "3", "4"]
    assert next(numbers) == 7
    assert next(nlp.pipe(itertools.repeat("without end"))).text == "without end"


def failing_texts():
    yield from ["one", "two"]
    raise KeyError("the source failed")


@pytest.mark.parametrize(
    ("items", "error", "message"),
    [
        (failing_texts(), KeyError, "the source failed"),
        (["one", "two", None, "four"], TypeError, "text 3 must be a str, not NoneType"),
        (["one", "two", ("three", 3)], TypeError, "as_tuples=True"),
        (["one", "two", "\ud800"], ValueError, "text 3: .*surrogates"),
    ],
)
def test_the_documents_before_a_failure_arrive(nlp, items, error, message):
    docs = nlp.pipe(items)
    assert [next(docs).text, next(docs).text] == ["one", "two"]
    with pytest.raises(error, match=message):
        next(docs)
    assert list(docs) == []


def test_a_stream_in_a_cycle_is_collected(nlp):
    class Context:
        pass

    context = Context()
    context.stream = nlp.pipe([("a", context), ("b", context)], as_tuples=True)
    next(context.stream)
    reference = weakref.ref(context)
    del context
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("as_one_text", [False, True])
def test_ctrl_c_stops_the_work(nlp, as_one_text):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            nlp(TEXT * 20_000) if as_one_text else list(nlp.pipe(itertools.repeat(TEXT), batch_size=200))
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert nlp(TEXT).ents


def test_threads_share_a_pipeline(nlp, english_texts, two_threads):
    texts = english_texts[:30]
    expected = as_json(nlp.pipe(texts))
    with ThreadPoolExecutor(3) as pool:
        assert as_json(pool.map(nlp, texts)) == expected
        assert list(pool.map(as_json, [nlp.pipe(texts) for _ in range(3)])) == [expected] * 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_stream_can_use_the_pipeline(trained, english_texts, two_threads):
    nlp = sinnet.load(trained("parser"))
    expected = as_json(nlp.pipe(english_texts))
    is_done = threading.Event()

    def keep_busy():
        while not is_done.is_set():
            list(nlp.pipe(english_texts))

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        for _ in range(5):
            child = os.fork()
            if child == 0:
                status = 1
                try:
                    # A child that hangs is ended.
                    signal.alarm(120)
                    status = int(as_json(nlp.pipe(english_texts)) != expected)
                finally:
                    os._exit(status)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        is_done.set()
        thread.join()


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda nlp: nlp(["a", "b"]), TypeError, "one str .* not list"),
        (lambda nlp: nlp.make_doc(None), TypeError, "not NoneType"),
        (lambda nlp: nlp.pipe("one text"), TypeError, r"call nlp\(text\)"),
        (lambda nlp: nlp.pipe([], batch_size=0), ValueError, "batch_size"),
        (lambda nlp: next(nlp.pipe(["ab"], as_tuples=True)), TypeError, "item 1 must be a pair"),
        (lambda nlp: nlp("a", disable="nerr"), ValueError, "nerr"),
        (lambda nlp: nlp.disable_pipe("tok2vec"), ValueError, 'reads the output of "tok2vec"'),
        (lambda nlp: nlp.enable_pipe("nerr"), ValueError, "nerr"),
        (lambda nlp: nlp.select_pipes(enable="nerr"), ValueError, "nerr"),
        (lambda nlp: nlp.select_pipes(), ValueError, "either disable or enable"),
        (lambda nlp: nlp.add_pipe("sentencizer"), AttributeError, "to_spacy"),
        (lambda nlp: setattr(nlp, "tokenizer", None), AttributeError, "to_spacy"),
        (lambda nlp: sinnet.load(nlp.path, quantize=True), TypeError, "not bool"),
        (lambda nlp: sinnet.load(nlp.path, quantize=[]), ValueError, "typical texts"),
    ],
)
def test_mistakes_are_explained_and_change_nothing(nlp, action, error, message):
    with pytest.raises(error, match=message):
        action(nlp)
    assert nlp.disabled == ["senter"]


def test_a_lemmatizer_without_parts_of_speech_is_warned_of(recwarn):
    nlp = sinnet.load("en_core_web_sm", exclude="ner")
    nlp("Mice ran.", disable=["tagger", "lemmatizer"])
    assert not recwarn
    with pytest.warns(UserWarning, match="needs parts of speech"):
        assert nlp("Mice ran.", disable="attribute_ruler")[0].lemma_ == "mice"
    with pytest.warns(UserWarning, match="needs parts of speech"):
        sinnet.load("en_core_web_sm", exclude=["tagger", "ner"])
