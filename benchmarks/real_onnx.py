"""`sinnet optimize` on real models: what its check costs, and whether the result runs as fast.

Usage: scripts/bench real_onnx [--repeats N] [--only PART]...
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import ROOT, Command, command_path, measure

THREADS = 2
PARTS = ["check", "speed", "large"]
CHECKED_MODELS = ["distilgpt2", "whisper", "piper"]

# These run in processes of their own, so that this one stays small.
WRITE_MODELS = """
import logging, shutil, sys, warnings
import onnx
from onnx_models import *

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")
folder = Path(sys.argv[1])
shutil.copy(minilm(), folder / "minilm.onnx")
shutil.copy(piper_voice(), folder / "piper.onnx")
quantized_minilm(folder / "minilm-int8.onnx")
export_whisper_encoder(folder / "whisper.onnx")
export_distilgpt2(folder / "distilgpt2.onnx")
for name in LIGHT_MODELS:
    onnx.save(light_model(name), folder / f"{name}.onnx")
"""
WRITE_LARGE_MODEL = "import sys; from onnx_models import *; write_large_model(Path(sys.argv[1]))"
OPTIMIZE_WITH_ONNXSCRIPT = """
import sys, onnx_ir, onnxscript.optimizer
model = onnxscript.optimizer.optimize(onnx_ir.load(sys.argv[1]))
onnx_ir.save(model, sys.argv[2], external_data="result.onnx.data")
"""


def python(code: str, *arguments: Path) -> Command:
    return [
        sys.executable,
        "-c",
        f"import sys; sys.path.append({str(ROOT / 'benchmarks')!r})\n{code}",
        *arguments,
    ]


def report_cost(title: str, command: Command) -> str:
    """Print the time and the peak memory of a command, which must succeed. Return its output."""
    start = time.perf_counter()
    result = measure(command, THREADS)
    print(f"{title}: {time.perf_counter() - start:.1f} s, {result.peak_megabytes:.0f} MB", flush=True)
    return result.output


def report_check(source: Path, target: Path) -> None:
    outcome = json.loads(
        report_cost(source.stem, [command_path(), "optimize", source, "-o", target, "--json"])
    )
    check = outcome["check"]
    print(
        f"  {outcome['nodes_before']} nodes to {outcome['nodes_after']}, {check['verdict']} in "
        f"{check['trials']} trials, with {check['skipped_trials']} left out"
    )


def report_speed(source: Path, target: Path, repeats: int, dims: list[str]) -> None:
    """Sessions of one model differ a little in speed, so each repeat loads both anew."""
    fixed = [f"--fix-dim={dim}" for dim in dims]
    measure([command_path(), "optimize", source, "-o", target, "--no-verify", *fixed], THREADS)
    command: Command = [command_path(), "compare", source, target, "--time", "--max-seconds=0", "--json"]
    timings: list[Any] = []
    for _ in range(repeats):
        timings.append(
            json.loads(measure([*command, *[f"--dim={dim}" for dim in dims]], THREADS).output)["timing"]
        )
    speedups = [timing["speedup"] for timing in timings]
    milliseconds = 1000 * timings[0]["first_seconds"]
    print(
        f"{' '.join([source.stem, *fixed])}: {statistics.median(speedups):.2f} times as fast "
        f"(from {min(speedups):.2f} to {max(speedups):.2f}), {milliseconds:.1f} ms before",
        flush=True,
    )


def report_large(folder: Path) -> None:
    source = folder / "large.onnx"
    target = folder / "result.onnx"
    measure(python(WRITE_LARGE_MODEL, source), THREADS)
    report_cost("inspecting 2.4 GB", [command_path(), "inspect", source])
    report_cost("optimizing it", [command_path(), "optimize", source, "-o", target, "--no-verify"])
    for file in folder.glob("result.*"):
        file.unlink()
    report_cost("the same with onnxscript", python(OPTIMIZE_WITH_ONNXSCRIPT, source, target))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", action="append", choices=PARTS)
    args = parser.parse_args()
    parts = args.only or PARTS

    with tempfile.TemporaryDirectory() as folder_name:
        folder = Path(folder_name)
        target = folder / "result"
        if "check" in parts or "speed" in parts:
            measure(python(WRITE_MODELS, folder), THREADS)
        if "check" in parts:
            for name in CHECKED_MODELS:
                report_check(folder / f"{name}.onnx", target)
        if "speed" in parts:
            for source in sorted(folder.glob("*.onnx")):
                report_speed(source, target, args.repeats, dims=[])
            report_speed(
                folder / "minilm-int8.onnx", target, args.repeats, ["batch_size=1", "sequence_length=64"]
            )
        if "large" in parts:
            report_large(folder)


if __name__ == "__main__":
    main()
