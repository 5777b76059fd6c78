//! The three things that are asked of the model hub: a revision's commit, its files, and one file.

mod client;

use std::fs::File;
use std::io::{self, Read, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sinnet_base::{Error, Result};

use super::cache::{ListedFile, Listing, SHA1_DIGITS, is_hash};
use super::environment::is_on;
use client::{Client, Response, escaped};

const MAX_ANSWER_BYTES: u64 = 64 << 20;
/// A page has a thousand files.
const MAX_LISTING_PAGES: usize = 100;
const CHUNK_BYTES: usize = 1 << 18;

/// A file or a folder, in the hub's listing.
#[derive(Deserialize)]
struct TreeEntry {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    #[serde(default)]
    size: u64,
    oid: String,
    lfs: Option<LargeFile>,
    #[serde(rename = "xetHash")]
    xet_hash: Option<String>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
    size: u64,
}

/// One repository on the hub.
#[derive(Debug)]
pub(super) struct Hub {
    client: Client,
    repository: String,
}

impl Hub {
    /// Sends nothing yet. It fails if the user has asked for offline use.
    pub(super) fn new(repository: &str) -> Result<Self> {
        for switch in ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"] {
            if is_on(switch) {
                return Err(Error::invalid(format!("{switch} is set")));
            }
        }
        Ok(Self { client: Client::from_environment(), repository: repository.into() })
    }

    pub(super) fn commit_of(&self, revision: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }

        let path = format!("/api/models/{}/revision/{}", self.repository, escaped(revision));
        let Revision { sha } = read_json(self.client.get(&path)?)?;
        if !is_hash(&sha, SHA1_DIGITS) {
            return Err(Error::invalid("the hub's answer names no commit"));
        }
        Ok(sha)
    }

    pub(super) fn listing(&self, commit: &str) -> Result<Listing> {
        let mut listing = Listing::new();
        let mut page = format!("/api/models/{}/tree/{commit}?recursive=true", self.repository);
        for _ in 0..MAX_LISTING_PAGES {
            let response = self.client.get(&page)?;
            let next_page = next_page(&response);
            let entries: Vec<TreeEntry> = read_json(response)?;
            for entry in entries.into_iter().filter(|entry| entry.kind == "file") {
                let file = ListedFile {
                    size: entry.size,
                    blob_id: entry.oid,
                    lfs_size: entry.lfs.as_ref().map(|large| large.size),
                    lfs_sha256: entry.lfs.map(|large| large.oid),
                    xet_hash: entry.xet_hash,
                };
                listing.insert(entry.path, file);
            }
            match next_page {
                Some(address) => page = address,
                None => return Ok(listing),
            }
        }
        Err(Error::invalid(format!("the list of files has more than {MAX_LISTING_PAGES} pages")))
    }

    /// Writes a file's content to `target`. It is an error if that is not what the listing promised.
    pub(super) fn download(
        &self,
        commit: &str,
        name: &str,
        listed: &ListedFile,
        target: &mut File,
    ) -> Result<()> {
        let parts: Vec<String> = name.split('/').map(escaped).collect();
        let path = format!("/{}/resolve/{commit}/{}", self.repository, parts.join("/"));
        let size = listed.lfs_size.unwrap_or(listed.size);
        // One byte too many is enough to tell a wrong file.
        let mut body =
            self.client.get(&path)?.into_body().into_reader().take(size.saturating_add(1));

        let progress = progress_bar(name, size);
        let mut hasher = hasher_for(listed);
        let mut chunk = vec![0; CHUNK_BYTES];
        let mut received = 0;
        loop {
            let length = match body.read(&mut chunk) {
                Ok(0) => break,
                Ok(length) => length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(Error::from(error).at("the download broke off")),
            };
            hasher.update(&chunk[..length]);
            target.write_all(&chunk[..length])?;
            received += length as u64;
            progress.set_position(received);
        }

        if received != size {
            return Err(Error::invalid(format!(
                "the download is not the {size} bytes that are listed"
            )));
        }
        if Some(hexadecimal(hasher.finish().as_ref()).as_str()) != listed.hash() {
            return Err(Error::invalid("the download is damaged: its hash is not the one listed"));
        }
        Ok(())
    }
}

fn read_json<T: DeserializeOwned>(response: Response) -> Result<T> {
    let body = io::BufReader::new(response.into_body().into_reader().take(MAX_ANSWER_BYTES));
    let unreadable = |error| Error::invalid(error).at("the hub's answer cannot be read");
    serde_json::from_reader(body).map_err(unreadable)
}

/// The address in a header such as `Link: <https://...>; rel="next"`.
fn next_page(response: &Response) -> Option<String> {
    let links = response.headers().get("link")?.to_str().ok()?;
    let link = links.split('<').find(|link| link.contains("rel=\"next\""))?;
    let (address, _) = link.split_once('>')?;
    Some(address.to_owned())
}

/// A large file is named by its SHA-256, and any other as Git names it.
fn hasher_for(listed: &ListedFile) -> Context {
    if listed.lfs_sha256.is_some() {
        return Context::new(&SHA256);
    }
    let mut hasher = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    hasher.update(format!("blob {}\0", listed.size).as_bytes());
    hasher
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// It draws on standard error if that is a terminal, and clears itself when it is dropped.
fn progress_bar(name: &str, size: u64) -> ProgressBar {
    if is_on("HF_HUB_DISABLE_PROGRESS_BARS") {
        return ProgressBar::hidden();
    }
    let template = "Downloading {msg} {wide_bar} {bytes} of {total_bytes}, {eta} left";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(size).with_style(style);
    bar.with_message(name.to_owned()).with_finish(ProgressFinish::AndClear)
}
