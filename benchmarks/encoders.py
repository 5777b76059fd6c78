"""MiniLM in Sinnet, ONNX Runtime, PyTorch and sentence-transformers, from strings.

Usage: scripts/bench encoders TRAIN.csv TEST.csv [--rounds N] [--only WORK]... [--large]

Both files have a header, and texts in their first column. The test texts are timed, and some training texts
are the sample for quantizing. `--large` measures memory on a million texts and on texts of growing length.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from encoder_sides import MAX_LENGTH, MODEL, peer_tokenizer
from harness import ROOT, Command, command_path, measure, ratio

SAMPLE_SIZE = 100
# One text a call and fine-tuning are slow, so they get every third text.
SLOW_WORK_STEP = 3
LONG_TEXT_COUNT = 96
# The weights of MiniLM's dense layers, each of which a subword meets once.
MULTIPLY_ADDS_PER_SUBWORD = 6 * 12 * 384 * 384
MAX_DIFFERENCE = 1e-4
MIN_COSINE = 0.995


class Work(NamedTuple):
    kind: str
    texts: str
    variant: str
    peer: str
    # The fastest of these is the peer at its best.
    peer_variants: list[str]


# A variant of ONNX Runtime is a file and a number of texts in a batch.
FLOAT_FILES = [f"{file}_{size}" for file in ["published", "fused"] for size in [4, 16, 32]]
INT8_FILES = [f"{file}-int8_{size}" for file in ["published", "fused"] for size in [16, 32]]
WORKS = {
    "list": Work("list", "all", "full", "onnxruntime", FLOAT_FILES),
    "calls": Work("calls", "some", "full", "onnxruntime", ["published_1", "fused_1"]),
    "quantized": Work("list", "all", "quantized", "onnxruntime", INT8_FILES),
    "long": Work("list", "long", "full", "onnxruntime", FLOAT_FILES),
    "fine-tuning": Work("train", "some", "full", "pytorch", ["full"]),
}

# It runs in a process of its own, so that this one stays small.
PREPARE_PEERS = """
import logging, shutil, sys
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

logging.disable(logging.WARNING)
folder, model = sys.argv[1:]
shutil.copy(hf_hub_download(model, "tokenizer.json"), folder)
shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), f"{folder}/published.onnx")
fused = optimize_model(f"{folder}/published.onnx", "bert", num_heads=12, hidden_size=384)
fused.save_model_to_file(f"{folder}/fused.onnx")
for name in ["published", "fused"]:
    quantize_dynamic(
        f"{folder}/{name}.onnx", f"{folder}/{name}-int8.onnx", per_channel=True,
        weight_type=QuantType.QInt8, extra_options={"DefaultTensorType": 1},
    )
