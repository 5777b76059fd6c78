"""What the benchmarks share. It imports nothing large, since a child's peak memory starts at its parent's."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
THREAD_VARIABLES = [
    "BLIS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "SINNET_NUM_THREADS",
]


Command = list[str | Path]


class Measurement(NamedTuple):
    output: str
    peak_megabytes: float


def command_path() -> Path:
    """The release build of the command."""
    return Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "release/sinnet")


def measure(command: Command, threads: int) -> Measurement:
    """Run a command in a fresh process, in which every library gets this many threads."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "examples"), *sys.path])
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", env=environment) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    # macOS counts bytes, and Linux KiB.
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Measurement(output, usage.ru_maxrss * bytes_per_unit / 1e6)


def ratio(ours: list[float], theirs: list[float]) -> str:
    """The median and the range of the ratios within each round."""
    ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f} (from {min(ratios):.2f} to {max(ratios):.2f})"


def calls_per_second(action: Callable[[], object], seconds: float = 0.03) -> float:
    """Call `action` once to warm up, and then for at least `seconds`."""
    action()
    count = 0
    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        action()
        count += 1
    return count / (time.perf_counter() - start)


def numpy_blas_kernel() -> str:
    """The kernel that numpy's OpenBLAS runs. One that is older than the CPU would make Sinnet look better."""
    environment = os.environ | {"OPENBLAS_VERBOSE": "2"}
    command = [sys.executable, "-c", "import numpy"]
    report = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=True)
    return report.stderr.strip().removeprefix("Core: ") or "unknown"


def treebank(folder: Path, part: str) -> Path:
    """The file of a treebank's `train` or `dev` part."""
    files = sorted(folder.glob(f"*{part}.conllu"))
    if len(files) != 1:
        raise SystemExit(f"{folder} must hold one *{part}.conllu")
    return files[0]


def resident_megabytes() -> float:
    """This process's resident memory. Linux only."""
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def report_growth(what: str, count: int, action: Callable[[], object]) -> None:
    """Print this process's resident memory after a tenth of `count` actions, and after all."""
    sizes = []
    for done in range(1, count + 1):
        action()
        if done in (count // 10, count):
            sizes.append(resident_megabytes())
    print(f"{count:,} {what}: {sizes[0]:.1f} MB after a tenth, {sizes[1]:.1f} MB at the end", flush=True)
