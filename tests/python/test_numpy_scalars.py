"""Thinc saves sizes and settings as they were given, and programs often compute them with numpy."""

import numpy
import pytest
import thinc.api

from sinnet.api import HashEmbed, Linear, expand_window


@pytest.mark.parametrize("integer", [numpy.int64, numpy.int32, numpy.uint8, numpy.int16])
def test_dims_that_are_numpys_integers_load(integer):
    theirs = thinc.api.Linear(integer(2), 3).initialize()
    ours = Linear().from_bytes(theirs.to_bytes())
    assert ours.get_dim("nO") == 2
    assert ours.get_dim("nI") == 3
    assert (ours.get_param("W") == theirs.get_param("W")).all()


def test_settings_that_are_numpys_scalars_load():
    ids = numpy.arange(12, dtype="uint64").reshape(6, 2)
    theirs = thinc.api.HashEmbed(3, 20, seed=numpy.int64(7), column=numpy.int32(1)).initialize()
    ours = HashEmbed(3, 20, column=1).from_bytes(theirs.to_bytes())
    numpy.testing.assert_allclose(ours.predict(ids), theirs.predict(ids), atol=1e-6)

    rows = ids.astype("float32")
    theirs = thinc.api.expand_window(numpy.int64(2))
    assert (expand_window().from_bytes(theirs.to_bytes()).predict(rows) == theirs.predict(rows)).all()
