//! Which built-in layer a node is. A name cannot say, since users may change it or reuse it.

use sinnet_ops::{Activation, Reduction};

/// What a built-in layer's forward function does. Lowering and fused training go by it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Affine(Option<Activation>),
    ClippedAffine,
    Maxout,
    Softmax,
    MultiSoftmax,
    Activation(Activation),
    RowSoftmax,
    LayerNorm,
    Cauchy,
    Dropout,
    Embed,
    HashEmbed,
    Remap,
    GetItem,
    SparseLinear,
    Window,
    Reduce(Reduction),
    Attention,
    Lstm,
    /// From one way to store sequences to another.
    Convert(Storage, Storage),
    JoinList,
    Noop,
    Chain,
    Concatenate,
    Bidirectional,
    Add,
    Tuple,
    Residual,
    MapList,
    Siamese,
    Uniqued,
    /// It computes what its only child does.
    Wrapper,
    WithArray {
        as_matrix: bool,
    },
    WithReshape,
    WithFlatten,
    WithGetItem,
    WithSequences(Storage),
}

/// How a batch of sequences is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Storage {
    List,
    Ragged,
    Padded,
}
