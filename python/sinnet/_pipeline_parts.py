"""The containers that pipelines and documents give. Like `_load.py`, this must be quick to import."""

from __future__ import annotations

from ._pipeline import Pipeline, Span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


def _refuse(*arguments: object, **keywords: object) -> NoReturn:
    raise TypeError("this cannot be changed: copy it, or convert the document with doc.to_spacy(vocab)")


class FrozenDict(dict[str, "Any"]):
    """A dict such as `doc.cats`. It refuses changes, which would not reach the document."""

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class SpanGroup(list[Span]):
    """The spans that a span categorizer found. `attrs["scores"]` has a score for each."""

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __init__(self, name: str, spans: list[Span], scores: list[float]) -> None:
        super().__init__(spans)
        self.name = name
        self._scores = scores

    @property
    def attrs(self) -> dict[str, Any]:
        import numpy

        has_scores = len(self._scores) == len(self)
        return FrozenDict(scores=numpy.array(self._scores, dtype="float32")) if has_scores else FrozenDict()

    @property
    def has_overlap(self) -> bool:
        """Whether any token is in two of the spans."""
        indices = [index for span in self for index in range(span.start, span.end)]
        return len(set(indices)) < len(indices)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class DisabledPipes(list[str]):
    """The components that `select_pipes` has turned off."""

    def __init__(self, nlp: Pipeline, names: list[str]) -> None:
        super().__init__(names)
        self._nlp = nlp

    def restore(self) -> None:
        """Make them run again."""
        self._nlp._enable_pipes(self)
        self.clear()

    def __enter__(self) -> DisabledPipes:
        return self

    def __exit__(self, *exception: object) -> None:
        self.restore()
