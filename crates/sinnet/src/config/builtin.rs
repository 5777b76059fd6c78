//! Sinnet's functions under Thinc's names, with Thinc's arguments and defaults.

use std::num::NonZero;

use super::{Argument, Arguments, FromArgument, Registry, Signature};
use crate::initializers::{Initializer, glorot_uniform_init, uniform_init, zero_init};
use crate::layers::{self, HashEmbed};
use crate::loss::CategoricalCrossentropy;
use crate::{AnyModel, Error, Model, Optimizer, Result, Tensor, Value};

pub(super) fn register_all(registry: &mut Registry) {
    register_combinators(registry);
    register_dense_layers(registry);
    register_other_layers(registry);
    register_optimizers(registry);
    register_losses(registry);
    registry.register("initializers", "zero_init.v1", Signature::new(), |_| Ok(zero_init()));
    registry.register("initializers", "glorot_uniform_init.v1", Signature::new(), |_| {
        Ok(glorot_uniform_init())
    });
    let bounds = Signature::new().optional("lo", -0.1).optional("hi", 0.1);
    registry.register("initializers", "uniform_init.v1", bounds, |args| {
        Ok(uniform_init(args.get("lo")?, args.get("hi")?))
    });
}

fn register_combinators(registry: &mut Registry) {
    let two_or_more = |args: &Arguments<'_>| match args.get::<Vec<AnyModel>>("*")? {
        layers if layers.len() < 2 => Err(Error::mismatch("two or more `*` layers", layers.len())),
        layers => Ok(layers),
    };
    let positional = Signature::new().positional();
    registry.register_layer("chain.v1", positional.clone(), move |args| {
        Ok(layers::chain(two_or_more(args)?))
    });
    registry.register_layer("add.v1", positional.clone(), move |args| {
        Ok(layers::add(two_or_more(args)?))
    });
    registry.register_layer("concatenate.v1", positional.clone(), |args| {
        Ok(layers::concatenate(args.get::<Vec<AnyModel>>("*")?))
    });
    registry.register_layer("noop.v1", positional, |args| {
        args.get::<Vec<AnyModel>>("*")?
            .iter()
            .try_fold(layers::noop::<Value>(), |noop, child| noop.with_child(child))
    });
    registry.register_layer("clone.v1", Signature::new().required("orig").required("n"), |args| {
        layers::clone::<Value>(args.get("orig")?, args.get("n")?)
    });
    registry.register_layer("residual.v1", Signature::new().required("layer"), |args| {
        Ok(layers::residual::<Value>(args.get("layer")?))
    });
    registry.register_layer(
        "with_array.v1",
        Signature::new().required("layer").optional("pad", 0),
        |args| Ok(layers::with_array::<Value>(args.get("layer")?, args.get("pad")?)),
    );
}

fn register_dense_layers(registry: &mut Registry) {
    let plain = Signature::new()
        .optional("nO", ())
        .optional("nI", ())
        .optional("init_W", ())
        .optional("init_b", ());
    let hidden = plain.clone().optional("dropout", ()).optional("normalize", false);
    let tempered = plain.clone().optional("normalize_outputs", true).optional("temperature", 1.0);
    registry.register_layer("Linear.v1", plain.clone(), |args| {
        dense(layers::linear(size(args, "nO")?), args)
    });
    registry.register_layer("Relu.v1", hidden.clone(), |args| {
        hidden_layer(layers::relu(size(args, "nO")?), args)
    });
    registry.register_layer("Maxout.v1", hidden.optional("nP", 3), |args| {
        hidden_layer(layers::maxout(size(args, "nO")?, size(args, "nP")?), args)
    });
    registry.register_layer("Softmax.v1", plain, |args| {
        dense(layers::softmax(size(args, "nO")?), args)
    });
    registry.register_layer("Softmax.v2", tempered, |args| {
        let positive = |value: f64| {
            if value > 0.0 { Ok(value) } else { Err(Error::mismatch("a number above 0", value)) }
        };
        Ok(dense(layers::softmax(size(args, "nO")?), args)?
            .with_attr("softmax_normalize", args.get::<bool>("normalize_outputs")?)
            .with_attr("softmax_temperature", args.get_with("temperature", positive)?))
    });
}

fn dense(layer: Model<Tensor, Tensor>, args: &Arguments<'_>) -> Result<Model<Tensor, Tensor>> {
    for param in ["W", "b"] {
        if let Some(initializer) = args.get(&format!("init_{param}"))? {
            layer.set_initializer(param, initializer)?;
        }
    }
    Ok(layer.with_dim("nI", size(args, "nI")?))
}

