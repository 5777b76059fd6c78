"""A tagger exported from PyTorch, as a peer of compiled plans. It is handed its table rows already hashed."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from workloads import TABLE_ROWS


def inputs(batch: list[Any], pad: int) -> dict[str, Any]:
    """The export's inputs for a batch of sentences, with `pad` rows of zeros around each sentence."""
    from sinnet.api import NumpyOps

    ops = NumpyOps()
    ids = np.concatenate(batch)
    word_count = len(ids)
    # The four rows that each word reads from each table.
    rows = [ops.hash(ids[:, column].copy(), 8 + column) % size for column, size in enumerate(TABLE_ROWS)]
    # Each word's place among the padded rows.
    padding_before = np.repeat(np.arange(1, len(batch) + 1) * pad, [len(sentence) for sentence in batch])
    places = np.arange(word_count) + padding_before
    # The word in each padded row. Padding points past the last word, where the model appends zeros.
    sources = np.full(places[-1] + 1 + pad, word_count)
    sources[places] = np.arange(word_count)
    return {"rows": np.hstack(rows).astype(np.int64), "places": places, "sources": sources}


def arranged(name: str, array: Any) -> Any:
    """A param with maxout's pieces one after another, which ONNX Runtime compares faster than neighbours."""
    is_maxout = (name == "W" and array.ndim == 3) or (name == "b" and array.ndim == 2)
    return np.concatenate(array.swapaxes(0, 1)) if is_maxout else array


def export(model: Any, sample: list[Any], depth: int, path: Path) -> None:
    """Write the same tagger as `model` through PyTorch's exporter."""
    import torch
    from torch.nn import functional

    # They come in the order in which `forward` uses them.
    params = []
    for node in model.walk(order="dfs_pre"):
        for name in node.param_names:
            params.append(torch.tensor(arranged(name, node.get_param(name))))

    class Tagger(torch.nn.Module):  # type: ignore[misc]
        def forward(self, rows: Any, places: Any, sources: Any) -> Any:
            weights = iter(params)

            def maxout_and_norm(x: Any) -> Any:
                w, b, gain, bias = (next(weights) for _ in range(4))
                first, second, third = functional.linear(x, w, b).chunk(3, dim=1)
                best = first.maximum(second).maximum(third)
                return functional.layer_norm(best, gain.shape, gain, bias, 1e-8)

            vectors = [functional.embedding(part, next(weights)).sum(1) for part in rows.chunk(4, dim=1)]
            x = maxout_and_norm(torch.cat(vectors, 1))
            x = functional.pad(x, (0, 0, 0, 1)).index_select(0, sources)
            for _ in range(depth):
                padded = functional.pad(x, (0, 0, 1, 1))
                windows = torch.cat([padded[:-2], x, padded[2:]], dim=1)
                x = x + maxout_and_norm(windows)
            words = x.index_select(0, places)
            return functional.linear(words, next(weights), next(weights)).softmax(1)

    given = {name: torch.tensor(array) for name, array in inputs(sample, depth).items()}
    open_axes = {name: {0: torch.export.Dim.DYNAMIC} for name in given}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Tagger().eval(), (), path, kwargs=given, dynamic_shapes=open_axes, verbose=False)


def quantize(source: Path, target: Path) -> None:
    """Write an export with 8-bit products, by ONNX Runtime's own dynamic quantization."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    model = onnx.load(source)
    # The quantizer transposes the weights, and would then trip over their recorded shapes.
    del model.graph.value_info[:]
    quantize_dynamic(model, target, op_types_to_quantize=["MatMul"], per_channel=True)
