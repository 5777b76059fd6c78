//! Stands in for the hub in a build without the feature `download`.

use std::fs::File;

use sinnet_base::{Error, Result};

use super::cache::{ListedFile, Listing};

#[derive(Debug)]
pub(super) enum Hub {}

impl Hub {
    pub(super) fn new(_repository: &str) -> Result<Self> {
        Err(Error::invalid("this build of Sinnet cannot download"))
    }

    pub(super) fn commit_of(&self, _revision: &str) -> Result<String> {
        match *self {}
    }

    pub(super) fn listing(&self, _commit: &str) -> Result<Listing> {
        match *self {}
    }

    pub(super) fn download(&self, _: &str, _: &str, _: &ListedFile, _: &mut File) -> Result<()> {
        match *self {}
    }
}
