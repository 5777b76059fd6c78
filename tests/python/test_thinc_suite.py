"""Thinc's own tests, taken from its installed wheel with only the package's name changed."""

import fnmatch
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib

SUITE = Path(__file__).parent / "thinc_suite"
MIN_PASSES = 1183
EXCEPTIONS = tomllib.loads((SUITE / "exceptions.toml").read_text())


def copy_thincs_tests(target):
    source = Path(importlib.util.find_spec("thinc").origin).parent / "tests"
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    for file in target.rglob("*.py"):
        text = file.read_text(encoding="utf-8")
        file.write_text(re.sub(r"\bthinc\b", "sinnet", text), encoding="utf-8")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """How each of Thinc's tests ends, by its name. They run in a pytest of their own, with `plugin.py`."""
    folder = tmp_path_factory.mktemp("thinc")
    copy_thincs_tests(folder / "tests")
    outcomes_file = folder / "outcomes.json"
    python_path = os.pathsep.join([str(SUITE), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"OUTCOMES": str(outcomes_file), "PYTHONPATH": python_path}
    options = ["-p", "plugin", "-q", "--tb=short", "--continue-on-collection-errors", "--rootdir=tests"]
    subprocess.run([sys.executable, "-m", "pytest", *options, "tests"], cwd=folder, env=environment)

    found = json.loads(outcomes_file.read_text())
    for test in found:
        if is_listed(test, "unstable"):
            found[test] = "unstable"
    return found


def listed(outcome):
    """The patterns of the tests that `exceptions.toml` expects to have this outcome."""
    return [pattern for group in EXCEPTIONS[outcome] for pattern in group["tests"]]


def matches(test, pattern):
    # Square brackets are part of tests' names.
    return fnmatch.fnmatchcase(test, pattern.replace("[", "[[]"))


def is_listed(test, outcome):
    return any(matches(test, pattern) for pattern in listed(outcome))


def test_every_test_passes_or_is_listed_with_its_outcome(outcomes):
    surprises = {}
    for test, outcome in outcomes.items():
        expected = [kind for kind in EXCEPTIONS if is_listed(test, kind)]
        if [outcome] != (expected or ["passed"]):
            surprises[test] = outcome
    assert surprises == {}


def test_every_listed_test_exists(outcomes):
    patterns = [pattern for outcome in EXCEPTIONS for pattern in listed(outcome)]
    assert [pattern for pattern in patterns if not any(matches(test, pattern) for test in outcomes)] == []


def test_enough_pass(outcomes):
    assert list(outcomes.values()).count("passed") >= MIN_PASSES


def test_the_core_files_have_no_failure(outcomes):
    core = ("model/test_model.py", "test_serialize.py", "layers/test_linear.py")
    assert {outcome for test, outcome in outcomes.items() if test.startswith(core)} == {"passed", "skipped"}
