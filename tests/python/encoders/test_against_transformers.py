"""Ids, outputs and saved folders agree with transformers and sentence-transformers."""

import json
from pathlib import Path

import numpy
import pytest
import torch
import transformers
from compare_with_transformers import LONG, PAIRS, TEXTS, TOLERANCE, compare
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer
from tiny_encoders import FAMILIES, MINILM, copy_fixture, edit_json, make_model, make_tokenizer, write_tiny

import sinnet

pytestmark = pytest.mark.filterwarnings("ignore::sinnet.TruncationWarning")

AUTO_CLASSES = {
    "Model": transformers.AutoModel,
    "ForMaskedLM": transformers.AutoModel,
    "ForSequenceClassification": transformers.AutoModelForSequenceClassification,
    "ForTokenClassification": transformers.AutoModelForTokenClassification,
}
SHORT_TEXTS = TEXTS[:6]


def assert_agrees(name):
    are_ids_equal, difference = compare(str(name))
    assert are_ids_equal
    assert difference <= TOLERANCE


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=TOLERANCE)


def test_minilm_agrees():
    assert_agrees(MINILM)


@pytest.mark.parametrize("head", AUTO_CLASSES)
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_and_head_agrees_and_saves_for_transformers(family, head, tmp_path):
    original = write_tiny(tmp_path / "original", family, head, num_labels=3)
    assert_agrees(original)

    sinnet.load(original).save(tmp_path / "saved")
    saved, report = AUTO_CLASSES[head].from_pretrained(tmp_path / "saved", output_loading_info=True)
    # A masked language model has no pooler to save.
    missing = {name for name in report["missing_keys"] if head != "ForMaskedLM" or "pooler" not in name}
    assert not missing and not report["unexpected_keys"] and not report["mismatched_keys"]
    for name, weights in AUTO_CLASSES[head].from_pretrained(original).state_dict().items():
        assert name in report["missing_keys"] or torch.equal(weights, saved.state_dict()[name]), name
    assert sinnet.load(tmp_path / "saved").kind == sinnet.load(original).kind


@pytest.mark.parametrize("activation", ["gelu_new", "gelu_fast", "relu", "silu"])
def test_other_activations_agree(activation, tmp_path):
    assert_agrees(write_tiny(tmp_path, "Bert", hidden_act=activation, num_hidden_layers=1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_shards_of_half_precision_agree(dtype, tmp_path):
    make_model("Bert", "ForSequenceClassification").to(dtype).save_pretrained(tmp_path, max_shard_size="8KB")
    make_tokenizer("Bert").save_pretrained(tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_agrees(tmp_path)
    sinnet.load(tmp_path).save(tmp_path / "saved")
    assert transformers.AutoModel.from_pretrained(tmp_path / "saved").dtype == torch.float32


def test_old_names_of_weights_load(tmp_path):
    folder = copy_fixture("classifier", tmp_path)
    expected = sinnet.load(folder).scores(TEXTS)
    weights = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value.clone()
        for name, value in load_file(folder / "model.safetensors").items()
    }
    save_file(weights, folder / "model.safetensors")
    assert_array_equal(sinnet.load(folder).scores(TEXTS), expected)


@pytest.mark.parametrize(
    "label_count, problem, kind",
    [
        (3, None, "classifier"),
        (3, "multi_label_classification", "multi_label_classifier"),
        (1, None, "scorer"),
        (1, "regression", "scorer"),
        (2, "regression", "scorer"),
    ],
)
def test_answers_are_those_of_the_pipeline(label_count, problem, kind, tmp_path):
    write_tiny(tmp_path, "Bert", "ForSequenceClassification", num_labels=label_count, problem_type=problem)
    ours = sinnet.load(tmp_path)
    assert ours.kind == kind
    results = transformers.pipeline("text-classification", str(tmp_path), top_k=None)(SHORT_TEXTS)
    by_label = [{entry["label"]: entry["score"] for entry in result} for result in results]
    expected = numpy.array([[scores[label] for label in ours.labels] for scores in by_label])

    if problem == "regression":
        with pytest.raises(ValueError, match="a regression has no probabilities"):
            ours.predict_proba(SHORT_TEXTS)
    else:
        assert_close(ours.predict_proba(SHORT_TEXTS), expected)
    predictions = ours.predict(SHORT_TEXTS)
    if kind == "scorer":
        assert_close(predictions, expected.squeeze())
    elif kind == "classifier":
        assert predictions == [result[0]["label"] for result in results]
    else:
        assert predictions == [[label for label in ours.labels if row[label] > 0.5] for row in by_label]


@pytest.mark.parametrize("function", [torch.nn.Identity, torch.nn.Sigmoid])
def test_a_cross_encoder_predicts_with_the_function_that_it_names(function, tmp_path):
    name = f"{function.__module__}.{function.__name__}"
    settings = {"num_labels": 1, "sbert_ce_default_activation_function": name}
    old = write_tiny(tmp_path / "old", "Bert", "ForSequenceClassification", **settings)
    theirs = CrossEncoder(old, device="cpu")
    theirs.save(str(tmp_path / "new"), create_model_card=False)
    sinnet.load(tmp_path / "new").save(tmp_path / "saved")
    expected = theirs.predict(PAIRS)
    for folder in ["old", "new", "saved"]:
        assert_close(sinnet.load(tmp_path / folder).predict(PAIRS), expected)
    assert_close(CrossEncoder(str(tmp_path / "saved"), device="cpu").predict(PAIRS), expected)


@pytest.mark.parametrize(
    "modes, make_steps, settings",
    [
        ("cls", list, {}),
        (("mean", "max", "lasttoken"), lambda: [Normalize()], {"truncate_dim": 40}),
        ("max", lambda: [Dense(16, 8), Normalize(), Dense(8, 4, activation_function=None)], {}),
        ("mean", list, {"prompts": {"query": "ask: "}, "default_prompt_name": "query"}),
    ],
)
def test_the_modules_of_sentence_transformers_agree_and_save(modes, make_steps, settings, tmp_path):
    body = Transformer(write_tiny(tmp_path / "body", "Roberta"), max_seq_length=30)
    theirs = SentenceTransformer(modules=[body, Pooling(16, modes), *make_steps()], device="cpu", **settings)
    theirs.save(str(tmp_path / "theirs"), create_model_card=False)
    assert_agrees(tmp_path / "theirs")

    ours = sinnet.load(tmp_path / "theirs")
    assert ours.max_length == 30
    ours.save(tmp_path / "saved")
    saved = SentenceTransformer(str(tmp_path / "saved"), device="cpu")
    assert_close(saved.encode(SHORT_TEXTS), ours.embed(SHORT_TEXTS))


def test_the_older_layout_agrees_with_several_modes_and_lower_casing(tmp_path):
    folder = copy_fixture("embedder", tmp_path)
    edit_json(folder / "1_Pooling/config.json", pooling_mode_max_tokens=True, pooling_mode_cls_token=True)
    edit_json(folder / "tokenizer_config.json", do_lower_case=False)
    edit_json(folder / "sentence_bert_config.json", do_lower_case=True)
    assert_agrees(folder)
    ours = sinnet.load(folder)
    assert ours.width == 48
    assert ours.tokenize(["CARD"]) == ours.tokenize(["card"])


TAGS = {"id2label": dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))}


