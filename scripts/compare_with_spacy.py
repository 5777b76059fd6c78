"""Compare Sinnet with spaCy on its published pipelines, which are downloaded once (1.4 GB on disk).

It fails if any tokens differ, if fewer than 99.5% of a pipeline's documents have an equal `to_json()`, or if
a difference does not trace to a near-tie in spaCy's scores. First run:

    source scripts/environment.sh && install_package --release
"""

import os

# This must be set before numpy is imported.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import parity
import spacy
from install_spacy_model import CHECKSUMS, install
from thinc.api import NumpyOps, set_current_ops

import sinnet

LEAST_EQUAL_SHARE = 0.995
RANDOM_TEXT_COUNT = 2000
SHOWN_FAULTS = 10

# Other sizes of these pipelines are compared only when they are asked for.
USUAL_NAMES = [name for name in CHECKSUMS if name not in ["de_core_news_md", "en_core_web_lg"]]
NAMES_FOR_DATA = ["en_core_web_sm", "en_core_web_md"]
# By language, the tokenizer that Sinnet must refuse.
REFUSED_TOKENIZERS = {"ja": "spacy.ja.JapaneseTokenizer", "zh": "spacy.zh.ChineseTokenizer"}
REFUSED_LEMMATIZERS = ["ca", "mk"]


def treebank_paragraphs(path: Path) -> list[str]:
    paragraphs = re.split(r"^# newpar.*$", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    texts = [" ".join(re.findall(r"^# text = (.*)$", paragraph, re.MULTILINE)) for paragraph in paragraphs]
    return [text for text in texts if text]


def wnut_posts(path: Path) -> list[str]:
    """The files have no raw text, so a post is its words with spaces between them."""
    posts = re.split(r"\n\s*\n", path.read_text(encoding="utf-8").strip())
    return [" ".join(line.split("\t")[0] for line in post.split("\n")) for post in posts]


def banking_questions(path: Path) -> list[str]:
    with path.open(encoding="utf-8", newline="") as file:
        return [row["text"] for row in csv.DictReader(file)]


def read_data(folder: Path) -> dict[str, list[str]]:
    """The texts of each file of the three data sets."""
    readers = [
        ("treebank", "ud-english-ewt/*.conllu", treebank_paragraphs),
        ("WNUT", "wnut17/*.conll", wnut_posts),
        ("Banking77", "banking77/*.csv", banking_questions),
    ]
    texts = {}
    for name, pattern, read in readers:
        paths = sorted(folder.glob(pattern))
        if not paths:
            raise SystemExit(f"{folder} has no {pattern}")
        for path in paths:
            texts[f"{name} {path.stem.split('-')[-1]}"] = read(path)
    return texts


def print_row(name: str, texts: str, documents: object = "", tokens: str = "", annotations: str = "") -> None:
    print(f"{name:<17} {texts:<20} {documents:>9} {tokens:>13} {annotations:>14}".rstrip(), flush=True)


def share(count: int, total: int) -> str:
    return "all" if count == total else f"{count / total:.3%}"


def check_refusal(name: str, package: Path, cause: str) -> Iterator[str]:
    """Yields a fault unless loading fails with a message that names `cause`."""
    try:
        sinnet.load(package)
    except ValueError as error:
        if cause not in str(error):
            yield f"its refusal does not name {cause}: {error}"
        print_row(name, f"refused: {cause}")
    else:
        yield f"it is not refused for {cause}"


def supported_attributes(nlp: Any) -> list[str]:
    """Sinnet refuses the attributes that spaCy computes by code of the language's own."""
    token = nlp.make_doc("word")[0]
    supported = []
    for name in parity.LEXICAL_ATTRIBUTES:
        try:
            getattr(token, name)
        except ValueError:
            continue
        supported.append(name)
    return supported


def check_pipeline(name: str, package: Path, data: dict[str, list[str]], notes: list[str]) -> Iterator[str]:
    """Prints a pipeline's rows of the table, adds its near-ties to `notes`, and yields its faults."""
    language = name.split("_")[0]
    if language in REFUSED_TOKENIZERS:
        yield from check_refusal(name, package, REFUSED_TOKENIZERS[language])
        return
    exclude = []
    if language in REFUSED_LEMMATIZERS:
        yield from check_refusal(name, package, "lemmatizer")
        exclude = ["lemmatizer"]
    oracle = spacy.load(next(package.glob(f"{name}-*")), exclude=exclude)
    nlp: Any = sinnet.load(package, exclude=exclude)

    # The multilingual pipeline gets the texts of all languages.
    languages = sorted(path.stem for path in parity.TEXTS.glob("*.txt")) if language == "xx" else [language]
    samples = [text for code in languages for text in parity.sample_texts(code)]
    documents = 0
    equal_documents = 0
    for title, texts in {"samples": samples, **data}.items():
        comparison = parity.compare(oracle, texts, nlp.pipe(texts))
        tokens = share(comparison.equal_tokens, len(texts))
        print_row(name, title, len(texts), tokens, share(comparison.equal_annotations, len(texts)))
        documents += len(texts)
        equal_documents += comparison.equal_annotations
        notes += [f"{name}, {title}: {tie}" for tie in comparison.near_ties]
        yield from comparison.faults
    if equal_documents < LEAST_EQUAL_SHARE * documents:
        yield f"only {equal_documents} of {documents} documents are equal"

    texts = parity.hard_texts(oracle, "en" if language == "xx" else language, RANDOM_TEXT_COUNT)
    attributes = supported_attributes(nlp)
    notes += [f"{name}: Sinnet refuses {key}" for key in parity.LEXICAL_ATTRIBUTES if key not in attributes]
    differences = parity.compare_tokens(oracle, nlp, texts, parity.TOKEN_ATTRIBUTES + attributes)
    print_row(name, "random", len(texts), share(len(texts) - len(differences), len(texts)))
    yield from differences


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sinnet", "spacy-pipelines")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="pipelines to compare, in place of all")
    parser.add_argument("--data", type=Path, help="a folder with ud-english-ewt, wnut17 and banking77")
    parser.add_argument("--pipelines", type=Path, default=cache, help=f"where they are kept ({cache})")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in CHECKSUMS:
            parser.error(f"{name} is not one of {', '.join(CHECKSUMS)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    data = read_data(arguments.data) if arguments.data else {}
    set_current_ops(NumpyOps(use_blis=False))

    print_row("Pipeline", "Texts", "Documents", "Equal tokens", "Equal to_json")
    notes: list[str] = []
    faults = []
    for name in arguments.names or USUAL_NAMES:
        package = install(name, arguments.pipelines)
        found = list(check_pipeline(name, package, data if name in NAMES_FOR_DATA else {}, notes))
        faults += [f"{name}: {fault}" for fault in found[:SHOWN_FAULTS]]
        if len(found) > SHOWN_FAULTS:
            faults.append(f"{name}: and {len(found) - SHOWN_FAULTS} more")
    if notes:
        print("", *notes, sep="\n")
    if faults:
        raise SystemExit("\n".join(["", "Faults:", *faults]))


if __name__ == "__main__":
    main()
