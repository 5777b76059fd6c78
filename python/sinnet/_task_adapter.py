"""A user's `Task` as the trainer calls it from `task.rs`.

This seeds the random generators, checks what the task returns, and in the command prints the traceback
of any exception.
"""

import contextlib
import json
import operator
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple

from ._functions import Function, describe
from ._host import Purpose, current_host, may_seed
from ._seeds import seed_layer
from .model import AnyModel, Model
from .tasks import Example, Input, MeanLoss, Metric, Sample, Task, TaskError, TaskState, TrainingData

# Whatever a task draws outside training is the same at every call, and so in a resumed run.
_SEED_OUTSIDE_TRAINING = 0
# The trainer's name for a task's only loss.
_ONLY_LOSS = "loss"


class NamedLoss(NamedTuple):
    name: str
    value: float
    is_mean: bool


class SavedState(NamedTuple):
    fields_json: str
    files: list[tuple[str, bytes]]


def describe_task(name: str, build: Callable[..., Any]) -> Function:
    """A class or function of `registry.tasks`, for the engine's registry. Calling it gives an adapter."""
    function = describe("tasks", name, build)

    def call(arguments: dict[str, Any]) -> TaskAdapter:
        with _reporting(f"building the task {name}"):
            task = function.call(arguments)
        if not isinstance(task, Task):
            raise TaskError(f"the task {name} must be a sinnet.Task, got {type(task).__name__}")
        return TaskAdapter(task)

    return function._replace(call=call)


