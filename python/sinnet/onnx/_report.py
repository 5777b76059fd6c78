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
class Closeness:
    """How close a value of the second model is to that of the first.

    `snr_db` is the signal-to-noise ratio: 40 for errors of 1%, and infinite for none. If a NaN or an
    infinity does not agree, the errors are infinite, the cosine is 0, and the ratio is minus infinity.
    """

    mean_error: float
    max_error: float
    cosine: float
    snr_db: float


@dataclass(frozen=True)
class OutputReport:
    """How many elements of a pair of outputs were finite in both, and how many did not agree.

    `error` is from the trial that showed a difference, or else from the one with the lowest cosine.
    """

    name: str
    second_name: str
    elements: int
    compared: int
    differing: int
    largest_error: Discrepancy | None
    error: Closeness | None


@dataclass(frozen=True)
class ValueReport:
    """A value that both models compute. `op_type` and `node` are of the first model.

    `own_error` is its error when the second model computes it from the first model's earlier values.
    """

    name: str
    op_type: str
    node: str
    second_node: str
    error: Closeness | None
    own_error: Closeness | None


@dataclass(frozen=True)
class Timing:
    """The median seconds of a run. `speedup` is the first over the second, with its quartiles."""

    evaluator: str
    shapes: dict[str, list[int]]
    rounds: int
    first_seconds: float
    second_seconds: float
    speedup: float
    speedup_low: float
    speedup_high: float


@dataclass(frozen=True)
class Report:
    """The result of `compare`. It is true only if the verdict is "equal", and prints as a few lines.

    `values` are in the first model's order. `ranking` has those with an own error, the worst first.
    """

    verdict: Literal["equal", "different", "inconclusive"]
    reason: str
    evaluator: str
    trials: int
    failed_trials: int
    noisy_trials: int
    skipped_trials: int
    outputs: tuple[OutputReport, ...]
    first_departure: str | None
    timing: Timing | None
    ranking: tuple[ValueReport, ...] = field(repr=False)
    values: tuple[ValueReport, ...] = field(repr=False)
    untraced_values: int
    inputs: dict[str, Any] = field(repr=False, compare=False)
    _text: str = field(repr=False)
    _html: str = field(repr=False)

    def to_html(self) -> str:
        """One self-contained page, with the error along the graph if the inner values were traced."""
        return self._html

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


def read_report(json: str, text: str, html: str, inputs: list[tuple[str, Any]]) -> Report:
    """A report from the parts that the engine gives. Their JSON has null in the place of infinity."""
    fields = loads(json)
    values = {value["name"]: _read_value(value) for value in fields["values"]}
    fields["values"] = tuple(values.values())
    fields["ranking"] = tuple(values[name] for name in fields["ranking"])
    fields["outputs"] = tuple(_read_output(output) for output in fields["outputs"])
    fields["timing"] = Timing(**fields["timing"]) if fields["timing"] else None
    return Report(**fields, inputs=named_from_native(inputs), _text=text, _html=html)


def _read_output(fields: dict[str, Any]) -> OutputReport:
    fields["error"] = _read_closeness(fields["error"])
    if largest := fields["largest_error"]:
        error = math.inf if largest["error"] is None else largest["error"]
        index = tuple(largest["index"])
        fields["largest_error"] = Discrepancy(error, index, largest["first"], largest["second"])
    return OutputReport(**fields)


def _read_value(fields: dict[str, Any]) -> ValueReport:
    fields["error"] = _read_closeness(fields["error"])
    fields["own_error"] = _read_closeness(fields["own_error"])
    return ValueReport(**fields)


def _read_closeness(fields: dict[str, Any] | None) -> Closeness | None:
    if fields is None:
        return None
    if fields["max_error"] is None:
        fields["mean_error"] = fields["max_error"] = math.inf
    if fields["snr_db"] is None:
        fields["snr_db"] = math.inf if fields["max_error"] == 0 else -math.inf
    return Closeness(**fields)
