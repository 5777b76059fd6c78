"""What the benchmarks share. It imports nothing large, since a child's peak memory starts at its parent's."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
THREAD_VARIABLES = [
    "BLIS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "SINNET_NUM_THREADS",
]


def measure(command: list[str | Path], threads: int) -> tuple[str, float]:
    """Run a command in a fresh process. Return its output and its peak memory in MB."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "examples"), *sys.path])
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", env=environment) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return output, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def ratio(ours: list[float], theirs: list[float]) -> str:
    """The median and the range of the ratios within each round."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f} (from {min(ratios):.2f} to {max(ratios):.2f})"


def treebank(folder: Path, part: str) -> Path:
    files = sorted(folder.glob(f"*{part}.conllu"))
    if len(files) != 1:
        raise SystemExit(f"{folder} must hold one *{part}.conllu")
    return files[0]


def report_growth(what: str, count: int, action: Callable[[], object]) -> None:
    """Print this process's resident memory after a tenth of `count` actions, and after all. Linux only."""
    sizes = []
    for done in range(1, count + 1):
        action()
        if done in (count // 10, count):
            sizes.append(
                int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
            )
    print(f"{count:,} {what}: {sizes[0]:.1f} MB after a tenth, {sizes[1]:.1f} MB at the end", flush=True)
