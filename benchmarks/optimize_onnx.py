"""Optimizing ONNX models beside onnxscript, onnxslim and onnxsim: MiniLM's time, and everyone's nodes."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from harness import ratio
from onnx_models import LIGHT_MODELS, light_model, minilm, peers

import sinnet.onnx

# Optimizes the model in the first file, and writes the second.
Side = Callable[[Path, Path], None]


def ours(source: Path, target: Path) -> None:
    sinnet.onnx.optimize(source, verify=False).model.save(target)


def theirs(optimize: Callable[[Any], Any], source: Path, target: Path) -> None:
    onnx.save(optimize(onnx.load(source)), target)


def count_nodes(title: str, sides: dict[str, Side], source: Path, target: Path) -> None:
    """Print the nodes that each side leaves, and whether its result still equals the source."""
    counts = [f"as given {len(sinnet.onnx.Model(source).nodes)}"]
    for name, optimize in sides.items():
        optimize(source, target)
        verdict = sinnet.onnx.compare(source, target).verdict
        counts.append(f"{name} {len(sinnet.onnx.Model(target).nodes)} ({verdict})")
    print(f"{title}: {', '.join(counts)}", flush=True)


def time_sides(sides: dict[str, Side], source: Path, target: Path, rounds: int) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, optimize in sides.items():
            target.unlink()
            start = time.perf_counter()
            optimize(source, target)
            seconds[name].append(time.perf_counter() - start)
    for name, times in seconds.items():
        median = statistics.median(times)
        relative = ratio(times, seconds["Sinnet"])
        print(f"{name}: {median:.3f} s from file to file, {relative} times Sinnet's", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    sides: dict[str, Side] = {"Sinnet": ours}
    for name, optimize in peers().items():
        sides[name] = partial(theirs, optimize)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source.onnx")
        target = Path(folder, "target.onnx")
        encoder = minilm()
        count_nodes("MiniLM", sides, encoder, target)
        time_sides(sides, encoder, target, args.rounds)
        for name in LIGHT_MODELS:
            onnx.save(light_model(name), source)
            count_nodes(name, sides, source, target)


if __name__ == "__main__":
    main()
