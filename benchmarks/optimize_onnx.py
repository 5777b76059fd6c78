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


def ours(source: Path, target: Path) -> None:
    sinnet.onnx.optimize(source, verify=False).model.save(target)


def theirs(optimize: Callable[[Any], Any], source: Path, target: Path) -> None:
    onnx.save(optimize(onnx.load(source)), target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    sides: dict[str, Callable[[Path, Path], None]] = {"Sinnet": ours}
    sides |= {name: partial(theirs, optimize) for name, optimize in peers().items()}
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "source.onnx"), Path(folder, "target.onnx")

        def count_nodes(title: str, path: Path) -> None:
            counts = [f"as given {len(sinnet.onnx.Model(path).nodes)}"]
            for name, optimize in sides.items():
                optimize(path, target)
                verdict = sinnet.onnx.compare(path, target).verdict
                counts.append(f"{name} {len(sinnet.onnx.Model(target).nodes)} ({verdict})")
            print(f"{title}: {', '.join(counts)}", flush=True)

        count_nodes("MiniLM", encoder := minilm())
        seconds: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(rounds):
            for name, optimize in sides.items():
                target.unlink()
                start = time.perf_counter()
                optimize(encoder, target)
                seconds[name].append(time.perf_counter() - start)
        for name, times in seconds.items():
            relative = ratio(times, seconds["Sinnet"])
            print(
                f"{name}: {statistics.median(times):.3f} s from file to file, {relative} times Sinnet's",
                flush=True,
            )
        for name in LIGHT_MODELS:
            onnx.save(light_model(name), source)
            count_nodes(name, source)


if __name__ == "__main__":
    main()
