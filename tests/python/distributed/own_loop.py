"""What each of two workers checks of `sinnet.distributed`, in one launch."""

import datetime
import os

import numpy
import pytest
import torch

from sinnet._frameworks import import_mxnet
from sinnet.api import (
    SGD,
    Adam,
    CategoricalCrossentropy,
    Embed,
    Linear,
    Model,
    MXNetWrapper,
    PyTorchGradScaler,
    PyTorchWrapper,
    PyTorchWrapper_v2,
    Relu,
    Shim,
    Softmax,
    chain,
    fix_random_seed,
)
from sinnet.distributed import DataParallel

RANK = DataParallel(Linear(1, 1).initialize()).rank
draw = numpy.random.default_rng(0)
X = draw.normal(size=(7, 16)).astype("f")
Y = draw.integers(3, size=7)


def weights(model):
    arrays = [node.get_param(name) for node in model.walk() for name in node.param_names]
    arrays += [pair[0] for node in model.walk() for shim in node.shims for pair in shim.get_gradients()]
    return numpy.concatenate([array.ravel() for array in arrays])


def assert_identical(model):
    own = torch.from_numpy(weights(model))
    both = [torch.empty_like(own), torch.empty_like(own)]
    torch.distributed.all_gather(both, own)
    assert torch.equal(*both)
    assert own.isfinite().all()


class PartlyUsed(torch.nn.Module):
    """With weights that are frozen, unused, and have sparse gradients."""

    def __init__(self):
        super().__init__()
        self.used, self.frozen, self.unused = (torch.nn.Linear(16, 16) for _ in range(3))
        self.frozen.requires_grad_(False)
        self.table = torch.nn.Embedding(16, 16, sparse=True)

    def forward(self, x):
        return self.frozen(self.used(x)) + self.table(x.argmax(dim=1))


def mxnet_layer():
    block = import_mxnet().gluon.nn.Dense(16, in_units=16)
    block.initialize()
    block.weight.set_data(import_mxnet().nd.array(numpy.random.normal(0, 0.3, (16, 16))))
    return MXNetWrapper(block)


def build(middle, seed):
    fix_random_seed(seed)
    torch.manual_seed(seed)
    first = Relu(16, 16)
    second = Relu(16, 16)
    model = chain(first, middle(), second, Softmax(3, 16)).initialize()
    second.set_param("W", first.get_param("W"))
    return model


def check_matches_one_process(middle, is_summed):
    alone = build(middle, 0)
    model = build(middle, RANK)
    parallel = DataParallel(model)
    before = weights(alone)
    loss = CategoricalCrossentropy(normalize=not is_summed)
    optimizers = {each: SGD(0.01, L2=0.1) for each in (alone, model)}

    def backward(model, X, Y):
        guesses, backprop = model.begin_update(X)
        backprop(loss.get_grad(guesses, Y))

    # In the first step, the second worker has no rows and so has never had a gradient.
    for rows in [1, 7, 3, 2] * 5:
        backward(alone, X[:rows], Y[:rows])
        own_X = parallel.share(X[:rows])
        own_Y = parallel.share(Y[:rows])
        if len(own_X):
            backward(model, own_X, own_Y)
        if is_summed:
            parallel.sum_gradients()
        else:
            parallel.average_gradients(len(own_X))
        for each, optimizer in optimizers.items():
            each.finish_update(optimizer)
    assert abs(weights(alone) - before).max() > 1e-2
    numpy.testing.assert_allclose(weights(model), weights(alone), rtol=0, atol=1e-5)
    assert_identical(model)


def check_table(rows, width, make_optimizer):
    fix_random_seed(0)
    alone = Embed(width, rows).initialize()
    model = alone.copy()
    parallel = DataParallel(model)
    optimizers = {each: make_optimizer(0.01) for each in (alone, model)}
    for step in range(10):
        ids = draw.integers(rows, size=rows // 3 if step == 5 else 9)
        for each, own_ids in [(alone, ids), (model, parallel.share(ids))]:
            vectors, backprop = each.begin_update(own_ids)
            # Small whole numbers, whose sums are exact in any order.
            backprop(((own_ids[:, None] + numpy.arange(width)) % 7 - 3).astype(vectors.dtype))
        # In some steps, the gradient is memory that Python sees.
        view = model.get_grad("E") if step in (2, 3) else None
        parallel.sum_gradients()
        assert view is None or (view == alone.get_grad("E")).all()
        del view
        for each, optimizer in optimizers.items():
            each.finish_update(optimizer)
    numpy.testing.assert_allclose(weights(model), weights(alone), rtol=0, atol=1e-5)
    assert_identical(model)


def check_one_overflow_skips_the_step_everywhere():
    scaler = PyTorchGradScaler(enabled=True)
    model = PyTorchWrapper_v2(torch.nn.Linear(16, 2), mixed_precision=True, grad_scaler=scaler)
    parallel = DataParallel(model)
    before = weights(model)
    for factor, has_moved in [(1e38 if RANK else 1, False), (1, True)]:
        guesses, backprop = model.begin_update(X)
        backprop(numpy.full_like(guesses, factor))
        parallel.sum_gradients()
        model.finish_update(SGD(0.01))
        assert (weights(model) != before).any() == has_moved
        assert scaler._scale == 2.0**15
        assert_identical(model)


def check_shared_memory_is_used_with_the_groups_timeout():
    group = torch.distributed.new_group(timeout=datetime.timedelta(seconds=777))
    link = DataParallel(Linear(2, 2).initialize(), group)._group.shared_memory
    if os.environ["SINNET_SHARED_MEMORY"] == "0":
        assert link is None
    else:
        assert link._timeout_seconds == 777


def check_refusals():
    with pytest.raises(ValueError, match="workers 0 and 1 differ"):
        DataParallel(Linear(2 + RANK, 2).initialize())
    with pytest.raises((NotImplementedError, ValueError), match="Shim has no get_gradients"):
        DataParallel(Model("own", lambda *_: None, shims=[Shim(None)]))


check_matches_one_process(lambda: Linear(16, 16), is_summed=True)
check_matches_one_process(lambda: PyTorchWrapper(PartlyUsed()), is_summed=False)
check_matches_one_process(mxnet_layer, is_summed=False)
check_table(5000, 8, Adam)
# Adam would hide a gradient of the wrong size.
check_table(5000, 8, SGD)
# Its largest batch does not fit in the shared memory at once.
check_table(40_000, 200, SGD)
check_shared_memory_is_used_with_the_groups_timeout()
check_one_overflow_skips_the_step_everywhere()
check_refusals()
print("checked", flush=True)
