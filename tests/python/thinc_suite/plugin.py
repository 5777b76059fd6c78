"""Loaded by the pytest that runs Thinc's tests against Sinnet. It records each test's outcome."""

import json
import os
import sys
import types

from hypothesis import Phase, settings

from sinnet.api import enable_mxnet, fix_random_seed

enable_mxnet()

# Thinc's private module of CuPy kernels, which one test file imports and only GPU tests use.
kernels = types.ModuleType("sinnet.backends._custom_kernels")
kernels.KERNELS = kernels.KERNELS_LIST = kernels.compile_mmh = None
sys.modules[kernels.__name__] = kernels

# Thinc's profile inherits from this one. Only a test's outcome counts here, so Hypothesis need not
# shrink and explain the examples of the tests that are known to fail.
settings.register_profile(
    "seeded", derandomize=True, database=None, phases=[Phase.explicit, Phase.generate, Phase.target]
)
settings.load_profile("seeded")

outcomes = {}


def pytest_runtest_setup():
    fix_random_seed(0)


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        outcomes[report.nodeid] = report.outcome


def pytest_collectreport(report):
    if not report.passed:
        outcomes[report.nodeid] = report.outcome


def pytest_sessionfinish():
    with open(os.environ["OUTCOMES"], "w") as file:
        json.dump(outcomes, file)
