"""Answers the Rust tests with what Thinc does. It reads a JSON request and prints a JSON reply."""

import json
import sys
from pathlib import Path

import numpy as np
import thinc
from thinc.api import Config, Model, Ragged, fix_random_seed, get_current_ops, registry
from thinc_tagger import Tagger, parse_conllu


def decode(value):
    data = np.array(value["values"], dtype=value["dtype"]).reshape(value["shape"])
    if value["kind"] == "tensor":
        return data
    lengths = np.array(value["lengths"], dtype="i")
    if value["kind"] == "ragged":
        return Ragged(data, lengths)
    parts = np.split(data, np.cumsum(lengths)[:-1])
    return parts if value["kind"] == "list" else get_current_ops().list2padded(parts)


def flat(value):
    if isinstance(value, list):
        value = np.concatenate(value)
    return (value if isinstance(value, np.ndarray) else value.data).ravel().tolist()


def build(text):
    return registry.resolve(Config().from_str(text))["it"]


def params(model):
    return [(node, name) for node in model.walk() for name in node.param_names]


def randomize(model):
    for node, name in params(model):
        node.set_param(name, np.random.uniform(-0.5, 0.5, node.get_param(name).shape).astype("f"))


def layer(row):
    loaded = build(row["config"]).from_bytes(bytes(row["file"]))
    y, backprop = loaded(decode(row["x"]), is_train=False)
    reply = {"y": flat(y), "resaved": list(loaded.to_bytes())}
    if row["dy"] is not None:
        reply["dx"] = flat(backprop(decode(row["dy"])))
        reply["grads"] = [flat(node.get_grad(name)) for node, name in params(loaded)]

    own = build(row["config"]).initialize(X=decode(row["x"]))
    reply["spreads"] = [float(np.abs(node.get_param(name)).max()) for node, name in params(own)]
    randomize(own)
    reply |= {"own_file": list(own.to_bytes()), "own_y": flat(own.predict(decode(row["x"])))}
    for (node, name), (source, _) in zip(params(own), params(loaded), strict=True):
        node.set_param(name, source.get_param(name))
    return reply | {"twin_file": list(own.to_bytes())}


def optimizer(row):
    step, weights = build(row["config"]), decode(row["weights"])
    for gradient in row["gradients"]:
        weights, _ = step((0, "W"), weights, decode(gradient))
    return {"weights": flat(weights), "averages": step.averages and flat(step.averages[0, "W"])}


def loss(row):
    gradient, value = build(row["config"])(decode(row["guesses"]), row["truths"])
    return {"gradient": flat(gradient), "loss": float(value)}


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


if __name__ == "__main__":
    assert thinc.__version__ == "10.0.0", thinc.__version__
    fix_random_seed(0)
    action = {f.__name__: f for f in [layer, optimizer, loss, config, filled, attrs, tagger]}[sys.argv[1]]
    json.dump([action(row) for row in json.load(sys.stdin)], sys.stdout)
