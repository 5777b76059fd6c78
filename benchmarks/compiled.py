"""Time compiled plans beside ONNX Runtime, and training beside Thinc, in turn.

Run it through scripts/bench. docs/performance.md gives the method.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

from harness import ROOT, Command, Measurement, measure, ratio, treebank

# This runs in a child, so that numpy does not add to the memory of every side.
AGREEMENT = """
import sys, numpy
ours, theirs = map(numpy.load, sys.argv[1:])
assert abs(ours - theirs).max() <= 1e-4, f"the outputs differ by {abs(ours - theirs).max()}"
"""


class Case(NamedTuple):
    workload: str
    batch_size: int
    threads: int
    is_training: bool = False

    def __str__(self) -> str:
        work = "training" if self.is_training else f"{self.batch_size} a call"
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        return f"{self.workload}, {work}, {threads}"


CASES = [
    Case("tagger", batch_size=64, threads=1),
    Case("tagger", batch_size=64, threads=2),
    Case("tagger", batch_size=1, threads=1),
    Case("wide tagger", batch_size=64, threads=1),
    Case("wide tagger", batch_size=64, threads=1, is_training=True),
    Case("dense", batch_size=64, threads=1),
    Case("dense", batch_size=64, threads=1, is_training=True),
    Case("BiLSTM", batch_size=64, threads=1),
    Case("BiLSTM", batch_size=64, threads=1, is_training=True),
]


def run_side(side: str, case: Case, folder: Path, dev: Path) -> Measurement:
    script = ROOT / "benchmarks/compiled_sides.py"
    command: Command = [sys.executable, script, side, case.workload, str(case.batch_size), folder, dev]
    return measure(command, case.threads)


def check_agreement(folder: Path, peers: list[str]) -> None:
    """Fail unless each peer has saved the same predictions as the plan."""
    for peer in peers:
        measure([sys.executable, "-c", AGREEMENT, folder / "plan.npy", folder / f"{peer}.npy"], threads=1)


def run_case(case: Case, folder: Path, dev: Path, rounds: int) -> float:
    """Print each side's speed and memory, and return Sinnet's speed over the faster peer's."""
    if case.is_training:
        ours = "train-sinnet"
        peers = ["train-thinc"]
    else:
        ours = "plan"
        peers = sorted(file.name for file in folder.glob("*.onnx"))

    speeds: dict[str, list[float]] = {side: [] for side in [ours, *peers]}
    megabytes = {}
    for _ in range(rounds):
        for side in speeds:
            measurement = run_side(side, case, folder, dev)
            speeds[side].append(float(measurement.output))
            megabytes[side] = measurement.peak_megabytes
        if not case.is_training:
            check_agreement(folder, peers)

    print(f"{case}, median of {rounds} rounds:")
    for side, runs in speeds.items():
        line = f"  {side:13} {statistics.median(runs):9,.0f} rows/s {megabytes[side]:5.0f} MB"
        if side != ours:
            line += f"  Sinnet is {ratio(speeds[ours], runs)} times as fast"
        print(line, flush=True)
    fastest_peer = max((speeds[peer] for peer in peers), key=statistics.median)
    return statistics.median(our / their for our, their in zip(speeds[ours], fastest_peer, strict=True))


def draw(ratios: dict[str, float], path: Path) -> None:
    """Write an SVG with a bar for each case, against a line at ONNX Runtime's speed."""
    left = 230
    # The width in pixels of a ratio of 1.
    scale = 380 / max(*ratios.values(), 1)
    height = 60 + 28 * len(ratios)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="10" y="22" font-weight="bold">Speed of a compiled plan over ONNX Runtime</text>',
    ]
    for row, (title, value) in enumerate(ratios.items()):
        y = 40 + 28 * row
        lines += [
            f'<text x="{left - 8}" y="{y + 15}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="{left}" y="{y}" width="{value * scale:.0f}" height="20" fill="#2a6f97"/>',
            f'<text x="{left + max(value, 1) * scale + 6:.0f}" y="{y + 15}">{value:.2f}</text>',
        ]
    lines += [
        f'<path d="M{left + scale:.0f} 34V{height - 22}" stroke="#222" stroke-dasharray="4 3"/>',
        f'<text x="{left + scale:.0f}" y="{height - 8}" text-anchor="middle">ONNX Runtime</text>',
        "</svg>",
    ]
    path.write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *dev.conllu")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--only", nargs="+", choices=sorted({case.workload for case in CASES}))
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the predictions' ratios in")
    args = parser.parse_args()
    dev = treebank(args.data, "dev")
    cases = [case for case in CASES if args.only is None or case.workload in args.only]
    prediction_ratios = {}
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            folder = Path(scratch, case.workload)
            if not folder.exists():
                folder.mkdir()
                run_side("prepare", case, folder, dev)
            speed_ratio = run_case(case, folder, dev, args.rounds)
            if not case.is_training:
                prediction_ratios[str(case)] = speed_ratio
    if args.chart:
        draw(prediction_ratios, args.chart)


if __name__ == "__main__":
    main()
