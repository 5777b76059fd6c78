"""Each layer, operation and loss gives the CPU's result."""

import copy
import pickle

import numpy
import pytest
from helpers import floats
from moving import assert_alike, move
from samples import IDS, LENGTHS, OPERATIONS, OWN_TREES, ROWS, TREES

from sinnet import api
from sinnet.api import NumpyOps


def initialized(name):
    """A sample tree on the current device, and its input there."""
    build, X = (TREES | OWN_TREES)[name]
    model = build(api)
    if name in ("sparse", "reshape"):
        model.initialize()
    else:
        model.initialize(move(X, api.get_current_ops()))
    return model, move(X, model.ops)


def train_and_predict(name, ops):
    """Takes two steps with a sample tree. Returns its outputs, and those of each kind of copy."""
    api.fix_random_seed(0)
    api.set_current_ops(ops)
    model, X = initialized(name)
    for node in model.walk():
        for param in node.param_names:
            node.set_param(param, floats(*node.get_param(param).shape) / 2)

    optimizer = api.SGD(0.1)
    for _ in range(2):
        Y, backprop = model.begin_update(X)
        dX = backprop(Y)
        model.finish_update(optimizer)
    with model.use_params(optimizer.averages):
        averaged = model.predict(X)

    copies = [model.copy(), model.compile(), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    results = [Y, averaged, [each.predict(X) for each in copies]]
    # Strings have no gradient.
    if name not in ("words", "strings"):
        results.append(dX)
    return results


@pytest.mark.parametrize("name", TREES | OWN_TREES)
def test_a_tree_that_is_built_on_a_gpu_trains_as_on_the_cpu(name, other_gpu):
    on_gpu = train_and_predict(name, other_gpu)
    on_cpu = train_and_predict(name, NumpyOps())
    assert_alike(on_gpu, on_cpu, other_gpu)


WEIGHTS = floats(5, 4)
WHICH = numpy.array([[0, 1, 1, 0], [2, 0, 1, 2]], "i")
MORE_OPERATIONS = {
    "adam": (WEIGHTS, ROWS, ROWS / 3, ROWS**2, 0.9, 0.99, 1e-8, 0.1),
    "alloc2f": (2, 3),
    "as_contig": (ROWS.T,),
    "backprop_maxout": (ROWS[:2], WHICH, 3),
    "backprop_mish": (ROWS, WEIGHTS, 20.0, True),
    "backprop_reduce_first": (ROWS[:2], numpy.array([0, 2, 5], "i")),
    "backprop_reduce_last": (ROWS[:2], numpy.array([1, 4], "i")),
    "backprop_reduce_max": (ROWS[:2], WHICH, LENGTHS),
    "backprop_seq2col": (floats(5, 6), 1),
    "backprop_sigmoid": (ROWS, WEIGHTS),
    "clip_gradient": (ROWS, 1.0),
    "gather_add": (ROWS, LENGTHS[None]),
    "gelu": (ROWS.astype("d"),),
    "gemm": (ROWS, WEIGHTS, floats(4, 4), True),
    "get_dropout_mask": ((2, 3), None),
    "maxout": (floats(2, 3, 4),),
    "reduce_max": (ROWS, LENGTHS),
    "relu": (IDS.astype("int16"),),
    "seq2col": (ROWS, 1),
    "softmax": (ROWS,),
    "tile": (ROWS, 2),
}


@pytest.mark.parametrize("name", OPERATIONS | MORE_OPERATIONS)
def test_an_operation_gives_the_cpus_result(name, other_gpu):
    arguments = (OPERATIONS | MORE_OPERATIONS)[name]

    def run_on(ops):
        # Some operations change their arguments.
        return getattr(ops, name)(*move(copy.deepcopy(arguments), ops))

    assert_alike(run_on(other_gpu), run_on(NumpyOps()), other_gpu)


GUESSES = NumpyOps().softmax(ROWS)
CLASSES = numpy.array([0, 3, 1, 1, 2])
LOSSES = {
    "numbers": (api.CategoricalCrossentropy(label_smoothing=0.1), GUESSES, CLASSES),
    "a list": (api.CategoricalCrossentropy(missing_value=1), GUESSES, CLASSES.tolist()),
    "names": (
        api.CategoricalCrossentropy(names=list("abcd"), neg_prefix="!"),
        GUESSES,
        ["a", "!b", "c", None, "d"],
    ),
    "probabilities": (api.CategoricalCrossentropy(), GUESSES, api.to_categorical(CLASSES)),
    "three axes": (api.CategoricalCrossentropy(), GUESSES[None], CLASSES[None]),
    "sequences": (
        api.SequenceCategoricalCrossentropy(),
        [GUESSES[:2], GUESSES[2:]],
        [CLASSES[:2], CLASSES[2:]],
    ),
    "two widths": (api.SequenceCategoricalCrossentropy(), [GUESSES, GUESSES[:1, :2]], [CLASSES, [0]]),
    "squares": (api.L2Distance(), ROWS, WEIGHTS),
    "cosine": (api.CosineDistance(), ROWS, WEIGHTS),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_gives_the_cpus_result_wherever_the_truths_are(name, other_gpu):
    loss, guesses, truths = LOSSES[name]
    expected_gradient, expected_value = loss(guesses, truths)
    for own_truths in [truths, move(truths, other_gpu)]:
        gradient, value = loss(move(guesses, other_gpu), own_truths)
        assert_alike(gradient, expected_gradient, other_gpu)
        assert value == pytest.approx(expected_value, rel=1e-5)


def test_a_batch_without_rows_stays_on_the_gpu(other_gpu):
    no_rows = ROWS[:0]
    batches_by_tree = {
        "cnn": [[], [no_rows], [ROWS, no_rows]],
        "lstm": [[no_rows], [ROWS, no_rows]],
        "dense": [no_rows],
    }
    for name, batches in batches_by_tree.items():
        on_cpu, _ = initialized(name)
        on_gpu = on_cpu.copy()
        on_gpu.to_gpu(other_gpu.device_id)
        for batch in batches:
            results = []
            for model in [on_gpu, on_cpu]:
                Y, backprop = model.begin_update(move(batch, model.ops))
                results.append([Y, backprop(Y)])
            assert_alike(*results, other_gpu)
