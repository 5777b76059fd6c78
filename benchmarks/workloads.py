"""The models and batches of the benchmark of compiled plans, for Sinnet's `api` or Thinc's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from treebank import FEATURES, parse_conllu, word_ids

TABLE_ROWS = [5000, 1000, 2500, 2500]


def tagger(api: Any, width: int, depth: int) -> Any:
    tables = [
        api.HashEmbed(width, rows, column=column, seed=8 + column, dropout=0.1)
        for column, rows in enumerate(TABLE_ROWS)
    ]
    embed = api.chain(api.concatenate(*tables), api.Maxout(width, 4 * width, normalize=True, dropout=0.1))
    block = api.residual(
        api.chain(api.expand_window(1), api.Maxout(width, 3 * width, normalize=True, dropout=0.1))
    )
    # With its default weights of zero every output would be 1/17, so agreement would show nothing.
    output = api.Softmax(17, width, init_W=api.glorot_uniform_init)
    return api.chain(
        api.with_array(embed), api.with_array(api.clone(block, depth), pad=depth), api.with_array(output)
    )


def dense(api: Any, width: int) -> Any:
    output = api.Softmax(10, width, init_W=api.glorot_uniform_init)
    return api.chain(api.Relu(width, 784), api.Relu(width, width), output)


def bilstm(api: Any) -> Any:
    return api.with_padded(api.LSTM(300, 300, bi=True, depth=2))


def read_ids(file: Path) -> list[Any]:
    return [word_ids(sentence, list(FEATURES)) for sentence in parse_conllu(file.read_text(encoding="utf-8"))]


def read_vectors(file: Path) -> list[Any]:
    random = np.random.default_rng(0)
    return [random.standard_normal((len(ids), 300), "f") for ids in read_ids(file)]


def random_rows(_: Path) -> Any:
    return np.random.default_rng(0).standard_normal((25_600, 784), "f")


@dataclass
class Workload:
    # Makes the model from `sinnet.api` or `thinc.api`.
    build: Callable[[Any], Any]
    # Makes the examples from a CoNLL-U file.
    read: Callable[[Path], Any]
    # Set for the taggers, which are also exported from PyTorch.
    tagger_depth: int | None = None
    # Such a tagger is trained first, and is also timed as a quantized plan.
    is_quantized: bool = False


WORKLOADS = {
    "tagger": Workload(partial(tagger, width=96, depth=4), read_ids, tagger_depth=4, is_quantized=True),
    "tagger 128": Workload(partial(tagger, width=128, depth=4), read_ids, tagger_depth=4, is_quantized=True),
    "wide tagger": Workload(partial(tagger, width=256, depth=8), read_ids, tagger_depth=8),
    "dense": Workload(partial(dense, width=128), random_rows),
    "dense 256": Workload(partial(dense, width=256), random_rows),
    "BiLSTM": Workload(bilstm, read_vectors),
}


def in_batches(examples: Any, size: int) -> list[Any]:
    return [examples[start : start + size] for start in range(0, len(examples), size)]


def joined(batch: Any) -> Any:
    """All rows of a batch as one array."""
    return np.concatenate(batch) if isinstance(batch, list) else batch
