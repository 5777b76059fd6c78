"""For `--code`: a layer that leaves each worker's last weights behind, and may kill a worker."""

import atexit
import itertools
import os
import signal
from pathlib import Path

import torch

from sinnet.api import Model, PyTorchWrapper, Relu, Softmax, chain, registry

RANK = os.environ.get("RANK", "alone")
FOLDER = Path(os.environ["WATCHED_FOLDER"])


def listening_addresses():
    """Where this process and its parent listen, in the kernel's notation."""
    files = [file for pid in (os.getpid(), os.getppid()) for file in Path(f"/proc/{pid}/fd").iterdir()]
    own = {os.readlink(file) for file in files if file.is_symlink()}
    rows = [
        line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()
    ]
    return [row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


@registry.layers("watched.v1")
def watched(dropout: float, fatal_step: int = 0):
    # Only the first worker's wrapped weights may count.
    torch.manual_seed(RANK == "1")
    model = chain(Relu(32, dropout=dropout), PyTorchWrapper(torch.nn.Linear(32, 32)), Softmax())
    steps = itertools.count(1)

    def forward(_, X, is_train):
        step = is_train and next(steps)
        if step == 1 and RANK == "0":
            (FOLDER / "addresses").write_text(" ".join(listening_addresses()))
        if step and step == fatal_step and RANK == "1" and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            os.kill(os.getpid(), signal.SIGKILL)
        return X, lambda dY: dY

    atexit.register(lambda: model.to_disk(FOLDER / f"last-{RANK}.bin"))
    return chain(Model("watch", forward), model)
