//! What the workers of a run must have in common before the first step.

use serde::{Deserialize, Serialize};
use sinnet::config::Json;
use sinnet::{Error, Result};

use super::difference::{Difference, first_difference_either_way};
use super::session::Session;
use super::start::Request;
use crate::parallel::{Workers, check_models_match, gather_json};

/// What each worker tells the others.
#[derive(Serialize, Deserialize)]
struct Setup {
    version: String,
    settings: Json,
    data_checksum: u32,
    request: Request,
}

impl Setup {
    /// How `self` differs from the first worker's setup, as the end of a sentence.
    fn describe_difference(&self, first: &Self) -> Option<String> {
        if self.version != first.version {
            return Some(format!("runs Sinnet {} instead of {}", self.version, first.version));
        }
        if let Some(difference) = first_difference_either_way(&self.settings, &first.settings) {
            let Difference { path, left: own, right: expected } = &difference;
            return Some(if difference.is_section() {
                format!("has another {path}")
            } else {
                format!("has {path} = {own} instead of {expected}")
            });
        }
        if self.data_checksum != first.data_checksum {
            return Some("has other training or development data".into());
        }
        None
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
        settings: session.compared_sections()?,
        data_checksum: session.checksum,
        request: request.clone(),
    };
    let setups = gather_json(workers, &own)?;
    for (rank, setup) in setups.iter().enumerate() {
        if let Some(difference) = setup.describe_difference(&setups[0]) {
            return Err(Error::invalid(format!("worker {rank}, unlike worker 0, {difference}")));
        }
        request.merge(&setup.request);
    }
    check_models_match(session.model(), workers)
}
