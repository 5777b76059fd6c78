"""spaCy's pipelines and their documents, with spaCy's names. `docs/pipelines.md` explains them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Final, Literal, TypeVar, final, overload

import numpy
from numpy.typing import NDArray
from spacy import tokens
from spacy.vocab import Vocab

from ._pipeline_parts import DisabledPipes, SpanGroup

__all__ = ["Doc", "MorphAnalysis", "Pipeline", "Span", "Token"]

_Context = TypeVar("_Context")
_Self = TypeVar("_Self")
_Names = str | Iterable[str] | None
_Floats = NDArray[numpy.float32]
_AlignmentMode = Literal["strict", "contract", "expand"]

class Pipeline:
    # Programs call `sinnet.load`.
    def __init__(
        self, folder: str, disable: _Names, enable: _Names, exclude: _Names, quantize: Iterable[str] | None
    ) -> None: ...
    def __call__(self, text: str, *, disable: _Names = None) -> Doc: ...
    @overload
    def pipe(
        self,
        texts: Iterable[str],
        *,
        as_tuples: Literal[False] = False,
        batch_size: int | None = None,
        disable: _Names = None,
        n_process: int = 1,
    ) -> Iterator[Doc]: ...
    @overload
    def pipe(
        self,
        texts: Iterable[tuple[str, _Context]],
        *,
        as_tuples: Literal[True],
        batch_size: int | None = None,
        disable: _Names = None,
        n_process: int = 1,
    ) -> Iterator[tuple[Doc, _Context]]: ...
    def make_doc(self, text: str) -> Doc: ...
    def save_encoder(self, folder: str | Path) -> None: ...
    def has_pipe(self, name: str) -> bool: ...
    def select_pipes(self, *, disable: _Names = None, enable: _Names = None) -> DisabledPipes: ...
    def enable_pipe(self, name: str) -> None: ...
    def disable_pipe(self, name: str) -> None: ...
    def _enable_pipes(self, names: list[str]) -> None: ...
    pipe_names: Final[list[str]]
    component_names: Final[list[str]]
    disabled: Final[list[str]]
    pipe_labels: Final[dict[str, list[str]]]
    meta: Final[dict[str, Any]]
    lang: Final[str]
    path: Final[Path]

# What documents, spans and tokens all have.
class _Text:
    doc: Final[Doc]
    text: Final[str]
    text_with_ws: Final[str]
    has_vector: Final[bool]
    vector: Final[_Floats]
    vector_norm: Final[float]
    tensor: Final[_Floats]
    def similarity(self, other: Doc | Span | Token) -> float: ...
    def __len__(self) -> int: ...

# What documents and spans both have.
class _Tokens(_Text):
    sents: Final[Iterator[Span]]
    noun_chunks: Final[Iterator[Span]]
    def char_span(
        self,
        start_idx: int,
        end_idx: int,
        label: str = "",
        *,
        alignment_mode: _AlignmentMode = "strict",
        span_id: str = "",
    ) -> Span | None: ...
    @overload
    def __getitem__(self, key: int, /) -> Token: ...
    @overload
    def __getitem__(self, key: slice, /) -> Span: ...
    def __iter__(self) -> Iterator[Token]: ...

# What spans and tokens both have.
class _Part:
    sent: Final[Span]
    ent_id: Final[int]
    ent_id_: Final[str]
    lemma_: Final[str]
    orth_: Final[str]
    lefts: Final[Iterator[Token]]
    rights: Final[Iterator[Token]]
    n_lefts: Final[int]
    n_rights: Final[int]
    subtree: Final[Iterator[Token]]
    conjuncts: Final[tuple[Token, ...]]
    def __lt__(self: _Self, other: _Self, /) -> bool: ...
    def __le__(self: _Self, other: _Self, /) -> bool: ...
    def __gt__(self: _Self, other: _Self, /) -> bool: ...
    def __ge__(self: _Self, other: _Self, /) -> bool: ...

@final
class Doc(_Tokens):
    lang: Final[int]
    lang_: Final[str]
    ents: Final[tuple[Span, ...]]
    cats: Final[dict[str, float]]
    spans: Final[dict[str, SpanGroup]]
    def has_annotation(self, attr: str | int, *, require_complete: bool = False) -> bool: ...
    def to_json(self) -> dict[str, Any]: ...
    def to_spacy(self, vocab: Vocab) -> tokens.Doc: ...
    def copy(self) -> Doc: ...
    def _has_tensor(self) -> bool: ...
    def _repr_html_(self) -> str: ...

@final
class Span(_Tokens, _Part):
    def __new__(cls, doc: Doc, start: int, end: int, label: str = "", *, span_id: str = "") -> Span: ...
    start: Final[int]
    end: Final[int]
    start_char: Final[int]
    end_char: Final[int]
    label: Final[int]
    label_: Final[str]
    id: Final[int]
    id_: Final[str]
    ents: Final[list[Span]]
    root: Final[Token]

@final
class Token(_Text, _Part):
    i: Final[int]
    idx: Final[int]
    whitespace_: Final[str]
    orth: Final[int]
    lemma: Final[int]
    lower: Final[int]
    lower_: Final[str]
    norm: Final[int]
    norm_: Final[str]
    prefix: Final[int]
    prefix_: Final[str]
    suffix: Final[int]
    suffix_: Final[str]
    shape: Final[int]
    shape_: Final[str]
    lang: Final[int]
    lang_: Final[str]
    tag: Final[int]
    tag_: Final[str]
    pos: Final[int]
    pos_: Final[str]
    dep: Final[int]
    dep_: Final[str]
    ent_type: Final[int]
    ent_type_: Final[str]
    ent_iob: Final[int]
    ent_iob_: Final[str]
    is_alpha: Final[bool]
    is_ascii: Final[bool]
    is_digit: Final[bool]
    is_lower: Final[bool]
    is_upper: Final[bool]
    is_title: Final[bool]
    is_punct: Final[bool]
    is_space: Final[bool]
    is_stop: Final[bool]
    is_bracket: Final[bool]
    is_quote: Final[bool]
    is_left_punct: Final[bool]
    is_right_punct: Final[bool]
    is_currency: Final[bool]
    is_oov: Final[bool]
    like_num: Final[bool]
    like_url: Final[bool]
    like_email: Final[bool]
    is_sent_start: Final[bool | None]
    is_sent_end: Final[bool | None]
    morph: Final[MorphAnalysis]
    head: Final[Token]
    left_edge: Final[Token]
    right_edge: Final[Token]
    children: Final[Iterator[Token]]
    ancestors: Final[Iterator[Token]]
    def has_morph(self) -> bool: ...
    def has_dep(self) -> bool: ...
    def has_head(self) -> bool: ...
    def nbor(self, i: int = 1) -> Token: ...
    def is_ancestor(self, descendant: Token) -> bool: ...

@final
class MorphAnalysis:
    key: Final[int]
    def get(self, field: str, default: list[str] | None = None) -> list[str]: ...
    def to_dict(self) -> dict[str, str]: ...
    def to_json(self) -> str: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...
    def __contains__(self, feature: str, /) -> bool: ...
