"""The predictor that `sinnet.load` gives for a folder that Sinnet has trained."""

import functools
import json
import os
from typing import Any

from . import _native, _notebook
from ._host import Purpose, hosting
from ._labels import Label, as_literals
from ._records import Lines, to_lines, to_sentences
from ._registered import UserFunctions, for_engine, registered_by_user
from ._state import kernels_of
from .backends import get_current_ops

_CLASSIFIERS = ("text_classifier", "table_classifier")
_TASKS_WITH_COLUMNS = (*_CLASSIFIERS, "table_regressor")
# The most labels that `repr` lists, and that a notebook does.
_MAX_LABELS_IN_REPR = 5
_MAX_LABELS_IN_NOTEBOOK = 100


def load_predictor(folder: str | os.PathLike[str]) -> "Predictor":
    """Open a trained model folder on the current device. It may use any registered layers and tasks."""
    return _open(os.fsdecode(folder), registered_by_user())


class Predictor(_native.Predictor):
    """A trained model on its compiled plan, from `sinnet.load` or `sinnet.train`.

    Threads may share it. It pickles with its weights, so another process needs no folder.
    """

    # `predict` and `predict_proba` are the engine's own, so that a call on one text stays cheap.

    _labels: list[Label]
    # Those that built it. They are pickled with it, which makes another process import them.
    _functions: UserFunctions

    @property
    def labels(self) -> list[Any]:
        """The labels, in the order of the columns of `predict_proba`. A regression has none.

        A classifier's are numbers or booleans if those of its training data were.
        """
        return list(self._labels)

    @functools.cached_property
    def _meta(self) -> dict[str, Any]:
        meta: dict[str, Any] = json.loads(self._meta_json())
        return meta

    def _find_labels(self) -> list[Label]:
        names = self._label_names()
        literals = as_literals(names) if self.task in _CLASSIFIERS else None
        if literals is None or self._meta.get("labels_are_strings"):
            return list(names)
        return literals

    def _convert(self, inputs: Any) -> Lines:
        """The engine calls this for all inputs but a list of strings."""
        if self.task == "tagger":
            return to_sentences(inputs, "<inputs>")
        return to_lines(inputs, "<inputs>", self._name_column)

    def _name_column(self, column: Any) -> str:
        if isinstance(column, str):
            return column
        # pandas numbers columns from 0, so each would be taken for its neighbour.
        if self.task in _TASKS_WITH_COLUMNS and "column_count" in self._meta:
            raise ValueError(
                f"column {column!r}: this model's file had no header, so its columns count from 1: "
                'name them with the strings "1", "2" and so on'
            )
        return str(column)

    def __reduce__(self) -> tuple[Any, ...]:
        return _open, (self._files(), self._functions)

    def __repr__(self) -> str:
        labels = f", {self._list_labels(_MAX_LABELS_IN_REPR)}" if self._labels else ""
        return f"<Predictor {self.task!r}{labels}>"

    def _repr_html_(self) -> str:
        facts = [self._list_labels(_MAX_LABELS_IN_NOTEBOOK)] if self._labels else []
        return _notebook.card(f"Predictor: {self.task}", _native.outline(self._root()), facts)

    def _list_labels(self, limit: int) -> str:
        listed = [repr(label) for label in self._labels[:limit]]
        if len(self._labels) > limit:
            listed.append("...")
        noun = "label" if len(self._labels) == 1 else "labels"
        return f"{len(self._labels)} {noun}: {', '.join(listed)}"


def _open(source: str | dict[str, bytes], functions: UserFunctions) -> Predictor:
    """From a folder, or from the content of its files. Pickles name this function, so it must stay here."""
    called: UserFunctions = {}
    with hosting(Purpose.PREDICTION) as host:
        predictor = Predictor(source, for_engine(functions, called), kernels_of(get_current_ops()))
    predictor._functions = called
    predictor._labels = predictor._find_labels()
    predictor._prepare(predictor._labels, host if host.models else None)
    return predictor
