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
        self.tagger, self.device = tagger, device
        self.pad, self.dropout = (tagger.config["network"][key] for key in ["depth", "dropout"])
        self.tables = [node for node in tagger.model.walk() if node.name == "hashembed"]
        self.adopt(tagger.model)

    def adopt(self, model: Any) -> None:
        """Take the weights of a Thinc model, in the order in which `logits` uses them."""
        arrays = [node.get_param(name) for node in model.walk(order="dfs_pre") for name in node.param_names]
        self.params = [torch.tensor(array, device=self.device, requires_grad=True) for array in arrays]
        self.averages = [param.detach().clone() for param in self.params]
        rate = self.tagger.config["training"]["optimizer"]["learn_rate"]
        self.optimizer, self.steps = torch.optim.Adam(self.params, lr=rate, fused=True), 0

    def prepare(self, ids: NDArray[np.uint64], classes: list[int]) -> Any:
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
        gaps = np.repeat(np.arange(1, len(batch) + 1) * self.pad, [len(rows) for rows in batch])
        places = np.arange(len(gaps)) + gaps
        packed = np.column_stack([np.concatenate(batch), places])
        rows = torch.from_numpy(packed).to(self.device, non_blocking=True)
        weights = iter(params)

        def mix(x: Any) -> Any:
            w, b, gain, bias = (next(weights) for _ in range(4))
            best = functional.linear(x, w.flatten(0, 1), b.flatten()).unflatten(1, b.shape).max(dim=2).values
            normal = functional.layer_norm(best, gain.shape, gain, bias, eps=1e-8)
            return functional.dropout(normal, self.dropout, is_train)

        vectors = [
            functional.embedding_bag(rows[:, 4 * column : 4 * column + 4], next(weights), mode="sum")
            for column in range(len(self.tables))
        ]
        x = torch.cat(vectors, dim=1)
        x = mix(x * functional.dropout(x.new_ones(x.shape[1]), self.dropout, is_train))
        x = x.new_zeros(int(places[-1]) + 1 + self.pad, x.shape[1]).index_copy(0, rows[:, -1], x)
        for _ in range(self.pad):
            padded = functional.pad(x, (0, 0, 1, 1))
            x = x + mix(torch.cat([padded[:-2], x, padded[2:]], dim=1))
        return functional.linear(x.index_select(0, rows[:, -1]), next(weights), next(weights)), rows[:, -2]

    def update(self, batch: list[Any]) -> None:
        logits, classes = self.logits(batch, self.params, is_train=True)
        (functional.cross_entropy(logits, classes, reduction="sum") / len(batch)).backward()
        self.steps += 1
        with torch.no_grad():
            # Each tensor's gradient is clipped to norm 1 on its own, as in Thinc.
            gradients = [param.grad for param in self.params]
            norms = torch._foreach_norm(gradients)
            torch._foreach_clamp_min_(norms, 1.0)
            torch._foreach_div_(gradients, norms)
            self.optimizer.step()
            torch._foreach_lerp_(self.averages, self.params, 1 - (1 + self.steps) / (10 + self.steps))
        self.optimizer.zero_grad()

    def wait(self) -> None:
        torch.cuda.synchronize()

    def predict(self, batch: list[Any]) -> NDArray[np.float32]:
        return np.asarray(self.logits(batch, self.averages, is_train=False)[0].softmax(dim=1).cpu())
