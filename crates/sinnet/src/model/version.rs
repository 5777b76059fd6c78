//! Telling Sinnet's form of a layer from Thinc's, where Thinc's gives a wrong result.
//!
//! Stored weights depend on the form that they were trained with, so a layer has both, and its file
//! says which. The mark is a dim, because Thinc refuses a file that sets a dim which it does not know.
//! Thinc would ignore an unknown attr, and then compute the wrong form.

use super::{Node, Presence};

/// The dim that Sinnet's form declares, and Thinc's does not.
pub(crate) const VERSION: &str = "sinnet_version";

/// Its value, wherever the two forms give different numbers.
pub(crate) const CORRECTED: usize = 2;

pub(crate) fn is_corrected(node: &Node) -> bool {
    node.has_dim(VERSION) != Presence::Unknown
}
