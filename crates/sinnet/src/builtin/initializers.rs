//! The functions under `@initializers`.

use crate::config::checked::{Named, positive};
use crate::config::{Registry, Signature};
use crate::initializers::{self, Initializer};
use crate::{Error, Result};

pub(super) fn register(registry: &mut Registry) {
    let without_arguments: [Named<fn() -> Initializer>; 7] = [
        ("zero_init.v1", initializers::zero_init),
        ("glorot_uniform_init.v1", initializers::glorot_uniform_init),
        ("glorot_normal_init.v1", initializers::glorot_normal_init),
        ("he_uniform_init.v1", initializers::he_uniform_init),
        ("he_normal_init.v1", initializers::he_normal_init),
        ("lecun_uniform_init.v1", initializers::lecun_uniform_init),
        ("lecun_normal_init.v1", initializers::lecun_normal_init),
    ];
    for (name, build) in without_arguments {
        registry.register("initializers", name, Signature::new(), move |_| Ok(build()));
    }

    let signature = Signature::new().optional("lo", -0.1).optional("hi", 0.1);
    registry.register("initializers", "uniform_init.v1", signature, |args| {
        Ok(initializers::uniform_init(args.get("lo")?, args.get("hi")?))
    });

    let signature = Signature::new().optional("mean", 0);
    registry.register("initializers", "normal_init.v1", signature, |args| {
        args.get_with("mean", normal_init_v1)
    });

    let signature = Signature::new().optional("mean", 0.0).optional("std", 1.0);
    registry.register("initializers", "normal_init.v2", signature, |args| {
        Ok(initializers::normal_init_around(args.get("mean")?, positive(args, "std")?))
    });
}

/// Thinc calls this argument `mean`, but uses it as the standard deviation.
fn normal_init_v1(deviation: f64) -> Result<Initializer> {
    if deviation >= 0.0 {
        Ok(initializers::normal_init(deviation))
    } else {
        Err(Error::mismatch("0 or more, since this is the standard deviation", deviation))
    }
}
