"""Seeding every random generator that a layer may draw from, without importing any framework."""

import contextlib
import importlib
import importlib.abc
import random
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy

from ._frameworks import on_gpu


def _seed_torch(torch: Any, seed: int) -> None:
    torch.manual_seed(seed % 2**64)


def _seed_mxnet(mxnet: Any, seed: int) -> None:
    mxnet.random.seed(seed % 2**32)


def _seed_cupy(cupy: Any, seed: int) -> None:
    """This seeds the current GPU's generator, if there is a GPU and cuRAND, which Sinnet does not need."""
    with contextlib.suppress(ImportError, cupy.cuda.runtime.CUDARuntimeError):
        cupy.random.seed(seed % 2**32)


_SEEDERS: dict[str, Callable[[Any, int], None]] = {
    "torch": _seed_torch,
    "mxnet": _seed_mxnet,
    "cupy": _seed_cupy,
}


class _SeedOnImport(importlib.abc.MetaPathFinder):
    """Holds the seed of each framework that is not imported yet, and applies it at the end of its import."""

    def __init__(self) -> None:
        self.seeds: dict[str, int] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in self.seeds:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(fullname, path, target)
            if spec is not None:
                if spec.loader is not None:
                    self._seed_after_loading(spec.loader)
                return spec
        return None

    def _seed_after_loading(self, loader: Any) -> None:
        execute = loader.exec_module

        def execute_and_seed(module: ModuleType) -> None:
            loader.exec_module = execute
            execute(module)
            name = module.__name__
            if name in self.seeds:
                _SEEDERS[name](module, self.seeds.pop(name))

        loader.exec_module = execute_and_seed


_ON_IMPORT = _SeedOnImport()


def _seed_framework(name: str, seed: int) -> None:
    if sys.modules.get(name) is not None:
        # Another thread may be halfway through importing it. Importing it again waits for that.
        _SEEDERS[name](importlib.import_module(name), seed)
        return
    _ON_IMPORT.seeds[name] = seed
    if _ON_IMPORT not in sys.meta_path:
        sys.meta_path.insert(0, _ON_IMPORT)


def fix_random_seed(seed: int = 0) -> None:
    """Seed Python, numpy, PyTorch, MXNet and CuPy. Sinnet draws from numpy.

    A framework that is not imported yet is seeded when it is.
    """
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    for name in _SEEDERS:
        _seed_framework(name, seed)


def _seed_host_generators(seed: int, skip: Collection[str] = ()) -> None:
    """Seed the generators that run on the CPU. `seed` is 64 bits from one of the engine's streams."""
    if "random" not in skip:
        random.seed(seed)
    if "numpy" not in skip:
        # numpy takes a seed in words of 32 bits.
        numpy.random.seed(divmod(seed, 2**32))
    for name in ["torch", "mxnet"]:
        if name not in skip:
            _seed_framework(name, seed)


def seed_layer(seed: int, gpu_id: int | None = None) -> None:
    """Seed every generator before the engine calls a layer, which is on the CPU or on one GPU."""
    _seed_host_generators(seed)
    if gpu_id is not None:
        with on_gpu(gpu_id):
            _seed_framework("cupy", seed)


# The generators that the command's `--code` files have seeded while they ran.
_seeded_by_user: set[str] = set()
# Any number that no user would choose.
_SEED_OF_CODE_FILES = 0x5EED_C0DE_F11E


def seed_before_building(seed: int) -> None:
    """Seed the generators before the engine calls a config's function, which may draw random weights."""
    _seed_host_generators(seed, skip=_seeded_by_user)


def snapshot_generators() -> Callable[[], None]:
    """A function that restores the present state of `random`, and of numpy and PyTorch on the CPU."""
    python_state = random.getstate()
    numpy_state = numpy.random.get_state()
    torch = sys.modules.get("torch")
    torch_state = None if torch is None else torch.get_rng_state()
    waiting_seeds = dict(_ON_IMPORT.seeds)

    def restore() -> None:
        random.setstate(python_state)
        numpy.random.set_state(numpy_state)
        if torch is not None:
            torch.set_rng_state(torch_state)
        _ON_IMPORT.seeds = waiting_seeds

    return restore


@contextlib.contextmanager
def _noting_seeds(generator: Any, name: str) -> Iterator[None]:
    """Watches calls of `generator.seed`. Its state cannot tell, since drawing a number changes that too."""
    set_seed = generator.seed

    def note_and_set_seed(*args: Any, **kwargs: Any) -> None:
        _seeded_by_user.add(name)
        set_seed(*args, **kwargs)

    generator.seed = note_and_set_seed
    try:
        yield
    finally:
        generator.seed = set_seed


@contextlib.contextmanager
def running_code_files() -> Iterator[None]:
    """Around the command's `--code` files, which run before a config's seed is known.

    A file may set a seed to build the same random constants in training and in prediction, so that seed
    stays in force while the model is built.
    """
    _seed_host_generators(_SEED_OF_CODE_FILES)
    with _noting_seeds(random, "random"), _noting_seeds(numpy.random, "numpy"):
        yield
    torch = sys.modules.get("torch")
    if torch is not None and torch.initial_seed() != _SEED_OF_CODE_FILES:
        _seeded_by_user.add("torch")
