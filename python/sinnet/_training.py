"""`sinnet.train`: what the command's `train` does, for a program."""

import contextlib
import json
import os
import re
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy

from . import _native
from ._host import Purpose, hosting
from ._load import load
from ._registered import for_engine, registered_by_user
from ._state import kernels_of
from ._training_data import to_file
from .backends import get_current_ops

if TYPE_CHECKING:
    from spacy.tokens import DocBin

    from ._load import Loaded

_Path = str | os.PathLike[str]

# The engine's advice names the command's options.
_ADVICE_IN_PYTHON = {
    "pass --paths.train FILE": "pass train=, with a path or with the data",
    "pass --resume": "pass resume=True",
    "pass --overwrite": "pass overwrite=True",
    "or --overwrite": "or overwrite=True",
    "leave out --resume": "leave out resume=True",
    "with --tokenizer": "with tokenizer=",
    "--tokenizer applies": "tokenizer= applies",
}
_OVERRIDE_IN_ADVICE = re.compile(r"`--(\w+\.encoding) ([\w-]+)`")


def train(
    config: _Path | Mapping[str, Any],
    output: _Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    train: "_Path | Iterable[Any] | DocBin | None" = None,
    dev: "_Path | Iterable[Any] | DocBin | None" = None,
    start_from: _Path | None = None,
    tokenizer: _Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
) -> "Loaded":
    """Train a model on the current device, save it in the folder `output`, and return `load(output)`.

    `config` is a file, a `Config`, or the name of one that `sinnet init` writes, such as "text_classifier".
    `overrides` changes its settings, as in `{"training.max_epochs": 3}`. A spaCy config, "ner" and "parser"
    give a `Pipeline`, and the others a `Predictor`.

    `train`, `dev` and `start_from` set `paths.train`, `paths.dev` and `training.start_from`. Data is a path,
    a pandas frame, a list of dicts, a list of (text, label) pairs, or a list of the lines of a file.
    A pipeline also takes (text, {"entities": [...]}) pairs, documents, spaCy's examples, or a `DocBin`.
    `tokenizer` names a pipeline whose tokenizer it should have.

    Ctrl-C saves a checkpoint and raises `KeyboardInterrupt`. The same call with `resume` goes on from there,
    and with `overwrite` discards the unfinished run. Progress is printed if `verbose`.
    """
    folder = os.fsdecode(output)
    settings = _merge(overrides, {"paths.train": train, "paths.dev": dev, "training.start_from": start_from})
    train_data = _take_data(settings, "paths.train")
    dev_data = _take_data(settings, "paths.dev")
    engine_config = _read_config(config, settings)

    with hosting(Purpose.TRAINING), _advising_in_python():
        if tokenizer is not None:
            engine_config = engine_config.with_tokenizer(os.fsdecode(tokenizer))
        trainer = _native.Trainer(
            engine_config,
            for_engine(registered_by_user()),
            kernels_of(get_current_ops()),
            to_file(train_data, "<train>", engine_config),
            to_file(dev_data, "<dev>", engine_config),
        )
        with _stopping_on_ctrl_c(trainer):
            trainer.run(folder, resume, overwrite, _print_line if verbose else None)
    return load(folder)


# The config.


def _merge(overrides: Mapping[str, Any] | None, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The overrides, and those arguments that are given."""
    if overrides is not None and not isinstance(overrides, Mapping):
        raise TypeError(f"overrides must be a dict, got {type(overrides).__name__}: pass data as train=")
    settings = dict(overrides or {})
    for key, value in arguments.items():
        if value is None:
            continue
        if key in settings:
            raise ValueError(f"{key} is given twice: in the overrides, and as {key.rpartition('.')[2]}=")
        settings[key] = value
    return settings


def _read_config(config: _Path | Mapping[str, Any], settings: Mapping[str, Any]) -> _native.TrainingConfig:
    overrides = [(key, json.dumps(_plain(value, key))) for key, value in settings.items()]
    if isinstance(config, Mapping):
        from .config import Config

        parsed = config if isinstance(config, Config) else Config(dict(config))
        return _native.TrainingConfig.from_text(parsed.to_str(interpolate=False), "<config>", overrides)

    templates = _native.config_templates()
    if isinstance(config, str) and config in templates:
        return _native.TrainingConfig.from_text(templates[config], f"<{config}>", overrides)
    path = os.fsdecode(config)
    if not os.path.exists(path):
        raise FileNotFoundError(f"the config {path!r} is no file, and none of {', '.join(templates)}")
    return _native.TrainingConfig.from_file(path, overrides)


def _plain(value: Any, key: str) -> Any:
    """The value of the override `key`, in the types that JSON has."""
    if isinstance(value, numpy.generic | numpy.ndarray):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {_plain(name, key): _plain(item, key) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, key) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"override {key}: a config cannot hold a {type(value).__name__}")


def _take_data(settings: dict[str, Any], key: str) -> Any:
    """Remove the setting and return it, if it is data and not a path."""
    value = settings.get(key)
    if value is None or isinstance(value, str | os.PathLike):
        return None
    return settings.pop(key)


# The run.


def _print_line(line: str) -> None:
    # An output that is closed, or cannot encode a label, is no reason to lose a training run.
    with contextlib.suppress(OSError, ValueError):
        print(_in_python(line), flush=True)


def _in_python(message: str) -> str:
    """The engine's message, with `train`'s arguments in place of the command's options."""
    for option, argument in _ADVICE_IN_PYTHON.items():
        message = message.replace(option, argument)
    return _OVERRIDE_IN_ADVICE.sub(r'overrides={"\1": "\2"}', message)


@contextlib.contextmanager
def _advising_in_python() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = _in_python(str(error))
        if message != str(error):
            error.args = (message,)
        raise


@contextlib.contextmanager
def _stopping_on_ctrl_c(trainer: _native.Trainer) -> Iterator[None]:
    """In the block, Ctrl-C lets the batch end and the trainer save. A second one does not wait for that."""
    previous = signal.getsignal(signal.SIGINT)
    # Only the main thread gets signals, and a program may have chosen to ignore this one.
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    is_interrupted = False

    def ask_to_stop(number: int, frame: FrameType | None) -> None:
        nonlocal is_interrupted
        if is_interrupted:
            raise KeyboardInterrupt
        is_interrupted = True
        trainer.stop()

    signal.signal(signal.SIGINT, ask_to_stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if is_interrupted:
        raise KeyboardInterrupt