class TaskAdapter:
    """Each method calls its namesake of the task, and returns plain data or raises a `TaskError`."""

    def __init__(self, task: Task[Any]) -> None:
        self._task = task
        self._models: list[AnyModel] = []

    def models(self) -> list[AnyModel]:
        with self._calling("models"):
            models = self._task.models()
        self._expect("models", "a list of Models", models, list | tuple)
        for model in models:
            self._expect("models", "only Models", model, Model)
        self._models = list(models)
        return self._models

    def main_score(self) -> Metric:
        with self._calling("main_score"):
            metric = getattr(self._task, "main_score", None)
        self._expect("main_score", "a Metric", metric, Metric)
        assert metric is not None
        return Metric(str(metric.name), bool(metric.is_fraction))

    def divergence_symptom(self) -> str:
        with self._calling("divergence_symptom"):
            return str(self._task.divergence_symptom)

    def labels(self) -> list[str]:
        with self._calling("labels"):
            return [str(label) for label in self._task.labels]

    def make_input(self, next_line: Callable[[], str | None], name: str, path: Path | None) -> Input:
        return Input(_EngineLines(next_line), name, path)

    def read(self, input: Input) -> list[Example[Any]]:
        return self._read_with("read", input)

    def read_training(self, input: Input) -> list[Example[Any]]:
        is_overridden = type(self._task).read_training is not Task.read_training
        # Errors then name the method that the user wrote.
        return self._read_with("read_training" if is_overridden else "read", input)

    def _read_with(self, method: str, input: Input) -> list[Example[Any]]:
        examples = []
        with self._calling(method, _SEED_OUTSIDE_TRAINING):
            found = getattr(self._task, method)(input)
            self._expect(method, "Examples", found, Iterable)
            for example in found:
                self._expect(method, "only Examples", example, Example)
                fingerprint = example.fingerprint
                self._expect(method, "a str or bytes as a fingerprint", fingerprint, str | bytes)
                if isinstance(fingerprint, str):
                    fingerprint = fingerprint.encode()
                size = operator.index(example.size)
                if size < 0:
                    raise TaskError(f"{self._name(method)} must give sizes of 0 or more, got {size}")
                examples.append(Example(example.content, fingerprint, size))
        return examples

    def initialize(
        self, train: list[Any], dev: list[Any], train_path: Path, dev_path: Path | None, seed: int
    ) -> None:
        with self._calling("initialize", seed):
            self._task.initialize(TrainingData(train, dev, train_path, dev_path))

    def update(self, batch: list[Any], seed: int) -> list[NamedLoss]:
        with self._calling("update", seed):
            result = self._task.update(batch)
        by_name = result if isinstance(result, Mapping) else {_ONLY_LOSS: result}
        losses = []
        for name, loss in by_name.items():
            value = self._number("update", "a number for each loss", loss)
            losses.append(NamedLoss(str(name), value, is_mean=isinstance(loss, MeanLoss)))
        return losses

    def evaluate(self, examples: list[Any]) -> list[tuple[str, float]]:
        with self._calling("evaluate", _SEED_OUTSIDE_TRAINING):
            by_name = self._task.evaluate(examples)
        self._expect("evaluate", "a dict of scores", by_name, Mapping)
        scores = []
        for name, score in by_name.items():
            scores.append((str(name), self._number("evaluate", "a number for each score", score)))
        return scores

    def predict(self, input: Input) -> Iterator[str]:
        with self._calling("predict", _SEED_OUTSIDE_TRAINING):
            lines = self._task.predict(input)
            if isinstance(lines, str) or not isinstance(lines, Iterable):
                raise self._mismatch("predict", "a list or an iterator of lines", lines)
            for line in lines:
                self._expect("predict", "each line as a str", line, str)
                yield line

    def save(self) -> SavedState:
        with self._calling("save", _SEED_OUTSIDE_TRAINING):
            state = self._task.save()
        self._expect("save", "a TaskState", state, TaskState)
        self._expect("save", "its files as a dict", state.files, Mapping)
        try:
            fields_json = json.dumps(dict(state.fields), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise TaskError(f"{self._name('save')} must give fields that JSON can hold: {error}") from None
        files = []
        for name, content in state.files.items():
            self._expect("save", "each file as bytes", content, bytes)
            files.append((str(name), content))
        return SavedState(fields_json, files)

    def load(self, fields_json: str, files: dict[str, bytes]) -> None:
        with self._calling("load", _SEED_OUTSIDE_TRAINING):
            self._task.load(TaskState(json.loads(fields_json), files))

    def sample(self) -> Sample | None:
        with self._calling("sample", _SEED_OUTSIDE_TRAINING):
            sample = self._task.sample()
        self._expect("sample", "a Sample or None", sample, Sample | None)
        return sample

    def has_diverged(self, train: list[Any]) -> bool:
        with self._calling("has_diverged", _SEED_OUTSIDE_TRAINING):
            return bool(self._task.has_diverged(train))

    @contextlib.contextmanager
    def _calling(self, method: str, seed: int | None = None) -> Iterator[None]:
        """Around a call of the task. CuPy computes on the models' GPU, if they are on one."""
        model = self._models[0] if self._models else None
        if seed is not None and may_seed():
            seed_layer(seed, None if model is None else model._node.gpu_id)
        device = contextlib.nullcontext() if model is None else model._on_own_gpu()
        with device, _reporting(self._name(method)):
            yield

    def _name(self, method: str) -> str:
        return f"{type(self._task).__name__}.{method}"

    def _mismatch(self, method: str, expected: str, value: object) -> TaskError:
        found = "None" if value is None else type(value).__name__
        return TaskError(f"{self._name(method)} must give {expected}, got {found}")

    def _expect(self, method: str, expected: str, value: object, kind: Any) -> None:
        if not isinstance(value, kind):
            raise self._mismatch(method, expected, value)

    def _number(self, method: str, expected: str, value: Any) -> float:
        """Any one number. Those of CuPy and PyTorch are arrays with no axes."""
        if not hasattr(value, "__float__") or getattr(value, "ndim", 0) != 0:
            raise self._mismatch(method, expected, value)
        return float(value)


class _EngineLines(Iterator[str]):
    """The lines that the engine reads from a file or a stream."""

    def __init__(self, next_line: Callable[[], str | None]) -> None:
        self._next_line = next_line
        self._thread = threading.get_ident()

    def __next__(self) -> str:
        if threading.get_ident() != self._thread:
            raise RuntimeError("an Input can be read only on the thread that it was given to")
        try:
            line = self._next_line()
        except (OSError, ValueError) as error:
            # The file is unreadable or badly encoded. That is no bug in the task.
            raise TaskError(str(error)) from None
        if line is None:
            raise StopIteration
        return line


@contextlib.contextmanager
def _reporting(action: str) -> Iterator[None]:
    """Print the traceback of an exception in the block, and raise a `TaskError` that sums it up.

    The command prints only that one line, which is too little to find a bug by. A program gets the
    exception itself.
    """
    try:
        yield
    except TaskError:
        raise
    except Exception as error:
        host = current_host()
        if host is not None and host.purpose is not Purpose.COMMAND:
            raise
        frames = _from_users_code(error.__traceback__)
        if frames is not None:
            traceback.print_exception(type(error), error, frames)
        raise TaskError(f"{action} failed: {type(error).__name__}: {error}") from error


def _from_users_code(frames: TracebackType | None) -> TracebackType | None:
    """A traceback without the frames of this package that lead to the user's code."""
    while frames is not None:
        module = frames.tb_frame.f_globals.get("__name__", "")
        if module != "contextlib" and not module.startswith("sinnet."):
            break
        frames = frames.tb_next
    return frames
