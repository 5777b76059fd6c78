"""Putting a PyTorch module into training or evaluation mode for the length of a call.

The mode is a flag on each of the module's parts, which every thread sees. So calls in one mode share a
module, and a call that needs the other mode waits for them.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any


class _Switch:
    """A module that is in one mode, for as long as some calls run."""

    def __init__(self, module: Any, is_train: bool) -> None:
        self.module = module
        self.is_train = is_train
        # Each part, by its id, with the mode to restore. Parents come first, as `train` also sets children.
        self.own_modes = {id(part): (part, part.training) for part in module.modules()}
        # The thread of each running call.
        self.threads: list[int] = []
        # Once a call waits, no other may join, or a stream of predictions would keep it waiting for ever.
        self.is_awaited = False

    def undo(self) -> None:
        for part, was_training in self.own_modes.values():
            if part.training != was_training:
                part.train(was_training)


class _Switches:
    """The switches of the whole process. They are kept together because modules may share parts."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._active: list[_Switch] = []

    def enter(self, module: Any, is_train: bool) -> _Switch:
        with self._changed:
            while (other := self._find_overlapping(module)) is not None:
                is_same_switch = other.module is module and other.is_train == is_train
                if is_same_switch and not other.is_awaited:
                    other.threads.append(threading.get_ident())
                    return other
                other.is_awaited = True
                self._changed.wait()
            switch = _Switch(module, is_train)
            module.train(is_train)
            switch.threads.append(threading.get_ident())
            self._active.append(switch)
            return switch

    def _find_overlapping(self, module: Any) -> _Switch | None:
        """A switch that covers any part of `module`. This thread's own are skipped, so calls can nest."""
        for switch in self._active:
            if threading.get_ident() in switch.threads:
                continue
            if any(id(part) in switch.own_modes for part in module.modules()):
                return switch
        return None

    def leave(self, switch: _Switch) -> None:
        with self._changed:
            switch.threads.remove(threading.get_ident())
            # A child process has forgotten the switches of its parent.
            if not switch.threads and switch in self._active:
                self._active.remove(switch)
                self._changed.notify_all()
                switch.undo()


_SWITCHES = _Switches()
if hasattr(os, "register_at_fork"):
    # The threads that a child would wait for do not exist in it.
    os.register_at_fork(after_in_child=_SWITCHES.reset)


@contextlib.contextmanager
def in_mode(module: Any, is_train: bool) -> Iterator[None]:
    """A block in which all of `module` is in one mode. Afterwards each part has its own mode back."""
    switch = _SWITCHES.enter(module, is_train)
    try:
        yield
    finally:
        _SWITCHES.leave(switch)