"""
COMPARE_VECTORS = """
import sys, numpy
actual, expected = map(numpy.load, sys.argv[1:])
cosines = (actual * expected).sum(axis=1)
print(abs(actual - expected).max(), cosines.min(), cosines.mean())
"""


class Run(NamedTuple):
    seconds: float
    peak_megabytes: float


def first_column(table: Path) -> list[str]:
    with table.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return [row[0] for row in rows]


def prepare(folder: Path, train: list[str], test: list[str]) -> dict[str, int]:
    """Write the peers' models and each set of texts. Return each set's number of subwords."""
    measure([sys.executable, "-c", PREPARE_PEERS, folder, MODEL], threads=1)
    step = len(test) // LONG_TEXT_COUNT
    sets = {
        "sample": train[:: len(train) // SAMPLE_SIZE],
        "all": test,
        "some": test[::SLOW_WORK_STEP],
        "long": [" ".join(test[index * step :][: 2 * step]) for index in range(LONG_TEXT_COUNT)],
    }
    tokenizer = peer_tokenizer(folder)
    counts = {}
    for name, texts in sets.items():
        (folder / name).write_text("\0".join(texts), encoding="utf-8", newline="")
        counts[name] = sum(len(tokenizer.encode(text).ids) for text in texts)
    return counts


def run_side(folder: Path, library: str, kind: str, texts: str, variant: str, threads: int) -> Run:
    command: Command = [sys.executable, ROOT / "benchmarks/encoder_sides.py", library, kind]
    result = measure([*command, folder, texts, variant], threads)
    return Run(float(result.output), result.peak_megabytes)


def compare_vectors(folder: Path, actual: str, expected: str) -> list[float]:
    """The largest difference, and the smallest and the mean cosine."""
    files = [folder / f"{name}.npy" for name in (actual, expected)]
    output = measure([sys.executable, "-c", COMPARE_VECTORS, *files], threads=1).output
    return [float(number) for number in output.split()]


def check_vectors(folder: Path, work: Work, peer_variant: str) -> None:
    """Stop unless the two sides computed the same. Their last runs have left their vectors."""
    if work.kind == "train":
        return
    peer = f"{work.peer}-{peer_variant}"
    if work.variant == "full":
        difference, _, _ = compare_vectors(folder, "sinnet-full", peer)
        if not difference <= MAX_DIFFERENCE:
            raise SystemExit(f"the vectors differ by {difference}")
        return
    run_side(folder, work.peer, work.kind, work.texts, "published_32", threads=2)
    for side in ["sinnet-quantized", peer]:
        _, smallest, mean = compare_vectors(folder, side, f"{work.peer}-published_32")
        print(f"  {side}: cosines to the full vectors from {smallest:.4f}, {mean:.4f} on average")
        if side != peer and not smallest > MIN_COSINE:
            raise SystemExit("the quantized vectors are too inexact")


def report_work(folder: Path, work: Work, subwords: int, threads: int, rounds: int, peak: float) -> None:
    def run_peer(variant: str) -> Run:
        return run_side(folder, work.peer, work.kind, work.texts, variant, threads)

    best_variant = work.peer_variants[0]
    if len(work.peer_variants) > 1:
        best_variant = min(work.peer_variants, key=lambda variant: run_peer(variant).seconds)
    ours = []
    theirs = []
    for finished in range(rounds):
        ours.append(run_side(folder, "sinnet", work.kind, work.texts, work.variant, threads))
        theirs.append(run_peer(best_variant))
        if finished == 0:
            check_vectors(folder, work, best_variant)

    our_rates = [subwords / run.seconds for run in ours]
    their_rates = [subwords / run.seconds for run in theirs]
    # The backward pass has two products for each of the forward pass.
    flops = 2 * MULTIPLY_ADDS_PER_SUBWORD * (3 if work.kind == "train" else 1)
    share = statistics.median(our_rates) * flops / (threads * peak * 1e9)
    print(
        f"  {threads} thread(s): {statistics.median(our_rates):,.0f} subwords a second against "
        f"{statistics.median(their_rates):,.0f} of {work.peer} ({best_variant}), "
        f"{ratio(our_rates, their_rates)}; {share:.0%} of the peak in float32; "
        f"{ours[0].peak_megabytes:.0f} MB against {theirs[0].peak_megabytes:.0f}",
        flush=True,
    )


def report_start(folder: Path, rounds: int) -> None:
    """The model is in the cache of the hub and in that of the file system."""
    (folder / "one.txt").write_text("Where is my card?\n")
    seconds: dict[str, list[float]] = {"sinnet": [], "sentence-transformers": [], "command": []}
    megabytes = {}
    for _ in range(rounds):
        for library in ["sinnet", "sentence-transformers"]:
            start = time.time()
            run = run_side(folder, library, "start", "all", "full", threads=2)
            seconds[library].append(run.seconds - start)
            megabytes[library] = run.peak_megabytes
        start = time.time()
        megabytes["command"] = measure([command_path(), "embed", MODEL, folder / "one.txt"], 2).peak_megabytes
        seconds["command"].append(time.time() - start)
    for side, times in seconds.items():
        print(f"  {side}: {statistics.median(times):.2f} s, {megabytes[side]:.0f} MB", flush=True)


def report_memory(folder: Path, texts: list[str]) -> None:
    """Texts of two words keep a million to some minutes. Each has a number, so no two are equal."""

    def peak_megabytes(lines: Path) -> float:
        command: Command = [command_path(), "embed", MODEL, lines, "--output", folder / "vectors.npy"]
        return measure(command, threads=2).peak_megabytes

    lines = folder / "lines.txt"
    for count in [10_000, 1_000_000]:
        with lines.open("w", encoding="utf-8") as file:
            for number in range(count):
                file.write(f"{texts[number % len(texts)].split()[-1]} {number}\n")
        print(f"  {count:,} texts: {peak_megabytes(lines):.0f} MB", flush=True)
    for length in [MAX_LENGTH // 4, MAX_LENGTH // 2, MAX_LENGTH]:
        lines.write_text("word " * (length - 2) + "\n")
        print(f"  one text of {length} subwords: {peak_megabytes(lines):.1f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", action="append", choices=[*WORKS, "start"])
    parser.add_argument("--large", action="store_true")
    args = parser.parse_args()
    test = first_column(args.test)

    with tempfile.TemporaryDirectory() as folder_name:
        folder = Path(folder_name)
        if args.large:
            report_memory(folder, test)
            return
        subwords = prepare(folder, first_column(args.train), test)
        peak = float(subprocess.check_output([command_path().parent / "examples/kernels", "peak"]))
        print(f"One core's peak is {peak:.0f} GFLOP/s.")
        for name in args.only or [*WORKS, "start"]:
            print(name, flush=True)
            if name == "start":
                report_start(folder, args.rounds)
                continue
            for threads in [1, 2]:
                report_work(folder, WORKS[name], subwords[WORKS[name].texts], threads, args.rounds, peak)


if __name__ == "__main__":
    main()
