"""Tables that step only the rows of their batch, as Python sees them."""

import copy
import pickle

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sinnet.api import Adam, Embed, add, fix_random_seed

ROWS = 4000
WIDTH = 16


def build():
    fix_random_seed(0)
    return Embed(WIDTH, ROWS).initialize(), Adam(0.01, L2=0.1)


def train(model, optimizer, steps):
    for step in steps:
        ids = numpy.random.default_rng(step).integers(200, size=20)
        Y, backprop = model.begin_update(ids)
        backprop(Y + 1)
        model.finish_update(optimizer)


def densely(optimizer):
    """An optimizer that is only a function gets whole arrays."""
    return lambda key, weights, gradient: optimizer(key, weights, gradient)


def is_lazy(optimizer):
    return len(optimizer._engine.save_tables()) > 0


VIEWS = {
    "weights": lambda model, optimizer: model.get_param("E"),
    "gradient": lambda model, optimizer: model.get_grad("E"),
    "mom1": lambda model, optimizer: optimizer.mom1[model.id, "E"],
    "mom2": lambda model, optimizer: optimizer.mom2[model.id, "E"],
    "averages": lambda model, optimizer: optimizer.averages[model.id, "E"],
}


def assert_close(run, dense_run):
    for view in VIEWS.values():
        assert_allclose(view(*run), view(*dense_run), rtol=1e-4, atol=1e-6)


def assert_same_bits(run, other_run):
    for view in VIEWS.values():
        assert_array_equal(view(*run), view(*other_run))


def test_lazy_steps_equal_dense_ones():
    model, optimizer = build()
    dense_model, dense_optimizer = build()
    train(model, optimizer, range(200))
    train(dense_model, densely(dense_optimizer), range(200))
    assert is_lazy(optimizer)
    assert not is_lazy(dense_optimizer)
    assert_close((model, optimizer), (dense_model, dense_optimizer))


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_table_steps_densely_while_a_view_lives(view):
    model, optimizer = build()
    train(model, optimizer, range(3))
    # A slice keeps the whole view alive.
    held = view(model, optimizer)[:200]
    train(model, optimizer, range(3, 20))
    assert not is_lazy(optimizer)
    model.begin_update(numpy.arange(5))[1](numpy.ones((5, WIDTH), "f"))
    assert held.any()
    assert_array_equal(held, view(model, optimizer)[:200])
    del held
    train(model, optimizer, range(20, 30))
    assert is_lazy(optimizer)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_write_through_a_passing_view_counts(view):
    model, optimizer = build()
    dense_model, dense_optimizer = build()
    for run, stepper in [
        ((model, optimizer), optimizer),
        ((dense_model, dense_optimizer), densely(dense_optimizer)),
    ]:
        train(run[0], stepper, range(3))
        view(*run)[100:300] += 0.01
        train(run[0], stepper, range(3, 20))
    assert is_lazy(optimizer)
    assert_close((model, optimizer), (dense_model, dense_optimizer))


def test_a_table_stays_lazy_while_a_row_is_zeroed_at_each_step():
    model, optimizer = build()
    dense_model, dense_optimizer = build()
    for step in range(20):
        for edited, stepper in [(model, optimizer), (dense_model, densely(dense_optimizer))]:
            train(edited, stepper, [step])
            edited.get_param("E")[:50] = 0
        assert is_lazy(optimizer)
    assert_close((model, optimizer), (dense_model, dense_optimizer))


def test_reading_changes_no_later_bit():
    unread = build()
    train(*unread, range(20))
    model, optimizer = build()
    for step in range(20):
        train(model, optimizer, [step])
        for view in VIEWS.values():
            view(model, optimizer)
        with model.use_params(optimizer.averages):
            model.to_bytes()
        model.copy()
    assert_same_bits((model, optimizer), unread)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda run: pickle.loads(pickle.dumps(run))])
def test_a_copy_of_a_run_goes_on_with_the_same_bits(duplicate):
    run = build()
    train(*run, range(11))
    copied = duplicate(run)
    train(*run, range(11, 30))
    train(*copied, range(11, 30))
    assert_same_bits(copied, run)


def test_tied_tables_stay_tied():
    first, optimizer = build()
    second, _ = build()
    train(first, optimizer, range(3))
    second.set_param("E", first.get_param("E"))
    before = first.get_param("E").copy()
    train(add(first, second), optimizer, range(20))
    assert (first.get_param("E") != before).any()
    assert numpy.shares_memory(first.get_param("E"), second.get_param("E"))
