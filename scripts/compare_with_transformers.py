"""Compares Sinnet's token ids and outputs with those of transformers and sentence-transformers.

    python scripts/compare_with_transformers.py [NAME_OR_FOLDER ...]

Without arguments it takes seven published models, which are about 2.3 GB to download. It prints a line for
each, and fails if any ids differ or an output is off by more than 1e-4.
"""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy
import torch
import transformers
from sentence_transformers import SentenceTransformer

import sinnet

TOLERANCE = 1e-4
MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "dslim/bert-base-NER",
    "FacebookAI/roberta-base",
]
LONG = "Maria Keller flew from Zürich to Nairobi, and her card did not work there. " * 60
TEXTS = [
    "Where is my card?",
    "",
    " \t\n",
    "  Angela's CAFÉ in São Paulo costs $4.50!  ",
    "Москва — столица России. Η ΟΔΟΣ είναι μακριά.",
    "東京は日本の首都です。 서울 مرحبا بالعالم नमस्ते 👩‍👩‍👧",
    "Spelt out: <pad> and [PAD], <mask> and [MASK], </s> and [SEP].",
    "x" * 150,
    LONG,
]
PAIRS = [("Where is my card?", "It is in the post."), ("", "東京"), ("Who flew?", LONG)]

Text = str | tuple[str, str]


def their_ids(tokenizer: Any, text: Text, max_length: int) -> Any:
    # Only in a batch does an empty second text still count as one.
    parts = [[text]] if isinstance(text, str) else [[part] for part in text]
    return tokenizer(*parts, truncation=True, max_length=max_length, return_tensors="pt")


def their_embeddings(name: str, texts: Sequence[Text], max_length: int) -> tuple[list[Any], Any]:
    model = SentenceTransformer(name, device="cpu", model_kwargs={"dtype": torch.float32})
    # It does not allow for the two positions that RoBERTa and MPNet keep for padding.
    assert model.max_seq_length - max_length in (0, 2)
    model.max_seq_length = max_length
    prompt = model.prompts.get(model.default_prompt_name, "")
    ids = [their_ids(model.tokenizer, prompt + text, max_length).input_ids[0].tolist() for text in texts]
    return ids, model.encode(list(texts), batch_size=1)


def their_scores(name: str, texts: Sequence[Text], max_length: int, kind: str) -> tuple[list[Any], Any]:
    model_class = transformers.AutoModelForSequenceClassification
    if kind == "token_classifier":
        model_class = transformers.AutoModelForTokenClassification
    model = model_class.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = [their_ids(tokenizer, text, max_length) for text in texts]
    with torch.no_grad():
        rows = [model(**one).logits.reshape(-1, model.config.num_labels) for one in inputs]
    return [one.input_ids[0].tolist() for one in inputs], torch.cat(rows).numpy()


def compare(name: str) -> tuple[bool, float]:
    """Whether all ids are equal, and the largest difference between vectors or between raw scores."""
    ours = sinnet.load(name)
    texts: list[Text] = list(TEXTS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sinnet.TruncationWarning)
        if ours.kind == "embedder":
            ids, expected = their_embeddings(name, texts, ours.max_length)
            actual = ours.embed(texts)
        elif ours.kind == "token_classifier":
            ids, expected = their_scores(name, texts, ours.max_length, ours.kind)
            actual = numpy.asarray(ours.to_model().compile().predict(ours.to_input(texts)))
        else:
            texts += PAIRS
            ids, expected = their_scores(name, texts, ours.max_length, ours.kind)
            actual = ours.scores(texts)
        are_ids_equal = ours.tokenize(texts) == ids
    if actual.shape != expected.shape:
        return are_ids_equal, float("inf")
    return are_ids_equal, float(numpy.abs(actual - expected).max())


def main(names: Sequence[str]) -> int:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    status = 0
    for name in names:
        are_ids_equal, difference = compare(name)
        ids = "equal" if are_ids_equal else "DIFFER"
        print(f"{name}: ids {ids}, largest difference {difference:.1e}", flush=True)
        if not (are_ids_equal and difference <= TOLERANCE):
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or MODELS))
