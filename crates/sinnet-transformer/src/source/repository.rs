//! One commit of a repository: what the cache has of it, and the rest from the hub.

use std::path::PathBuf;
use std::sync::OnceLock;

use sinnet_base::{Error, Result};

use super::cache::{Cache, ListedFile, Listing};
use super::environment::cache_folder;
use super::hub::Hub;
use super::name::HubName;
use crate::warning::warn;

/// Without these, an encoder gives other numbers, or fails as if its makers had left them out.
const IMPORTANT_FILES: [&str; 5] = [
    "config.json",
    "model.safetensors",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
];

#[derive(Debug)]
pub(super) struct Repository {
    /// `org/name`.
    name: String,
    commit: String,
    cache: Cache,
    /// Made at the first request, which a model in the cache never needs.
    hub: OnceLock<Hub>,
    /// Read or fetched when a file is first missed in the cache. An error is kept too, so that a hub
    /// that does not answer is waited for only once.
    listing: OnceLock<Result<Listing>>,
}

impl Repository {
    pub(super) fn open(name: HubName) -> Result<Self> {
        let HubName { repository, short_name, revision } = name;
        let root = cache_folder()?;
        // The Python client files a model under the name that it was given.
        for cached_name in short_name.iter().chain([&repository]) {
            let cache = Cache::of_repository(&root, cached_name);
            if let Some(commit) = cache.commit_of(&revision) {
                let name = repository.clone();
                return Ok(Self {
                    name,
                    commit,
                    cache,
                    hub: OnceLock::new(),
                    listing: OnceLock::new(),
                });
            }
        }

        let context = "there is no model folder of this name, nor such a model in the hub's cache";
        let hub = Hub::new(&repository).map_err(|error| error.at(context))?;
        let commit = hub.commit_of(&revision).map_err(|error| error.at(context))?;
        let listing = hub.listing(&commit)?;
        // With the listing saved first, a download that is interrupted cannot pass for a whole model.
        let cache = Cache::of_repository(&root, &repository);
        if shows_all_hashes(&listing) {
            cache.save_listing(&commit, &listing)?;
            cache.save_commit(&revision, &commit)?;
        }
        Ok(Self { name: repository, commit, cache, hub: hub.into(), listing: Ok(listing).into() })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.cache.file_path(&self.commit, name).is_file() || self.listed(name).is_some()
    }

    pub(super) fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        let path = self.cache.file_path(&self.commit, name);
        if path.is_file() {
            return Ok(Some(path));
        }
        let Some(listed) = self.listed(name) else { return Ok(None) };
        let hidden =
            "the hub hides this file: ask for access on the model's page, and set HF_TOKEN";
        let hash = listed.hash().ok_or_else(|| Error::invalid(hidden))?;
        if !self.cache.blob_path(hash).is_file() {
            let hub = self.hub().map_err(|error| error.at("the file is not in the hub's cache"))?;
            self.cache.save_blob(hash, |file| hub.download(&self.commit, name, listed, file))?;
        }
        self.cache.link(&self.commit, name, hash)?;
        Ok(Some(path))
    }

    /// What is known of a file that is not in the cache.
    fn listed(&self, name: &str) -> Option<&ListedFile> {
        if self.cache.is_marked_absent(&self.commit, name) {
            return None;
        }
        match self.listing.get_or_init(|| self.read_listing()) {
            Ok(listing) if listing.contains_key(name) => listing.get(name),
            Ok(_) => {
                // The mark only helps older Python clients, and the cache may be read-only.
                let _ = self.cache.mark_absent(&self.commit, name);
                None
            }
            // Python clients often leave no listing. What they cached must still work offline.
            Err(cause) => {
                if IMPORTANT_FILES.contains(&name) {
                    warn(
                        &self.name,
                        &format!("going on without {name}, which is not cached: {cause}"),
                    );
                }
                None
            }
        }
    }

    fn read_listing(&self) -> Result<Listing> {
        if let Some(listing) = self.cache.listing(&self.commit) {
            return Ok(listing);
        }
        let listing = self.hub()?.listing(&self.commit)?;
        if shows_all_hashes(&listing) {
            // A read-only cache that has all the model's files is no fault.
            let _ = self.cache.save_listing(&self.commit, &listing);
        }
        Ok(listing)
    }

    fn hub(&self) -> Result<&Hub> {
        if let Some(hub) = self.hub.get() {
            return Ok(hub);
        }
        let hub = Hub::new(&self.name)?;
        Ok(self.hub.get_or_init(|| hub))
    }
}

/// A listing with hidden hashes is not saved, since it would be of no use once the user has access.
fn shows_all_hashes(listing: &Listing) -> bool {
    listing.values().all(|file| file.hash().is_some())
}
