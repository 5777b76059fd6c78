"""Time the reference BiLSTM on one thread, in Sinnet, Thinc and PyTorch in turn.

Run it through scripts/bench. docs/performance.md gives the method.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, Command, measure, ratio, treebank
from numpy.typing import NDArray
from thinc.api import LSTM, fix_random_seed, with_padded
from treebank import parse_conllu

WIDTH = 300
BATCH_SIZE = 64
Batch = list[NDArray[np.float32]]
# Gives the output and, in training, the input's gradient. The input serves as the output's gradient.
Side = Callable[[Batch, bool], Any]


def build() -> Any:
    return with_padded(LSTM(WIDTH, WIDTH, bi=True, depth=2))


def thinc_side(model: Any) -> Side:
    def run(batch: Batch, is_train: bool) -> Any:
        outputs, backprop = model(batch, is_train=is_train)
        d_inputs = backprop(batch) if is_train else None
        return outputs, d_inputs

    return run


def torch_lstm(model: Any) -> Any:
    """PyTorch's LSTM with the weights of Thinc's, which are one flat array with another order of gates."""
    import torch

    lstm = torch.nn.LSTM(WIDTH, WIDTH // 2, 2, bidirectional=True)
    remaining = model.layers[0].get_param("LSTM")
    for layer in ["l0", "l0_reverse", "l1", "l1_reverse"]:
        for name in ["weight_ih", "bias_ih", "weight_hh", "bias_hh"]:
            param = getattr(lstm, f"{name}_{layer}")
            values, remaining = np.split(remaining, [param.numel()])
            forget_gate, input_gate, output_gate, candidate = values.reshape(4, -1)
            reordered = np.concatenate([input_gate, forget_gate, candidate, output_gate])
            param.data = torch.tensor(reordered.reshape(param.shape))
    return lstm


def torch_side(model: Any) -> Side:
    import torch
    from torch.nn.utils import rnn

    lstm = torch_lstm(model)

    def run(batch: Batch, is_train: bool) -> Any:
        # Its results are left packed, which spares it a step that the others take.
        packed = rnn.pack_sequence([torch.from_numpy(rows) for rows in batch], enforce_sorted=False)
        gradient = packed.data.clone() if is_train else None
        packed.data.requires_grad_(is_train)
        with torch.inference_mode(not is_train):
            output = lstm(packed)[0]
        if not is_train:
            return output, None
        output.data.backward(gradient)
        return output, packed._replace(data=packed.data.grad)

    return run


def write_inputs(folder: Path, lengths: list[int]) -> Any:
    """Save a model and a random vector for each word, for every side to read. Return the model."""
    fix_random_seed(0)
    model = build().initialize()
    model.to_disk(folder / "model.bin")
    batches = [lengths[start : start + BATCH_SIZE] for start in range(0, len(lengths), BATCH_SIZE)]
    (folder / "lengths.json").write_text(json.dumps(batches))
    np.random.uniform(-1, 1, (sum(lengths), WIDTH)).astype("<f4").tofile(folder / "x.f32")
    return model


def read_batches(folder: Path) -> list[Batch]:
    lengths = json.loads((folder / "lengths.json").read_text())
    rows = np.fromfile(folder / "x.f32", "<f4").reshape(-1, WIDTH)
    sentences = iter(np.split(rows, np.cumsum(np.concatenate(lengths))))
    return [[next(sentences) for _ in batch] for batch in lengths]


def time_peer(name: str, folder: Path, work: str) -> None:
    """Print the seconds that a peer takes. This runs in a process of its own."""
    model = build().from_disk(folder / "model.bin")
    side = thinc_side(model) if name == "thinc" else torch_side(model)
    batches = read_batches(folder)
    start = time.perf_counter()
    for batch in batches:
        side(batch, work == "train")
    print(time.perf_counter() - start)


def unpacked(packed: Any) -> Batch:
    from torch.nn.utils import rnn

    return [rows.detach() for rows in rnn.unpack_sequence(packed)]


def assert_close(actual: NDArray[np.float32], expected: Batch) -> None:
    np.testing.assert_allclose(actual, np.concatenate(expected).ravel(), atol=1e-4)


def check_agreement(folder: Path, model: Any) -> None:
    """Compare Sinnet's saved results with the peers'. Thinc's gradient is wrong, so it is left out."""
    remaining = np.fromfile(folder / "y_and_dx.f32", "<f4")
    run_thinc = thinc_side(model)
    run_torch = torch_side(model)
    for batch in read_batches(folder):
        size = sum(rows.size for rows in batch)
        y, dx, remaining = np.split(remaining, [size, 2 * size])
        torch_y, torch_dx = run_torch(batch, True)
        thinc_y, _ = run_thinc(batch, False)
        assert_close(y, thinc_y)
        assert_close(y, unpacked(torch_y))
        assert_close(dx, unpacked(torch_dx))
    print("Outputs agree with both peers, and gradients with PyTorch, within 1e-4.")


def time_sides(commands: dict[str, Command], work: str, words: int, rounds: int) -> None:
    speeds: dict[str, list[float]] = {side: [] for side in commands}
    for _ in range(rounds):
        for side, command in commands.items():
            seconds = measure([*command, work], threads=1).output
            speeds[side].append(words / float(seconds))
    print(f"{work}, median of {rounds} rounds:")
    for side, runs in speeds.items():
        line = f"  {side:8} {np.median(runs):7,.0f} words/s"
        if side != "Sinnet":
            line += f"  Sinnet's speed over it: {ratio(speeds['Sinnet'], runs)}"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *dev.conllu, for the sentences' lengths")
    parser.add_argument("--build", type=Path, default=ROOT / "target/release")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    lengths = [len(words) for words in parse_conllu(treebank(args.data, "dev").read_text(encoding="utf-8"))]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write_inputs(folder, lengths)
        commands: dict[str, Command] = {
            "Sinnet": [args.build / "examples/bilstm", folder],
            "Thinc": [sys.executable, __file__, "--peer", "thinc", folder],
            "PyTorch": [sys.executable, __file__, "--peer", "torch", folder],
        }
        measure([*commands["Sinnet"], "check"], threads=1)
        check_agreement(folder, model)
        for work in ["forward", "train"]:
            time_sides(commands, work, sum(lengths), args.rounds)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        time_peer(sys.argv[2], Path(sys.argv[3]), sys.argv[4])
    else:
        main()
