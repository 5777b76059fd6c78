"""A pipeline on a pretrained encoder, with transformers as the oracle."""

from pathlib import Path

import numpy
import pytest
import spacy
import torch
from javascript import assert_native_documents
from transformers import AutoModel, AutoTokenizer

import sinnet

ENCODER = Path(__file__).resolve().parents[2] / "fixtures/encoders/embedder"
CONFIG = f"""
[nlp]
lang = "en"
pipeline = ["tok2vec", "ner"]

[nlp.tokenizer]
@tokenizers = "sinnet.Tokenizer.v1"

[training]
max_steps = 20
dev_fraction = 0

[components]

[components.tok2vec]
factory = "tok2vec"

[components.tok2vec.model]
@architectures = "sinnet.Encoder.v1"
name = "{ENCODER.as_posix()}"
learn_rate_factor = 1.0

[components.ner]
factory = "ner"

[components.ner.model]
@architectures = "spacy.TransitionBasedParser.v2"

[components.ner.model.tok2vec]
@architectures = "spacy.Tok2VecListener.v1"
width = 16
"""


@pytest.fixture(scope="module")
def nlp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    (folder / "shared.cfg").write_text(CONFIG)
    examples = [(f"{name} lives in Paris.", {"entities": [(0, 4, "PER")]}) for name in ["Anna", "Dora"]]
    return sinnet.train(folder / "shared.cfg", folder / "model", train=examples)


def word_vectors(folder, words):
    inputs = AutoTokenizer.from_pretrained(folder)(words, is_split_into_words=True, return_tensors="pt")
    with torch.no_grad():
        rows = AutoModel.from_pretrained(folder)(**inputs).last_hidden_state[0].numpy()
    word_of_row = numpy.array(inputs.word_ids())
    return numpy.array([rows[word_of_row == word].mean(axis=0) for word in range(len(words))])


def test_transformers_gives_the_pipelines_vectors_with_the_saved_encoder(nlp, tmp_path):
    nlp.save_encoder(tmp_path)
    doc = nlp("Where is Bilal, and my card?")
    words = [token.text for token in doc]
    numpy.testing.assert_allclose(doc.tensor, word_vectors(tmp_path, words), atol=1e-4)
    assert numpy.abs(doc.tensor - word_vectors(ENCODER, words)).max() > 0.01


def test_spacy_names_the_architecture_that_it_lacks(nlp):
    with pytest.raises(Exception, match=r"sinnet\.Encoder\.v1"):
        spacy.load(nlp.path)


def test_webassembly_gives_its_native_annotations(nlp):
    texts = [f"{name} lives in Paris." for name in ["Anna", "Dora", "Bilal", "My card"]]
    assert_native_documents(nlp.path, list(nlp.pipe(texts)))
