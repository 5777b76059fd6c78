"""Time compiled plans beside ONNX Runtime, or training beside Thinc, in turn.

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

# ONNX Runtime's own 8-bit quantization. It is shown beside the quantized plan, whatever its error.
INT8_PEER = "int8.onnx"


class Case(NamedTuple):
    workload: str
    batch_size: int
    threads: int = 1
    is_training: bool = False

    def __str__(self) -> str:
        work = "training" if self.is_training else f"{self.batch_size} a call"
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        return f"{self.workload}, {work}, {threads}"


CASES = [
    Case("tagger", batch_size=1),
    Case("tagger", batch_size=8),
    Case("tagger", batch_size=64),
    Case("tagger", batch_size=256),
    Case("tagger", batch_size=64, threads=2),
    Case("tagger 128", batch_size=64),
    Case("wide tagger", batch_size=64),
    Case("dense", batch_size=16),
    Case("dense", batch_size=64),
    Case("dense", batch_size=256),
    Case("dense 256", batch_size=64),
    Case("BiLSTM", batch_size=64),
    Case("wide tagger", batch_size=64, is_training=True),
    Case("dense", batch_size=64, is_training=True),
    Case("BiLSTM", batch_size=64, is_training=True),
]


def run_side(side: str, case: Case, folder: Path, data: Path) -> Measurement:
    script = ROOT / "benchmarks/compiled_sides.py"
    command: Command = [sys.executable, script, side, case.workload, str(case.batch_size), folder, data]
    return measure(command, case.threads)


def check_agreement(folder: Path, exact: list[str], quantized: list[str]) -> str:
    """Fail unless the sides' predictions agree with the plan's. Returns a line for each quantized side."""
    # This runs in a child, so that numpy does not add to the memory of every side.
    script = ROOT / "benchmarks/compiled_agreement.py"
    return measure([sys.executable, script, folder, "--exact", *exact, "--quantized", *quantized], 1).output


def run_case(case: Case, folder: Path, data: Path, rounds: int) -> dict[str, float]:
    """Print each side's speed and memory. Returns Sinnet's speeds over the fastest float peer's, by title."""
    ours = {"train-sinnet" if case.is_training else "plan": str(case)}
    exports = sorted(file.name for file in folder.glob("*.onnx") if file.name != INT8_PEER)
    peers = ["train-thinc"] if case.is_training else exports
    quantized = []
    if not case.is_training and (folder / INT8_PEER).exists():
        ours["quantized"] = f"{case}, quantized"
        quantized = ["quantized", INT8_PEER]

    speeds: dict[str, list[float]] = {side: [] for side in [*ours, *peers, *quantized]}
    megabytes = {}
    agreement = ""
    for index in range(rounds):
        for side in speeds:
            measurement = run_side(side, case, folder, data)
            speeds[side].append(float(measurement.output))
            megabytes[side] = measurement.peak_megabytes
        if index == 0 and not case.is_training:
            agreement = check_agreement(folder, peers, quantized)

    print(f"{case}, median of {rounds} rounds:")
    for side, runs in speeds.items():
        print(f"  {side:13} {statistics.median(runs):9,.0f} rows/s {megabytes[side]:5.0f} MB")
    first_side = next(iter(ours))
    fastest_peer = min(peers, key=lambda peer: median_ratio(speeds[first_side], speeds[peer]))
    pairs = [(side, fastest_peer) for side in ours]
    if quantized:
        pairs.append(("quantized", INT8_PEER))
    for side, peer in pairs:
        print(f"  {side} over {peer}: {ratio(speeds[side], speeds[peer])}")
    print(agreement, end="", flush=True)
    return {title: median_ratio(speeds[side], speeds[fastest_peer]) for side, title in ours.items()}


def median_ratio(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(our / their for our, their in zip(ours, theirs, strict=True))


def draw(ratios: dict[str, float], path: Path) -> None:
    """Write an SVG with a bar for each case, against a line at ONNX Runtime's speed."""
    left = 290
    # The width in pixels of a ratio of 1.
    scale = 380 / max(*ratios.values(), 1)
    height = 60 + 28 * len(ratios)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}"'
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
    parser.add_argument("data", type=Path, help="a folder with *train.conllu and *dev.conllu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--training", action="store_true", help="time training beside Thinc, in place of plans"
    )
    parser.add_argument("--only", nargs="+", choices=sorted({case.workload for case in CASES}))
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the predictions' ratios in")
    args = parser.parse_args()
    if args.training and args.chart:
        parser.error("--chart draws plans, so it does not go with --training")
    for part in ["train", "dev"]:
        treebank(args.data, part)
    cases = [case for case in CASES if case.is_training == args.training]
    if args.only:
        cases = [case for case in cases if case.workload in args.only]
    if not cases:
        parser.error("none of those workloads is timed in training")
    ratios = {}
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            folder = Path(scratch, case.workload)
            if not folder.exists():
                folder.mkdir()
                run_side("prepare", case, folder, args.data)
            ratios.update(run_case(case, folder, args.data, args.rounds))
    if args.chart:
        draw(ratios, args.chart)


if __name__ == "__main__":
    main()
