"""Adding a label to `en_core_web_sm` with `sinnet init ner` untouched, and what it keeps of the old ones.

Usage: scripts/bench fine_tuning TREEBANK_FOLDER [--seeds N]

The new label is ANIMAL, which a list of words gives to the sentences of the treebank's training set. Of
200 sentences to train on, 150 have one. The old labels are compared on the development set's paragraphs.
"""

import argparse
import json
import random
import re
import tempfile
import time
from pathlib import Path

from harness import Command, command_path, measure, treebank
from pipelines import paragraphs

LABEL = "ANIMAL"
ANIMALS = re.compile(
    r"\b(?:guinea pigs?|bearded dragons?|dogs?|pupp(?:y|ies)|cats?|kittens?|horses?|birds?|fish|snakes?"
    r"|rabbits?|hamsters?|rats?|mice|mouse|parakeets?|parrots?|turtles?|lizards?|frogs?|goats?|ducks?)\b",
    re.IGNORECASE,
)
WITH_LABEL = 150
WITHOUT_LABEL = 50

# The number of its text, its offsets, and its label.
Entity = tuple[int, int, int, str]


def sinnet(*arguments: str | Path) -> str:
    command: Command = [command_path(), *arguments]
    return measure(command, threads=2).output


def write_annotations(path: Path, texts: list[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for text in texts:
            entities = [[found.start(), found.end(), LABEL] for found in ANIMALS.finditer(text)]
            print(json.dumps({"text": text, "entities": entities}), file=file)


def write_data(folder: Path, conllu: Path, seed: int) -> int:
    """Write `train.jsonl` and `test.jsonl`, and return the number of sentences in the second."""
    lines = conllu.read_text(encoding="utf-8").split("\n")
    sentences = sorted({line.removeprefix("# text = ") for line in lines if line.startswith("# text = ")})
    random.Random(seed).shuffle(sentences)
    with_label = [sentence for sentence in sentences if ANIMALS.search(sentence)]
    without = [sentence for sentence in sentences if not ANIMALS.search(sentence)]
    write_annotations(folder / "train.jsonl", with_label[:WITH_LABEL] + without[:WITHOUT_LABEL])
    held_out = with_label[WITH_LABEL:] + without[WITHOUT_LABEL : len(with_label)]
    write_annotations(folder / "test.jsonl", held_out)
    return len(held_out)


def entities_in(pipeline: str | Path, texts: Path) -> set[Entity]:
    docs = map(json.loads, sinnet("predict", pipeline, texts).splitlines())
    return {
        (number, entity["start"], entity["end"], entity["label"])
        for number, doc in enumerate(docs)
        for entity in doc["ents"]
    }


def f1(found: set[Entity], wanted: set[Entity]) -> float:
    return 200 * len(found & wanted) / (len(found) + len(wanted))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        other_texts = folder / "other.txt"
        other_texts.write_text("\n".join(paragraphs(treebank(arguments.treebank, "dev"))), encoding="utf-8")
        former = entities_in("en_core_web_sm", other_texts)
        sinnet("init", "ner", "--output", folder / "ner.cfg")

        runs = [(seed, "true") for seed in range(arguments.seeds)] + [(0, "false")]
        for seed, fills_in in runs:
            test_count = write_data(folder, treebank(arguments.treebank, "train"), seed)
            output = folder / f"{seed}-{fills_in}"
            options: Command = ["--from", "en_core_web_sm", "--paths.train", folder / "train.jsonl"]
            options += ["--system.seed", str(seed), "--training.fill_in", fills_in]
            start = time.perf_counter()
            sinnet("train", folder / "ner.cfg", "--output", output, *options)
            seconds = time.perf_counter() - start

            scores = json.loads(sinnet("evaluate", output, folder / "test.jsonl", "--json"))
            kept = {entity for entity in entities_in(output, other_texts) if entity[3] != LABEL}
            print(
                f"seed {seed}, fill_in {fills_in}: {seconds:.0f} s;"
                f" F1 of {LABEL} on {test_count} sentences {100 * scores['ents_per_type'][LABEL]['f']:.1f};"
                f" F1 against its {len(former)} former entities {f1(kept, former):.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
