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
LEAST_PASSES = 1183
EXCEPTIONS = tomllib.loads((SUITE / "exceptions.toml").read_text())


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thinc")
    source = Path(importlib.util.find_spec("thinc").origin).parent / "tests"
    shutil.copytree(source, folder / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    for file in folder.rglob("*.py"):
        file.write_text(re.sub(r"\bthinc\b", "sinnet", file.read_text(encoding="utf-8")), encoding="utf-8")
    path = os.pathsep.join([str(SUITE), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"OUTCOMES": str(folder / "outcomes.json"), "PYTHONPATH": path}
    options = ["-p", "plugin", "-q", "--tb=short", "--continue-on-collection-errors", "--rootdir=tests"]
    subprocess.run([sys.executable, "-m", "pytest", *options, "tests"], cwd=folder, env=environment)
    found = json.loads((folder / "outcomes.json").read_text())
    unstable = [test for test in found if any(matches(test, pattern) for pattern in listed("unstable"))]
    return found | dict.fromkeys(unstable, "unstable")


def listed(outcome):
    return [pattern for group in EXCEPTIONS[outcome] for pattern in group["tests"]]


def matches(test, pattern):
    # Square brackets are part of tests' names.
    return fnmatch.fnmatchcase(test, pattern.replace("[", "[[]"))


def test_every_test_passes_or_is_listed_with_its_outcome(outcomes):
    surprises = {}
    for test, outcome in outcomes.items():
        expected = [kind for kind in EXCEPTIONS if any(matches(test, pattern) for pattern in listed(kind))]
        if [outcome] != (expected or ["passed"]):
            surprises[test] = outcome
    assert surprises == {}


def test_every_listed_test_exists(outcomes):
    patterns = [pattern for outcome in EXCEPTIONS for pattern in listed(outcome)]
    assert [pattern for pattern in patterns if not any(matches(test, pattern) for test in outcomes)] == []


def test_enough_pass(outcomes):
    assert list(outcomes.values()).count("passed") >= LEAST_PASSES


def test_the_core_files_have_no_failure(outcomes):
    core = ("model/test_model.py", "test_serialize.py", "layers/test_linear.py")
    assert {outcome for test, outcome in outcomes.items() if test.startswith(core)} == {"passed", "skipped"}
