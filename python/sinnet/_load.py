"""`sinnet.load`. A pipeline must start quickly, so this imports only what Python has loaded already."""

from __future__ import annotations

import os
import sys

from . import _native
from ._pipeline import Pipeline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ._predictor import Predictor
    from ._pretrained import Pretrained

    class Loaded(Predictor, Pipeline, Pretrained):
        """For type checkers, which cannot see the folder: it has the methods of every result."""


def load(
    folder: str | os.PathLike[str],
    *,
    disable: str | Iterable[str] = (),
    enable: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    quantize: Iterable[str] | None = None,
) -> Loaded:
    """Open a trained model.

    A spaCy pipeline, given as its folder or as the name of its installed package, gives a `Pipeline`.
    Components in `disable` are loaded but do not run, and those in `exclude` are not loaded. If `enable`
    names any, only those run. `quantize` takes typical texts, and makes the networks multiply integers:
    that is faster, and no longer gives exactly spaCy's annotations.

    A Hugging Face encoder, given as its folder or as a name such as `org/name`, gives a `Pretrained`. It
    takes `quantize` too.

    A folder that Sinnet has trained gives a `Predictor` on the current device. It may use any registered
    layers and tasks.
    """
    path = os.fsdecode(folder)
    pipeline_folder = _find_pipeline(path)
    if pipeline_folder is not None:
        return Pipeline(pipeline_folder, disable, enable, exclude, quantize)  # type: ignore[return-value]
    if _native.is_encoder(path):
        if disable or enable or exclude:
            raise ValueError(f"{path}: disable, enable and exclude are only for spaCy's pipelines")

        from ._pretrained import load_pretrained

        return load_pretrained(path, quantize)  # type: ignore[return-value]
    if _as_package(path) and not os.path.lexists(path):
        raise ValueError(f"{path}: there is no model folder of this name, nor an installed spaCy pipeline")
    if os.path.isdir(path) and (disable or enable or exclude or quantize is not None):
        raise ValueError(f"{path}: disable, enable, exclude and quantize are only for spaCy's pipelines")

    from ._predictor import load_predictor

    return load_predictor(path)  # type: ignore[return-value]


def _find_pipeline(path: str) -> str | None:
    """A folder that exists wins over a package with its name."""
    candidates = [path] if os.path.isdir(path) else _package_folders(_as_package(path))
    for candidate in filter(os.path.isdir, candidates):
        if found := _native.find_pipeline(candidate):
            return found
    return None


def _as_package(path: str) -> str | None:
    # `pip` shows the names with hyphens.
    name = path.replace("-", "_")
    return name if name.isidentifier() else None


def _package_folders(name: str | None) -> list[str]:
    """Where `import` would find a package, which is not imported. `importlib.util` is slow to import."""
    if name is None:
        return []
    for finder in sys.meta_path:
        spec = finder.find_spec(name, None) if hasattr(finder, "find_spec") else None
        if spec is not None:
            return list(spec.submodule_search_locations or [])
    return []
