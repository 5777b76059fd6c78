//! The functions under `@optimizers`. Each of their numbers may be a schedule.

use crate::config::{Arguments, Registry, Signature};
use crate::schedules::Schedule;
use crate::{Optimizer, Result};

pub(super) fn register(registry: &mut Registry) {
    let adam_keys = Signature::new()
        .optional("learn_rate", 0.001)
        .optional("beta1", 0.9)
        .optional("beta2", 0.999)
        .optional("eps", 1e-8);
    let signature = with_common_keys(adam_keys);
    registry.register("optimizers", "Adam.v1", signature.clone(), |args| {
        configure_adam(Optimizer::adam(args.get::<Schedule>("learn_rate")?), args)
    });
    registry.register("optimizers", "RAdam.v1", signature, |args| {
        configure_adam(Optimizer::radam(args.get::<Schedule>("learn_rate")?), args)
    });

    let signature = with_common_keys(Signature::new().required("learn_rate"));
    registry.register("optimizers", "SGD.v1", signature, |args| {
        configure_common(Optimizer::sgd(args.get::<Schedule>("learn_rate")?), args)
    });
}

fn with_common_keys(signature: Signature) -> Signature {
    signature
        .optional("L2", 0.0)
        .optional("L2_is_weight_decay", true)
        .optional("grad_clip", 1.0)
        .optional("use_averages", true)
}

fn configure_adam(optimizer: Optimizer, args: &Arguments<'_>) -> Result<Optimizer> {
    let beta1: Schedule = args.get("beta1")?;
    let beta2: Schedule = args.get("beta2")?;
    let eps: Schedule = args.get("eps")?;
    configure_common(optimizer.betas(beta1, beta2).eps(eps), args)
}

fn configure_common(optimizer: Optimizer, args: &Arguments<'_>) -> Result<Optimizer> {
    let optimizer = optimizer
        .l2(args.get::<Schedule>("L2")?)
        .l2_is_weight_decay(args.get("L2_is_weight_decay")?)
        .grad_clip(args.get::<Schedule>("grad_clip")?)
        .use_averages(args.get("use_averages")?);
    // Here an error names the config's line, which at the first update it could not.
    optimizer.check_settings()?;
    Ok(optimizer)
}
