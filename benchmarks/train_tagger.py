"""Time the reference tagger's training in Sinnet and in its peers, in turn.

Run it through scripts/bench or scripts/gpu-check. docs/performance.md gives the method.
"""

import argparse
import importlib.util
import itertools
import json
import random
import statistics
import string
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, measure, ratio, treebank

# For each device: a peer's title, its name in peers.py, and the packages that it needs.
PEERS = {
    # On CPUs that it does not recognise, Thinc's own BLIS uses a slow generic kernel, and it never
    # uses threads. numpy's BLAS has neither fault, so the second peer is often the harder one.
    "cpu": [("Thinc as installed", "thinc", ["thinc"]), ("Thinc on numpy's BLAS", "thinc-numpy", ["thinc"])],
    "cuda": [
        ("Thinc with CuPy", "thinc-cupy", ["thinc", "cupy"]),
        ("PyTorch", "torch-cuda", ["thinc", "torch"]),
    ],
}
# The last epoch is timed. On a GPU every side spends the first one loading kernels.
EPOCHS = {"cpu": 1, "cuda": 2}


@dataclass
class Run:
    words_per_second: float
    dev_accuracy: float
    megabytes: float


@dataclass
class Benchmark:
    sinnet: Path
    device: str
    peers: dict[str, str]
    train: Path
    dev: Path
    folder: Path

    def run_sinnet(self, threads: int) -> Run:
        command: list[str | Path] = [self.sinnet, "train", ROOT / "examples/tagger.cfg"]
        command += ["--output", self.folder, "--threads", str(threads), "--device", self.device]
        command += ["--paths.train", self.train, "--paths.dev", self.dev]
        _, megabytes = measure([*command, "--training.max_epochs", str(EPOCHS[self.device])], threads)
        metrics = json.loads((self.folder / "metrics.jsonl").read_text().splitlines()[-1])
        return Run(metrics["words_per_second"], metrics["dev_accuracy"], megabytes)

    def run_peer(self, name: str, threads: int, *files: Path) -> tuple[str, float]:
        return measure([sys.executable, ROOT / "benchmarks/peers.py", name, self.folder, *files], threads)

    def run_round(self, threads: int) -> dict[str, Run]:
        sides = {"Sinnet": self.run_sinnet(threads)}
        for title, name in self.peers.items():
            output, megabytes = self.run_peer(name, threads, self.train, self.dev)
            sides[title] = Run(**json.loads(output), megabytes=megabytes)
        return sides

    def check_agreement(self) -> None:
        """All sides must give the same tags with the same weights."""
        self.run_sinnet(1)
        tagged = self.folder / "tagged.conllu"
        output, _ = measure([self.sinnet, "predict", self.folder, self.dev, "--device", self.device], 1)
        tagged.write_text(output, encoding="utf-8")
        for title, name in self.peers.items():
            print(f"With Sinnet's weights, {title} {self.run_peer(name, 1, tagged)[0]}", end="", flush=True)


def report(heading: str, rounds: list[dict[str, Run]]) -> None:
    print(f"{heading}, median of {len(rounds)} rounds:")
    print(f"  {'':22} {'words/s':>9} {'accuracy':>9} {'peak MB':>8}  Sinnet's speed over it")
    for name in rounds[0]:
        runs = [sides[name] for sides in rounds]
        speed = statistics.median(run.words_per_second for run in runs)
        accuracy = statistics.median(run.dev_accuracy for run in runs)
        line = f"  {name:22} {speed:9,.0f} {accuracy:9.2%} {max(run.megabytes for run in runs):8.0f}"
        if name != "Sinnet":
            ours = [sides["Sinnet"].words_per_second for sides in rounds]
            line += "  " + ratio(ours, [run.words_per_second for run in runs])
        print(line, flush=True)


def invent_treebank(folder: Path) -> None:
    """Write random sentences of a real treebank's size, with Zipf's word frequencies and 17 tags."""
    draw = random.Random(0)
    words = ["".join(draw.choices(string.ascii_letters, k=draw.randint(1, 9))) for _ in range(20_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for part, sentences in [("train", 12_500), ("dev", 2_000)]:
        with (folder / f"{part}.conllu").open("w") as file:
            for _ in range(sentences):
                chosen = draw.choices(words, cum_weights=weights, k=draw.randint(1, 32))
                for number, word in enumerate(chosen, 1):
                    print(number, word, "_", f"T{ord(word[-1]) % 17}", *"______", sep="\t", file=file)
                print(file=file)


def installed_peers(device: str) -> dict[str, str]:
    peers = {}
    for title, name, packages in PEERS[device]:
        if missing := [package for package in packages if not importlib.util.find_spec(package)]:
            print(f"NOT MEASURED: {title}, which needs the Python packages {missing}")
        else:
            peers[title] = name
    return peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a folder with *train.conllu and *dev.conllu")
    parser.add_argument("--build", type=Path, default=ROOT / "target/release")
    parser.add_argument("--device", choices=list(PEERS), default="cpu")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if args.data is None:
            print("No treebank was given, so the sentences are random.")
            invent_treebank(scratch)
        train, dev = (treebank(args.data or scratch, part) for part in ["train", "dev"])
        peers = installed_peers(args.device)
        benchmark = Benchmark(args.build / "sinnet", args.device, peers, train, dev, scratch / "model")
        benchmark.check_agreement()
        for threads in args.threads:
            rounds = [benchmark.run_round(threads) for _ in range(args.rounds)]
            report(f"{args.device}, {threads} thread(s)", rounds)


if __name__ == "__main__":
    main()
