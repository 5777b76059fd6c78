//! One repository's folder in the cache of Hugging Face's Python client.
//!
//! ```text
//! models--ORG--NAME/
//!     refs/REVISION             the commit that a branch or tag stood for
//!     trees/COMMIT.json         the commit's files, with their sizes and hashes
//!     blobs/HASH                the content of a file
//!     snapshots/COMMIT/FILE     a link to its blob
//!     .no_exist/COMMIT/FILE     empty; says that the commit has no such file
//! ```
//!
//! Every write is a rename, so processes that share the cache need no lock.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sinnet_base::files::{NewFile, replace_file};
use sinnet_base::{Error, Result};

const LISTING_VERSION: u32 = 1;
pub(super) const SHA1_DIGITS: usize = 40;
pub(super) const SHA256_DIGITS: usize = 64;

/// All files of a commit, by their paths.
pub(super) type Listing = BTreeMap<String, ListedFile>;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct ListedFile {
    pub(super) size: u64,
    /// Git's hash. For a large file, it is that of a pointer to the content.
    pub(super) blob_id: String,
    /// The hash of a large file's content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) lfs_sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) lfs_size: Option<u64>,
    /// Only the Python client uses this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) xet_hash: Option<String>,
}

impl ListedFile {
    /// The hash of the content, which names its blob. The hub hides it if the user lacks access.
    pub(super) fn hash(&self) -> Option<&str> {
        let (hash, digits) = match &self.lfs_sha256 {
            Some(hash) => (hash, SHA256_DIGITS),
            None => (&self.blob_id, SHA1_DIGITS),
        };
        if is_hash(hash, digits) { Some(hash) } else { None }
    }
}

#[derive(Deserialize, Serialize)]
struct SavedListing {
    format_version: u32,
    files: Listing,
}

pub(super) fn is_hash(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[derive(Debug)]
pub(super) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub(super) fn of_repository(root: &Path, repository: &str) -> Self {
        Self { folder: root.join(format!("models--{}", repository.replace('/', "--"))) }
    }

    /// The commit that a revision stood for when it was last looked up.
    pub(super) fn commit_of(&self, revision: &str) -> Option<String> {
        if is_hash(revision, SHA1_DIGITS) {
            let is_cached = self.folder.join("snapshots").join(revision).is_dir();
            return if is_cached { Some(revision.into()) } else { None };
        }
        let text = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        Some(text.trim().to_owned()).filter(|commit| is_hash(commit, SHA1_DIGITS))
    }

    pub(super) fn save_commit(&self, revision: &str, commit: &str) -> Result<()> {
        create_folder(&self.folder.join("snapshots").join(commit))?;
        if revision == commit {
            return Ok(());
        }
        let path = self.folder.join("refs").join(revision);
        create_with(&path, |path| replace_file(path, commit.as_bytes()))
    }

    /// The saved listing. One that cannot be read counts as missing, since the hub can give it again.
    pub(super) fn listing(&self, commit: &str) -> Option<Listing> {
        let bytes = fs::read(self.listing_path(commit)).ok()?;
        let saved: SavedListing = serde_json::from_slice(&bytes).ok()?;
        if saved.format_version == LISTING_VERSION { Some(saved.files) } else { None }
    }

    pub(super) fn save_listing(&self, commit: &str, listing: &Listing) -> Result<()> {
        let saved = SavedListing { format_version: LISTING_VERSION, files: listing.clone() };
        let bytes = serde_json::to_vec_pretty(&saved).map_err(Error::invalid)?;
        create_with(&self.listing_path(commit), |path| replace_file(path, &bytes))
    }

    fn listing_path(&self, commit: &str) -> PathBuf {
        self.folder.join("trees").join(format!("{commit}.json"))
    }

    /// Where a file is, once it has been downloaded.
    pub(super) fn file_path(&self, commit: &str, name: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(name)
    }

    pub(super) fn is_marked_absent(&self, commit: &str, name: &str) -> bool {
        self.folder.join(".no_exist").join(commit).join(name).is_file()
    }

    pub(super) fn mark_absent(&self, commit: &str, name: &str) -> Result<()> {
        let path = self.folder.join(".no_exist").join(commit).join(name);
        create_with(&path, |path| fs::write(path, ""))
    }

    pub(super) fn blob_path(&self, hash: &str) -> PathBuf {
        self.folder.join("blobs").join(hash)
    }

    /// Lets `write` produce a blob. After a failure there is none.
    pub(super) fn save_blob(
        &self,
        hash: &str,
        write: impl FnOnce(&mut fs::File) -> Result<()>,
    ) -> Result<()> {
        create_folder(&self.folder.join("blobs"))?;
        Ok(NewFile::write(&self.blob_path(hash), write)?.commit()?)
    }

    /// Makes a blob the content of a commit's file. Where there are no symbolic links, it is copied.
    pub(super) fn link(&self, commit: &str, name: &str, hash: &str) -> Result<()> {
        let up_to_repository = "../".repeat(2 + name.matches('/').count());
        let relative_blob = format!("{up_to_repository}blobs/{hash}");
        create_with(&self.file_path(commit, name), |path| {
            // Another process may have made the link meanwhile.
            if symbolic_link(&relative_blob, path).is_ok() || path.is_file() {
                return Ok(());
            }
            NewFile::copy(&self.blob_path(hash), path)?.commit()
        })
    }
}

/// Makes the folder of `path` and calls `create`. Any error names the path.
fn create_with(path: &Path, create: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    create_folder(path.parent().unwrap_or(path))?;
    create(path).map_err(|error| Error::from(error).at(path.display()))
}

fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|error| Error::from(error).at(folder.display()))
}

#[cfg(unix)]
fn symbolic_link(target: &str, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

/// Windows lets few users make them.
#[cfg(not(unix))]
fn symbolic_link(_target: &str, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
