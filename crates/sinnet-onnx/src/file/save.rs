//! Saving a model and its external data, without harm to what is there.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use sinnet_base::files::NewFile;
use sinnet_base::files::temporary::{Temporary, uninterrupted};
use sinnet_base::{Error, Result};

use super::entry::Entry;
use super::external::{Externalize, externalize};
use super::schema::model::{GRAPH, IR_VERSION};
use super::write::encode_model;
use super::{MAX_FILE_SIZE, too_large};
use crate::graph::{MappedFile, Model, Storage};
use crate::protobuf::{Encoded, fields};

/// The key of `ir_version`, which is the first field of a model.
const FIRST_BYTE: u8 = 0x08;

/// Weights that stay on disk pass through memory in parts of this many bytes.
const COPIED_PART_BYTES: usize = 16 << 20;

/// The content of a model's files.
struct Files {
    model: Encoded,
    /// `None` if the model has no external data.
    data: Option<Encoded>,
}

impl Model {
    /// The bytes of the model's file, with all its weights in it. They must come to less than 2 GiB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.check()?;
        let mut self_contained = self.clone();
        self_contained.visit_tensors(&mut |tensor| {
            if tensor.storage == Storage::External {
                tensor.storage = Storage::Raw;
            }
        });
        let encoded = encode_model(&self_contained);
        if encoded.len() > MAX_FILE_SIZE {
            return Err(too_large());
        }
        Ok(encoded.to_vec())
    }

    /// Writes the model. If it had external data, or passes 2 GiB, weights go to `PATH.data`.
    ///
    /// It replaces only an ONNX model, and only that model's own data. A failure leaves the old
    /// model at `path` intact, unless the error says that the new one is there.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        Self::check_output(path)?;
        self.write_files(path).map_err(|error| error.at(path.display()))
    }

    /// Fails if there is something at `path` that is no ONNX model, as [`save`](Self::save) would.
    #[doc(hidden)]
    pub fn check_output(path: &Path) -> Result<()> {
        check_is_replaceable(path).map_err(|error| error.at(path.display()))
    }

    /// Saves a temporary file, which need not wait for the disk. All large weights go beside it, where
    /// a runtime can map them into memory.
    pub(crate) fn save_scratch(&self, path: &Path) -> Result<()> {
        let data_path = data_path(path);
        let files = self.encode_with(&data_path, &[Externalize::AllLarge])?;
        if let Some(data) = &files.data {
            self.write_to(&mut File::create(data_path)?, data)?;
        }
        Ok(self.write_to(&mut File::create(path)?, &files.model)?)
    }

    /// The content of the model's files, if its external data goes to `data_path`.
    fn encode(&self, data_path: &Path) -> Result<Files> {
        // Weights stay where they were, unless that makes the model's own file too large.
        self.encode_with(data_path, &[Externalize::AsLoaded, Externalize::AllLarge])
    }

    /// Like [`encode`](Self::encode), with the first of `choices` that makes the model's file fit.
    fn encode_with(&self, data_path: &Path, choices: &[Externalize]) -> Result<Files> {
        self.check()?;
        for &which in choices {
            let mut model = self.clone();
            let data = externalize(&mut model, &file_name(data_path), which);
            let encoded = encode_model(&model);
            if encoded.len() <= MAX_FILE_SIZE {
                return Ok(Files { model: encoded, data });
            }
        }
        Err(too_large())
    }

    fn write_files(&self, path: &Path) -> Result<()> {
        let data_path = data_path(path);
        let files = self.encode(&data_path)?;
        let Some(data) = &files.data else {
            return Ok(self.new_file(path, &files.model)?.commit()?);
        };
        if has_content(&data_path) {
            self.check_data_is_own(path, &data_path)?;
            return self.replace_both(path, &files.model, &data_path, data);
        }
        let new_data = self.new_file(&data_path, data)?;
        let new_model = self.new_file(path, &files.model)?;
        uninterrupted(|| {
            new_data.commit()?;
            if let Err(error) = new_model.commit() {
                fs::remove_file(&data_path)?;
                return Err(error.into());
            }
            Ok(())
        })
    }

    /// Replaces a model and its data file, so that `path` is a working model at every moment.
    ///
    /// Two files cannot be replaced in one step, and a process that died between two steps would leave
    /// the old model pointing into the new weights. So it goes by way of an interim data file:
    ///
    /// 1. The new weights are written under an interim name.
    /// 2. The model is replaced by one that points to that name.
    /// 3. The data file is replaced by a copy of the interim one.
    /// 4. The model is replaced by one that points to the data file, and the interim file is removed.
    fn replace_both(
        &self,
        path: &Path,
        model: &Encoded,
        data_path: &Path,
        data: &Encoded,
    ) -> Result<()> {
        let folder = folder_of(path)?;
        // This only picks a random name. The interim file is no temporary one, since a model may depend on it.
        let (reserved, ()) = Temporary::create_in(&folder, |_| Ok(()))?;
        let interim_name = format!("{}{}.data", file_name(path), file_name(reserved.path()));
        let interim_path = folder.join(&interim_name);
        let interim_model = self.new_file(path, &self.encode(&interim_path)?.model)?;
        let final_model = self.new_file(path, model)?;
        let interim_data = NewFile::write(&interim_path, |file| {
            // It becomes the data file, which may be private.
            file.set_permissions(fs::metadata(data_path)?.permissions())?;
            self.write_to(file, data)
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
            if let Err(error) = final_data.commit().and_then(|()| final_model.commit()) {
                return Err(Error::from(error).at(format!(
                    "the new model is whole, with its weights in {interim_name}, but renaming them failed"
                )));
            }
            Ok(fs::remove_file(&interim_path)?)
        })
    }

    /// Writes `content` to a temporary file, which replaces `path` when it is committed.
    fn new_file(&self, path: &Path, content: &Encoded) -> io::Result<NewFile> {
        NewFile::write(path, |file| self.write_to(file, content))
    }

    fn write_to(&self, file: &mut File, content: &Encoded) -> io::Result<()> {
        let mut buffered = BufWriter::new(file);
        let mut bytes_since_release = 0;
        for part in content.pieces().flat_map(|piece| piece.chunks(COPIED_PART_BYTES)) {
            buffered.write_all(part)?;
            bytes_since_release += part.len();
            if bytes_since_release >= COPIED_PART_BYTES {
                self.mapped_files().iter().for_each(MappedFile::release_pages);
                bytes_since_release = 0;
            }
        }
        buffered.flush()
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
        // The model that this one was loaded from may lie in another folder, with a link to its data.
        if let Some(source) = &self.source_files
            && Some(&source.model) != real_path.as_ref()
            && source.external_data.contains(&data_path.canonicalize()?)
        {
            return Err(in_use_by(&source.model));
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

fn check_is_replaceable(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Err(Error::invalid("this is a folder"));
    }
    if has_content(path) && !is_model(path)? {
        return Err(Error::invalid(
            "this file exists, and is no ONNX model: remove it or choose another name",
        ));
    }
    Ok(())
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

/// Whether replacing `path` would lose anything. It would not for a pipe, or for an empty file such as
/// programs make to reserve a name.
fn has_content(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

/// Whether `path` is an ONNX model. Only its outermost fields are read, so a model that Sinnet cannot
/// load counts too.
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
/// location avoids loading the weights of every model in the folder.
fn names_data_file(path: &Path, name: &str) -> bool {
    // A file that cannot be read is not known to be a model.
    let Ok(Some(bytes)) = read_if_it_begins_as_a_model(path) else { return false };
    [name.to_owned(), format!("./{name}")].iter().any(|location| {
        let entry = Entry::new("location", location).to_bytes();
        // Testing the first byte alone is much faster, and rules out most places.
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
