//! The functions under `@schedules`.

use crate::config::checked::{Rate, count, positive, required};
use crate::config::{Arguments, Registry, Signature};
use crate::schedules::{self, Schedule};
use crate::{Error, Result};

pub(super) fn register(registry: &mut Registry) {
    register_schedule(registry, "constant.v1", required(&["rate"]), |args| {
        Ok(schedules::constant(args.get("rate")?))
    });

    let signature = required(&["rate", "steps", "schedule"]);
    register_schedule(registry, "constant_then.v1", signature, |args| {
        Ok(schedules::constant_then(args.get("rate")?, args.get("steps")?, args.get("schedule")?))
    });

    let signature = required(&["base_rate", "decay"]).optional("t", 0);
    register_schedule(registry, "decaying.v1", signature, |args| {
        Ok(schedules::decaying(args.get("base_rate")?, args.get("decay")?, args.get("t")?))
    });

    // Thinc takes `t` and does not use it.
    let signature = required(&["start", "stop", "compound"]).optional("t", 0.0);
    register_schedule(registry, "compounding.v1", signature, |args| {
        let start = args.get("start")?;
        let stop = args.get("stop")?;
        Ok(schedules::compounding(start, stop, positive(args, "compound")?))
    });

    // Thinc takes `decay` and does not use it.
    let signature = required(&["max_rate", "num_steps"])
        .optional("cut_frac", 0.1)
        .optional("ratio", 32)
        .optional("decay", 1.0)
        .optional("t", 0.0);
    register_schedule(registry, "slanted_triangular.v1", signature, |args| {
        let Rate(cut_frac) = args.get("cut_frac")?;
        let ratio = positive(args, "ratio")?;
        let max_rate = args.get("max_rate")?;
        let num_steps = args.get("num_steps")?;
        Ok(schedules::slanted_triangular(max_rate, num_steps, cut_frac, ratio, args.get("t")?))
    });

    let signature = required(&["initial_rate", "warmup_steps", "total_steps"]);
    register_schedule(registry, "warmup_linear.v1", signature, |args| {
        let rate = args.get("initial_rate")?;
        Ok(schedules::warmup_linear(rate, args.get("warmup_steps")?, args.get("total_steps")?))
    });

    let signature = required(&["min_lr", "max_lr", "period"]);
    register_schedule(registry, "cyclic_triangular.v1", signature, |args| {
        let min = args.get("min_lr")?;
        let max = args.get("max_lr")?;
        Ok(schedules::cyclic_triangular(min, max, positive(args, "period")?))
    });

    let signature = required(&["max_patience", "scale", "schedule"]);
    register_schedule(registry, "plateau.v1", signature, |args| {
        let max_patience = count(args, "max_patience")?;
        Ok(schedules::plateau(max_patience, positive(args, "scale")?, args.get("schedule")?))
    });
}

/// Registers `build`, with a check that its schedule starts at a finite value.
fn register_schedule(
    registry: &mut Registry,
    name: &str,
    signature: Signature,
    build: fn(&Arguments<'_>) -> Result<Schedule>,
) {
    registry.register("schedules", name, signature, move |args| {
        let schedule = build(args)?;
        if !schedule.at(0, &[]).is_finite() {
            return Err(Error::invalid("these settings make the schedule divide by zero"));
        }
        Ok(schedule)
    });
}
