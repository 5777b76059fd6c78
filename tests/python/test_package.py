"""What the wheel holds, and the manual's examples."""

import inspect
import json
import re
from importlib.resources import files

import pytest
import tagger
from helpers import run_python

from sinnet import _native, _pipeline
from sinnet.api import Config, registry


def functions(holder, prefix=""):
    """The arguments of each public function and method."""
    found = {}
    for name, value in vars(holder).items():
        if isinstance(value, type) and value.__module__ == "sinnet._native":
            found |= functions(value, f"{name}.")
            continue
        if name.startswith("_"):
            continue
        function = getattr(holder, name)
        if not inspect.isroutine(function):
            continue
        # The stub's module also holds what it imports.
        is_imported = not prefix and not function.__module__.endswith("_native")
        if not is_imported:
            found[prefix + name] = list(inspect.signature(function).parameters)
    return found


def run_stub(name):
    stub = type(_native)(f"sinnet.{name}")
    stub.__package__ = "sinnet"
    exec("from __future__ import annotations\n" + (files("sinnet") / f"{name}.pyi").read_text(), vars(stub))
    return stub


def members(cls):
    """The arguments of each public method, and `None` for each property."""
    found = {}
    for base in cls.__mro__:
        found |= dict.fromkeys(inspect.get_annotations(base))
    for name in dir(cls):
        member = getattr(cls, name)
        if not name.startswith("_"):
            found[name] = list(inspect.signature(member).parameters) if callable(member) else None
    return found


@pytest.mark.parametrize("name", _pipeline.__all__)
def test_the_stub_describes_pipelines_and_documents(name):
    described = members(getattr(run_stub("_pipeline"), name))
    actual = members(getattr(_pipeline, name))
    assert described.keys() == actual.keys()
    # The overloads of `pipe` leave no signature behind.
    assert described | {"pipe": None} == actual | {"pipe": None}


def test_the_stub_describes_the_engine():
    stub = run_stub("_native")
    assert functions(stub) == functions(_native)
    assert len(functions(stub)) > 80
    assert (files("sinnet") / "py.typed").is_file()


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/pipelines.md",
        "docs/python.md",
        "docs/frameworks.md",
        "docs/onnx.md",
        "docs/onnx-rules.md",
    ],
)
def test_the_python_in_a_page_runs(page, root, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (root / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    run_python("\n".join(blocks))


def test_the_example_tagger_is_that_of_the_config_and_learns(root, tmp_path, capsys):
    config = Config().from_disk(root / "examples/tagger.cfg")
    reference = registry.resolve({"model": config["model"]})["model"]
    sample = [tagger.encode([("word", "NOUN")])]
    model = tagger.build(3).initialize(sample)
    assert reference.can_from_bytes(model.to_bytes())
    words = [("the", "DET"), ("cat", "NOUN"), ("sleeps", "VERB")]
    sentence = "".join(f"{at}\t{word}\t_\t{tag}\n" for at, (word, tag) in enumerate(words, 1))
    file = tmp_path / "train.conllu"
    file.write_text("\n".join([sentence] * 200))
    tagger.main(file, file, "2")
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["dev_accuracy"] == 1