def test_entities_are_those_of_the_pipeline(tmp_path):
    write_tiny(tmp_path, "Bert", "ForTokenClassification", initializer_range=1.0, **TAGS)
    texts = ["Anna Keller is in Paris, and my card is not.", "  Zoë's café: 東京 and the 4th  ", ""]
    pipeline = transformers.pipeline("token-classification", str(tmp_path), aggregation_strategy="first")
    for text, found in zip(texts, sinnet.load(tmp_path).entities(texts), strict=True):
        expected = pipeline(text) if text else []
        assert len(found) > 1 or not text
        spans = [(one["entity_group"], one["start"], one["end"]) for one in expected]
        assert [(one.label, one.start, one.end) for one in found] == spans
        assert_close([one.score for one in found], [one["score"] for one in expected])


@pytest.mark.parametrize("family", FAMILIES)
def test_windows_tag_every_word_of_a_long_text_in_its_place(family, tmp_path):
    write_tiny(tmp_path, family, "ForTokenClassification", id2label={0: "O", 1: "B-KEY"})
    # With blocks that add nothing and no positions, a subword's tag depends on its id alone.
    weights = {name: value * 0 for name, value in load_file(tmp_path / "model.safetensors").items()}
    key = make_tokenizer(family).convert_tokens_to_ids("7")
    for name, value in weights.items():
        if "norm.weight" in name.lower():
            value += 1
        elif "word_embeddings" in name:
            value[key, 0] = 1
    weights["classifier.weight"][1, 0] = 1
    save_file(weights, tmp_path / "model.safetensors")

    texts = ["".join(f"{LONG[:length]},7," for length in range(1, 60)), "", "é,7"]
    for text, found in zip(texts, sinnet.load(tmp_path).entities(texts), strict=True):
        places = [start for start, character in enumerate(text) if character == "7"]
        assert [entity[:4] for entity in found] == [("7", "KEY", start, start + 1) for start in places]


def test_a_saved_minilm_gives_its_vectors_in_sentence_transformers(tmp_path):
    ours = sinnet.load(MINILM)
    ours.save(tmp_path)
    assert json.loads(Path(tmp_path, "config.json").read_text())["architectures"] == ["BertModel"]
    assert_close(
        SentenceTransformer(str(tmp_path), device="cpu").encode(SHORT_TEXTS), ours.embed(SHORT_TEXTS)
    )
