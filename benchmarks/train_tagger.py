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
from typing import NamedTuple

from harness import ROOT, Command, Measurement, measure, numpy_blas_kernel, ratio, treebank


class Peer(NamedTuple):
    title: str
    # What peers.py calls it.
    name: str
    packages: list[str]


PEERS_BY_DEVICE = {
    "cpu": [
        Peer("Thinc as installed", "thinc", ["thinc"]),
        # On CPUs that it does not recognise, Thinc's own BLIS uses a slow generic kernel, and it never
        # uses threads. numpy's BLAS has neither fault, so this peer is often the faster one.
        Peer("Thinc on numpy's BLAS", "thinc-numpy", ["thinc"]),
    ],
    "cuda": [
        Peer("Thinc with CuPy", "thinc-cupy", ["thinc", "cupy"]),
        Peer("PyTorch", "torch-cuda", ["thinc", "torch"]),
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
    peers: list[Peer]
    train: Path
    dev: Path
    folder: Path

    def run_sinnet(self, threads: int) -> Run:
        command: Command = [self.sinnet, "train", ROOT / "examples/tagger.cfg"]
        command += ["--output", self.folder, "--threads", str(threads), "--device", self.device]
        command += ["--paths.train", self.train, "--paths.dev", self.dev]
        command += ["--training.max_epochs", str(EPOCHS[self.device])]
        megabytes = measure(command, threads).peak_megabytes
        last_epoch = json.loads((self.folder / "metrics.jsonl").read_text().splitlines()[-1])
        return Run(last_epoch["words_per_second"], last_epoch["dev_accuracy"], megabytes)

    def run_peer(self, peer: Peer, threads: int, *files: Path) -> Measurement:
        script = ROOT / "benchmarks/peers.py"
        return measure([sys.executable, script, peer.name, self.folder, *files], threads)

    def run_round(self, threads: int) -> dict[str, Run]:
        sides = {"Sinnet": self.run_sinnet(threads)}
        for peer in self.peers:
            output, megabytes = self.run_peer(peer, threads, self.train, self.dev)
            sides[peer.title] = Run(**json.loads(output), megabytes=megabytes)
        return sides

    def check_agreement(self) -> None:
        """All sides must give the same tags with the same weights."""
        self.run_sinnet(threads=1)
        predict: Command = [self.sinnet, "predict", self.folder, self.dev, "--device", self.device]
        tagged = self.folder / "tagged.conllu"
        tagged.write_text(measure(predict, threads=1).output, encoding="utf-8")
        for peer in self.peers:
            verdict = self.run_peer(peer, 1, tagged).output
            print(f"With Sinnet's weights, {peer.title} {verdict}", end="", flush=True)


def report(heading: str, rounds: list[dict[str, Run]]) -> None:
    print(f"{heading}, median of {len(rounds)} rounds:")
    print(f"  {'':22} {'words/s':>9} {'accuracy':>9} {'peak MB':>8}  Sinnet's speed over it")
    for name in rounds[0]:
        runs = [sides[name] for sides in rounds]
        speed = statistics.median(run.words_per_second for run in runs)
        accuracy = statistics.median(run.dev_accuracy for run in runs)
        megabytes = max(run.megabytes for run in runs)
        line = f"  {name:22} {speed:9,.0f} {accuracy:9.2%} {megabytes:8.0f}"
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
                    # The tag follows from the last letter, so that there is something to learn.
                    tag = f"T{ord(word[-1]) % 17}"
                    unused_columns = ["_"] * 6
                    print(number, word, "_", tag, *unused_columns, sep="\t", file=file)
                print(file=file)


def installed_peers(device: str) -> list[Peer]:
    peers = []
    for peer in PEERS_BY_DEVICE[device]:
        missing = [package for package in peer.packages if not importlib.util.find_spec(package)]
        if missing:
            print(f"NOT MEASURED: {peer.title}, which needs the Python packages {missing}")
        else:
            peers.append(peer)
    return peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a folder with *train.conllu and *dev.conllu")
    parser.add_argument("--build", type=Path, default=ROOT / "target/release")
    parser.add_argument("--device", choices=list(PEERS_BY_DEVICE), default="cpu")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if args.data is None:
            print("No treebank was given, so the sentences are random.")
            invent_treebank(scratch)
        train = treebank(args.data or scratch, "train")
        dev = treebank(args.data or scratch, "dev")
        peers = installed_peers(args.device)
        benchmark = Benchmark(args.build / "sinnet", args.device, peers, train, dev, scratch / "model")
        print(f"numpy runs OpenBLAS's kernel for {numpy_blas_kernel()}.")
        benchmark.check_agreement()
        for threads in args.threads:
            rounds = [benchmark.run_round(threads) for _ in range(args.rounds)]
            report(f"{args.device}, {threads} thread(s)", rounds)


if __name__ == "__main__":
    main()
