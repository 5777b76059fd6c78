"""Applying rules to a model."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._compare import check
from ._model import Model, Source, to_native
from ._report import Report, failure, read_report
from ._rules import Rule


@dataclass(frozen=True)
class Change:
    """How often a rule or pass applied, and how many nodes that removed, less those that it added."""

    rule: str
    count: int
    nodes_removed: int


@dataclass(frozen=True)
class Optimized:
    """A new model, with what was done to make it. `check` is `None` if it was not compared."""

    model: Model
    changes: tuple[Change, ...]
    nodes_before: int
    nodes_after: int
    check: Report | None
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def optimize(
    model: Source,
    *,
    rules: Iterable[Rule] = (),
    skip: Iterable[str] = (),
    enable: Iterable[str] = (),
    fixed_shapes: Mapping[str, Sequence[int]] | None = None,
    fixed_dims: Mapping[str, int] | None = None,
    outputs: Iterable[str] = (),
    verify: bool = True,
    **options: Any,
) -> Optimized:
    """Simplify a model with your `rules` and the built-in ones, except those named in `skip`.

    `enable` names rules and passes that are off by default: "fuse_layer_norm" and "infer_shapes".
    `fixed_shapes` and `fixed_dims` fix the shapes of inputs and the sizes of symbolic dimensions.
    `outputs` names the values that the result gives, and whatever they do not need is removed.

    The result is compared with the original, with the `options` of `compare`. Unless they are equal
    this raises a `CheckError`, which names the rule at fault.
    """
    if options and not verify:
        raise TypeError(f"{', '.join(options)} is for the check, and verify=False turns that off")
    outcome = to_native(model).optimize(
        rules=[rule._native() for rule in rules],
        skip=_names(skip),
        enable=_names(enable),
        fixed_shapes=list((fixed_shapes or {}).items()),
        fixed_dims=list((fixed_dims or {}).items()),
        outputs=_names(outputs),
        check=check(**options) if verify else None,
    )
    summary = json.loads(outcome["json"])
    report = read_report(**outcome["check"]) if outcome["check"] else None
    if outcome["model"] is None:
        # Only a check that failed withholds the model.
        assert report is not None
        faulty_rule = summary["fault"]["rule"] if summary["fault"] else None
        raise failure(outcome["text"], report, faulty_rule)
    return Optimized(
        model=Model(outcome["model"]),
        changes=tuple(Change(**change) for change in summary["changes"]),
        nodes_before=summary["nodes_before"],
        nodes_after=summary["nodes_after"],
        check=report,
        _text=outcome["text"],
    )


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def rewrite(model: Source, rules: Iterable[Rule]) -> tuple[Model, tuple[Change, ...]]:
    """Apply only `rules`, until none matches. Return a new model, which is not checked, and the changes."""
    result, changes = to_native(model).rewrite([rule._native() for rule in rules])
    return Model(result), tuple(Change(**change) for change in changes)