fn hidden_layer(
    layer: Model<Tensor, Tensor>,
    args: &Arguments<'_>,
) -> Result<Model<Tensor, Tensor>> {
    let mut layer = dense(layer, args)?;
    if args.get("normalize")? {
        layer = layer.normalize();
    }
    Ok(match args.get::<Option<Rate>>("dropout")? {
        Some(Rate(rate)) => layer.dropout(rate),
        None => layer,
    })
}

fn register_other_layers(registry: &mut Registry) {
    registry.register_layer("LayerNorm.v1", Signature::new().optional("nI", ()), |args| {
        Ok(layers::layer_norm(size(args, "nI")?))
    });
    registry.register_layer("Dropout.v1", Signature::new().optional("rate", 0.0), |args| {
        Ok(layers::dropout::<Value>(args.get::<Rate>("rate")?.0))
    });
    registry.register_layer(
        "expand_window.v1",
        Signature::new().optional("window_size", 1),
        |args| Ok(layers::expand_window::<Value>(args.get("window_size")?)),
    );
    registry.register_layer("list2ragged.v1", Signature::new(), |_| Ok(layers::list2ragged()));
    registry.register_layer("ragged2list.v1", Signature::new(), |_| Ok(layers::ragged2list()));
    let table = Signature::new().required("nO").required("nV");
    let table = ["seed", "column", "initializer", "dropout"]
        .iter()
        .fold(table, |table, key| table.optional(key, ()));
    registry.register_layer("HashEmbed.v1", table, |args| {
        let mut embed = HashEmbed::new(
            args.get::<NonZero<usize>>("nO")?.get(),
            args.get::<NonZero<usize>>("nV")?.get(),
        )
        .seed(args.get::<Option<u32>>("seed")?)
        .column(args.get::<Option<usize>>("column")?)
        .dropout(args.get::<Option<Rate>>("dropout")?.map(|rate| rate.0));
        if let Some(initializer) = args.get::<Option<Initializer>>("initializer")? {
            embed = embed.initializer(initializer);
        }
        Ok(embed.build())
    });
}

fn register_optimizers(registry: &mut Registry) {
    let common = |signature: Signature| {
        let signature = signature.optional("L2", 0.0).optional("L2_is_weight_decay", true);
        signature.optional("grad_clip", 1.0).optional("use_averages", true)
    };
    let configure = |optimizer: Optimizer, args: &Arguments<'_>| {
        let optimizer = optimizer
            .l2(args.get("L2")?)
            .l2_is_weight_decay(args.get("L2_is_weight_decay")?)
            .grad_clip(args.get("grad_clip")?)
            .use_averages(args.get("use_averages")?);
        optimizer.check().map(|()| optimizer)
    };
    let adam = Signature::new()
        .optional("learn_rate", 0.001)
        .optional("beta1", 0.9)
        .optional("beta2", 0.999);
    registry.register("optimizers", "Adam.v1", common(adam.optional("eps", 1e-8)), move |args| {
        let adam =
            Optimizer::adam(args.get("learn_rate")?).betas(args.get("beta1")?, args.get("beta2")?);
        configure(adam.eps(args.get("eps")?), args)
    });
    registry.register(
        "optimizers",
        "SGD.v1",
        common(Signature::new().required("learn_rate")),
        move |args| configure(Optimizer::sgd(args.get("learn_rate")?), args),
    );
}

fn register_losses(registry: &mut Registry) {
    let versions: [(&str, &[&str]); 6] = [
        ("CategoricalCrossentropy.v1", &["missing_value"]),
        ("CategoricalCrossentropy.v2", &["missing_value", "neg_prefix"]),
        ("CategoricalCrossentropy.v3", &["missing_value", "neg_prefix", "label_smoothing"]),
        ("SequenceCategoricalCrossentropy.v1", &[]),
        ("SequenceCategoricalCrossentropy.v2", &["neg_prefix"]),
        ("SequenceCategoricalCrossentropy.v3", &["missing_value", "neg_prefix", "label_smoothing"]),
    ];
    for (name, options) in versions {
        let base = Signature::new().optional("normalize", true).optional("names", ());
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

/// A dim that may be left for `initialize` to infer.
fn size(args: &Arguments<'_>, name: &str) -> Result<Option<usize>> {
    Ok(args.get::<Option<NonZero<usize>>>(name)?.map(NonZero::get))
}

/// A number from 0 to 1.
struct Rate(f64);

impl FromArgument for Rate {
    fn from_argument(argument: &Argument) -> Result<Self> {
        match f64::from_argument(argument)? {
            rate @ 0.0..=1.0 => Ok(Self(rate)),
            other => Err(Error::mismatch("a rate from 0 to 1", other)),
        }
    }
}
