"""Time the reference BiLSTM on one thread, in Sinnet, Thinc and PyTorch in turn.

Run it through scripts/bench. docs/performance.md gives the method.
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, measure, ratio, treebank
from numpy.typing import NDArray
from thinc.api import LSTM, fix_random_seed, with_padded
from treebank import parse_conllu

WIDTH, BATCH = 300, 64
Batch = list[NDArray[np.float32]]
# Gives the output and, in training, the input's gradient. The input serves as the output's gradient.
Side = Callable[[Batch, bool], Any]


def build() -> Any:
    return with_padded(LSTM(WIDTH, WIDTH, bi=True, depth=2))


def thinc_side(model: Any) -> Side:
    def run(batch: Batch, is_train: bool) -> Any:
        outputs, backprop = model(batch, is_train=is_train)
        return outputs, backprop(batch) if is_train else None

    return run


def torch_side(model: Any) -> Side:
    import torch
    from torch.nn.utils import rnn

    lstm, flat = torch.nn.LSTM(WIDTH, WIDTH // 2, 2, bidirectional=True), model.layers[0].get_param("LSTM")
    for layer, name in itertools.product(
        ["l0", "l0_reverse", "l1", "l1_reverse"], ["weight_ih", "bias_ih", "weight_hh", "bias_hh"]
    ):
        param = getattr(lstm, f"{name}_{layer}")
        values, flat = np.split(flat, [param.numel()])
        forget, incoming, outgoing, candidate = values.reshape(4, -1)
        param.data = torch.tensor(
            np.concatenate([incoming, forget, candidate, outgoing]).reshape(param.shape)
        )

    def run(batch: Batch, is_train: bool) -> Any:
        packed = rnn.pack_sequence([torch.from_numpy(rows) for rows in batch], enforce_sorted=False)
        gradient = packed.data.clone() if is_train else None
        packed.data.requires_grad_(is_train)
        with torch.inference_mode(not is_train):
            output = lstm(packed)[0]
        if is_train:
            output.data.backward(gradient)
        # Its rows are left packed, which spares it a step that the others take.
        return output, packed._replace(data=packed.data.grad) if is_train else None

    return run


def read_batches(folder: Path) -> list[Batch]:
    lengths = json.loads((folder / "lengths.json").read_text())
    rows = np.fromfile(folder / "x.f32", "<f4").reshape(-1, WIDTH)
    sentences = iter(np.split(rows, np.cumsum(np.concatenate(lengths))))
    return [[next(sentences) for _ in batch] for batch in lengths]


def time_peer(name: str, folder: Path, work: str) -> None:
    side = {"thinc": thinc_side, "torch": torch_side}[name](build().from_disk(folder / "model.bin"))
    batches = read_batches(folder)
    start = time.perf_counter()
    for batch in batches:
        side(batch, work == "train")
    print(time.perf_counter() - start)


def check_agreement(folder: Path, model: Any) -> None:
    """Thinc's gradient is wrong, so only PyTorch's is compared."""
    from torch.nn.utils import rnn

    ours, thinc, torch = np.fromfile(folder / "y_and_dx.f32", "<f4"), thinc_side(model), torch_side(model)
    for batch in read_batches(folder):
        size = sum(rows.size for rows in batch)
        y, dx, ours = np.split(ours, [size, 2 * size])
        torch_y, torch_dx = (
            [rows.detach() for rows in rnn.unpack_sequence(packed)] for packed in torch(batch, True)
        )
        for actual, expected in [(y, thinc(batch, False)[0]), (y, torch_y), (dx, torch_dx)]:
            np.testing.assert_allclose(actual, np.concatenate(expected).ravel(), atol=1e-4)
    print("Outputs agree with both peers, and gradients with PyTorch, within 1e-4.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *dev.conllu, for the sentences' lengths")
    parser.add_argument("--build", type=Path, default=ROOT / "target/release")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    lengths = [len(words) for words in parse_conllu(treebank(args.data, "dev").read_text(encoding="utf-8"))]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fix_random_seed(0)
        model = build().initialize()
        model.to_disk(folder / "model.bin")
        batches = [lengths[start : start + BATCH] for start in range(0, len(lengths), BATCH)]
        (folder / "lengths.json").write_text(json.dumps(batches))
        np.random.uniform(-1, 1, (sum(lengths), WIDTH)).astype("<f4").tofile(folder / "x.f32")
        sides: dict[str, list[str | Path]] = {
            "Sinnet": [args.build / "examples/bilstm", folder],
            "Thinc": [sys.executable, __file__, "--peer", "thinc", folder],
            "PyTorch": [sys.executable, __file__, "--peer", "torch", folder],
        }
        measure([*sides["Sinnet"], "check"], 1)
        check_agreement(folder, model)
        for work in ["forward", "train"]:
            speeds: dict[str, list[float]] = {side: [] for side in sides}
            for _ in range(args.rounds):
                for side, command in sides.items():
                    speeds[side].append(sum(lengths) / float(measure([*command, work], 1)[0]))
            print(f"{work}, median of {args.rounds} rounds:")
            for side, runs in speeds.items():
                against = (
                    "" if side == "Sinnet" else f"  Sinnet's speed over it: {ratio(speeds['Sinnet'], runs)}"
                )
                print(f"  {side:8} {np.median(runs):7,.0f} words/s{against}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        time_peer(sys.argv[2], Path(sys.argv[3]), sys.argv[4])
    else:
        main()
