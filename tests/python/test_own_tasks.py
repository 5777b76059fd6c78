"""Tasks that are written in Python, through the command."""

import json
import os
import re
import subprocess
import sys

import loopback_torchrun
import pytest
from test_command import command

# It draws from numpy, from `random` and through a layer's dropout, in every method where that can count.
CODE = """
import os, random, signal
import numpy
import sinnet
from sinnet.api import L2Distance
from sinnet.tasks import Example, MeanLoss, Metric, Sample, TaskState

@sinnet.registry.tasks("line")
class Line(sinnet.Task):
    main_score = Metric("closeness")

    def __init__(self, model, noise: float = 0.01):
        self.model = model
        self.noise = noise
        self.steps = 0

    def models(self):
        return [self.model]

    def read(self, input):
        return [Example([float(cell) for cell in line.split()], line) for line in input]

    def initialize(self, data):
        self.offset = random.uniform(1, 2)
        self.labels = ["y"]
        self.model.initialize(*self.columns(data.train))

    def columns(self, points):
        table = numpy.array(points, "f")
        return table[:, :1] + self.offset, table[:, 1:]

    def update(self, batch):
        self.steps += 1
        if str(self.steps) == os.environ.get("INTERRUPT_AT"):
            signal.raise_signal(signal.SIGINT)
        X, Y = self.columns(batch)
        X += numpy.random.normal(0, self.noise, X.shape) * random.random()
        guesses, backprop = self.model.begin_update(X)
        gradient, loss = L2Distance()(guesses, Y)
        backprop(gradient)
        return {"squares": loss, "distance": MeanLoss(abs(guesses - Y).mean())}

    def evaluate(self, examples):
        X, Y = self.columns(examples)
        return {"closeness": -abs(self.model.predict(X) - Y).mean(), "draw": numpy.random.random()}

    def predict(self, input):
        for line in input:
            yield f"{self.model.predict(self.columns([[float(line)]])[0]).item():.0f}"

    def save(self):
        return TaskState({"labels": self.labels}, {"offset.txt": repr(self.offset).encode()})

    def load(self, state):
        self.labels = state.fields["labels"]
        self.offset = float(state.files["offset.txt"])

    def sample(self):
        return Sample(numpy.ones((2, 1), "f"))
"""

CONFIG = """
[paths]
train = "points.txt"

[task]
name = "line"

[training]
max_epochs = 6
batch_size = 8

[training.optimizer]
@optimizers = "Adam.v1"
learn_rate = 0.03

[model]
@layers = "chain.v1"

[model.*.hidden]
@layers = "Relu.v1"
nO = 32
dropout = 0.05

[model.*.output]
@layers = "Linear.v1"
"""


