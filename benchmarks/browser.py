"""A spaCy pipeline in headless Chromium, beside Sinnet and two versions of spaCy that run natively.

Usage: scripts/bench browser TREEBANK_FOLDER [--pipeline NAME] [--rounds N]

The texts are the sentences of the development set. Every measurement has one thread and a process of its own.
"""

import argparse
import gzip
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness import ROOT, measure, ratio, treebank
from pipelines import MIN_SHARE_EQUAL, Side, find_folder, words_and_seconds, write_texts

CHROMIUM = "Sinnet in Chromium"


def sentences(conllu: Path) -> list[str]:
    lines = conllu.read_text(encoding="utf-8").split("\n")
    return [line.removeprefix("# text = ") for line in lines if line.startswith("# text = ")]


def run_chromium(work: str, pipeline: Path, texts: Path) -> Any:
    return json.loads(measure(["node", ROOT / "benchmarks/browser.mjs", work, pipeline, texts], 1).output)


def as_in_python(doc: dict[str, Any]) -> dict[str, Any]:
    """JavaScript's spans have their texts too, and offsets in UTF-16."""
    units = doc["text"].encode("utf-16-le")
    for span in doc["tokens"] + doc["ents"] + doc["sents"]:
        del span["text"]
        for key in ("start", "end"):
            span[key] = len(units[: 2 * span[key]].decode("utf-16-le"))
    return doc


def share_equal(docs: list[Any], side: Side, pipeline: Path, texts: Path) -> float:
    lines = side.run("json", pipeline, texts).output.splitlines()
    equal = sum(doc == json.loads(line) for doc, line in zip(docs, lines, strict=True))
    print(f"{equal:,} of {len(docs):,} sentences have all the annotations of {side.name}")
    return equal / len(docs)


def compare(arguments: argparse.Namespace, pipeline: Path, texts: Path) -> None:
    native = Side("native Sinnet", sys.executable, "sinnet")
    installed = Side("the installed spaCy", sys.executable, "spacy")
    sides = [native, installed, Side("the older spaCy", arguments.older_spacy, "spacy")]
    docs = [as_in_python(doc) for doc in run_chromium("pipe", pipeline, texts)["docs"]]
    shares = [share_equal(docs, side, pipeline, texts) for side in (native, installed)]
    word_count = sum(len(doc["tokens"]) for doc in docs)

    speeds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    start_seconds = []
    for _ in range(arguments.rounds):
        for work in ["pipe", "calls"]:
            run = run_chromium(work, pipeline, texts)
            start_seconds.append(run["startSeconds"])
            speeds[work][CHROMIUM].append(word_count / run["seconds"])
            for side in sides:
                words, seconds = words_and_seconds(side.run(work, pipeline, texts))
                speeds[work][side.name].append(words / seconds)

    for work, title in [("pipe", "A list"), ("calls", "One text a call")]:
        ours = speeds[work][CHROMIUM]
        print(f"{title}: {statistics.median(ours):,.0f} words a second in Chromium")
        for side in sides:
            theirs = speeds[work][side.name]
            print(f"  over {side.name}, at {statistics.median(theirs):,.0f}: {ratio(ours, theirs)}")
    print(f"From the import to the first document: {statistics.median(start_seconds):.2f} s")
    if min(shares) < MIN_SHARE_EQUAL:
        raise SystemExit("too few sentences have the native annotations")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("--pipeline", default="en_core_web_sm")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--older-spacy", required=True, help="the Python that has it")
    arguments = parser.parse_args()

    for module in sorted((ROOT / "js/dist").glob("*.wasm")):
        print(f"{module.name}: {len(gzip.compress(module.read_bytes())) / 1e6:.2f} MB gzipped")
    with tempfile.TemporaryDirectory() as folder:
        texts = write_texts(Path(folder, "texts"), sentences(treebank(arguments.treebank, "dev")))
        compare(arguments, find_folder(arguments.pipeline), texts)


if __name__ == "__main__":
    main()
