//! Initializers, optimizers, schedules and losses.

use crate::config::checked::{Named, Rate, count, positive, required};
use crate::config::{Argument, Arguments, FromArgument, Registry, Signature};
use crate::initializers::{self, Initializer};
use crate::loss::{CategoricalCrossentropy, CosineDistance, L2Distance};
use crate::schedules::{self, Schedule};
use crate::{Error, Optimizer, Result};

pub(super) fn register(registry: &mut Registry) {
    register_initializers(registry);
    register_optimizers(registry);
    register_schedules(registry);
    register_losses(registry);
}

fn register_initializers(registry: &mut Registry) {
    let bare: [Named<fn() -> Initializer>; 7] = [
        ("zero_init.v1", initializers::zero_init),
        ("glorot_uniform_init.v1", initializers::glorot_uniform_init),
        ("glorot_normal_init.v1", initializers::glorot_normal_init),
        ("he_uniform_init.v1", initializers::he_uniform_init),
        ("he_normal_init.v1", initializers::he_normal_init),
        ("lecun_uniform_init.v1", initializers::lecun_uniform_init),
        ("lecun_normal_init.v1", initializers::lecun_normal_init),
    ];
    for (name, build) in bare {
        registry.register("initializers", name, Signature::new(), move |_| Ok(build()));
    }
    let bounds = Signature::new().optional("lo", -0.1).optional("hi", 0.1);
    registry.register("initializers", "uniform_init.v1", bounds, |args| {
        Ok(initializers::uniform_init(args.get("lo")?, args.get("hi")?))
    });
    registry.register(
        "initializers",
        "normal_init.v1",
        Signature::new().optional("mean", 0),
        |args| {
            args.get_with("mean", |deviation: f64| match deviation {
                0.0.. => Ok(initializers::normal_init(deviation)),
                _ => Err(Error::mismatch(
                    "0 or more, since this is the standard deviation",
                    deviation,
                )),
            })
        },
    );
    let moments = Signature::new().optional("mean", 0.0).optional("std", 1.0);
    registry.register("initializers", "normal_init.v2", moments, |args| {
        Ok(initializers::normal_init_around(args.get("mean")?, positive(args, "std")?))
    });
}

fn register_optimizers(registry: &mut Registry) {
    let common = |signature: Signature| {
        let signature = signature.optional("L2", 0.0).optional("L2_is_weight_decay", true);
        signature.optional("grad_clip", 1.0).optional("use_averages", true)
    };
    let number = |args: &Arguments<'_>, name| args.get::<Schedule>(name);
    let configure = move |optimizer: Optimizer, args: &Arguments<'_>| {
        let optimizer = optimizer
            .l2(number(args, "L2")?)
            .l2_is_weight_decay(args.get("L2_is_weight_decay")?)
            .grad_clip(number(args, "grad_clip")?)
            .use_averages(args.get("use_averages")?);
        optimizer.rule(1, 1.0).map(|_| optimizer)
    };
    let moments = Signature::new()
        .optional("learn_rate", 0.001)
        .optional("beta1", 0.9)
        .optional("beta2", 0.999)
        .optional("eps", 1e-8);
    for (name, build) in
        [("Adam.v1", Optimizer::adam as fn(Schedule) -> _), ("RAdam.v1", Optimizer::radam)]
    {
        registry.register("optimizers", name, common(moments.clone()), move |args| {
            let optimizer = build(number(args, "learn_rate")?)
                .betas(number(args, "beta1")?, number(args, "beta2")?);
            configure(optimizer.eps(number(args, "eps")?), args)
        });
    }
    registry.register("optimizers", "SGD.v1", common(required(&["learn_rate"])), move |args| {
        configure(Optimizer::sgd(number(args, "learn_rate")?), args)
    });
}

