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

use super::{FILE_NAME, Slot};
use crate::Files;

/// Writes `files`, and a file of weights for each subfolder in `weights`, where `""` is the folder itself.
///
/// The folder must have no files. An earlier save may be the only copy of its weights.
pub(crate) fn save_folder(folder: &Path, files: &Files, weights: &[(&str, &[Slot])]) -> Result<()> {
    write_all(folder, files, weights).map_err(|error| error.at(folder.display()))
}

fn write_all(folder: &Path, files: &Files, weights: &[(&str, &[Slot])]) -> Result<()> {
    if folder.as_os_str().is_empty() {
        return Err(Error::invalid("the name of the folder is empty"));
    }
    if has_files(folder)? {
        return Err(Error::invalid(
            "the folder has files already: name a new folder, or remove it",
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
    let notes = HashMap::from([("format".into(), "pt".into())]);
    let header = Metadata::new(Some(notes), tensors).map_err(Error::invalid)?;
    let mut header = serde_json::to_vec(&header).map_err(Error::invalid)?;
    // Readers that map the file need its values to be aligned.
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    for param in params {
        file.write_all(&param.to_float(sinnet::DType::F32)?.to_le_bytes()?)?;
    }
    Ok(())
}
