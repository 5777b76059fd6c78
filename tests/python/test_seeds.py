"""One seed fixes numpy, PyTorch and MXNet, in a program and in the command."""

import json
import subprocess
import sys

import pytest
from helpers import run_python

# Each framework is imported only once the seed is set, and by the user's own code.
PROGRAM = """
import sys
from sinnet.api import enable_mxnet, fix_random_seed

def draw():
    import torch
    enable_mxnet()
    import mxnet
    return [torch.rand(1).item(), mxnet.nd.random.uniform().asscalar().item()]

fix_random_seed(1)
assert "torch" not in sys.modules and "mxnet" not in sys.modules
results = [draw()]
for seed in [1, 2]:
    fix_random_seed(seed)
    results.append(draw())
print(results)
"""


def test_fix_random_seed_reaches_frameworks_that_are_imported_before_or_after():
    after, before, other = json.loads(run_python(PROGRAM))
    assert after == before
    assert other[0] != before[0]
    assert other[1] != before[1]


CODE = """
import json, random
import numpy
from sinnet import api

# Drawing is not seeding.
TABLE = [random.random(), numpy.random.rand()]

@api.registry.layers("foreign.v1")
def foreign(top: float = 0.0):
    assert top == float("inf")
    import torch
    api.enable_mxnet()
    from mxnet import gluon, nd

    numbers = [random.random(), numpy.random.rand(), torch.rand(1).item(), nd.random.uniform().asscalar()]
    print("drawn", json.dumps([float(number) for number in numbers]), flush=True)
    module = torch.nn.Sequential(torch.nn.LazyLinear(8), torch.nn.Dropout(), torch.nn.Linear(8, 8))
    block = gluon.nn.Sequential()
    block.add(gluon.nn.Dense(8), gluon.nn.Dropout(0.5), gluon.nn.Dense(8, in_units=8))
    block.initialize()
    block[2].weight.lr_mult = 3
    block[2].weight.wd_mult = 0
    return api.chain(api.PyTorchWrapper(module), api.MXNetWrapper(block), api.Softmax(None, 8))
"""

# Runs the command several times in one process, since importing the frameworks takes longer than training.
DRIVER = """
import json, sys
from sinnet._command import main

for arguments in json.loads(sys.argv[1]):
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as end:
        assert end.code == 0
"""


TRAINING = """
[training]
max_epochs = 2
batch_size = 8
optimizer = {"@optimizers": "Adam.v1", "L2": 0.01}
"""

LSTM_TAGGER = """
[paths]
train = "a.conllu"
[task]
name = "tagger"
[model]
@layers = "chain.v1"
[model.*.embed]
@layers = "with_array.v1"
layer = {"@layers": "HashEmbed.v1", "nO": 4, "nV": 10, "column": 0, "seed": 1}
[model.*.lstm]
@layers = "PyTorchLSTM.v1"
nO = 4
nI = 4
depth = 2
dropout = 0.5
[model.*.output]
@layers = "with_array.v1"
layer = {"@layers": "Softmax.v1"}
"""


def commands(*runs):
    arguments = json.dumps([[str(argument) for argument in run] for run in runs])
    command = [sys.executable, "-c", DRIVER, arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def drawn(output):
    return [json.loads(line.split("drawn")[1]) for line in output.splitlines() if "drawn" in line]


def table_project(folder, code, model):
    """The arguments that train `model` on a small table."""
    (folder / "rows.csv").write_text("a,b,label\n" + "".join(f"{i},{i % 3},{i % 2}\n" for i in range(20)))
    (folder / "code.py").write_text(code)
    (folder / "a.cfg").write_text(
        f'[paths]\ntrain = "rows.csv"\n[task]\nname = "table_classifier"\n{TRAINING}[model]\n{model}\n'
    )
    return ["train", folder / "a.cfg", "--code", folder / "code.py", "--output"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The folder of several runs, and what they printed. The first has to import PyTorch."""
    folder = tmp_path_factory.mktemp("runs")
    words = "".join(start + "\t_" * 6 + "\n" for start in ["1\tthe\t_\tDET", "2\tcat\t_\tNOUN"])
    (folder / "a.conllu").write_text(f"{words}\n" * 9)
    (folder / "lstm.cfg").write_text(LSTM_TAGGER + TRAINING)
    train = table_project(folder, CODE, '@layers = "foreign.v1"\ntop = Infinity')
    output = commands(
        ["train", folder / "lstm.cfg", "--output", folder / "lstm"],
        ["train", folder / "lstm.cfg", "--output", folder / "lstm again"],
        [*train, folder / "whole"],
        [*train, folder / "other", "--training.seed", 1],
        [*train, folder / "resumed", "--training.max_epochs", 1],
        [*train, folder / "resumed", "--resume"],
    )
    return folder, output


def test_the_training_seed_fixes_a_pytorch_lstm(runs):
    folder, _ = runs
    assert (folder / "lstm/model.bin").read_bytes() == (folder / "lstm again/model.bin").read_bytes()


def test_the_training_seed_fixes_what_a_function_draws_from_any_generator(runs):
    whole, other, again, *_ = drawn(runs[1])
    assert whole == again
    assert all(a != b for a, b in zip(whole, other, strict=True))


def test_a_resumed_run_has_the_dropout_of_an_unbroken_one(runs):
    folder, _ = runs

    def losses(name):
        lines = (folder / name / "metrics.jsonl").read_text().splitlines()
        return [json.loads(line)["loss"] for line in lines]

    assert losses("whole") == losses("resumed") != losses("other")
    assert (folder / "whole/model.bin").read_bytes() == (folder / "resumed/model.bin").read_bytes()


def test_a_seed_that_a_code_file_sets_holds_in_training_and_prediction(tmp_path):
    code = """
import numpy
from sinnet import api
numpy.random.seed(0)

@api.registry.layers("constant.v1")
def constant():
    print("drawn", numpy.random.rand(), flush=True)
    return api.Softmax()
"""
    train = table_project(tmp_path, code, '@layers = "constant.v1"')
    evaluate = ["evaluate", tmp_path / "model", tmp_path / "rows.csv", "--code", tmp_path / "code.py"]
    in_training, *_, in_prediction = drawn(commands([*train, tmp_path / "model"], evaluate))
    assert in_training == in_prediction


# It stands in for PyTorch, and is slow to define what seeding calls.
SLOW_FRAMEWORK = """
import __main__, time
__main__.is_importing.set()
time.sleep(0.5)
from unittest.mock import MagicMock
everything = MagicMock()
def __getattr__(name):
    return getattr(everything, name)
"""


def test_seeding_waits_for_a_framework_that_another_thread_is_importing(tmp_path):
    (tmp_path / "torch.py").write_text(SLOW_FRAMEWORK)
    program = f"""
import sys, threading
from sinnet.api import fix_random_seed

sys.path.insert(0, {str(tmp_path)!r})
is_importing = threading.Event()
threading.Thread(target=__import__, args=["torch"]).start()
is_importing.wait()
fix_random_seed(7)
print(sys.modules["torch"].everything.mock_calls)
"""
    assert "manual_seed(7)" in run_python(program)
