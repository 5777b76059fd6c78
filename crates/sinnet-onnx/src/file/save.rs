//! Saving a model and its external data, without harm to what is there.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use sinnet_base::files::NewFile;
use sinnet_base::files::temporary::{Temporary, uninterrupted};
use sinnet_base::{Error, Result};

use super::wire::{Encoded, fields};
use super::{MAX_FILE_SIZE, external, too_large, write};
use crate::graph::Model;

/// The key of `ir_version`, which is the first field of a model.
const FIRST_BYTE: u8 = 0x08;
const IR_VERSION: u32 = 1;
const GRAPH: u32 = 7;

/// The content of a model's files.
struct Files {
    model: Encoded,
    data: Option<Encoded>,
}

impl Model {
    /// Writes the model. If it had external data, or passes 2 GiB, weights go to `PATH.data`.
    ///
    /// It replaces only an ONNX model, and only that model's own data. After a failure there is a
    /// whole model at `path`: the old one, unless the error says otherwise.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        Self::check_output(path)?;
        self.write_files(path).map_err(|error| error.at(path.display()))
    }

    /// Fails if there is something at `path` that is no ONNX model, as [`save`](Self::save) would.
    #[doc(hidden)]
    pub fn check_output(path: &Path) -> Result<()> {
        let check = || {
            if path.is_dir() {
                return Err(Error::invalid("this is a folder"));
            }
            if has_content(path) && !is_model(path)? {
                return Err(Error::invalid(
                    "this file exists, and is no ONNX model: remove it or choose another name",
                ));
            }
            Ok(())
        };
        check().map_err(|error| error.at(path.display()))
    }

    /// Like [`save`](Self::save) for a temporary file, which need not wait for the disk.
    pub(crate) fn save_scratch(&self, path: &Path) -> Result<()> {
        let data_path = data_path(path);
        let files = self.encode(&data_path)?;
        if let Some(data) = &files.data {
            write_to(&mut File::create(data_path)?, data)?;
        }
        Ok(write_to(&mut File::create(path)?, &files.model)?)
    }

    fn encode(&self, data_path: &Path) -> Result<Files> {
        self.check()?;
        for moves_all_large in [false, true] {
            let mut model = self.clone();
            let data = external::move_out(&mut model, &file_name(data_path), moves_all_large);
            let model = write::model(&model);
            if model.len() <= MAX_FILE_SIZE {
                return Ok(Files { model, data });
            }
        }
        Err(too_large())
    }

    fn write_files(&self, path: &Path) -> Result<()> {
        let data_path = data_path(path);
        let files = self.encode(&data_path)?;
        let Some(data) = &files.data else {
            return Ok(new_file(path, &files.model)?.commit()?);
        };
        if has_content(&data_path) {
            self.check_data_is_own(path, &data_path)?;
            return self.replace_both(path, &files.model, &data_path, data);
        }
        let new_data = new_file(&data_path, data)?;
        let new_model = new_file(path, &files.model)?;
        uninterrupted(|| {
            new_data.commit()?;
            if let Err(error) = new_model.commit() {
                fs::remove_file(&data_path)?;
                return Err(error.into());
            }
            Ok(())
        })
    }

    /// Two files cannot be replaced in one step, and a process that died between two steps would
    /// leave the old model on the new weights. So the model first points to the new weights under
    /// an interim name, and `path` is a whole model after every step.
    fn replace_both(
        &self,
        path: &Path,
        model: &Encoded,
        data_path: &Path,
        data: &Encoded,
    ) -> Result<()> {
        let folder = folder_of(path)?;
        // This only picks a random name. The interim file is visible, since a model may depend on it.
        let (reserved, ()) = Temporary::create_in(&folder, |_| Ok(()))?;
        let interim_name = format!("{}{}.data", file_name(path), file_name(reserved.path()));
        let interim_path = folder.join(&interim_name);
        let interim_model = new_file(path, &self.encode(&interim_path)?.model)?;
        let final_model = new_file(path, model)?;
        let interim_data = NewFile::write(&interim_path, |file| {
            // It becomes the data file, which may be private.
            file.set_permissions(fs::metadata(data_path)?.permissions())?;
            write_to(file, data)
        })?;

        uninterrupted(|| {
            interim_data.commit()?;
            let switch_to_interim = || {
                let final_data = NewFile::copy(&interim_path, data_path)?;
                interim_model.commit()?;
                io::Result::Ok(final_data)
            };
            let final_data = match switch_to_interim() {
                Ok(final_data) => final_data,
                Err(error) => {
                    fs::remove_file(&interim_path)?;
                    return Err(error.into());
                }
            };
            final_data.commit().and_then(|()| final_model.commit()).map_err(|error| {
                Error::from(error).at(format!("the new model is whole, with its weights in {interim_name}, but renaming them failed"))
            })?;
            Ok(fs::remove_file(&interim_path)?)
        })
    }

    /// Fails unless the file at `data_path` holds weights of the model at `path`, and of no other.
    fn check_data_is_own(&self, path: &Path, data_path: &Path) -> Result<()> {
        let name = file_name(data_path);
        let in_use_by = |other: &Path| {
            Error::invalid(format!(
                "this would overwrite {name}, which holds the weights of {}: choose another name",
                other.display()
            ))
        };
        let real_path = path.canonicalize().ok();
        if let [source, source_data @ ..] = &self.origin[..]
            && Some(source) != real_path.as_ref()
            && source_data.contains(&data_path.canonicalize()?)
        {
            return Err(in_use_by(source));
        }
        // A model that was copied or renamed still names the data file that it was saved with.
        for entry in fs::read_dir(folder_of(path)?)? {
            let other = entry?.path();
            if other.canonicalize().ok() != real_path && names_data_file(&other, &name) {
                return Err(in_use_by(&other));
            }
        }
        if !names_data_file(path, &name) {
            return Err(Error::invalid(format!(
                "this would overwrite {name}, which holds no weights of {}: remove it or choose another name",
                file_name(path)
            )));
        }
        Ok(())
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn folder_of(path: &Path) -> io::Result<PathBuf> {
    let mut folder = std::path::absolute(path)?;
    folder.pop();
    Ok(folder)
}

fn data_path(path: &Path) -> PathBuf {
    path.with_file_name(format!("{}.data", file_name(path)))
}

/// An empty file, as programs make to reserve a name, has nothing to lose. Nor has a pipe.
fn has_content(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

/// Judges by the outermost fields alone, so a model that Sinnet cannot load counts too.
fn is_model(path: &Path) -> io::Result<bool> {
    if fs::metadata(path)?.len() > MAX_FILE_SIZE as u64 {
        return Ok(false);
    }
    let mut has_version = false;
    let mut has_graph = false;
    for field in fields(fs::read(path)?.into()) {
        let Ok(field) = field else { return Ok(false) };
        has_version |= field.number == IR_VERSION && field.int().is_ok();
        has_graph |= field.number == GRAPH && field.bytes().is_ok();
    }
    Ok(has_version && has_graph)
}

/// Whether `path` is a model with a tensor in the data file `name`. Searching for the encoded
/// location spares loading the weights of every model in the folder.
fn names_data_file(path: &Path, name: &str) -> bool {
    // A file that cannot be read is not known to be a model.
    let Ok(Some(bytes)) = read_if_it_begins_as_a_model(path) else { return false };
    [name.to_owned(), format!("./{name}")].iter().any(|location| {
        let entry = write::entry("location", location).to_vec();
        bytes.windows(entry.len()).any(|window| window[0] == entry[0] && window == entry)
    })
}

fn read_if_it_begins_as_a_model(path: &Path) -> io::Result<Option<Vec<u8>>> {
    if !has_content(path) || fs::metadata(path)?.len() > MAX_FILE_SIZE as u64 {
        return Ok(None);
    }
    let mut first = [0];
    File::open(path)?.read_exact(&mut first)?;
    if first != [FIRST_BYTE] {
        return Ok(None);
    }
    fs::read(path).map(Some)
}

fn new_file(path: &Path, content: &Encoded) -> io::Result<NewFile> {
    NewFile::write(path, |file| write_to(file, content))
}

fn write_to(file: &mut File, content: &Encoded) -> io::Result<()> {
    let mut buffered = BufWriter::new(file);
    content.pieces().try_for_each(|piece| buffered.write_all(piece))?;
    buffered.flush()
}
