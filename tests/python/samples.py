"""Trees and calls that cover the layers and operations. A tree is built from an `api` module."""

import numpy
from helpers import floats
from numpy.testing import assert_allclose

ROWS = floats(5, 4)
LIST = [floats(3, 4), floats(1, 4), floats(2, 4)]
IDS = numpy.array([[3, 1], [5, 0], [3, 1]], dtype="uint64")
DENSE = "Linear Relu Mish Gelu Swish Dish HardSwish HardSwishMobilenet"
DENSE += " HardSigmoid HardTanh ReluK ClippedLinear Maxout Sigmoid Softmax"
TREES = {
    "dense": (
        lambda a: a.concatenate(
            *(getattr(a, name)(3, init_W=a.glorot_uniform_init) for name in DENSE.split())
        ),
        ROWS,
    ),
    "options": (
        lambda a: a.chain(
            a.Maxout(4, normalize=True, dropout=0.2), a.Softmax_v2(3, temperature=2.0), a.MultiSoftmax((1, 2))
        ),
        ROWS,
    ),
    "activations": (
        lambda a: a.chain(
            a.add(a.Linear(4), a.Linear(4)), a.Logistic(), a.sigmoid_activation(), a.softmax_activation()
        ),
        ROWS,
    ),
    "cnn": (
        lambda a: a.with_array(a.clone(a.residual(a.chain(a.expand_window(1), a.Maxout(4, 12))), 2), pad=2),
        LIST,
    ),
    "lstm": (
        lambda a: a.chain(a.list2padded(), a.LSTM(4, bi=True), a.bidirectional(a.LSTM(2)), a.padded2list()),
        LIST,
    ),
    "pooling": (
        lambda a: a.chain(
            a.list2ragged(),
            a.ParametricAttention(),
            a.ParametricAttention_v2(key_transform=a.Gelu(4)),
            a.concatenate(a.reduce_sum(), a.reduce_mean(), a.reduce_max(), a.reduce_first(), a.reduce_last()),
        ),
        LIST,
    ),
    "adapters": (
        lambda a: a.chain(
            a.with_padded(a.with_array2d(a.Linear(4))),
            a.with_ragged(a.with_list(a.map_list(a.Linear(2)))),
            a.list2ragged(),
            a.ragged2list(),
            a.list2array(),
        ),
        LIST,
    ),
    "reshape": (lambda a: a.with_cpu(a.with_reshape(a.Linear(2, 4)), a.get_current_ops()), floats(2, 3, 4)),
    "pairs": (
        lambda a: a.chain(
            a.tuplify(a.Linear(3), a.Linear(3)),
            a.with_getitem(0, a.noop()),
            a.siamese(a.Linear(2, 3), a.CauchySimilarity(2)),
        ),
        ROWS,
    ),
    "ids": (
        lambda a: a.concatenate(
            a.uniqued(a.HashEmbed(3, 9, column=0)),
            a.Embed(2, 2, column=1),
            a.chain(a.premap_ids({3: 1}, column=0), a.Embed(2, 2, column=0)),
        ),
        IDS.astype("int64"),
    ),
    "words": (
        lambda a: a.with_flatten(a.chain(a.remap_ids_v2({"a": 1}), a.Embed(2, 2, column=0))),
        [["a", "b"], ["a"]],
    ),
    "strings": (
        lambda a: a.chain(a.strings2arrays(), a.with_array(a.HashEmbed(2, 9, column=0))),
        [["a", "b"], ["c"]],
    ),
    "sparse": (
        lambda a: a.concatenate(a.SparseLinear(2, 64), a.SparseLinear_v2(2, 64)),
        (IDS[:, 0].copy(), ROWS[0, :3], numpy.array([2, 1], "i")),
    ),
}
# Trees of layers that Thinc does not have.
OWN_TREES = {
    "encoder": (
        lambda a: a.chain(
            a.list2ragged(),
            a.TransformerEmbed(4, 6, 3),
            a.TransformerEncoder(4, 2, 2, epsilon=0.01, position_buckets=8),
            a.MultiHeadAttention(4, 1),
            a.reduce_mean(),
            a.LayerNormWithEpsilon(epsilon=0.5),
        ),
        [numpy.array([[5, 0, 0], [1, 1, 0], [2, 2, 1]]), numpy.array([[3, 0, 0], [1, 1, 1]])],
    ),
}


LENGTHS = numpy.array([2, 3], "i")
OPERATIONS = {
    "affine": (ROWS, floats(2, 4), floats(2)),
    "backprop_softmax": (ROWS, ROWS[::-1]),
    "backprop_softmax_sequences": (ROWS, abs(ROWS), LENGTHS),
    "dsigmoid": (ROWS,),
    "dtanh": (ROWS,),
    "erf": (ROWS,),
    "flatten": (LIST, None, 2),
    "hash": (IDS[:, 0].copy(), 7),
    "insert_into": ((4, 5, 4), LIST),
    "list2padded": (LIST,),
    "logloss": (ROWS > 0, abs(ROWS) / 10),
    "lstm_forward_inference": (floats(64), floats(1, 1, 2), floats(1, 1, 2), ROWS, numpy.ones(5, "i")),
    "ngrams": (2, IDS[:, 0].copy()),
    "pad": (LIST, 4),
    "position_encode": (3, 4),
    "reduce_first": (ROWS, LENGTHS),
    "reduce_last": (ROWS, LENGTHS),
    "sechsq": (ROWS,),
    "softmax_sequences": (ROWS, LENGTHS),
    "unflatten": (floats(8, 2), LENGTHS, 1),
    "unpad": (floats(2, 4, 3), [1, 4]),
}


def leaves(data):
    if hasattr(data, "lengths"):
        return [data.data, data.lengths]
    return [leaf for item in data for leaf in leaves(item)] if isinstance(data, list | tuple) else [data]


def assert_alike(ours, theirs):
    assert type(ours).__name__ == type(theirs).__name__
    for left, right in zip(leaves(ours), leaves(theirs), strict=True):
        assert left.shape == right.shape
        assert_allclose(left, right, atol=2e-5, rtol=1e-5)
