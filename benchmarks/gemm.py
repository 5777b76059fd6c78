"""Time matrix products in Sinnet and in numpy's BLAS, in turn, and give each as a share of the core's peak.

Run it through scripts/bench. docs/performance.md gives the method.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import ROOT, calls_per_second, numpy_blas_kernel, ratio

import sinnet
from sinnet.api import NumpyOps


class Size(NamedTuple):
    rows: int
    n_in: int
    n_out: int


# Each is a dense layer, and stands for the three products that training it takes.
SIZES = [
    # Large, at and around powers of two.
    Size(512, 512, 512),
    Size(1024, 1024, 1024),
    Size(1023, 1025, 1001),
    Size(2048, 2048, 2048),
    # The tagger's layers.
    Size(1000, 288, 288),
    Size(1000, 384, 288),
    Size(1000, 96, 17),
    Size(180, 288, 288),
    # Dense networks.
    Size(128, 784, 128),
    Size(128, 784, 512),
    Size(128, 1024, 1024),
    Size(100, 300, 301),
    # A small transformer's layers.
    Size(400, 384, 1536),
    Size(400, 1536, 384),
    # Few rows against large weights.
    Size(1, 1024, 1024),
    Size(3, 768, 3072),
    Size(8, 1024, 1024),
    Size(14, 384, 1536),
    Size(32, 1536, 384),
]


def compare(a: np.ndarray, b: np.ndarray, trans1: bool, trans2: bool, rounds: int, peak: float) -> str:
    """Sinnet's share of the peak, and its speed over numpy's."""
    ops = NumpyOps()
    left = a.T if trans1 else a
    right = b.T if trans2 else b
    np.testing.assert_allclose(ops.gemm(a, b, trans1=trans1, trans2=trans2), left @ right, atol=2e-3)
    ours = []
    theirs = []
    for _ in range(rounds):
        ours.append(calls_per_second(lambda: ops.gemm(a, b, trans1=trans1, trans2=trans2)))
        # For a depth of one, `dot` calls the BLAS and `matmul` does not. Otherwise they differ little.
        theirs.append(
            max(
                calls_per_second(lambda: np.matmul(left, right)),
                calls_per_second(lambda: np.dot(left, right)),
            )
        )
    gigaflops = 2 * left.size * right.shape[1] * statistics.median(ours) / 1e9
    return f"{gigaflops / peak:4.0%} {ratio(ours, theirs)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "target/release")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    kernels = args.build / "examples/kernels"
    subprocess.run([kernels], check=True, stdout=sys.stdout)
    peak = float(subprocess.check_output([kernels, "peak"]))

    sinnet.set_num_threads(1)
    print(f"\nShare of peak, and speed over numpy's with OpenBLAS's kernel for {numpy_blas_kernel()}:")
    print(f"{'':20} {'x w.T':30} {'dy w':30} dy.T x")
    random = np.random.default_rng(0)
    for rows, n_in, n_out in SIZES:
        x = random.standard_normal((rows, n_in), "f")
        w = random.standard_normal((n_out, n_in), "f")
        dy = random.standard_normal((rows, n_out), "f")
        forward = compare(x, w, False, True, args.rounds, peak)
        input_gradient = compare(dy, w, False, False, args.rounds, peak)
        weight_gradient = compare(dy, x, True, False, args.rounds, peak)
        name = f"{rows} x {n_in} x {n_out}"
        print(f"{name:20} {forward:30} {input_gradient:30} {weight_gradient}", flush=True)


if __name__ == "__main__":
    main()
