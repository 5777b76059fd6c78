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
    open_files = set()
    for pid in (os.getpid(), os.getppid()):
        links = list(Path(f"/proc/{pid}/fd").iterdir())
        open_files.update(os.readlink(link) for link in links if link.is_symlink())
    addresses = []
    for table in Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines():
            row = line.split()
            is_listening = row[3] == "0A"
            inode = row[9]
            if is_listening and f"socket:[{inode}]" in open_files:
                address, _port = row[1].split(":")
                addresses.append(address)
    return addresses


def watch_step(step, fatal_step):
    """Steps count from 1, so a `fatal_step` of 0 kills nothing."""
    if step == 1 and RANK == "0":
        (FOLDER / "addresses").write_text(" ".join(listening_addresses()))
    if step == fatal_step and RANK == "1" and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        os.kill(os.getpid(), signal.SIGKILL)


@registry.layers("watched.v1")
def watched(dropout: float, fatal_step: int = 0):
    # Only the first worker's wrapped weights may count.
    torch.manual_seed(RANK == "1")
    model = chain(Relu(32, dropout=dropout), PyTorchWrapper(torch.nn.Linear(32, 32)), Softmax())
    steps = itertools.count(1)

    def forward(_, X, is_train):
        if is_train:
            watch_step(next(steps), fatal_step)
        return X, lambda dY: dY

    atexit.register(lambda: model.to_disk(FOLDER / f"last-{RANK}.bin"))
    return chain(Model("watch", forward), model)
