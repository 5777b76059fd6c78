"""Tasks of your own, for the command and for `sinnet.train` and `sinnet.load`.

Subclass `Task`, register the class with `@sinnet.registry.tasks("name")`, and give the command the file
with `--code`, or import the file in your program. A config selects the task with `name` in `[task]`.
"""

import abc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from .model import Model

ContentT = TypeVar("ContentT")


class TaskError(Exception):
    """An error that the command prints as one line, without a traceback. Raise it for bad data."""


class Input:
    """A file or a stream. Iterating over it gives its lines, decoded and without their endings.

    It can be read once, and only during the call that it is given to.
    """

    def __init__(self, lines: Iterable[str], name: str = "<input>", path: Path | None = None) -> None:
        self._lines = iter(lines)
        #: What errors should call it.
        self.name = name
        #: Where it is, for reading it in another way. It is `None` for standard input and data in memory.
        self.path = path
        #: The number of the last line that was read, from 1.
        self.line_number = 0

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        line = next(self._lines)
        self.line_number += 1
        return line

    def error(self, message: str) -> TaskError:
        """An error to raise, which names the file and the last line that was read."""
        place = f"{self.name}:{self.line_number}" if self.line_number else self.name
        return TaskError(f"{place}: {message}")


@dataclass(frozen=True)
class Example(Generic[ContentT]):
    """One item of a data set. The task's other methods are given its `content`, which may be any object.

    `fingerprint` must change whenever the content does, as the text that it was read from would. It stops
    a run from resuming on changed data. `size` is the number of words, by which workers share a batch.
    """

    content: ContentT
    fingerprint: str | bytes
    size: int = 1


@dataclass(frozen=True)
class TrainingData(Generic[ContentT]):
    """What `Task.initialize` is given.

    `dev_path` is `None` if `dev` was held out from the training file. With `training.refit`, those examples
    are in `train` too. `dev` is empty if `training.dev_fraction` is 0, and `evaluate` is then never called.
    For data in memory, the paths are only names, such as `<train>`.
    """

    train: list[ContentT]
    dev: list[ContentT]
    train_path: Path
    dev_path: Path | None


class MeanLoss(float):
    """Marks a loss that is a mean over the batch's examples.

    Any other number is taken for a loss as `sinnet.loss` gives it: the sum of the gradient's squares. The
    two differ only in how the losses of several workers are combined.
    """


@dataclass(frozen=True)
class Metric:
    """The name of a score. One that `is_fraction` runs from 0 to 1, and is shown as a percentage."""

    name: str
    is_fraction: bool = False


@dataclass(frozen=True)
class TaskState:
    """A task's own part of a model folder.

    `fields` become keys of `meta.json`, so they must be plain JSON data. `files` has the content of further
    files, by their names.
    """

    fields: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    """A made-up input for a model, and an output of the right shape if the task fixes that."""

    input: Any
    output: Any = None


class Task(abc.ABC, Generic[ContentT]):
    """A problem to learn: its data, models, losses, scores and predictions.

    The trainer supplies the rest: batches, the optimizer, checkpoints, workers and reports.

    The constructor's parameter `model` gets what the config builds in `[model]`: a `Model`, or a dict of
    them. Its other parameters are the keys of `[task]`. It also runs whenever a model folder is opened, so
    it should read no data.

    A resumed run calls `initialize` again and then loads the models from the checkpoint. So whatever
    changes after `initialize` must be kept in the models, as params or attrs.
    """

    #: The score by which epochs are compared. Higher must be better. Every task must set it.
    main_score: Metric
    #: What `train` lists at its start, and `export` stores. It is read after `initialize` and `load`.
    labels: Sequence[str] = ()
    #: What `has_diverged` looks for, as the end of the sentence "training diverged, and the model ...".
    divergence_symptom: str = "fits its training data far worse than at the start"

    @abc.abstractmethod
    def models(self) -> Sequence[Model[Any, Any]]:
        """The models to train and save, always in the same order. It is called once, before `initialize`."""

    @abc.abstractmethod
    def read(self, input: Input) -> Iterable[Example[ContentT]]:
        """The examples of a file, with their right answers."""

    @abc.abstractmethod
    def initialize(self, data: TrainingData[ContentT]) -> None:
        """Give the models their first weights, and learn what the task needs from the data."""

    @abc.abstractmethod
    def update(self, batch: list[ContentT]) -> float | Mapping[str, float]:
        """Run the forward and backward passes, and return the loss, or several losses by name.

        Divide the gradients by `len(batch)`, as Sinnet's losses do. The trainer applies them.
        """

    @abc.abstractmethod
    def evaluate(self, examples: list[ContentT]) -> Mapping[str, float]:
        """Scores by name, of which one must be `main_score`."""

    @abc.abstractmethod
    def predict(self, input: Input) -> Iterable[str]:
        """The lines to write for `input`, without their endings.

        A `sinnet.Predictor` gives a line for each of its inputs, and needs a line back for each.
        """

    def save(self) -> TaskState:
        """What a model folder must hold besides the config and the weights, such as a vocabulary."""
        return TaskState()

    def load(self, state: TaskState) -> None:  # noqa: B027  (optional, so not abstract)
        """Restore what `save` gave, when a folder is opened. The models already have their weights."""

    def read_training(self, input: Input) -> Iterable[Example[ContentT]]:
        """Read the training file. Override it to learn about the file itself, such as its columns."""
        return self.read(input)

    def sample(self) -> Sample | None:
        """A made-up batch for a task with one model. `export` and `inspect --plan` need it."""
        return None

    def has_diverged(self, train: list[ContentT]) -> bool:
        """Whether training has blown up. It is asked after each epoch, and such an epoch is not saved."""
        return False


__all__ = [
    "Example",
    "Input",
    "MeanLoss",
    "Metric",
    "Sample",
    "Task",
    "TaskError",
    "TaskState",
    "TrainingData",
]
