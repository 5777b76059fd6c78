//! Telling Sinnet's form of a layer from Thinc's, where Thinc's gives a wrong result.
//!
//! Stored weights depend on the form that they were trained with, so a layer has both, and its file
//! says which. The mark is a dim, because Thinc refuses a file that sets a dim which it does not know.
//! Thinc would ignore an unknown attr, and then compute the wrong form.

use super::{Attr, Node, Presence, State};
use crate::NodeDict;

/// The dim that Sinnet's form declares, and Thinc's does not.
pub(crate) const VERSION: &str = "sinnet_version";

/// Its value, wherever the two forms give different numbers.
pub(crate) const CORRECTED: usize = 2;

pub(crate) fn is_corrected(node: &Node) -> bool {
    node.has_dim(VERSION) != Presence::Unknown
}

/// Gives a layer the form that `saved` had, whichever it was built with.
pub(crate) fn adopt_saved_form(state: &mut State, saved: &NodeDict) {
    if saved.dims.iter().any(|(name, _)| name == VERSION) {
        state.dims.insert(VERSION.into(), None);
    } else {
        state.dims.shift_remove(VERSION);
    }
    // `SparseLinear` has Thinc's own mark. Files from before its second version lack it, and mean
    // true. In any other file, loading the attrs overwrites this.
    if let Some(is_v1) = state.attrs.get_mut("v1_indexing") {
        *is_v1 = Attr::Bool(true);
    }
}
