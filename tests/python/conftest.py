from pathlib import Path

import numpy
import pytest

from sinnet.api import fix_random_seed

ROOT = Path(__file__).resolve().parents[2]


def pytest_collectstart():
    """Some files draw their data when they are imported, which is before any fixture runs."""
    fix_random_seed(0)


@pytest.fixture(autouse=True)
def seeded():
    fix_random_seed(0)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def digits():
    """Training pixels and labels, and held-out ones."""
    from digits import load_digits

    return load_digits()


@pytest.fixture
def X():
    return numpy.random.normal(size=(5, 3)).astype("f")
