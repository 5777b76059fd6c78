//! The names of the passes: the kinds of change that are not pattern rules.

#[derive(Clone, Copy)]
pub(super) enum Pass {
    InlineFunctions,
    StoreConstants,
    MergeEqualWeights,
    FoldConstants,
    TakeConstantBranch,
    RemoveIdentity,
    MergeEqualNodes,
    RemoveUnused,
    SlicesToSplit,
    InferShapes,
}

impl Pass {
    pub(super) const ALL: [Self; 10] = [
        Self::InlineFunctions,
        Self::StoreConstants,
        Self::MergeEqualWeights,
        Self::FoldConstants,
        Self::TakeConstantBranch,
        Self::RemoveIdentity,
        Self::MergeEqualNodes,
        Self::RemoveUnused,
        Self::SlicesToSplit,
        Self::InferShapes,
    ];

    /// The name that reports show, and by which a user skips it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::InlineFunctions => "inline_functions",
            Self::StoreConstants => "store_constants",
            Self::MergeEqualWeights => "merge_equal_weights",
            Self::FoldConstants => "fold_constants",
            Self::TakeConstantBranch => "take_constant_branch",
            Self::RemoveIdentity => "remove_identity",
            Self::MergeEqualNodes => "merge_equal_nodes",
            Self::RemoveUnused => "remove_unused",
            Self::SlicesToSplit => "slices_to_split",
            Self::InferShapes => "infer_shapes",
        }
    }
}
