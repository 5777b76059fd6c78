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

from harness import ROOT, measure, ratio, treebank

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
        return f"{self.workload}, {work}, {self.threads} thread{'s' * (self.threads > 1)}"


CASES = [Case("tagger", 64, 1), Case("tagger", 64, 2), Case("tagger", 1, 1)]
CASES += [
    Case(name, 64, 1, is_training)
    for name in ["wide tagger", "dense", "BiLSTM"]
    for is_training in (False, True)
]


def run_side(side: str, case: Case, folder: Path, dev: Path) -> tuple[str, float]:
    script = ROOT / "benchmarks/compiled_sides.py"
    return measure(
        [sys.executable, script, side, case.workload, str(case.batch_size), folder, dev], case.threads
    )


def run_case(case: Case, folder: Path, dev: Path, rounds: int) -> float:
    """Print each side's speed and memory, and return Sinnet's speed over the faster peer's."""
    exports = sorted(file.name for file in folder.glob("*.onnx"))
    ours, *peers = ["train-sinnet", "train-thinc"] if case.is_training else ["plan", *exports]
    speeds: dict[str, list[float]] = {side: [] for side in [ours, *peers]}
    megabytes = {}
    for _ in range(rounds):
        for side, found in speeds.items():
            output, megabytes[side] = run_side(side, case, folder, dev)
            found.append(float(output))
        for peer in [] if case.is_training else peers:
            measure([sys.executable, "-c", AGREEMENT, folder / "plan.npy", folder / f"{peer}.npy"], 1)
    print(f"{case}, median of {rounds} rounds:")
    for side, found in speeds.items():
        relative = "" if side == ours else f"  Sinnet is {ratio(speeds[ours], found)} times as fast"
        print(
            f"  {side:13} {statistics.median(found):9,.0f} rows/s {megabytes[side]:5.0f} MB{relative}",
            flush=True,
        )
    best = max((speeds[peer] for peer in peers), key=statistics.median)
    return statistics.median(a / b for a, b in zip(speeds[ours], best, strict=True))


def draw(ratios: dict[str, float], path: Path) -> None:
    """A bar for each case, against a line at ONNX Runtime's speed."""
    left, scale, height = 230, 380 / max(*ratios.values(), 1), 60 + 28 * len(ratios)
    parts = ['<text x="10" y="22" font-weight="bold">Speed of a compiled plan over ONNX Runtime</text>']
    for row, (title, value) in enumerate(ratios.items()):
        y = 40 + 28 * row
        parts += [
            f'<text x="{left - 8}" y="{y + 15}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="{left}" y="{y}" width="{value * scale:.0f}" height="20" fill="#2a6f97"/>',
            f'<text x="{left + max(value, 1) * scale + 6:.0f}" y="{y + 15}">{value:.2f}</text>',
        ]
    parts.append(f'<path d="M{left + scale:.0f} 34V{height - 22}" stroke="#222" stroke-dasharray="4 3"/>')
    parts.append(f'<text x="{left + scale:.0f}" y="{height - 8}" text-anchor="middle">ONNX Runtime</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}" font-family="sans-serif"'
    path.write_text(
        "\n".join(
            [f'{head} font-size="13">', '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"]
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *dev.conllu")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--only", nargs="+", choices=sorted({case.workload for case in CASES}))
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the predictions' ratios in")
    args = parser.parse_args()
    dev, ratios = treebank(args.data, "dev"), {}
    with tempfile.TemporaryDirectory() as scratch:
        for case in [case for case in CASES if args.only is None or case.workload in args.only]:
            if not (folder := Path(scratch, case.workload)).exists():
                folder.mkdir()
                run_side("prepare", case, folder, dev)
            ratios[case] = run_case(case, folder, dev, args.rounds)
    if args.chart:
        draw({str(case): value for case, value in ratios.items() if not case.is_training}, args.chart)


if __name__ == "__main__":
    main()
