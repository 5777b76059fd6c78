"""The reference tagger in eager PyTorch, as a peer of the GPU benchmark.

It gets flat batches whose table rows are hashed beforehand, and uses the fused Adam.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from thinc_tagger import Tagger
from torch.nn import functional


class TorchTagger:
    def __init__(self, tagger: Tagger, device: str) -> None:
        self.tagger = tagger
        self.device = device
        self.depth = tagger.config["network"]["depth"]
        self.dropout = tagger.config["network"]["dropout"]
        self.tables = [node for node in tagger.model.walk() if node.name == "hashembed"]
        self.adopt(tagger.model)

    def adopt(self, model: Any) -> None:
        """Take the weights of a Thinc model, in the order in which `logits` uses them."""
        arrays = [node.get_param(name) for node in model.walk(order="dfs_pre") for name in node.param_names]
        self.params = [torch.tensor(array, device=self.device, requires_grad=True) for array in arrays]
        self.averages = [param.detach().clone() for param in self.params]
        rate = self.tagger.config["training"]["optimizer"]["learn_rate"]
        self.optimizer = torch.optim.Adam(self.params, lr=rate, fused=True)
        self.steps = 0

    def prepare(self, ids: NDArray[np.uint64], classes: list[int]) -> Any:
        """A row for each word: four rows of each table, and then its class."""
        keys = [
            table.ops.hash(ids[:, column].copy(), table.attrs["seed"]) % table.get_dim("nV")  # type: ignore[arg-type]
            for column, table in enumerate(self.tables)
        ]
        return np.column_stack([*keys, classes]).astype(np.int64)

    def reset(self, sample: list[Any]) -> None:
        ids = [np.zeros((2, len(self.tables)), np.uint64)]
        self.adopt(self.tagger.build().initialize(X=ids, Y=self.tagger.model.predict(ids)))

    def logits(self, batch: list[Any], params: list[Any], is_train: bool) -> tuple[Any, Any]:
        """The logits and the classes of all words, after a single copy to the device."""
        # Each window reads one row further, so sentences are kept `depth` rows of zeros apart.
        padding_before = np.repeat(np.arange(1, len(batch) + 1) * self.depth, [len(rows) for rows in batch])
        places = np.arange(len(padding_before)) + padding_before
        padded_length = int(places[-1]) + 1 + self.depth
        packed = np.column_stack([np.concatenate(batch), places])
        rows = torch.from_numpy(packed).to(self.device, non_blocking=True)
        classes = rows[:, -2]
        device_places = rows[:, -1]
        weights = iter(params)

        def maxout_and_norm(x: Any) -> Any:
            w, b, gain, bias = (next(weights) for _ in range(4))
            best = functional.linear(x, w.flatten(0, 1), b.flatten()).unflatten(1, b.shape).max(dim=2).values
            normal = functional.layer_norm(best, gain.shape, gain, bias, eps=1e-8)
            return functional.dropout(normal, self.dropout, is_train)

        vectors = [
            functional.embedding_bag(rows[:, 4 * column : 4 * column + 4], next(weights), mode="sum")
            for column in range(len(self.tables))
        ]
        x = torch.cat(vectors, dim=1)
        # As in Thinc, the embeddings' dropout has one mask for all words.
        column_mask = functional.dropout(x.new_ones(x.shape[1]), self.dropout, is_train)
        x = maxout_and_norm(x * column_mask)
        x = x.new_zeros(padded_length, x.shape[1]).index_copy(0, device_places, x)
        for _ in range(self.depth):
            padded = functional.pad(x, (0, 0, 1, 1))
            x = x + maxout_and_norm(torch.cat([padded[:-2], x, padded[2:]], dim=1))
        words = x.index_select(0, device_places)
        return functional.linear(words, next(weights), next(weights)), classes

    def update(self, batch: list[Any]) -> None:
        logits, classes = self.logits(batch, self.params, is_train=True)
        loss = functional.cross_entropy(logits, classes, reduction="sum") / len(batch)
        loss.backward()
        self.steps += 1
        with torch.no_grad():
            # Each tensor's gradient is clipped to norm 1 on its own, as in Thinc.
            gradients = [param.grad for param in self.params]
            norms = torch._foreach_norm(gradients)
            torch._foreach_clamp_min_(norms, 1.0)
            torch._foreach_div_(gradients, norms)
            self.optimizer.step()
            decay = (1 + self.steps) / (10 + self.steps)
            torch._foreach_lerp_(self.averages, self.params, 1 - decay)
        self.optimizer.zero_grad()

    def wait(self) -> None:
        torch.cuda.synchronize()

    def predict(self, batch: list[Any]) -> NDArray[np.float32]:
        logits, _ = self.logits(batch, self.averages, is_train=False)
        return np.asarray(logits.softmax(dim=1).cpu())
