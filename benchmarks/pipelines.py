"""A spaCy pipeline in Sinnet and in two versions of spaCy, from strings to documents.

Usage: scripts/bench pipelines TREEBANK_FOLDER SHORT_TEXTS.csv [--pipeline NAME] [--rounds N] [--large]

The CSV file has a header, and short texts in its first column. Every measurement has a process of its own,
so it is a first pass over its text. `--large` measures memory on a million texts and on one long text.
"""

import argparse
import csv
import importlib.util
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from harness import ROOT, Command, Measurement, command_path, measure, numpy_blas_kernel, ratio, treebank

# spaCy takes milliseconds a call, so all sides get only so many.
MAX_SINGLE_CALLS = 1000
# The paragraphs of the training set that the quantized plan is made on.
SAMPLE_PARAGRAPHS = 100
MIN_SHARE_EQUAL = 0.995


class Side(NamedTuple):
    name: str
    python: str
    library: str
    sample: Path | None = None

    def run(self, work: str, pipeline: Path, texts: Path | None = None, threads: int = 1) -> Measurement:
        # `-E` keeps this environment's packages away from the other spaCy.
        flags = [] if self.python == sys.executable else ["-E"]
        script = ROOT / "benchmarks/pipeline_sides.py"
        command: Command = [self.python, *flags, script, self.library, work, pipeline]
        return measure(command + [path for path in (texts, self.sample) if path], threads)


def paragraphs(conllu: Path) -> list[str]:
    found: list[list[str]] = []
    with conllu.open(encoding="utf-8") as file:
        for line in file:
            if line.startswith("# newpar") or not found:
                found.append([])
            if line.startswith("# text = "):
                found[-1].append(line.removeprefix("# text = ").rstrip("\n"))
    return [" ".join(sentences) for sentences in found if sentences]


def short_texts(table: Path) -> list[str]:
    with table.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return [row[0] for row in rows[:MAX_SINGLE_CALLS]]


def write_texts(path: Path, texts: list[str]) -> Path:
    path.write_text("\0".join(texts), encoding="utf-8", newline="")
    return path


def find_folder(name: str) -> Path:
    """Every side gets the folder, so that none needs the package installed."""
    spec = None if Path(name).is_dir() else importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        return Path(name)
    return next(Path(spec.origin).parent.glob("*/config.cfg")).parent


def words_and_seconds(run: Measurement) -> tuple[int, float]:
    words, seconds = run.output.split()
    return int(words), float(seconds)


def report_agreement(side: Side, ours: str, theirs: str) -> float:
    """Print how far two outputs of JSON Lines agree, and return the share of equal documents."""
    equal: dict[str, list[bool]] = defaultdict(list)
    for our_line, their_line in zip(ours.splitlines(), theirs.splitlines(), strict=True):
        our_doc = json.loads(our_line)
        their_doc = json.loads(their_line)
        equal["documents"].append(our_doc == their_doc)
        equal["entities"] += [entity in our_doc["ents"] for entity in their_doc["ents"]]
        for our_token, their_token in zip(our_doc["tokens"], their_doc["tokens"], strict=True):
            for key in ("tag", "lemma", "head", "dep"):
                equal[f"{key}s"].append(our_token.get(key) == their_token.get(key))
    shares = ", ".join(f"{statistics.mean(values):.2%} of {what}" for what, values in equal.items())
    print(f"{side.name} has {shares} as the installed spaCy does", flush=True)
    return statistics.mean(equal["documents"])


def time_side(side: Side, pipeline: Path, long_texts: Path, single_texts: Path) -> dict[str, float]:
    piped = side.run("pipe", pipeline, long_texts)
    words, seconds = words_and_seconds(piped)
    figures = {"words a second": words / seconds, "peak MB": piped.peak_megabytes}
    if side.library == "sinnet":
        words, seconds = words_and_seconds(side.run("pipe", pipeline, long_texts, threads=2))
        figures["words a second on two threads"] = words / seconds
    _, seconds = words_and_seconds(side.run("calls", pipeline, single_texts))
    text_count = single_texts.read_text(encoding="utf-8").count("\0") + 1
    figures["ms a call"] = 1000 * seconds / text_count
    if side.sample is None:
        start = time.time()
        figures["ms to the first document"] = 1000 * (float(side.run("start", pipeline).output) - start)
    return figures


