"""The same program, run by both libraries."""

import enum
import functools
import importlib
import inspect
import pickle

import numpy
import pytest
import thinc.api
from helpers import floats, scale_forward, scale_init, train_step
from samples import LIST, OPERATIONS, ROWS, TREES, assert_alike

import sinnet
import sinnet.api

LIBRARIES = [thinc.api, sinnet.api]
MODULES = [
    "api",
    "backends",
    "config",
    "initializers",
    "layers",
    "loss",
    "model",
    "optimizers",
    "shims",
    "util",
]


def public_functions(holder):
    return {name: value for name, value in inspect.getmembers(holder, callable) if not name.startswith("_")}


def signature(function):
    """Names and defaults. Thinc writes empty containers and hooks where Sinnet has constants."""

    def default(value):
        if isinstance(value, int | float | str | None):
            return value
        # For any other default, compare only whether there is one.
        return value is inspect.Parameter.empty

    parameters = inspect.signature(function).parameters.values()
    return [(each.name, default(each.default)) for each in parameters]


@pytest.mark.parametrize("name", MODULES)
def test_a_module_has_thincs_names_and_signatures(name):
    theirs, ours = (importlib.import_module(f"{package}.{name}") for package in ["thinc", "sinnet"])
    for export in set(theirs.__all__) - {"ParamServer"}:
        own = getattr(ours, export)
        # The default GPU of `CupyOps` is the current one, on which Thinc's computes whatever its number.
        differs = export in ("Ragged", "CupyOps")
        if callable(own) and "nsupported" not in (own.__doc__ or "") and not differs:
            expected = signature(getattr(theirs, export))
            assert signature(own)[: len(expected)] == expected, export


@pytest.mark.parametrize(
    "name", ["Model", "Ops", "Optimizer", "Shim", "PyTorchShim", "MXNetShim", "PyTorchGradScaler"]
)
def test_a_class_has_thincs_methods_and_signatures(name):
    theirs, ours = (public_functions(getattr(library, name)) for library in LIBRARIES)
    theirs.pop("cblas", None)
    assert {name: signature(ours[name]) for name in theirs} == {
        name: signature(theirs[name]) for name in theirs
    }


@pytest.mark.parametrize("kind", ["layers", "initializers", "losses", "optimizers", "schedules"])
def test_the_registry_has_thincs_functions_with_their_defaults(kind):
    theirs, ours = (getattr(library.registry, kind).get_all() for library in LIBRARIES)
    for name, function in theirs.items():
        if function.__module__.startswith("thinc."):
            assert signature(ours[name]) == signature(function), name


@pytest.mark.parametrize("name", TREES)
def test_a_converted_tree_is_native_and_has_the_same_outputs_and_file(name):
    build, X = TREES[name]
    theirs = build(thinc.api).initialize(*([] if name in ("sparse", "reshape") else [X]))
    for node in theirs.walk():
        for param in node.param_names:
            node.set_param(param, floats(*node.get_param(param).shape) / 2)
    converted = sinnet.from_thinc(theirs)
    assert [node.name for node in converted.walk() if node._built_in is None] == []
    assert converted.to_bytes() == theirs.to_bytes()
    loaded = build(sinnet.api).from_bytes(theirs.to_bytes())
    for ours in [converted, loaded, pickle.loads(pickle.dumps(loaded))]:
        assert_alike(ours.predict(X), theirs.predict(X))


def test_a_converted_tree_keeps_python_layers_and_trains_alike():
    api = thinc.api

    def check_class(model, X, is_train):
        assert isinstance(X, api.Ragged)
        return X, lambda dY: dY

    check = api.Model("check", check_class)
    scale = api.Model("scale", scale_forward, init=scale_init, dims={"nO": None}, params={"factors": None})
    theirs = api.chain(api.list2ragged(), check, api.reduce_sum(), scale, api.Relu(3)).initialize(LIST)
    ours = sinnet.from_thinc(theirs)
    untouched = theirs.to_bytes()
    for library, model in [(sinnet.api, ours), (thinc.api, theirs)]:
        assert theirs.to_bytes() == untouched
        optimizer = library.Adam(0.01, L2=0.1)
        for _ in range(5):
            train_step(model, LIST, optimizer)
    assert_alike(ours.predict(LIST), theirs.predict(LIST))
    assert ours.initialize(LIST).predict(LIST).shape == (3, 3)


def test_a_converted_resizable_can_be_resized():
    from thinc.layers.resizable import resize_linear_weighted

    from sinnet.layers import resize_model

    resize = functools.partial(resize_linear_weighted, fill_defaults={"b": -5})
    theirs = thinc.api.resizable(thinc.api.Linear(2, 4), resize).initialize()
    wider = resize_model(sinnet.from_thinc(theirs), 3).predict(ROWS)
    assert_alike(wider, numpy.hstack([theirs.predict(ROWS), numpy.full((5, 1), -5)]))


def test_what_cannot_be_converted_is_refused():
    with pytest.raises(ValueError, match="with_debug"):
        sinnet.from_thinc(thinc.api.with_debug(thinc.api.Linear()))


class Colour(str, enum.Enum):  # noqa: UP042
    RED = "red"


@pytest.mark.parametrize(
    "value",
    [
        {"a": [1, (2.5, None)], "b": b"x"},
        numpy.float32(1.5),
        numpy.int64(3),
        numpy.arange(4, dtype="int16"),
        floats(2, 2).T,
        2**63,
        1 + 2j,
        Colour.RED,
    ],
)
def test_attrs_are_saved_as_thinc_saves_them(value):
    theirs, ours = (a.Model("m", print, attrs={"value": value, "left out": {print}}) for a in LIBRARIES)
    assert ours.to_bytes() == theirs.to_bytes()
    theirs, ours = (a.Model("m", print).from_bytes(theirs.to_bytes()) for a in LIBRARIES)
    assert repr(ours.attrs) == repr(theirs.attrs)


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_gives_thincs_result(name):
    theirs, ours = (getattr(a.NumpyOps(), name)(*OPERATIONS[name]) for a in LIBRARIES)
    assert_alike(ours, theirs)


@pytest.mark.parametrize(
    ("options", "truths"),
    [
        ({"names": list("abcd"), "neg_prefix": "!"}, [["a", None, "!c"], ["d"], ["b", "b"]]),
        (
            {"names": list("abcd"), "missing_value": "", "label_smoothing": 0.1},
            [["a", "", "c"], [""], ["b", "b"]],
        ),
        ({"missing_value": 0, "normalize": False}, [[1, 0, 2], [3], [0, 1]]),
    ],
)
def test_missing_and_negated_labels_give_thincs_gradient(options, truths):
    guesses = [thinc.api.NumpyOps().softmax(scores) for scores in LIST]
    theirs, ours = (a.SequenceCategoricalCrossentropy(**options)(guesses, truths) for a in LIBRARIES)
    assert_alike(ours[0], theirs[0])
    assert ours[1] == pytest.approx(theirs[1], rel=1e-5)


@pytest.mark.parametrize("name", ["Adam", "RAdam", "SGD"])
def test_an_optimizer_with_schedules_and_any_key_follows_thincs(name):
    results = []
    for a in LIBRARIES:
        optimizer = getattr(a, name)(a.warmup_linear(0.1, 2.5, 20), L2=[0.1, 0.2])
        weights = ROWS.copy()
        for step in range(10):
            optimizer("any key", weights, ROWS[::-1] * step)
            optimizer.step_schedules()
            optimizer.grad_clip = 20.0
        results.append([weights, optimizer.averages["any key"], numpy.array(optimizer.nr_update["any key"])])
    assert_alike(*results)
