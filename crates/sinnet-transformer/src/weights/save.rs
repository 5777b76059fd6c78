//! Writing a folder that transformers and sentence-transformers load.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use sinnet::{Error, Result};
use sinnet_base::files::NewFile;
use sinnet_base::files::temporary::uninterrupted;

use super::read::read_header;
use super::{FILE_NAME, Slot};
use crate::Files;

/// The entry of a header by which a later save knows that the weights are not somebody's original.
const MARK: (&str, &str) = ("saved_by", "sinnet");

/// Writes `files`, and a file of weights for each subfolder in `weights`, where `""` is the folder itself.
///
/// The folder must have no files, or be an earlier save of the same model.
pub(crate) fn save_folder(folder: &Path, files: &Files, weights: &[(&str, &[Slot])]) -> Result<()> {
    write_all(folder, files, weights).map_err(|error| error.at(folder.display()))
}

fn write_all(folder: &Path, files: &Files, weights: &[(&str, &[Slot])]) -> Result<()> {
    if folder.as_os_str().is_empty() {
        return Err(Error::invalid("the name of the folder is empty"));
    }
    if has_files(folder)? && !is_earlier_save(folder, files) {
        return Err(Error::invalid(
            "the folder has files that are not from an earlier save of this model: name a new folder",
        ));
    }
    // All is on the disk before anything is put in place.
    let mut new_files = Vec::new();
    for (subfolder, slots) in weights {
        let path = folder.join(subfolder).join(FILE_NAME);
        new_files.push(new_file(&path, |file| write_weights(file, slots))?);
    }
    for (name, bytes) in files {
        new_files.push(new_file(&folder.join(name), |file| Ok(file.write_all(bytes)?))?);
    }
    Ok(uninterrupted(|| new_files.into_iter().try_for_each(NewFile::commit))?)
}

fn new_file(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<NewFile> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    NewFile::write(path, write)
}

/// Empty subfolders do not count, since a save that failed may have left them.
fn has_files(folder: &Path) -> Result<bool> {
    if !folder.exists() {
        return Ok(false);
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() || has_files(&entry.path())? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether Sinnet wrote the folder's weights, and nothing but those would change.
fn is_earlier_save(folder: &Path, files: &Files) -> bool {
    let Ok(file) = File::open(folder.join(FILE_NAME)) else { return false };
    let Ok((header, _)) = read_header(&file) else { return false };
    let is_marked =
        header.metadata().iter().flatten().any(|(key, value)| (&**key, &**value) == MARK);
    let is_same = |(name, bytes): (&String, &Vec<u8>)| {
        fs::read(folder.join(name)).is_ok_and(|old| old == *bytes)
    };
    is_marked && files.iter().all(is_same)
}

/// Writes one param at a time, so that saving needs no second copy of the model.
fn write_weights(file: &mut File, slots: &[Slot]) -> Result<()> {
    let mut params = Vec::new();
    let mut tensors = Vec::new();
    let mut offset = 0;
    for slot in slots {
        let param = slot.layer.get_param(slot.param)?;
        let mut shape = param.shape().to_vec();
        shape[0] /= slot.names.len();
        let size = size_of::<f32>() * shape.iter().product::<usize>();
        for name in &slot.names {
            let data_offsets = (offset, offset + size);
            tensors.push((
                name.clone(),
                TensorInfo { dtype: Dtype::F32, shape: shape.clone(), data_offsets },
            ));
            offset += size;
        }
        params.push(param);
    }
    let notes =
        HashMap::from([("format", "pt"), MARK].map(|(key, value)| (key.into(), value.into())));
    let header = Metadata::new(Some(notes), tensors).map_err(Error::invalid)?;
    // The notes come in a random order, and equal weights should give equal files.
    let mut header = serde_json::to_value(header).map_err(Error::invalid)?;
    header.sort_all_objects();
    let mut header = header.to_string().into_bytes();
    // Readers that map the file need its values to be aligned.
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    for param in params {
        file.write_all(&param.to_float(sinnet::DType::F32)?.to_le_bytes()?)?;
    }
    Ok(())
}
