"""Encoders give their native answers in WebAssembly."""

from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from javascript import call
from numpy.testing import assert_allclose
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer
from tiny_encoders import FAMILIES, FIXTURES, MINILM, make_model, make_tokenizer, write_tiny

import sinnet

TEXTS = ["Where is my card?", "", "Anna lives in Paris, and not in 東京 or Москва."]
PAIRS = [(TEXTS[0], TEXTS[2]), (TEXTS[2], "card")]


def assert_same(folder, method, inputs):
    native = getattr(sinnet.load(folder), method.replace("Proba", "_proba"))(inputs)
    assert_allclose(call(folder, method, inputs)["answers"], native, atol=1e-5)


def test_minilm_embeds():
    sinnet.load(MINILM)  # This puts its files into the cache.
    snapshot = Path(hf_hub_download(MINILM, "config.json", local_files_only=True)).parent
    assert_same(snapshot, "embed", [*TEXTS, "a long text " * 80])


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_classifies_pairs(family, tmp_path):
    assert_same(write_tiny(tmp_path, family, "ForSequenceClassification"), "predictProba", PAIRS)


def test_a_cross_encoder_in_shards_of_half_precision_scores(tmp_path):
    model = make_model("Bert", "ForSequenceClassification", num_labels=1)
    model.to(torch.float16).save_pretrained(tmp_path, max_shard_size="8KB")
    make_tokenizer("Bert").save_pretrained(tmp_path)
    assert_same(tmp_path, "predict", PAIRS)


def test_a_dense_module_has_its_weights_fetched(tmp_path):
    modules = [Transformer(write_tiny(tmp_path / "body", "Bert")), Pooling(16, "max"), Dense(16, 8)]
    SentenceTransformer(modules=modules, device="cpu").save(str(tmp_path / "model"), create_model_card=False)
    assert_same(tmp_path / "model", "embed", TEXTS)


def test_labels_and_entities_are_the_native_ones():
    classifier = call(FIXTURES / "classifier", "predict", TEXTS)
    assert classifier["answers"] == sinnet.load(FIXTURES / "classifier").predict(TEXTS)

    found = call(FIXTURES / "entities", "predict", TEXTS)["answers"]
    for ours, native in zip(found, sinnet.load(FIXTURES / "entities").entities(TEXTS), strict=True):
        assert ours == [pytest.approx(entity._asdict(), abs=1e-5) for entity in native]
    assert found[2]
