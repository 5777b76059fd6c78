"""`examples/custom_layer.py` and `examples/custom_task.py`."""

import ast
import json

import numpy
import pytest
from helpers import floats
from test_command import run


@pytest.mark.parametrize("name", ["custom_layer.py", "custom_task.py"])
def test_an_example_uses_no_private_names(name, root):
    tree = ast.parse((root / "examples" / name).read_text())
    names = [node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names += node.module.split(".")
        if isinstance(node, ast.alias):
            names += node.name.split(".")
    assert "sinnet" in names
    assert [name for name in names if name.startswith("_")] == []


def test_the_layer_learns_the_absolute_value(capsys):
    import custom_layer

    custom_layer.main()
    assert capsys.readouterr().out == "learned slope -1.00, largest error 0.00\n"


def test_the_layers_gradients_match_finite_differences():
    from custom_layer import PReLU

    X = floats(6, 3).astype("float64")
    dY = floats(6, 3).astype("float64")
    layer = PReLU().initialize(X=X)
    layer.set_param("slopes", numpy.array([0.1, -0.5, 2.0]))
    dX = layer.begin_update(X)[1](dY)

    for values, gradient in [(X, dX), (layer.get_param("slopes"), layer.get_grad("slopes"))]:
        for index in numpy.ndindex(values.shape):
            before = (layer.predict(X) * dY).sum()
            values[index] += 1e-6
            after = (layer.predict(X) * dY).sum()
            values[index] -= 1e-6
            assert (after - before) / 1e-6 == pytest.approx(gradient[index], abs=1e-6)


def test_the_task_trains_evaluates_and_predicts(root, tmp_path):
    digits = root / "examples/digits.csv"
    code = ["--code", root / "examples/custom_task.py"]
    config = root / "examples/custom_task/config.cfg"
    trained = run("train", config, *code, "--output", tmp_path, "--training.max_epochs", 5)
    assert trained.returncode == 0, trained.stderr

    epoch = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[0])
    assert epoch["losses"]["digit"] + epoch["losses"]["pixels"] == pytest.approx(epoch["loss"])
    assert json.loads((tmp_path / "meta.json").read_text())["max_pixel"] == 16

    scores = json.loads(run("evaluate", tmp_path, digits, "--json", *code).stdout)
    assert scores["accuracy"] > 0.85
    assert 0 < scores["pixel_error"] < 0.2

    truths = [row[-1] for row in digits.read_text().splitlines()[1:]]
    guesses = run("predict", tmp_path, digits, *code).stdout.splitlines()
    right = sum(guess == truth for guess, truth in zip(guesses, truths, strict=True))
    assert right / len(truths) == scores["accuracy"]

    (tmp_path / "short.csv").write_text("header\n1,2\n")
    refused = run("evaluate", tmp_path, tmp_path / "short.csv", *code)
    assert refused.returncode == 2
    assert (
        refused.stderr == f"error: {tmp_path / 'short.csv'}:2: expected 64 pixels and a digit, got 2 cells\n"
    )
