"""What a comparison found, and the errors that carry it."""

import math
from dataclasses import dataclass, field
from json import loads
from typing import Any, Literal

from ._values import named_from_native


@dataclass(frozen=True)
class Discrepancy:
    """One element, with each model's value written out. `error` is infinite if only one is NaN."""

    error: float
    index: tuple[int, ...]
    first: str
    second: str


@dataclass(frozen=True)
class OutputReport:
    """How many elements of a pair of outputs were finite in both, and how many did not agree."""

    name: str
    second_name: str
    compared: int
    differing: int
    largest_error: Discrepancy | None


@dataclass(frozen=True)
class Report:
    """The result of `compare`. It is true only if the verdict is "equal", and prints as a few lines."""

    verdict: Literal["equal", "different", "inconclusive"]
    reason: str
    evaluator: str
    trials: int
    failed_trials: int
    noisy_trials: int
    outputs: tuple[OutputReport, ...]
    first_departure: str | None
    inputs: dict[str, Any] = field(repr=False, compare=False)
    _text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.verdict == "equal"

    def __str__(self) -> str:
        return self._text


class CheckError(AssertionError):
    """Two models were not shown to be equal. `rule` is the one at fault, if `optimize` found it."""

    def __init__(self, message: str, report: Report, rule: str | None = None) -> None:
        super().__init__(message)
        self.report = report
        self.rule = rule

    def __reduce__(self) -> tuple[type["CheckError"], tuple[Any, ...]]:
        return type(self), (str(self), self.report, self.rule)


class DifferentError(CheckError):
    """The models differ."""


class InconclusiveError(CheckError):
    """Too little was compared to call the models equal."""


def failure(message: str, report: Report, rule: str | None = None) -> CheckError:
    if report.verdict == "different":
        return DifferentError(message, report, rule)
    return InconclusiveError(message, report, rule)


def read_report(json: str, text: str, inputs: list[tuple[str, Any]]) -> Report:
    """A report from the three parts that the engine gives."""
    fields = loads(json)
    fields["outputs"] = tuple(_read_output(output) for output in fields["outputs"])
    return Report(**fields, inputs=named_from_native(inputs), _text=text)


def _read_output(fields: dict[str, Any]) -> OutputReport:
    largest = fields.pop("largest_error")
    if largest is None:
        return OutputReport(**fields, largest_error=None)
    # JSON has null in the place of infinity.
    error = math.inf if largest["error"] is None else largest["error"]
    discrepancy = Discrepancy(error, tuple(largest["index"]), largest["first"], largest["second"])
    return OutputReport(**fields, largest_error=discrepancy)
