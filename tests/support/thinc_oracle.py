"""Answers the Rust tests with what Thinc does. It reads a JSON request and prints a JSON reply."""

import itertools
import json
import sys
from pathlib import Path

import lean_thinc  # noqa: F401
import numpy as np
import thinc
from thinc.api import (
    Config,
    Model,
    MultiSoftmax,
    NumpyOps,
    Padded,
    Ragged,
    array_getitem,
    fix_random_seed,
    map_list,
    premap_ids,
    registry,
    with_debug,
)
from thinc.layers.resizable import resize_linear_weighted
from thinc_tagger import Tagger
from treebank import parse_conllu


def getitem(index):
    """JSON has no slices, so the request gives each as a map."""
    parts = []
    for part in index:
        if isinstance(part, dict):
            part = slice(part.get("start"), part.get("end"), part.get("step"))
        parts.append(part)
    return array_getitem(tuple(parts))


def premap(mapping_table, default=0, column=None):
    """Thinc's own takes integer keys, which no config can hold."""
    return premap_ids({int(key): value for key, value in mapping_table.items()}, default, column=column)


registry.create("misc")
registry.misc.register("sinnet.resize_linear_weighted.v1", func=lambda: resize_linear_weighted)
registry.layers.register("map_list", func=lambda layer: map_list(layer))
registry.layers.register("with_debug", func=lambda layer: with_debug(layer))
registry.layers.register("array_getitem", func=getitem)
registry.layers.register("premap_ids.v1", func=premap)
# Thinc's own insists on a tuple, which no config can hold.
registry.layers.register("MultiSoftmax.v1", func=lambda nOs, nI=None: MultiSoftmax(tuple(nOs), nI))


def decode(value):
    """Thinc's data from its form in JSON."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "tuple" in value:
        return tuple(decode(value["tuple"]))
    if "values" in value:
        return np.array(value["values"], dtype=value["dtype"]).reshape(value["shape"])
    lengths = np.array(value["lengths"], dtype="i")
    if "ragged" in value:
        return Ragged(decode(value["ragged"]), lengths)
    sizes = np.array([np.sum(lengths > step) for step in range(lengths.max())], dtype="i")
    return Padded(decode(value["padded"]), sizes, lengths, np.array(value["indices"], dtype="i"))


def encode(value):
    """The inverse of `decode`. JSON has no NaN, so that becomes 1e30."""
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value))}
    if isinstance(value, Ragged):
        return {"ragged": encode(value.dataXd), "lengths": list(map(int, value.lengths))}
    if isinstance(value, Padded):
        return {
            "padded": encode(value.data),
            "lengths": value.lengths.tolist(),
            "indices": value.indices.tolist(),
        }
    values = np.nan_to_num(value, nan=1e30).ravel().tolist()
    return {"shape": value.shape, "dtype": value.dtype.name, "values": values}


def flat(arrays):
    return np.concatenate(arrays).ravel().tolist()


def build(text):
    return registry.resolve(Config().from_str(text))["it"]


def params(model):
    return [(node, name) for node in model.walk() for name in node.param_names]


def randomize(model):
    for node, name in params(model):
        low = 0 if node.name == "cauchy_similarity" else -0.5
        node.set_param(name, np.random.uniform(low, 0.5, node.get_param(name).shape).astype("f"))


def gradients(model, x, dy):
    """Some of Thinc's backward passes fail. Then `dx` is the error's text, and the tests say which may."""
    # Only an LSTM needs training mode for its backward pass. For the others it would switch dropout on.
    is_train = any(node.name == "lstm" for node in model.walk())
    try:
        _, backprop = model(x, is_train=is_train)
        dx = backprop(dy)
    except (AssertionError, AttributeError, TypeError, ValueError) as error:
        dx = repr(error)
    grads = [node.get_grad(name) for node, name in params(model) if node.has_grad(name)]
    return {"dx": dx if isinstance(dx, str) else encode(dx), "grads": encode(grads)}


def layer(row):
    """What Thinc does with Sinnet's file of a layer, and the files that it makes of that layer itself."""

    def x():
        """A new copy each time, since some of Thinc's layers change their input."""
        return decode(row["x"])

    loaded = build(row["config"]).from_bytes(bytes(row["file"]))
    reply = {"y": encode(loaded.predict(x())), "resaved": list(loaded.to_bytes())}
    reply |= gradients(loaded, x(), decode(row["dy"]))

    # The mean square of each param over many initializations shows its distribution.
    fresh = build(row["config"])
    squares = []
    for _ in range(40):
        own = fresh.initialize(X=x())
        squares.append([np.mean(node.get_param(name) ** 2) for node, name in params(own)])
    reply["squares"] = np.mean(squares, axis=0).tolist()

    own = build(row["config"]).initialize(X=x())
    randomize(own)
    reply |= {"own_file": list(own.to_bytes()), "own_y": encode(own.predict(x()))}
    for (node, name), (source, _) in zip(params(own), params(loaded), strict=True):
        node.set_param(name, source.get_param(name))
    return reply | {"twin_file": list(own.to_bytes())}


