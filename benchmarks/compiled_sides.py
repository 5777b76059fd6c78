"""One side of the benchmark of compiled plans, in a process of its own. It prints its rows a second.

Usage: compiled_sides.py SIDE WORKLOAD BATCH_SIZE FOLDER CONLLU
"""

import importlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch_export
from workloads import WORKLOADS, Workload, joined

# Training is slower, so it takes only the first batches.
TRAINING_BATCHES = 16


def prepare(workload: Workload, batches: list[Any], folder: Path) -> None:
    import sinnet.api
    import sinnet.onnx

    sinnet.api.fix_random_seed(0)
    model = workload.build(sinnet.api).initialize(X=batches[0])
    model.to_disk(folder / "model.bin")
    sinnet.onnx.export(model, batches[0], folder / "sinnet.onnx")
    if workload.tagger_size:
        torch_export.export(model, batches[0], workload.tagger_size[1], folder / "torch.onnx")


def load(library: str, workload: Workload, folder: Path) -> tuple[Any, Any]:
    if library == "thinc":
        import lean_thinc  # noqa: F401
    api = importlib.import_module(f"{library}.api")
    return api, workload.build(api).from_disk(folder / "model.bin")


def runtime(file: Path) -> Callable[[Any], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = int(os.environ["SINNET_NUM_THREADS"])
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]


def trainer(api: Any, model: Any) -> Callable[[Any], Any]:
    optimizer = api.Adam(0.001)

    def step(batch: Any) -> None:
        Y, backprop = model.begin_update(batch)
        backprop([y / len(Y) for y in Y] if isinstance(Y, list) else Y / len(Y))
        model.finish_update(optimizer)

    return step


def main(side: str, name: str, batch_size: str, folder_name: str, file: str) -> None:
    workload, folder = WORKLOADS[name], Path(folder_name)
    batches = workload.batches(Path(file), int(batch_size))
    if side == "prepare":
        return prepare(workload, batches, folder)
    batches = batches[:TRAINING_BATCHES] if side.startswith("train") else batches
    rows = sum(len(joined(batch)) for batch in batches)
    # One call lets each side pack its weights. Its ids are in no text, so it fills no cache.
    first = batches[0]
    batches.insert(0, [np.ones_like(item) for item in first] if isinstance(first, list) else first)
    if side == "plan":
        run = load("sinnet", workload, folder)[1].compile().predict
    elif side.startswith("train"):
        run = trainer(*load(side.removeprefix("train-"), workload, folder))
    elif side == "torch.onnx":
        assert workload.tagger_size
        run, batches = (
            runtime(folder / side),
            [torch_export.inputs(b, workload.tagger_size[1]) for b in batches],
        )
    else:
        lengths = [{"lengths": np.array(list(map(len, b)))} if isinstance(b, list) else {} for b in batches]
        run, batches = (
            runtime(folder / side),
            [{"X": joined(b)} | n for b, n in zip(batches, lengths, strict=True)],
        )
    run(batches.pop(0))
    start = time.perf_counter()
    outputs = [run(batch) for batch in batches]
    print(rows / (time.perf_counter() - start))
    if not side.startswith("train"):
        np.save(folder / f"{side}.npy", np.concatenate([joined(output) for output in outputs]))


if __name__ == "__main__":
    main(*sys.argv[1:])