fn register_schedules(registry: &mut Registry) {
    let mut register = |name, signature, build: fn(&Arguments<'_>) -> Result<Schedule>| {
        registry.register("schedules", name, signature, move |args| match build(args)? {
            schedule if schedule.at(0, &[]).is_finite() => Ok(schedule),
            _ => Err(Error::invalid("these settings make the schedule divide by zero")),
        });
    };
    register("constant.v1", required(&["rate"]), |args| args.get("rate").map(schedules::constant));
    register("constant_then.v1", required(&["rate", "steps", "schedule"]), |args| {
        Ok(schedules::constant_then(args.get("rate")?, args.get("steps")?, args.get("schedule")?))
    });
    register("decaying.v1", required(&["base_rate", "decay"]).optional("t", 0), |args| {
        Ok(schedules::decaying(args.get("base_rate")?, args.get("decay")?, args.get("t")?))
    });
    // Thinc takes this `t`, and the `decay` below, and uses neither.
    register(
        "compounding.v1",
        required(&["start", "stop", "compound"]).optional("t", 0.0),
        |args| {
            Ok(schedules::compounding(
                args.get("start")?,
                args.get("stop")?,
                positive(args, "compound")?,
            ))
        },
    );
    let slanted =
        required(&["max_rate", "num_steps"]).optional("cut_frac", 0.1).optional("ratio", 32);
    register("slanted_triangular.v1", slanted.optional("decay", 1.0).optional("t", 0.0), |args| {
        let (cut_frac, ratio) = (args.get::<Rate>("cut_frac")?.0, positive(args, "ratio")?);
        Ok(schedules::slanted_triangular(
            args.get("max_rate")?,
            args.get("num_steps")?,
            cut_frac,
            ratio,
            args.get("t")?,
        ))
    });
    register(
        "warmup_linear.v1",
        required(&["initial_rate", "warmup_steps", "total_steps"]),
        |args| {
            Ok(schedules::warmup_linear(
                args.get("initial_rate")?,
                args.get("warmup_steps")?,
                args.get("total_steps")?,
            ))
        },
    );
    register("cyclic_triangular.v1", required(&["min_lr", "max_lr", "period"]), |args| {
        Ok(schedules::cyclic_triangular(
            args.get("min_lr")?,
            args.get("max_lr")?,
            positive(args, "period")?,
        ))
    });
    register("plateau.v1", required(&["max_patience", "scale", "schedule"]), |args| {
        Ok(schedules::plateau(
            count(args, "max_patience")?,
            positive(args, "scale")?,
            args.get("schedule")?,
        ))
    });
}

fn register_losses(registry: &mut Registry) {
    let normalized = Signature::new().optional("normalize", true);
    registry.register("losses", "L2Distance.v1", normalized.clone(), |args| {
        Ok(L2Distance::new().normalize(args.get("normalize")?))
    });
    registry.register(
        "losses",
        "CosineDistance.v1",
        normalized.clone().optional("ignore_zeros", false),
        |args| {
            Ok(CosineDistance::new()
                .normalize(args.get("normalize")?)
                .ignore_zeros(args.get("ignore_zeros")?))
        },
    );
    let versions: [(&str, &[&str]); 6] = [
        ("CategoricalCrossentropy.v1", &["missing_value"]),
        ("CategoricalCrossentropy.v2", &["missing_value", "neg_prefix"]),
        ("CategoricalCrossentropy.v3", &["missing_value", "neg_prefix", "label_smoothing"]),
        ("SequenceCategoricalCrossentropy.v1", &[]),
        ("SequenceCategoricalCrossentropy.v2", &["neg_prefix"]),
        ("SequenceCategoricalCrossentropy.v3", &["missing_value", "neg_prefix", "label_smoothing"]),
    ];
    for (name, options) in versions {
        let base = normalized.clone().nullable(&["names"]);
        let signature = options.iter().fold(base, |signature, &option| {
            signature.optional(option, (option == "label_smoothing").then_some(0.0))
        });
        if name.starts_with("Sequence") {
            registry.register("losses", name, signature, |args| {
                Ok(cross_entropy(args, options)?.for_sequences())
            });
        } else {
            registry.register("losses", name, signature, |args| cross_entropy(args, options));
        }
    }
}

fn cross_entropy(args: &Arguments<'_>, options: &[&str]) -> Result<CategoricalCrossentropy> {
    let names: Option<Vec<String>> = args.get("names")?;
    let loss = CategoricalCrossentropy::new()
        .normalize(args.get("normalize")?)
        .names(names.unwrap_or_default());
    options.iter().try_fold(loss, |loss, &option| {
        args.get_with(option, |value: Option<Argument>| {
            let Some(value) = value else { return Ok(loss) };
            Ok(match (option, String::from_argument(&value)) {
                ("missing_value", Ok(name)) => loss.missing_name(name),
                ("missing_value", Err(_)) => loss.missing_class(i64::from_argument(&value)?),
                ("neg_prefix", prefix) => loss.neg_prefix(prefix?),
                _ => loss.label_smoothing(Rate::from_argument(&value)?.0),
            })
        })
    })
}
