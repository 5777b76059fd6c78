"""Thinc saves sizes and settings as they were given, and programs often compute them with numpy."""

import numpy
import pytest
import thinc.api

from sinnet.api import Linear


@pytest.mark.parametrize("integer", [numpy.int64, numpy.int32, numpy.uint8, numpy.int16])
def test_dims_that_are_numpys_integers_load(integer):
    theirs = thinc.api.Linear(integer(2), 3).initialize()
    ours = Linear().from_bytes(theirs.to_bytes())
    assert (ours.get_dim("nO"), ours.get_dim("nI")) == (2, 3)
    assert (ours.get_param("W") == theirs.get_param("W")).all()
