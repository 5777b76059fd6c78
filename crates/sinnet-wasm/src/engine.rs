//! The requests that JavaScript makes, and the state that they build up.

use serde::{Deserialize, Serialize};
use sinnet::{Error, Result};

use crate::archive::Archive;
use crate::folder::{Folder, Selection};
use crate::model::{Input, Model};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Request {
    /// Takes the content as a zip archive, and gives the size of each of its files.
    OpenArchive,
    /// Gives the content of a file in that archive.
    Extract(String),
    /// Gives the names of the model's files that have not been asked for yet.
    NextFiles(Selection),
    /// Says whether the files so far are of a model that only the module with encoders can run.
    NeedsEncoders,
    /// Takes the content as the model's file of this name.
    AddFile(String),
    /// Makes the model of those files, and describes it.
    Load(Selection),
    Predict(Vec<Input>),
    PredictProba(Vec<Input>),
    Embed(Vec<Input>),
}

pub(crate) enum Reply {
    Json(Vec<u8>),
    Bytes(Vec<u8>),
}

impl Reply {
    pub(crate) fn json(value: &impl Serialize) -> Result<Self> {
        serde_json::to_vec(value).map(Self::Json).map_err(Error::invalid)
    }
}

#[derive(Default)]
pub(crate) struct Engine {
    archive: Option<Archive>,
    folder: Folder,
    model: Option<Model>,
}

impl Engine {
    /// `content` is the bytes that came with the request.
    pub(crate) fn answer(&mut self, request: &[u8], content: Vec<u8>) -> Result<Reply> {
        match serde_json::from_slice(request).map_err(Error::invalid)? {
            Request::OpenArchive => {
                let archive = self.archive.insert(Archive::open(content)?);
                Reply::json(&archive.sizes()?)
            }
            Request::Extract(name) => {
                let archive = self.archive.as_mut().ok_or(Error::invalid("no archive is open"))?;
                archive.extract(&name).map(Reply::Bytes)
            }
            Request::NextFiles(selection) => Reply::json(&self.folder.next_files(selection)?),
            Request::NeedsEncoders => Reply::json(&self.folder.needs_encoders()),
            Request::AddFile(name) => {
                self.folder.add(name, content);
                Reply::json(&())
            }
            Request::Load(selection) => {
                let folder = std::mem::take(&mut self.folder);
                Reply::json(&self.model.insert(folder.load(selection)?).describe())
            }
            Request::Predict(inputs) => self.model()?.predict(&inputs),
            Request::PredictProba(inputs) => self.model()?.predict_proba(&inputs),
            Request::Embed(inputs) => self.model()?.embed(&inputs),
        }
    }

    /// What the user should be told since this was last called.
    pub(crate) fn take_warnings(&mut self) -> Vec<String> {
        self.model.as_mut().map(Model::take_warnings).unwrap_or_default()
    }

    fn model(&mut self) -> Result<&mut Model> {
        self.model.as_mut().ok_or(Error::invalid("no model is loaded"))
    }
}
