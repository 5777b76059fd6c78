"""One measurement of `encoders.py`, in a process of its own. It prints the seconds that the work took.

Usage: encoder_sides.py LIBRARY WORK FOLDER TEXTS VARIANT

FOLDER is the one that `encoders.py` prepares. The vectors are saved there, to be compared.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_LENGTH = 256
BATCH_SIZE = 32
LABEL_COUNT = 77
LEARN_RATE = 2e-5
WEIGHT_DECAY = 0.01

Embed = Callable[[list[str]], Any]
Train = Callable[[list[str]], None]


def read_texts(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").split("\0")


def batches_by_length(lengths: list[int], size: int) -> list[list[int]]:
    """The positions of each batch's texts, so that a batch needs little padding."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    return [order[start : start + size] for start in range(0, len(order), size)]


def peer_tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_LENGTH)
    return tokenizer


def pad(ids: list[list[int]]) -> tuple[Any, Any]:
    """The ids and the mask of a batch."""
    import numpy

    padded = numpy.zeros((len(ids), max(map(len, ids))), dtype=numpy.int64)
    mask = numpy.zeros_like(padded)
    for row, text in enumerate(ids):
        padded[row, : len(text)] = text
        mask[row, : len(text)] = 1
    return padded, mask


def sinnet_embedder(folder: Path, variant: str) -> Embed:
    import warnings

    import sinnet

    warnings.simplefilter("ignore", sinnet.TruncationWarning)
    model: Any = sinnet.load(MODEL)
    if variant == "quantized":
        model = model.quantize(read_texts(folder / "sample"))
    embed: Embed = model.embed
    return embed


def onnx_runtime_embedder(folder: Path, variant: str) -> Embed:
    import numpy
    import onnxruntime

    tokenizer = peer_tokenizer(folder)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    file, batch_size = variant.split("_")
    session = onnxruntime.InferenceSession(folder / f"{file}.onnx", options)

    def embed_batch(texts: list[list[int]]) -> Any:
        ids, mask = pad(texts)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": numpy.zeros_like(ids)}
        subwords = session.run(None, inputs)[0]
        sums = (mask.astype(numpy.float32)[:, None, :] @ subwords)[:, 0]
        return sums / numpy.linalg.norm(sums, axis=1, keepdims=True)

    def embed(texts: list[str]) -> Any:
        if len(texts) == 1:
            return embed_batch([tokenizer.encode(texts[0]).ids])
        ids = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        batches = batches_by_length([len(text) for text in ids], int(batch_size))
        vectors = numpy.concatenate([embed_batch([ids[index] for index in batch]) for batch in batches])
        return vectors[numpy.argsort(numpy.concatenate(batches))]

    return embed


def sentence_transformers_embedder(folder: Path, variant: str) -> Embed:
    from sentence_transformers import SentenceTransformer

    embed: Embed = SentenceTransformer(MODEL, device="cpu", local_files_only=True).encode
    return embed


def sinnet_trainer(folder: Path) -> Train:
    """Its batches are in the order of the texts, since nothing is padded."""
    import numpy

    import sinnet
    from sinnet.api import Adam, Softmax, chain

    pretrained: Any = sinnet.load(MODEL)
    head = Softmax(LABEL_COUNT, pretrained.width).initialize()
    model = chain(pretrained.to_model(), head)
    optimizer = Adam(LEARN_RATE, L2=WEIGHT_DECAY, grad_clip=0.0, use_averages=False)

    def train(texts: list[str]) -> None:
        for start in range(0, len(texts), BATCH_SIZE):
            batch = texts[start : start + BATCH_SIZE]
            guesses, backprop = model.begin_update(pretrained.to_input(batch))
            truths = numpy.eye(LABEL_COUNT, dtype=numpy.float32)[: len(batch)]
            backprop((guesses - truths) / len(batch))
            model.finish_update(optimizer)

    return train


def pytorch_trainer(folder: Path) -> Train:
    import torch
    from transformers import AutoModel

    tokenizer = peer_tokenizer(folder)
    encoder = AutoModel.from_pretrained(MODEL, add_pooling_layer=False, local_files_only=True).train()
    head = torch.nn.Linear(encoder.config.hidden_size, LABEL_COUNT)
    weights = [*encoder.parameters(), *head.parameters()]
    optimizer = torch.optim.AdamW(weights, lr=LEARN_RATE, weight_decay=WEIGHT_DECAY, fused=True)

    def train(texts: list[str]) -> None:
        all_ids = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        for batch in batches_by_length([len(text) for text in all_ids], BATCH_SIZE):
            ids, mask = map(torch.from_numpy, pad([all_ids[index] for index in batch]))
            subwords = encoder(input_ids=ids, attention_mask=mask).last_hidden_state
            vectors = torch.nn.functional.normalize((subwords * mask[:, :, None]).sum(dim=1))
            torch.nn.functional.cross_entropy(head(vectors), torch.arange(len(batch))).backward()
            optimizer.step()
            optimizer.zero_grad()

    return train


EMBEDDERS = {
    "sinnet": sinnet_embedder,
    "onnxruntime": onnx_runtime_embedder,
    "sentence-transformers": sentence_transformers_embedder,
}
TRAINERS = {"sinnet": sinnet_trainer, "pytorch": pytorch_trainer}


def time_embedding(embed: Embed, work: str, texts: list[str], warm_up: list[str], output: Path) -> float:
    import numpy

    embed(warm_up)
    start = time.perf_counter()
    vectors = embed(texts) if work == "list" else [embed([text])[0] for text in texts]
    seconds = time.perf_counter() - start
    numpy.save(output, vectors)
    return seconds


def main() -> None:
    os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")
    library, work, folder_name, texts_name, variant = sys.argv[1:]
    folder = Path(folder_name)
    texts = read_texts(folder / texts_name)
    warm_up = read_texts(folder / "sample")[: 2 * BATCH_SIZE]
    if work == "start":
        EMBEDDERS[library](folder, variant)(texts[:1])
        print(time.time())
    elif work == "train":
        train = TRAINERS[library](folder)
        train(warm_up)
        start = time.perf_counter()
        train(texts)
        print(time.perf_counter() - start)
    else:
        embed = EMBEDDERS[library](folder, variant)
        print(time_embedding(embed, work, texts, warm_up, folder / f"{library}-{variant}.npy"))


if __name__ == "__main__":
    main()
