"""Time one epoch of the reference tagger in Sinnet and in Thinc, in turn.

Run it through scripts/bench. docs/performance.md gives the method.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
THREAD_VARIABLES = ["BLIS_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
# On CPUs that it does not recognise, Thinc's own BLIS uses a slow generic kernel, and it never
# uses threads. numpy's BLAS has neither fault, so the second peer is often the harder one.
PEERS = {"Thinc as installed": "train", "Thinc on numpy's BLAS": "train-numpy"}


@dataclass
class Run:
    words_per_second: float
    dev_accuracy: float
    megabytes: float


def measure(command: list[str | Path], threads: int) -> tuple[str, float]:
    """Run a command in a fresh process. Return its output and its peak memory in MB.

    A child's peak starts at its parent's size, so this script imports nothing large.
    """
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT / "examples"), *sys.path])
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", env=environment) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return output, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


@dataclass
class Benchmark:
    sinnet: Path
    train: Path
    dev: Path
    folder: Path

    def run_sinnet(self, threads: int) -> Run:
        command: list[str | Path] = [self.sinnet, "train", ROOT / "examples/tagger.cfg"]
        command += ["--output", self.folder, "--threads", str(threads)]
        command += ["--paths.train", self.train, "--paths.dev", self.dev, "--training.max_epochs", "1"]
        _, megabytes = measure(command, threads)
        metrics = json.loads((self.folder / "metrics.jsonl").read_text())
        return Run(metrics["words_per_second"], metrics["dev_accuracy"], megabytes)

    def peer(self, action: str, threads: int, *files: Path) -> tuple[str, float]:
        script = ROOT / "benchmarks/thinc_peer.py"
        return measure([sys.executable, script, action, self.folder, *files], threads)

    def run_thinc(self, action: str, threads: int) -> Run:
        output, megabytes = self.peer(action, threads, self.train, self.dev)
        return Run(**json.loads(output), megabytes=megabytes)

    def run_round(self, threads: int) -> dict[str, Run]:
        sides = {"Sinnet": self.run_sinnet(threads)}
        return sides | {name: self.run_thinc(action, threads) for name, action in PEERS.items()}

    def check_agreement(self) -> None:
        """Both sides must give the same tags with the same weights."""
        self.run_sinnet(1)
        tagged = self.folder / "tagged.conllu"
        tagged.write_text(measure([self.sinnet, "predict", self.folder, self.dev], 1)[0], encoding="utf-8")
        print(self.peer("check", 1, tagged)[0], flush=True)


def report(threads: int, rounds: list[dict[str, Run]]) -> None:
    print(f"{threads} thread(s), median of {len(rounds)} rounds:")
    print(f"  {'':22} {'words/s':>8} {'accuracy':>9} {'peak MB':>8}  Sinnet's speed over it")
    for name in rounds[0]:
        runs = [sides[name] for sides in rounds]
        speed = statistics.median(run.words_per_second for run in runs)
        accuracy = statistics.median(run.dev_accuracy for run in runs)
        line = f"  {name:22} {speed:8,.0f} {accuracy:9.2%} {max(run.megabytes for run in runs):8.0f}"
        if name != "Sinnet":
            ratios = [sides["Sinnet"].words_per_second / sides[name].words_per_second for sides in rounds]
            line += f"  {statistics.median(ratios):.2f} (from {min(ratios):.2f} to {max(ratios):.2f})"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *train.conllu and *dev.conllu")
    parser.add_argument("--sinnet", type=Path, default=ROOT / "target/release/sinnet")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    train, dev = (sorted(args.data.glob(f"*{part}.conllu")) for part in ["train", "dev"])
    if len(train) != 1 or len(dev) != 1:
        parser.error(f"{args.data} must hold one *train.conllu and one *dev.conllu")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(args.sinnet, train[0], dev[0], Path(folder))
        benchmark.check_agreement()
        for threads in args.threads:
            report(threads, [benchmark.run_round(threads) for _ in range(args.rounds)])


if __name__ == "__main__":
    main()
