"""Training spaCy's pipelines in Sinnet and in spaCy 3.8.4, with the same configs, data and tokenizer.

Usage: scripts/bench train_pipelines TREEBANK_FOLDER WNUT_FOLDER [--only speed|accuracy] [--rounds N]

The configs are those of `spacy init config -o efficiency`, and a document has ten sentences. The second
set of entities is the treebank's text, model-labelled by `en_core_web_md`, which is installed for that.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from harness import ROOT, Command, command_path, measure, numpy_blas_kernel, ratio, treebank

SPEED_STEPS = 200
ACCURACY_STEPS = 1600
SEEDS = [0, 1, 2]
SENTENCES_PER_DOC = 10

Result = dict[str, float]


class Job(NamedTuple):
    title: str
    components: str
    # The start of the names of its two DocBins.
    data: str
    scores: list[str]


PARSER = Job("Tagger and parser, treebank", "tagger,parser", "treebank", ["tag_acc", "dep_las"])
LABELLED = Job("Entities, model-labelled treebank", "ner", "labelled", ["ents_f"])
WNUT = Job("Entities, WNUT 2017", "ner", "wnut", ["ents_f"])


def prepare(folder: Path, treebank_folder: Path, wnut_folder: Path) -> None:
    """Write the configs, the DocBins, and a blank pipeline with spaCy's tokenizer."""
    import lean_thinc  # noqa: F401
    import spacy
    from spacy.cli.init_config import init_config
    from spacy.tokens import DocBin
    from spacy.training.converters.conll_ner_to_docs import conll_ner_to_docs
    from spacy.training.converters.conllu_to_docs import conllu_to_docs

    for components in {PARSER.components, WNUT.components}:
        config = init_config(lang="en", pipeline=components.split(","), optimize="efficiency")
        config.to_disk(folder / f"{components}.cfg", interpolate=False)
    spacy.blank("en").to_disk(folder / "blank")

    script = ROOT / "scripts/install_spacy_model.py"
    subprocess.run([sys.executable, script, "en_core_web_md"], check=True)
    nlp = spacy.load("en_core_web_md")
    for part in ("train", "dev"):
        text = treebank(treebank_folder, part).read_text(encoding="utf-8")
        docs = list(conllu_to_docs(text, n_sents=SENTENCES_PER_DOC, no_print=True))
        DocBin(docs=docs).to_disk(folder / f"treebank-{part}.spacy")
        labelled = nlp.pipe(doc.text for doc in docs)
        DocBin(["ENT_IOB", "ENT_TYPE"], docs=labelled).to_disk(folder / f"labelled-{part}.spacy")

        # spaCy's converter does not take a line of whitespace for the end of a sentence.
        lines = (wnut_folder / f"{part}.conll").read_text(encoding="utf-8").split("\n")
        text = "\n".join(line if line.strip() else "" for line in lines)
        docs = conll_ner_to_docs(text, n_sents=SENTENCES_PER_DOC, no_print=True)
        DocBin(docs=docs).to_disk(folder / f"wnut-{part}.spacy")


class Runner(NamedTuple):
    folder: Path
    spacy_python: str

    def files(self, job: Job) -> list[Path]:
        names = [f"{job.components}.cfg", f"{job.data}-train.spacy", f"{job.data}-dev.spacy"]
        return [self.folder / name for name in names]

    def spacy(self, job: Job, seed: int, steps: int) -> Result:
        script = ROOT / "benchmarks/train_pipeline_in_spacy.py"
        # `-E` keeps this environment's packages away from the other spaCy.
        command: Command = [self.spacy_python, "-E", script, *self.files(job), str(seed), str(steps)]
        result: Result = json.loads(measure(command, threads=1).output)
        return result

    def sinnet(self, job: Job, seed: int, steps: int) -> Result:
        config, train, dev = self.files(job)
        with tempfile.TemporaryDirectory() as output:
            command: Command = [command_path(), "train", config, "--output", output]
            command += ["--paths.train", train, "--paths.dev", dev, "--tokenizer", self.folder / "blank"]
            command += ["--system.seed", str(seed), "--training.max_steps", str(steps)]
            command += ["--training.eval_frequency", str(steps)]
            measure(command, threads=1)
            metrics = json.loads(Path(output, "metrics.jsonl").read_text())
        result: Result = metrics["other_scores"] | {"words_per_second": metrics["words_per_second"]}
        return result


def report_speed(runner: Runner, rounds: int) -> None:
    print(f"Words a second over {SPEED_STEPS} steps on one thread. numpy's BLAS: {numpy_blas_kernel()}")
    for job in (LABELLED, PARSER):
        ours = []
        theirs = []
        for seed in range(rounds):
            ours.append(runner.sinnet(job, seed, SPEED_STEPS)["words_per_second"])
            theirs.append(runner.spacy(job, seed, SPEED_STEPS)["words_per_second"])
        medians = f"Sinnet {statistics.median(ours):,.0f}, spaCy {statistics.median(theirs):,.0f}"
        print(f"{job.title}: {medians}, ratio {ratio(ours, theirs)}", flush=True)


def report_accuracy(runner: Runner) -> None:
    print(f"Development scores after {ACCURACY_STEPS} steps: the mean, and each seed's")
    # Nothing is timed here, so two may run at once.
    with ThreadPoolExecutor(max_workers=2) as pool:
        runs = {
            (job.title, name): [pool.submit(train, job, seed, ACCURACY_STEPS) for seed in SEEDS]
            for job in (PARSER, LABELLED, WNUT)
            for name, train in (("Sinnet", runner.sinnet), ("spaCy", runner.spacy))
        }
        for job in (PARSER, LABELLED, WNUT):
            for score in job.scores:
                for name in ("Sinnet", "spaCy"):
                    values = [100 * run.result()[score] for run in runs[job.title, name]]
                    each = ", ".join(f"{value:.2f}" for value in values)
                    print(f"{job.title}, {score}, {name}: {statistics.mean(values):.2f} ({each})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("wnut", type=Path)
    parser.add_argument("--older-spacy", required=True, help="a Python that has spaCy 3.8.4")
    parser.add_argument("--only", choices=["speed", "accuracy"])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch), arguments.treebank, arguments.wnut)
        runner = Runner(Path(scratch), arguments.older_spacy)
        if arguments.only != "accuracy":
            report_speed(runner, arguments.rounds)
        if arguments.only != "speed":
            report_accuracy(runner)


if __name__ == "__main__":
    main()
