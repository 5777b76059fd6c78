"""One side of the benchmark of compiled plans, in a process of its own. It prints its rows a second.

Usage: compiled_sides.py SIDE WORKLOAD BATCH_SIZE FOLDER TREEBANK

SIDE is `prepare`, `plan`, `quantized`, `train-sinnet`, `train-thinc`, or the name of an ONNX file in FOLDER.
"""

import importlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch_export
from harness import treebank
from workloads import WORKLOADS, Workload, in_batches, joined

# Training is slower, so it takes only the first batches.
TRAINING_BATCHES = 16
# A tagger with random weights has no clear tags for its quantized plan to agree on.
EPOCHS_BEFORE_QUANTIZING = 2
# The training sentences that a quantized plan gets as its sample.
SAMPLE_SIZE = 500


def prepare(workload: Workload, folder: Path, data: Path) -> None:
    """Save the examples and the model that all sides load, and the model's other forms."""
    import sinnet.api
    import sinnet.onnx

    examples = workload.read(treebank(data, "dev"))
    (folder / "examples.pickle").write_bytes(pickle.dumps(examples, protocol=5))
    batch = examples[:64]
    sinnet.api.fix_random_seed(0)
    model = workload.build(sinnet.api).initialize(X=batch)
    if workload.is_quantized:
        sample = train_tagger(model, treebank(data, "train"))
        (folder / "quantized.pickle").write_bytes(pickle.dumps(model.compile(quantize=sample)))
    model.to_disk(folder / "model.bin")

    sinnet.onnx.export(model, batch, folder / "sinnet.onnx")
    if workload.tagger_depth is not None:
        torch_export.export(model, batch, workload.tagger_depth, folder / "torch.onnx")
    if workload.is_quantized:
        torch_export.quantize(folder / "torch.onnx", folder / "int8.onnx")


def train_tagger(model: Any, file: Path) -> list[Any]:
    """Train `model` for a short while, and return a random sample of its training inputs."""
    from tagger import Corpus, encode

    from sinnet.api import Adam, SequenceCategoricalCrossentropy

    corpus = Corpus(str(file), encode)
    optimizer = Adam(0.001)
    loss = SequenceCategoricalCrossentropy()
    for _ in range(EPOCHS_BEFORE_QUANTIZING):
        for inputs, classes in model.ops.multibatch(64, corpus.inputs, corpus.classes, shuffle=True):
            guesses, backprop = model.begin_update(inputs)
            backprop(loss.get_grad(guesses, classes))
            model.finish_update(optimizer)
    order = np.random.default_rng(0).permutation(len(corpus.inputs))
    return [corpus.inputs[index] for index in order[:SAMPLE_SIZE]]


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
    if side == "quantized":
        # A pickle holds no cache, so the sample's words are not in it.
        quantized: Callable[[Any], Any] = pickle.loads((folder / "quantized.pickle").read_bytes()).predict
        return quantized
    if side.startswith("train-"):
        api = import_api(side.removeprefix("train-"))
        return trainer(api, load(api, workload, folder))
    return onnx_runtime(folder / side)


def side_inputs(side: str, workload: Workload, batch: Any) -> Any:
    """A batch in the form that a side takes. This is not timed."""
    if side in ["torch.onnx", "int8.onnx"]:
        assert workload.tagger_depth is not None
        return torch_export.inputs(batch, workload.tagger_depth)
    if side.endswith(".onnx"):
        return export_inputs(batch)
    return batch


def main(side: str, name: str, batch_size: str, folder_name: str, data: str) -> None:
    workload = WORKLOADS[name]
    folder = Path(folder_name)
    if side == "prepare":
        prepare(workload, folder, Path(data))
        return

    with open(folder / "examples.pickle", "rb") as file:
        batches = in_batches(pickle.load(file), int(batch_size))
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
