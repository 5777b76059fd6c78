"""A wrapped RNN gives each sequence what the module gives it alone."""

import copy

import numpy
import pytest
import thinc.api
import torch
from helpers import floats
from numpy.testing import assert_allclose
from torch import nn

import sinnet
from sinnet import api
from sinnet.api import PyTorchLSTM, PyTorchRNNWrapper, torch2xp, with_padded


class Own(nn.Module):
    """It takes plain tensors alone, and shows nothing of what is inside."""

    def __init__(self, **options):
        super().__init__()
        self.rnn = nn.GRU(3, 2, bidirectional=True, **options)

    def forward(self, x, state):
        output, state = self.rnn(x.tanh(), state)
        return output + output.mean(dim=int(self.rnn.batch_first), keepdim=True), state


def own_batch_first():
    module = Own(batch_first=True)
    module.batch_first = True
    return module


MODULES = {
    "forwards": lambda: nn.LSTM(3, 2, 2),
    "both ways": lambda: nn.LSTM(3, 2, 2, bidirectional=True),
    "batch first": lambda: nn.LSTM(3, 2, batch_first=True),
    "batch first, both ways": lambda: nn.GRU(3, 2, batch_first=True, bidirectional=True),
    "own": Own,
    "own, batch first": own_batch_first,
}


def alone(module, x):
    """The module's output and state for a batch of one sequence."""
    axis = 0 if getattr(module, "batch_first", False) else 1
    output, state = module(x.unsqueeze(axis), None)
    return output.squeeze(axis), state


@pytest.mark.parametrize("lengths", [[4], [2, 6], [2, 5, 0, 2, 1], [3, 3]])
@pytest.mark.parametrize("kind", MODULES)
def test_outputs_and_gradients_are_those_of_each_sequence_alone(kind, lengths):
    module = MODULES[kind]()
    reference = copy.deepcopy(module)
    model = with_padded(PyTorchRNNWrapper(module))
    X = [floats(length, 3) for length in lengths]
    Y, backprop = model.begin_update(X)
    dY = [floats(*rows.shape) for rows in Y]
    dX = backprop(dY)
    assert [len(rows) for rows in Y] == [len(rows) for rows in dX] == lengths
    for at in numpy.flatnonzero(lengths):
        x = torch.tensor(X[at], requires_grad=True)
        y, _ = alone(reference, x)
        y.backward(torch.tensor(dY[at]))
        assert_allclose(Y[at], y.detach(), atol=1e-6)
        assert_allclose(dX[at], x.grad, atol=1e-5)
    for weights, expected in zip(module.parameters(), reference.parameters(), strict=True):
        assert_allclose(weights.grad, expected.grad, atol=1e-5)


@pytest.mark.parametrize("kind", MODULES)
def test_the_final_state_is_that_after_each_sequences_last_step(kind):
    def first(state):
        return state[0] if isinstance(state, tuple) else state

    module = MODULES[kind]()
    X = [floats(5, 3), floats(2, 3), floats(0, 3)]
    model = PyTorchRNNWrapper(module, None, lambda model, call, _: (torch2xp(first(call[1][1])), None))
    states = model.predict(model.ops.list2padded(X))
    for column in range(2):
        expected = first(alone(module, torch.tensor(X[column]))[1])
        assert_allclose(states[:, column], expected[:, 0].detach(), atol=1e-6)
    assert not states[:, 2].any()


@pytest.mark.parametrize("kind", ["forwards", "both ways"])
def test_what_the_padding_holds_changes_nothing(kind):
    module = MODULES[kind]()
    results = []
    Xp = api.NumpyOps().list2padded([floats(4, 3), floats(1, 3)])
    for filling in [0, numpy.nan]:
        copied = copy.deepcopy(module)
        model = PyTorchRNNWrapper(copied)
        Xp.data[1:, 1] = filling
        Yp, backprop = model.begin_update(Xp)
        assert not Yp.data[1:, 1].any()
        assert not numpy.shares_memory(Yp.lengths, Xp.lengths)
        dYp = Yp.copy()
        dYp.data[1:, 1] = filling
        results.append(numpy.append(backprop(dYp).data, copied.weight_hh_l0.grad))
    assert_allclose(*results, equal_nan=False)


def test_the_lstm_gives_a_sequence_the_same_output_in_any_batch():
    model = PyTorchLSTM(4, 3, bi=True)
    short = floats(2, 3)
    assert_allclose(model.predict([short, floats(6, 3)])[0], model.predict([short])[0], atol=1e-6)
    assert model.predict([floats(0, 3)])[0].shape == (0, 4)


def test_an_unclear_order_of_axes_is_refused():
    with pytest.raises(ValueError, match="'rnn' has batch_first=True.*set module.batch_first"):
        with_padded(PyTorchRNNWrapper(Own(batch_first=True))).predict([floats(2, 3)])


def test_only_the_versioned_name_rounds_an_odd_width_down():
    with pytest.raises(ValueError, match="even nO"):
        PyTorchLSTM(5, 3, bi=True)
    stored = api.registry.get("layers", "PyTorchLSTM.v1")(5, 3, bi=True)
    assert stored.predict([floats(2, 3)])[0].shape == (2, 4)


def test_a_layer_that_is_converted_from_thinc_reads_no_padding_either():
    model = sinnet.from_thinc(thinc.api.PyTorchLSTM(4, 3, bi=True))
    short = floats(2, 3)
    long = floats(6, 3)
    Y, backprop = model.begin_update([short, long])
    assert_allclose(Y[0], model.predict([short])[0], atol=1e-6)
    assert [dX.shape for dX in backprop(Y)] == [(2, 3), (6, 3)]
