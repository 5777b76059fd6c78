"""What the engine needs on Python's side while it runs a tree that it has built from a config."""

import contextlib
import enum
from collections.abc import Callable, Iterator
from contextvars import ContextVar, Token
from typing import Any

from ._seeds import snapshot_generators


class Purpose(enum.Enum):
    #: The process is the command's, so Python's random generators follow the config's seed.
    COMMAND = enum.auto()
    #: They follow it in `sinnet.train` too, but the program gets their state back afterwards.
    TRAINING = enum.auto()
    #: A `Predictor` leaves them alone.
    PREDICTION = enum.auto()


class Host:
    """Keeps the `Model`s of such a tree alive, since no other Python object holds them.

    The engine makes some of them late, for the copies in a plan. So every call must be inside the host.
    """

    def __init__(self, purpose: Purpose) -> None:
        self.purpose = purpose
        #: By the id of their layer.
        self.models: dict[int, Any] = {}
        #: Set once training has seeded the generators.
        self.restore_generators: Callable[[], None] | None = None

    def enter(self) -> "Token[Host | None]":
        """Become this thread's host, until `leave` gets the result."""
        return _CURRENT.set(self)

    def leave(self, token: "Token[Host | None]") -> None:
        _CURRENT.reset(token)


_CURRENT: ContextVar[Host | None] = ContextVar("host", default=None)


def current_host() -> Host | None:
    return _CURRENT.get()


@contextlib.contextmanager
def hosting(purpose: Purpose) -> Iterator[Host]:
    """A new host for a block."""
    host = Host(purpose)
    token = host.enter()
    try:
        yield host
    finally:
        host.leave(token)
        if host.restore_generators is not None:
            host.restore_generators()


def may_seed() -> bool:
    """Whether Python's generators may be seeded now. Ask just before, so that their state can be saved."""
    host = current_host()
    if host is None:
        return True
    if host.purpose is Purpose.TRAINING and host.restore_generators is None:
        host.restore_generators = snapshot_generators()
    return host.purpose is not Purpose.PREDICTION
