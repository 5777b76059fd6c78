"""`python -m sinnet`, and `--code`."""

import json
import signal
import subprocess
import sys

import pytest

CODE = """
import numpy, torch
from sinnet.api import Model, chain, registry

@registry.layers("noisy_scale.v1")
def noisy_scale(layer: Model, init_factors, noise: float = 0.05, unwritable=print):
    assert unwritable is print

    def init(model, X, Y):
        model.set_param("factors", init_factors(model.ops, (X.shape[1],)) + 1)
        model.attrs["widths"].append(X.shape[1])

    def forward(model, X, is_train):
        assert model.attrs["widths"] == [X.shape[1]]
        factors = model.get_param("factors") + is_train * numpy.random.normal(0, noise, X.shape).astype("f")
        factors = factors * (1 / (noise != 9))

        def backprop(dY):
            model.inc_grad("factors", (dY * X).sum(axis=0))
            return dY * factors

        return X * factors, backprop

    own = Model("noisy_scale", forward, init=init, params={"factors": None}, attrs={"widths": []})
    return chain(layer, own)

@registry.schedules("halving.v1")
def halving(start: float):
    return (start * 0.5 ** (step // 200) for step in range(10**6))

registry.create("modules")

@registry.modules("square.v1")
def square(width: int):
    torch.manual_seed(0)
    return torch.nn.Linear(width, width)
"""

MODEL = """
[model]
@layers = "chain.v1"

[model.*.hidden]
@layers = "clone.v1"
n = 2

[model.*.hidden.orig]
@layers = "noisy_scale.v1"
layer = {"@layers": "Relu.v1", "nO": 64}
init_factors = {"@initializers": "uniform_init.v1"}

[model.*.wrapped]
@layers = "PyTorchWrapper.v2"
pytorch_model = {"@modules": "square.v1", "width": 64}

[model.*.output]
@layers = "Softmax.v1"
"""


def command(*arguments):
    return [sys.executable, "-m", "sinnet", *map(str, arguments)]


def run(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, text=True)


@pytest.fixture
def project(root, tmp_path):
    """The arguments that train the digits with layers of one's own."""
    sections = (root / "examples/digits.cfg").read_text().split("\n[")
    kept = "\n[".join(section for section in sections if not section.startswith("model"))
    (tmp_path / "own.cfg").write_text(kept + MODEL)
    (tmp_path / "own.py").write_text(CODE)
    rate = ["--training.optimizer.learn_rate", '{"@schedules": "halving.v1", "start": 0.005}']
    return [
        "train",
        tmp_path / "own.cfg",
        "--code",
        tmp_path / "own.py",
        "--paths.train",
        root / "examples/digits.csv",
        *rate,
    ]


def test_the_command_trains_the_digits(root, tmp_path):
    assert run("train", root / "examples/digits.cfg", "--output", tmp_path).returncode == 0
    scores = json.loads(run("evaluate", tmp_path, root / "examples/digits.csv", "--json").stdout)
    assert scores["accuracy"] > 0.96


def test_own_layers_train_resume_and_load(project, root, tmp_path):
    whole = tmp_path / "whole"
    broken = tmp_path / "broken"
    assert run(*project, "--output", whole).returncode == 0
    with subprocess.Popen(
        command(*project, "--output", broken), stdout=subprocess.PIPE, text=True
    ) as process:
        for _ in range(3):
            process.stdout.readline()
        process.send_signal(signal.SIGINT)
        process.stdout.read()
    assert process.returncode == 130
    assert run(*project, "--output", broken, "--resume").returncode == 0
    assert (whole / "model.bin").read_bytes() == (broken / "model.bin").read_bytes()

    evaluate = ["evaluate", whole, root / "examples/digits.csv", "--json"]
    assert json.loads(run(*evaluate, "--code", tmp_path / "own.py").stdout)["accuracy"] > 0.96
    assert "unknown" in run(*evaluate).stderr


def test_an_exception_is_one_line_with_its_place(project, tmp_path):
    result = run(*project, "--output", tmp_path / "model", "--model.*.hidden.orig.noise", 9)
    assert result.returncode == 2
    assert "> noisy_scale: ZeroDivisionError: division by zero" in result.stderr
    assert "own.py:16" in result.stderr
    assert result.stderr.count("\n") == 1
    result = run("inspect", tmp_path / "own.cfg", "--code", tmp_path / "absent.py")
    assert result.returncode == 2
    assert "absent.py is no Python file" in result.stderr