def command_milliseconds(pipeline: Path, text: Path) -> float:
    start = time.perf_counter()
    measure([command_path(), "predict", pipeline, text], 1)
    return 1000 * (time.perf_counter() - start)


def print_ratios(figures: dict[str, dict[str, list[float]]], peers: list[Side]) -> None:
    ours = figures["Sinnet"]
    for peer in peers:
        theirs = figures[peer.name]
        print(f"Over {peer.name}:")
        print("  paragraphs:", ratio(ours["words a second"], theirs["words a second"]))
        print("  one text a call:", ratio(theirs["ms a call"], ours["ms a call"]))
        start = "ms to the first document"
        print("  starting:", ratio(theirs[start], ours[start]))
        print("  starting the command:", ratio(theirs[start], figures["The command"]["ms for one text"]))
        print("  share of its peak memory:", ratio(ours["peak MB"], theirs["peak MB"]))
    print("Two threads over one:", ratio(ours["words a second on two threads"], ours["words a second"]))
    print("Quantized over full:", ratio(figures["Quantized"]["words a second"], ours["words a second"]))


def compare(arguments: argparse.Namespace, pipeline: Path, folder: Path) -> None:
    long_texts = write_texts(folder / "long", paragraphs(treebank(arguments.treebank, "dev")))
    single_texts = write_texts(folder / "short", short_texts(arguments.short_texts))
    sample = paragraphs(treebank(arguments.treebank, "train"))[:SAMPLE_PARAGRAPHS]
    one_text = write_texts(folder / "one.txt", ["Apple is buying a startup in London for $1 billion."])

    ours = Side("Sinnet", sys.executable, "sinnet")
    quantized = Side("Quantized", sys.executable, "sinnet", write_texts(folder / "sample", sample))
    installed = Side("the installed spaCy", sys.executable, "spacy")
    peers = [installed, Side("the older spaCy", arguments.older_spacy, "spacy")]

    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for side in (ours, *peers):
        # This lets Python save its bytecode, and puts the files in the page cache.
        side.run("start", pipeline)
    for _ in range(arguments.rounds):
        for side in (ours, quantized, *peers):
            for what, value in time_side(side, pipeline, long_texts, single_texts).items():
                figures[side.name][what].append(value)
        figures["The command"]["ms for one text"].append(command_milliseconds(pipeline, one_text))

    # This comes last, since a child's peak memory starts at this process's.
    expected = installed.run("json", pipeline, long_texts).output
    report_agreement(quantized, quantized.run("json", pipeline, long_texts).output, expected)
    if report_agreement(ours, ours.run("json", pipeline, long_texts).output, expected) < MIN_SHARE_EQUAL:
        raise SystemExit("Sinnet does not give spaCy's annotations, so its times mean nothing")
    for name, measured in figures.items():
        medians = (f"{statistics.median(values):,.2f} {what}" for what, values in measured.items())
        print(f"{name}: {', '.join(medians)}")
    print_ratios(figures, peers)


def measure_large(arguments: argparse.Namespace, pipeline: Path, folder: Path) -> None:
    ours = Side("Sinnet", sys.executable, "sinnet")
    sizes = ours.run("new_words", pipeline, threads=2).output
    print("Resident MB after each 100,000 texts of new words, on two threads:", sizes, flush=True)
    text = "\n\n".join(paragraphs(treebank(arguments.treebank, "train")))
    for characters in (1_000_000, 10_000_000):
        repeated = (text * (characters // len(text) + 1))[:characters]
        run = ours.run("calls", pipeline, write_texts(folder / "text", [repeated]))
        words, seconds = words_and_seconds(run)
        print(f"{characters:,} characters, {words:,} words: {seconds:.2f} s, {run.peak_megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("short_texts", type=Path)
    parser.add_argument("--older-spacy", required=True, help="a Python that has it; scripts/bench makes one")
    parser.add_argument("--pipeline", default="en_core_web_sm", help="a folder, or an installed package")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()

    print("numpy's BLAS kernel:", numpy_blas_kernel(), flush=True)
    run = measure_large if arguments.large else compare
    with tempfile.TemporaryDirectory() as folder:
        run(arguments, find_folder(arguments.pipeline), Path(folder))


if __name__ == "__main__":
    main()
