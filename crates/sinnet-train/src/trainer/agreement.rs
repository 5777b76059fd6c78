//! What the workers of a run must have in common before the first step.

use serde::{Deserialize, Serialize};
use sinnet::config::Json;
use sinnet::{Error, Result};

use super::difference::{Difference, difference};
use super::session::Session;
use super::start::Request;
use crate::parallel::{Workers, check_models, gather};

#[derive(Serialize, Deserialize)]
struct Setup {
    version: String,
    settings: Json,
    data_checksum: u32,
    request: Request,
}

impl Setup {
    /// How `self` departs from the first worker's setup.
    fn departure(&self, first: &Self) -> Option<String> {
        let describe = |path: &str, ours: &Json, theirs: &Json| match (ours, theirs) {
            (Json::Object(_), _) | (_, Json::Object(_)) => format!("has another {path}"),
            _ => format!("has {path} = {ours} instead of {theirs}"),
        };
        if self.version != first.version {
            Some(format!("runs Sinnet {} instead of {}", self.version, first.version))
        } else if let Some(Difference(path, a, b)) = difference(&self.settings, &first.settings) {
            Some(describe(&path, a, b))
        } else if let Some(Difference(path, b, a)) = difference(&first.settings, &self.settings) {
            Some(describe(&path, a, b))
        } else {
            (self.data_checksum != first.data_checksum)
                .then(|| "has other training or development data".into())
        }
    }
}

/// Fails on every worker unless all have the same settings and data. Adds the others' requests
/// to this one's.
pub(super) fn check(session: &Session, request: &mut Request, workers: &dyn Workers) -> Result<()> {
    if workers.count() == 1 {
        return Ok(());
    }
    let own = Setup {
        version: env!("CARGO_PKG_VERSION").into(),
        settings: session.sections()?,
        data_checksum: session.data_checksum(),
        request: request.clone(),
    };
    let setups: Vec<Setup> = gather(workers, &serde_json::to_vec(&own).map_err(Error::invalid)?)?
        .iter()
        .map(|bytes| serde_json::from_slice(bytes).map_err(Error::invalid))
        .collect::<Result<_>>()?;
    for (rank, setup) in setups.iter().enumerate() {
        if let Some(departure) = setup.departure(&setups[0]) {
            return Err(Error::invalid(format!("worker {rank}, unlike worker 0, {departure}")));
        }
        request.merge(&setup.request);
    }
    check_models(&session.trained.model, workers)
}
