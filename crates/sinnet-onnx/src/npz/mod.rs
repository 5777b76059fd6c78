//! numpy's `.npz` files: a zip archive with an `.npy` file for each array.

mod npy;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use sinnet_base::files::replace_file_with;
use sinnet_base::{Error, Result};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::evaluate::{Inputs, Value};
use crate::graph::Tensor;

/// The most that an archive may unpack to.
const MAX_UNPACKED_BYTES: u64 = 4 << 30;

/// Reads the arrays that `numpy.savez` or `numpy.savez_compressed` wrote, up to 4 GiB.
pub fn load_npz(path: impl AsRef<Path>) -> Result<Inputs> {
    let path = path.as_ref();
    load(path).map_err(|error| error.at(path.display()))
}

/// Writes tensors for `numpy.load`. An existing file is replaced only if it is an `.npz` file.
///
/// A type that numpy lacks, such as `bfloat16`, is written as `float32`, which holds its values
/// exactly. A comparison accepts such an array for an input of the original type.
pub fn save_npz(path: impl AsRef<Path>, arrays: &[(String, Value)]) -> Result<()> {
    let path = path.as_ref();
    save(path, arrays).map_err(|error| error.at(path.display()))
}

fn load(path: &Path) -> Result<Inputs> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?)).map_err(bad_archive)?;
    let mut arrays = Inputs::new();
    let mut bytes_left = MAX_UNPACKED_BYTES;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(bad_archive)?;
        let name = entry.name().strip_suffix(".npy").unwrap_or(entry.name()).to_owned();
        let size = entry.size();
        if size > bytes_left {
            return Err(Error::invalid("its arrays are over the limit of 4 GiB"));
        }
        bytes_left -= size;

        let array = read_entry(entry, size).map_err(|error| error.at(format!("array {name:?}")))?;
        arrays.push((name, array.into()));
    }
    Ok(arrays)
}

fn read_entry(entry: impl Read, declared_size: u64) -> Result<Tensor> {
    // The declared size may be false, so it bounds the read. Asking for one more byte reaches the
    // entry's end, which is where its checksum is tested.
    let mut bytes = Vec::new();
    entry.take(declared_size + 1).read_to_end(&mut bytes)?;
    npy::decode(&bytes)
}

fn bad_archive(error: ZipError) -> Error {
    Error::invalid(format!("not an .npz file, or a damaged one: {error}"))
}

fn save(path: &Path, arrays: &[(String, Value)]) -> Result<()> {
    if path.is_file() && path.metadata()?.len() > 0 && !is_npz(path)? {
        return Err(Error::invalid(
            "this file exists, and is no .npz file: remove it or choose another name",
        ));
    }
    let mut tensors = Vec::new();
    for (name, value) in arrays {
        tensors.push((name.as_str(), storable_tensor(name, value)?));
    }
    Ok(replace_file_with(path, |file| write_archive(file, &tensors))?)
}

/// Whether a file is a zip archive of `.npy` files.
fn is_npz(path: &Path) -> Result<bool> {
    let Ok(archive) = ZipArchive::new(BufReader::new(File::open(path)?)) else { return Ok(false) };
    Ok(archive.file_names().all(|name| name.ends_with(".npy")))
}

fn storable_tensor<'a>(name: &str, value: &'a Value) -> Result<&'a Tensor> {
    let Value::Tensor(tensor) = value else {
        return Err(Error::invalid(format!(
            "{name:?} is no tensor, and an .npz file holds nothing else"
        )));
    };
    if tensor.strings().any(|text| text.ends_with(&[0])) {
        return Err(Error::invalid(format!(
            "{name:?} has a string that ends in a zero byte, which an .npz file would drop"
        )));
    }
    Ok(tensor)
}

fn write_archive(file: &mut File, tensors: &[(&str, &Tensor)]) -> io::Result<()> {
    let options =
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    let mut archive = ZipWriter::new(file);
    for (name, tensor) in tensors {
        archive.start_file(format!("{name}.npy"), options)?;
        archive.write_all(&npy::encode(tensor))?;
    }
    archive.finish()?;
    Ok(())
}
