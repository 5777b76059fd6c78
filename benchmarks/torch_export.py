"""A tagger exported from PyTorch, as a peer of compiled plans. It is handed its table rows already hashed."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from workloads import TABLE_ROWS


def inputs(batch: list[Any], pad: int) -> dict[str, Any]:
    """Each word's table rows and its place among the padded rows, and the word in each of those."""
    from sinnet.api import NumpyOps

    ids, ops = np.concatenate(batch), NumpyOps()
    rows = [ops.hash(ids[:, at].copy(), 8 + at) % count for at, count in enumerate(TABLE_ROWS)]
    places = np.arange(len(ids)) + np.repeat(np.arange(1, len(batch) + 1) * pad, list(map(len, batch)))
    sources = np.full(places[-1] + 1 + pad, len(ids))
    sources[places] = np.arange(len(ids))
    return {"rows": np.hstack(rows).astype(np.int64), "places": places, "sources": sources}


def export(model: Any, sample: list[Any], depth: int, path: Path) -> None:
    import torch
    from torch.nn import functional

    def arranged(name: str, array: Any) -> Any:
        """Maxout's pieces go one after another, which ONNX Runtime compares faster than neighbours."""
        is_maxout = (name, array.ndim) in [("W", 3), ("b", 2)]
        return torch.tensor(np.concatenate(array.swapaxes(0, 1)) if is_maxout else array)

    nodes = model.walk(order="dfs_pre")
    params = [arranged(name, node.get_param(name)) for node in nodes for name in node.param_names]

    class Tagger(torch.nn.Module):  # type: ignore[misc]
        def forward(self, rows: Any, places: Any, sources: Any) -> Any:
            weights = iter(params)

            def mix(x: Any) -> Any:
                w, b, gain, bias = (next(weights) for _ in range(4))
                first, second, third = functional.linear(x, w, b).chunk(3, dim=1)
                return functional.layer_norm(
                    first.maximum(second).maximum(third), gain.shape, gain, bias, 1e-8
                )

            x = mix(
                torch.cat(
                    [functional.embedding(part, next(weights)).sum(1) for part in rows.chunk(4, dim=1)], 1
                )
            )
            x = functional.pad(x, (0, 0, 0, 1)).index_select(0, sources)
            for _ in range(depth):
                padded = functional.pad(x, (0, 0, 1, 1))
                x = x + mix(torch.cat([padded[:-2], x, padded[2:]], dim=1))
            return functional.linear(x.index_select(0, places), next(weights), next(weights)).softmax(1)

    given = {name: torch.tensor(array) for name, array in inputs(sample, depth).items()}
    open_axes = {name: {0: torch.export.Dim.DYNAMIC} for name in given}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Tagger().eval(), (), path, kwargs=given, dynamic_shapes=open_axes, verbose=False)
