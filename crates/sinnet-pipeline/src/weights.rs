//! Reading the weights of a component's network.

use sinnet::{Error, ModelDict, Result};
use sinnet_text::files::File;

/// Reads a network's file, which is not held whole in memory beside the weights.
pub(crate) fn read_weights(file: &File<'_>) -> Result<ModelDict> {
    let (mut reader, len) = file.open()?;
    let saved = ModelDict::read_from(&mut reader, len).map_err(|error| file.locate(error))?;
    // Scores of NaN would give every token the first label, and no error.
    for (name, param) in saved.nodes.iter().flat_map(|node| &node.params) {
        if let Some(param) = param
            && !param.ops().sum_squares(param)?.is_finite()
        {
            let problem = format!("a param {name:?} has values that are not finite");
            return Err(file.locate(Error::invalid(problem)));
        }
    }
    Ok(saved)
}
