"""The layers of a transformer encoder, and layer norm with an epsilon of its own."""

import copy
import pickle

import numpy
import pytest
import thinc.api
import torch
from helpers import floats
from numpy.testing import assert_allclose, assert_array_equal
from samples import OWN_TREES, ROWS

from sinnet import api


def test_a_block_gives_the_output_and_gradient_of_pytorchs():
    torch.manual_seed(0)
    theirs = torch.nn.TransformerEncoderLayer(8, 2, 6, dropout=0.0, activation="gelu", layer_norm_eps=0.1)
    ours = api.TransformerEncoder(8, 1, 2, hidden_width=6, epsilon=0.1)
    params = {
        ("qkv", "W"): theirs.self_attn.in_proj_weight,
        ("qkv", "b"): theirs.self_attn.in_proj_bias,
        ("attention_output", "W"): theirs.self_attn.out_proj.weight,
        ("attention_output", "b"): theirs.self_attn.out_proj.bias,
        ("attention_norm", "G"): theirs.norm1.weight,
        ("attention_norm", "b"): theirs.norm1.bias,
        ("hidden", "W"): theirs.linear1.weight,
        ("hidden", "b"): theirs.linear1.bias,
        ("output", "W"): theirs.linear2.weight,
        ("output", "b"): theirs.linear2.bias,
        ("output_norm", "G"): theirs.norm2.weight,
        ("output_norm", "b"): theirs.norm2.bias,
    }
    for (ref, name), param in params.items():
        torch.nn.init.normal_(param, std=0.5)
        ours.layers[0].get_ref(ref).set_param(name, param.detach().numpy().copy())

    X = api.Ragged(floats(7, 8), numpy.array([5, 2], "i"))
    Y, backprop = ours.begin_update(X)
    dX = backprop(X)

    inputs = torch.tensor(X.data, requires_grad=True)
    outputs = torch.cat([theirs(sequence) for sequence in inputs.split([5, 2])])
    outputs.backward(inputs.detach())
    assert_allclose(Y.data, outputs.detach(), atol=1e-5)
    assert_allclose(dX.data, inputs.grad, atol=1e-5)


def test_every_kind_of_copy_of_an_encoder_predicts_alike_and_shares_one_attention():
    build, X = OWN_TREES["encoder"]
    model = build(api).initialize(X)
    loaded = build(api).from_bytes(model.to_bytes())
    for each in [model.copy(), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), loaded]:
        assert_array_equal(each.predict(X), model.predict(X))
        first, second = [node for node in each.walk() if node.name == "transformer_block"]
        assert first.get_ref("attention") is second.get_ref("attention")


def test_thinc_refuses_a_file_whose_epsilon_it_would_ignore():
    saved = api.LayerNormWithEpsilon(epsilon=0.5).initialize(ROWS).to_bytes()
    with pytest.raises(KeyError, match="sinnet_version"):
        thinc.api.LayerNorm().from_bytes(saved)


def test_a_file_decides_the_epsilon():
    theirs = thinc.api.LayerNorm().initialize(ROWS)
    loaded = api.LayerNormWithEpsilon(epsilon=0.5).from_bytes(theirs.to_bytes())
    assert_allclose(loaded.predict(ROWS), theirs.predict(ROWS), atol=1e-5)

    ours = api.LayerNormWithEpsilon(epsilon=0.5).initialize(ROWS)
    assert_array_equal(api.LayerNorm().from_bytes(ours.to_bytes()).predict(ROWS), ours.predict(ROWS))
