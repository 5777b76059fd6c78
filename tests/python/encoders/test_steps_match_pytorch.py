"""Twenty steps of training without dropout give PyTorch's losses and weights, and dropout is as theirs."""

import math

import numpy
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from tiny_encoders import FAMILIES, MINILM, write_tiny

import sinnet
from sinnet.api import Adam, set_dropout_rate

STEPS = 20
BATCHES = [
    ["Where is my card?", "", "It is in 東京, and the post is slow."],
    ["No.", "Can I top up by transfer?"],
    ["Why was I charged twice?", "Lost it", "Is the rate fixed?"],
]
# The bias of the keys has no effect, so its gradient is rounding noise. With a smaller epsilon, Adam
# would make full steps of that.
EPSILON = 1e-5


def train_ours(pretrained, rate, targets):
    model = pretrained.to_model()
    set_dropout_rate(model, 0.0)
    optimizer = Adam(rate, eps=EPSILON, grad_clip=0.0, use_averages=False)
    losses = []
    for step in range(STEPS):
        outputs, backprop = model.begin_update(pretrained.to_input(BATCHES[step % len(BATCHES)]))
        errors = outputs - targets[: len(outputs)]
        losses.append((errors**2).sum() / (2 * len(errors)))
        backprop(errors / len(errors))
        model.finish_update(optimizer)
    return pretrained.with_model(model), losses


def train_theirs(model, forward, rate, targets):
    optimizer = torch.optim.Adam(model.eval().parameters(), rate)
    losses = []
    for step in range(STEPS):
        # Thinc's Adam adds epsilon before it corrects the second moment's bias, and PyTorch's after.
        optimizer.param_groups[0]["eps"] = EPSILON / math.sqrt(1 - 0.999 ** (step + 1))
        outputs = forward(BATCHES[step % len(BATCHES)])
        loss = ((outputs - torch.tensor(targets[: len(outputs)])) ** 2).sum() / (2 * len(outputs))
        losses.append(loss.item())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return losses


def assert_same_training(name, model, forward, weights_of, rate, folder):
    pretrained = sinnet.load(name)
    targets = numpy.random.default_rng(0).normal(size=(100, pretrained.width)).astype("f")
    targets /= numpy.linalg.norm(targets, axis=1, keepdims=True)
    before = {key: value.clone() for key, value in weights_of.state_dict().items()}

    trained, losses = train_ours(pretrained, rate, targets)
    assert_allclose(losses, train_theirs(model, forward, rate, targets), rtol=1e-4)
    assert losses[-2] < losses[0]

    trained.save(folder)
    saved = load_file(folder / "model.safetensors")
    assert saved.keys() == before.keys()
    for key, expected in weights_of.state_dict().items():
        # A weight can move by 20 times the rate in all.
        assert_allclose(saved[key], expected, rtol=0, atol=rate / 20, err_msg=key)
    assert max((saved[key] - before[key]).abs().max() for key in saved) > 10 * rate


@pytest.mark.parametrize("head", ["ForSequenceClassification", "ForTokenClassification"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_classifier_trains_as_in_pytorch(family, head, tmp_path):
    folder = write_tiny(tmp_path / "start", family, head, num_labels=3)
    model = getattr(transformers, family + head).from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def forward(texts):
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        logits = model(**inputs).logits
        return logits[inputs.attention_mask == 1] if logits.dim() == 3 else logits

    assert_same_training(folder, model, forward, model, 1e-3, tmp_path / "trained")


def test_minilm_trains_as_in_pytorch_through_its_pooling(tmp_path):
    model = SentenceTransformer(MINILM, device="cpu")

    def forward(texts):
        return model(dict(model.tokenizer(texts, padding=True, return_tensors="pt")))["sentence_embedding"]

    assert_same_training(MINILM, model, forward, model[0].auto_model, 1e-4, tmp_path)


@pytest.mark.parametrize("head", ["ForSequenceClassification", "ForTokenClassification"])
@pytest.mark.parametrize("family", FAMILIES)
def test_dropout_is_applied_as_often_and_at_the_same_rates(family, head, tmp_path):
    # Sinnet drops attention weights inside the attention, and not in a layer that could be counted.
    folder = write_tiny(tmp_path, family, head, attention_probs_dropout_prob=0.0, attention_dropout=0.0)
    theirs = getattr(transformers, family + head).from_pretrained(folder).train()
    their_rates = []
    for module in theirs.modules():
        if isinstance(module, torch.nn.Dropout) and module.p > 0:
            module.register_forward_hook(lambda module, *_: their_rates.append(module.p))
    theirs(torch.tensor([[5, 6, 7]]))

    layers = sinnet.load(folder).to_model().walk(order="dfs_pre")
    enabled = [layer for layer in layers if layer.name == "dropout" and layer.attrs["is_enabled"]]
    assert [layer.attrs["dropout_rate"] for layer in enabled] == their_rates
