//! From tokens to a vector for each, by a pretrained transformer encoder. spaCy does not have this one.

use sinnet::Error;
use sinnet::config::Registry;

use super::{ARCHITECTURES, required};
use crate::layers::pretrained_encoder;

/// At spaCy's usual rate of 0.001, an encoder would lose what it knows.
const LEARN_RATE_FACTOR: f64 = 0.05;

pub(super) fn register(registry: &mut Registry) {
    let signature = required(&["name"])
        .optional("frozen", false)
        .optional("learn_rate_factor", LEARN_RATE_FACTOR);
    registry.register(ARCHITECTURES, "sinnet.Encoder.v1", signature, |args| {
        let factor = args.get_with("learn_rate_factor", |factor: f64| {
            if factor > 0.0 && factor.is_finite() {
                return Ok(factor);
            }
            Err(Error::mismatch("a number above 0", factor))
        })?;
        Ok(pretrained_encoder(args.get("name")?, args.get("frozen")?, factor).erase())
    });
}