def compute(row):
    names = dict(zip("abc", decode(row["arguments"]), strict=False))
    return encode(eval(row["expression"], names | {"ops": NumpyOps()}))


def optimizer(row):
    step = build(row["config"])
    weights = decode(row["weights"])
    for gradient in row["gradients"]:
        weights, _ = step((0, "W"), weights, decode(gradient))
        step.step_schedules()
    return {"weights": encode(weights), "averages": step.averages and encode(step.averages[0, "W"])}


def schedule(text):
    return list(map(float, itertools.islice(build(text), 40)))


def initializer(text):
    return np.percentile(build(text)(NumpyOps(), (900, 100, 2)), [1, 10, 30, 50, 70, 90, 99]).tolist()


def loss(row):
    gradient, value = build(row["config"])(decode(row["guesses"]), decode(row["truths"]))
    joined = np.concatenate(gradient) if isinstance(gradient, list) else gradient
    return {"gradient": encode(joined), "loss": float(value)}


def config(text):
    return Config().from_str(text)


def filled(text):
    return registry.fill(Config().from_str(text))


def attrs(_):
    """A file with every kind of value that Thinc can store."""
    values = {
        "integers": [0, 127, 128, 255, 256, 65536, 2**32, 2**64 - 1, -1, -32, -33, -129, -(2**31) - 1],
        "others": [None, True, 0.1, float("inf"), "é" * 20, "x" * 300, b"\x00" * 70000, list(range(17))],
        "map": {"inner": {"empty": {}}},
        "scalar": np.float32(1.5),
        "half": np.ones(2, "float16"),
    }
    for dtype in ["float64", "int32", "int64", "uint8", "uint32", "uint64", "bool"]:
        values[dtype] = np.arange(6).reshape(2, 3).astype(dtype)
    child = Model("child", lambda *_: None, params={"unset": None}, dims={"n": None})
    refs = {"child": child, "nothing": None}
    return list(Model("root", lambda *_: None, attrs=values, layers=[child], refs=refs).to_bytes())


def tagger(request):
    """Predict with a model folder, and with other weights that go to the file `replacement`."""
    loaded = Tagger(Path(request["folder"]))
    inputs = loaded.encode(parse_conllu(Path(request["data"]).read_text(encoding="utf-8")))
    own = loaded.build().initialize(X=inputs, Y=loaded.model.predict(inputs))
    randomize(own)
    own.to_disk(request["replacement"])
    reply = {"ids": flat(inputs), "lengths": [len(ids) for ids in inputs]}
    return reply | {"y": flat(loaded.model.predict(inputs)), "own_y": flat(own.predict(inputs))}


def answer(action, row):
    try:
        return action(row)
    except Exception as error:
        raise SystemExit(f"Thinc failed on {str(row)[:500]}: {error!r}") from error


if __name__ == "__main__":
    assert thinc.__version__ == "10.0.0", thinc.__version__
    fix_random_seed(0)
    # The argument names one of the functions above, which is called on each item of the request.
    action = globals()[sys.argv[1]]
    json.dump([answer(action, row) for row in json.load(sys.stdin)], sys.stdout)
