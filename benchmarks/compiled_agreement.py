"""Fail unless the predictions that the sides of compiled.py have saved agree with the plan's."""

import argparse
from pathlib import Path

import numpy as np

MAX_DIFFERENCE = 1e-4
# The share of rows for which Sinnet's quantized plan must choose the full plan's class.
MIN_SAME_CLASS = 0.998


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--exact", nargs="*", default=[])
    parser.add_argument("--quantized", nargs="*", default=[])
    args = parser.parse_args()
    expected = np.load(args.folder / "plan.npy")

    for side in [*args.exact, *args.quantized]:
        actual = np.load(args.folder / f"{side}.npy")
        if actual.shape != expected.shape:
            raise SystemExit(f"{side} gives the shape {actual.shape}, and the plan {expected.shape}")
        difference = abs(actual - expected).max()
        if side in args.exact:
            # Written this way round, NaN fails too.
            if not difference <= MAX_DIFFERENCE:
                raise SystemExit(f"{side} differs from the plan by {difference}")
            continue
        same_class = np.mean(actual.argmax(axis=1) == expected.argmax(axis=1))
        line = f"{side} has the plan's tag for {same_class:.3%} of words, and errors up to {difference:.2g}"
        if side == "quantized" and same_class < MIN_SAME_CLASS:
            raise SystemExit(line)
        print(f"  {line}")


if __name__ == "__main__":
    main()
