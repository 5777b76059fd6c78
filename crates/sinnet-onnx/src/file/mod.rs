//! Reading and writing files.
//!
//! `read` and `write` convert between protobuf messages and the structs of `graph`. `load` and `save`
//! deal with paths, and `external` with weights that lie in files of their own.

mod entry;
mod external;
mod load;
mod metadata;
mod read;
mod save;
mod schema;
mod write;

use sinnet_base::Error;

/// The largest message that protobuf's readers accept.
const MAX_FILE_SIZE: usize = i32::MAX as usize;

fn too_large() -> Error {
    Error::invalid(
        "over the limit of 2 GiB for an ONNX file: a larger model needs a path, and external data",
    )
}
