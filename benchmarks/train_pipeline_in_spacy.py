"""spaCy's side of `train_pipelines.py`, in a process of its own: CONFIG TRAIN DEV SEED STEPS.

It prints JSON: the words a second of the steps alone, and the development scores after the last one.
"""

import json
import sys
import time

import lean_thinc  # noqa: F401
import spacy
from spacy.schemas import ConfigSchemaTraining
from spacy.training.initialize import init_nlp
from spacy.training.loop import create_train_batches, train_while_improving
from thinc.api import NumpyOps, fix_random_seed, set_current_ops


def main(config_path: str, train: str, dev: str, seed: str, steps: str) -> None:
    # Thinc's own BLAS is far slower than numpy's on recent processors.
    set_current_ops(NumpyOps(use_blis=False))
    overrides = {"paths.train": train, "paths.dev": dev, "system.seed": int(seed)}
    nlp = init_nlp(spacy.util.load_config(config_path, overrides=overrides))
    config = nlp.config.interpolate()
    fix_random_seed(int(seed))
    settings = spacy.util.registry.resolve(config["training"], schema=ConfigSchemaTraining)
    train_corpus, dev_corpus = spacy.util.resolve_dot_names(config, ["corpora.train", "corpora.dev"])

    # Reading and tokenizing are not timed, on either side.
    examples = list(train_corpus(nlp))
    loop = train_while_improving(
        nlp,
        settings["optimizer"],
        create_train_batches(nlp, lambda _: examples, settings["batcher"], 0),
        lambda: (0.0, {}),
        dropout=settings["dropout"],
        accumulate_gradient=settings["accumulate_gradient"],
        patience=0,
        # spaCy counts its steps from 0, and takes the one with this number too.
        max_steps=int(steps) - 1,
        eval_frequency=int(steps),
        exclude=[],
        annotating_components=[],
        before_update=None,
    )
    start = time.perf_counter()
    words = sum(len(example) for batch, _, _ in loop for example in batch)
    seconds = time.perf_counter() - start
    scores = nlp.evaluate(dev_corpus(nlp))
    print(json.dumps(scores | {"words_per_second": words / seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
