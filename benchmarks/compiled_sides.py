"""One side of the benchmark of compiled plans, in a process of its own. It prints its rows a second.

Usage: compiled_sides.py SIDE WORKLOAD BATCH_SIZE FOLDER CONLLU

SIDE is `prepare`, `plan`, `train-sinnet`, `train-thinc`, or the name of an ONNX file in FOLDER.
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
    """Save the model that all sides load, and its exports."""
    import sinnet.api
    import sinnet.onnx

    sinnet.api.fix_random_seed(0)
    model = workload.build(sinnet.api).initialize(X=batches[0])
    model.to_disk(folder / "model.bin")
    sinnet.onnx.export(model, batches[0], folder / "sinnet.onnx")
    if workload.tagger_depth is not None:
        torch_export.export(model, batches[0], workload.tagger_depth, folder / "torch.onnx")


def import_api(library: str) -> Any:
    if library == "thinc":
        import lean_thinc  # noqa: F401
    return importlib.import_module(f"{library}.api")


def load(api: Any, workload: Workload, folder: Path) -> Any:
    return workload.build(api).from_disk(folder / "model.bin")


def onnx_runtime(file: Path) -> Callable[[Any], Any]:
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


def export_inputs(batch: Any) -> dict[str, Any]:
    """A batch as the inputs of Sinnet's export."""
    if isinstance(batch, list):
        return {"X": joined(batch), "lengths": np.array([len(rows) for rows in batch])}
    return {"X": batch}


def warm_up_batch(first: Any) -> Any:
    """A batch that lets a side pack its weights. Its ids are in no text, so it fills no cache."""
    if isinstance(first, list):
        return [np.ones_like(rows) for rows in first]
    return first


def open_side(side: str, workload: Workload, folder: Path) -> Callable[[Any], Any]:
    """The function that is timed on each batch."""
    if side == "plan":
        predict: Callable[[Any], Any] = load(import_api("sinnet"), workload, folder).compile().predict
        return predict
    if side.startswith("train-"):
        api = import_api(side.removeprefix("train-"))
        return trainer(api, load(api, workload, folder))
    return onnx_runtime(folder / side)


def side_inputs(side: str, workload: Workload, batch: Any) -> Any:
    """A batch in the form that a side takes. This is not timed."""
    if side == "torch.onnx":
        assert workload.tagger_depth is not None
        return torch_export.inputs(batch, workload.tagger_depth)
    if side.endswith(".onnx"):
        return export_inputs(batch)
    return batch


def main(side: str, name: str, batch_size: str, folder_name: str, file: str) -> None:
    workload = WORKLOADS[name]
    folder = Path(folder_name)
    batches = workload.batches(Path(file), int(batch_size))
    if side == "prepare":
        prepare(workload, batches, folder)
        return

    is_training = side.startswith("train-")
    if is_training:
        batches = batches[:TRAINING_BATCHES]
    rows = sum(len(joined(batch)) for batch in batches)
    batches.insert(0, warm_up_batch(batches[0]))
    run = open_side(side, workload, folder)
    # Replacing the list frees the original batches, which would count towards the peak memory.
    batches = [side_inputs(side, workload, batch) for batch in batches]

    run(batches.pop(0))
    start = time.perf_counter()
    outputs = [run(batch) for batch in batches]
    print(rows / (time.perf_counter() - start))
    if not is_training:
        np.save(folder / f"{side}.npy", np.concatenate([joined(output) for output in outputs]))


if __name__ == "__main__":
    main(*sys.argv[1:])