class Project:
    """A folder with the task, its config, and points on the line y = 3 x."""

    def __init__(self, folder, more_code=""):
        self.folder = folder
        (folder / "line.py").write_text(CODE + more_code)
        (folder / "line.cfg").write_text(CONFIG)
        (folder / "points.txt").write_text("".join(f"{x / 50} {3 * x / 50}\n" for x in range(-100, 100)))

    def run(self, arguments, stdin=None, **environment):
        return subprocess.run(
            command(*arguments.split(), "--code", "line.py"),
            cwd=self.folder,
            env=os.environ | environment,
            input=stdin,
            capture_output=True,
            text=True,
        )

    def ok(self, arguments, stdin=None):
        result = self.run(arguments, stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def read(self, name):
        return (self.folder / name).read_bytes()

    def metrics(self, folder):
        epochs = [json.loads(line) for line in self.read(f"{folder}/metrics.jsonl").splitlines()]
        return [[epoch[key] for key in ["losses", "dev_closeness", "other_scores"]] for epoch in epochs]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A project whose folder `whole` holds a run that was never interrupted."""
    project = Project(tmp_path_factory.mktemp("task"))
    project.ok("train line.cfg --output whole")
    return project


def test_a_resumed_run_gives_the_same_bytes(trained):
    assert trained.run("train line.cfg --output resumed", INTERRUPT_AT="30").returncode == 130
    assert len(trained.metrics("resumed")) < len(trained.metrics("whole"))
    trained.ok("train line.cfg --output resumed --resume")
    for name in ["model.bin", "meta.json", "offset.txt"]:
        assert trained.read(f"resumed/{name}") == trained.read(f"whole/{name}"), name
    assert trained.metrics("resumed") == trained.metrics("whole")


def test_another_seed_changes_the_tasks_draws(trained):
    trained.ok("train line.cfg --output other --training.seed 1 --training.max_epochs 1")
    assert trained.read("other/offset.txt") != trained.read("whole/offset.txt")


def test_two_workers_share_the_task(trained):
    launcher = [sys.executable, loopback_torchrun.__file__, "--nproc-per-node", "2"]
    train = ["-m", "sinnet", "train", "line.cfg", "--code", "line.py", "--output", "shared"]
    result = subprocess.run([*launcher, *train], cwd=trained.folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "with 2 workers" in result.stdout
    losses, closeness, _ = trained.metrics("shared")[-1]
    assert losses.keys() == {"squares", "distance"}
    assert closeness > -0.3


def test_a_folder_evaluates_predicts_and_exports(trained):
    assert "noise = 0.01" in trained.read("whole/config.cfg").decode()
    assert json.loads(trained.ok("evaluate whole points.txt --json"))["closeness"] > -0.3
    assert trained.ok("predict whole", stdin="1\n-1\n") == "3\n-3\n"
    trained.ok("export whole --output line.onnx")
    assert trained.read("line.onnx")


def test_predict_answers_a_line_before_the_next_arrives(trained):
    arguments = command("predict", "whole", "--code", "line.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(arguments, cwd=trained.folder, text=True, **pipes) as process:
        process.stdin.write("1.000\n")
        process.stdin.flush()
        assert process.stdout.readline() == "3\n"
    assert process.returncode == 0


def test_an_unreadable_file_is_one_line_without_a_traceback(trained):
    (trained.folder / "latin.txt").write_bytes(b"1 3\n\xe9\n")
    for name in ["latin.txt", "absent.txt"]:
        result = trained.run(f"evaluate whole {name}")
        assert result.returncode == 2
        assert result.stderr.startswith(f"error: {name}") and result.stderr.count("\n") == 1


def test_an_exception_keeps_its_traceback(tmp_path):
    project = Project(
        tmp_path, "def divide(self, batch):\n    return 1 / 0\nLine.update = lambda *a: divide(*a)"
    )
    result = project.run("train line.cfg --output model")
    assert result.returncode == 2
    assert re.findall(r'File ".*line.py", line \d+, in (\S+)', result.stderr) == ["<lambda>", "divide"]
    assert result.stderr.count("File ") == 2
    assert result.stderr.endswith("Line.update failed: ZeroDivisionError: division by zero\n")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("del Line.main_score", "Line.main_score must give a Metric, got None"),
        ("Line.models = lambda self: self.model", "Line.models must give a list of Models, got Model"),
        ("Line.read = lambda self, input: input", "Line.read must give only Examples, got str"),
        ("Line.update = lambda self, batch: None", "Line.update must give a number for each loss, got None"),
        ("Line.evaluate = lambda self, examples: {'f1': 1}", "closeness"),
        ("Line.save = lambda self: TaskState({'a': {1}})", "Line.save must give fields that JSON can hold"),
        ("sinnet.registry.tasks('line')(type('Bare', (sinnet.Task,), {}))", "abstract class Bare"),
    ],
)
def test_a_faulty_task_is_one_clear_line(fault, message, tmp_path):
    result = Project(tmp_path, fault).run("train line.cfg --output model")
    assert result.returncode == 2
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_the_manuals_task_trains(root, tmp_path):
    page = (root / "docs/tasks.md").read_text(encoding="utf-8")
    project = Project(tmp_path, "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    project.ok("train line.cfg --output model --task.name curve")
    assert float(project.ok("predict model", stdin="1\n")) == pytest.approx(3, abs=0.3)
