"""One measurement of `pipelines.py`, in a process of its own: SIDE WORK FOLDER [TEXTS [SAMPLE]].

SIDE is `spacy` or `sinnet`. A file of texts has a NUL character between them. With a SAMPLE, Sinnet is
quantized on it. The time to start is measured too, so each function imports only what it needs.
"""

import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def read_texts(path: str) -> list[str]:
    with open(path, encoding="utf-8", newline="") as file:
        return file.read().split("\0")


def load(side: str, folder: str, sample: list[str] | None) -> "Any":
    if side == "sinnet":
        import sinnet

        return sinnet.load(folder, quantize=sample)
    import lean_thinc  # noqa: F401
    import spacy
    from thinc.api import NumpyOps, set_current_ops

    # Thinc's own BLAS is far slower than numpy's on recent processors.
    set_current_ops(NumpyOps(use_blis=False))
    return spacy.load(folder)


def new_words(count: int) -> "Any":
    """Short texts, each with four words that no other has."""
    import random
    import string

    generator = random.Random(0)
    for _ in range(count):
        name, verb, noun, place = ("".join(generator.choices(string.ascii_lowercase, k=8)) for _ in range(4))
        yield f"{name.title()} {verb}ed a {noun} in {place.title()}."


def report_flat_memory(nlp: "Any", count: int) -> None:
    from harness import resident_megabytes

    for done, _ in enumerate(nlp.pipe(new_words(count)), start=1):
        if done % (count // 10) == 0:
            print(f"{resident_megabytes():.1f}", end=" ")


def main(side: str, work: str, folder: str, texts_path: str = "", sample_path: str = "") -> None:
    nlp = load(side, folder, read_texts(sample_path) if sample_path else None)
    if work == "start":
        nlp("Apple is buying a startup in London for $1 billion.")
        print(time.time())
        return
    if work == "new_words":
        report_flat_memory(nlp, 1_000_000)
        return

    texts = read_texts(texts_path)
    if work == "json":
        import json

        for doc in nlp.pipe(texts):
            print(json.dumps(doc.to_json()))
        return
    start = time.perf_counter()
    docs = nlp.pipe(texts) if work == "pipe" else map(nlp, texts)
    words = sum(map(len, docs))
    print(words, time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
