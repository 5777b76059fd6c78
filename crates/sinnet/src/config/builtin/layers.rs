//! The layers that take no other layer.

use std::num::NonZero;

use super::{Entries, Named, Rate, count, positive, required, size};
use crate::config::{Arguments, Json, Registry, Signature};
use crate::initializers::Initializer;
use crate::layers::ids::premap_ids_v1;
use crate::layers::multi_softmax::multi_softmax_v1;
use crate::layers::{self, Embed, HashEmbed, Lstm};
use crate::{AnyModel, Attr, Error, Model, Padded, Result, Tensor, Value};

type Dense = Model<Tensor, Tensor>;
type BuildDense = fn(Option<usize>) -> Dense;

pub(super) fn register(registry: &mut Registry) {
    register_dense_layers(registry);
    register_layers_for_ids(registry);
    let bare: [Named<fn() -> AnyModel>; 14] = [
        ("Logistic.v1", || layers::logistic().erase()),
        ("sigmoid_activation.v1", || layers::sigmoid_activation().erase()),
        ("softmax_activation.v1", || layers::softmax_activation().erase()),
        ("list2array.v1", || layers::list2array().erase()),
        ("list2padded.v1", || layers::list2padded().erase()),
        ("list2ragged.v1", || layers::list2ragged().erase()),
        ("padded2list.v1", || layers::padded2list().erase()),
        ("ragged2list.v1", || layers::ragged2list().erase()),
        ("reduce_first.v1", || layers::reduce_first().erase()),
        ("reduce_last.v1", || layers::reduce_last().erase()),
        ("reduce_max.v1", || layers::reduce_max().erase()),
        ("reduce_mean.v1", || layers::reduce_mean().erase()),
        ("reduce_sum.v1", || layers::reduce_sum().erase()),
        ("strings2arrays.v1", || layers::strings2arrays().erase()),
    ];
    for (name, build) in bare {
        registry.register_layer(name, Signature::new(), move |_| Ok(build()));
    }
    let sized: [(_, _, fn(_) -> AnyModel); 3] = [
        ("LayerNorm.v1", "nI", |width| layers::layer_norm(width).erase()),
        ("CauchySimilarity.v1", "nI", |width| layers::cauchy_similarity(width).erase()),
        ("ParametricAttention.v1", "nO", |width| layers::parametric_attention(width).erase()),
    ];
    for (name, dim, build) in sized {
        registry.register_layer(name, Signature::new().nullable(&[dim]), move |args| {
            Ok(build(size(args, dim)?))
        });
    }
    registry.register_layer("Dropout.v1", Signature::new().optional("rate", 0.0), |args| {
        Ok(layers::dropout::<Value>(args.get::<Rate>("rate")?.0))
    });
    registry.register_layer(
        "expand_window.v1",
        Signature::new().optional("window_size", 1),
        |args| Ok(layers::expand_window::<Value>(args.get("window_size")?)),
    );
    let recurrent = weighted().optional("bi", false).optional("depth", 1).optional("dropout", 0.0);
    registry.register_layer("LSTM.v1", recurrent.clone(), |args| {
        lstm(Lstm::new(size(args, "nO")?).v1(), args)
    });
    registry.register_layer("LSTM.v2", recurrent, |args| lstm(Lstm::new(size(args, "nO")?), args));
}

fn lstm(builder: Lstm, args: &Arguments<'_>) -> Result<Model<Padded, Padded>> {
    let builder = builder
        .bi(args.get("bi")?)
        .depth(count(args, "depth")?)
        .dropout(args.get::<Rate>("dropout")?.0);
    let builder = initialized(builder, args, "init_W", Lstm::weights)?;
    let builder = initialized(builder, args, "init_b", Lstm::biases)?;
    Ok(builder.build().with_dim("nI", size(args, "nI")?))
}

fn weighted() -> Signature {
    Signature::new().nullable(&["nO", "nI", "init_W", "init_b"])
}

/// Gives a builder the initializer in the argument `name`, if there is one.
fn initialized<T>(
    builder: T,
    args: &Arguments<'_>,
    name: &str,
    set: fn(T, Initializer) -> T,
) -> Result<T> {
    Ok(args.get::<Option<Initializer>>(name)?.into_iter().fold(builder, set))
}

fn register_dense_layers(registry: &mut Registry) {
    let outputs: [Named<BuildDense>; 3] = [
        ("Linear.v1", layers::linear),
        ("Sigmoid.v1", layers::sigmoid),
        ("Softmax.v1", layers::softmax),
    ];
    for (name, build) in outputs {
        registry
            .register_layer(name, weighted(), move |args| dense(build(size(args, "nO")?), args));
    }
    let tempered = weighted().optional("normalize_outputs", true).optional("temperature", 1.0);
    registry.register_layer("Softmax.v2", tempered, |args| {
        Ok(dense(layers::softmax(size(args, "nO")?), args)?
            .with_attr("softmax_normalize", args.get::<bool>("normalize_outputs")?)
            .with_attr("softmax_temperature", positive(args, "temperature")?))
    });
    for (name, build) in [
        ("MultiSoftmax.v1", multi_softmax_v1 as fn(&[usize]) -> Dense),
        ("MultiSoftmax.v2", layers::multi_softmax),
    ] {
        registry.register_layer(name, required(&["nOs"]).nullable(&["nI"]), move |args| {
            let sizes: Vec<NonZero<usize>> = args.get("nOs")?;
            let sizes: Vec<usize> = sizes.into_iter().map(NonZero::get).collect();
            Ok(build(&sizes).with_dim("nI", size(args, "nI")?))
        });
    }

    let hidden = weighted().nullable(&["dropout"]).optional("normalize", false);
    let activated: [Named<BuildDense>; 9] = [
        ("Relu.v1", layers::relu),
        ("Mish.v1", layers::mish),
        ("Gelu.v1", layers::gelu),
        ("Swish.v1", layers::swish),
        ("Dish.v1", layers::dish),
        ("HardSwish.v1", layers::hard_swish),
        ("HardSwishMobilenet.v1", layers::hard_swish_mobilenet),
        ("HardSigmoid.v1", layers::hard_sigmoid),
        ("HardTanh.v1", layers::hard_tanh),
    ];
    for (name, build) in activated {
        registry.register_layer(name, hidden.clone(), move |args| {
            hidden_layer(build(size(args, "nO")?), args)
        });
    }
    registry.register_layer("ReluK.v1", hidden.clone().optional("k", 6.0), |args| {
        hidden_layer(layers::relu_k(size(args, "nO")?, positive(args, "k")?), args)
    });
    let line = hidden.clone().optional("slope", 1.0).optional("offset", 0.0);
    registry.register_layer(
        "ClippedLinear.v1",
        line.optional("min_val", 0.0).optional("max_val", 1.0),
        |args| {
            let min = args.get("min_val")?;
            let max = args.get_with("max_val", |max: f64| {
                if max >= min {
                    Ok(max)
                } else {
                    Err(Error::mismatch(format!("min_val {min} or more"), max))
                }
            })?;
            hidden_layer(
                layers::clipped_linear(
                    size(args, "nO")?,
                    args.get("slope")?,
                    args.get("offset")?,
                    min,
                    max,
                ),
                args,
            )
        },
    );
    registry.register_layer("Maxout.v1", hidden.optional("nP", 3), |args| {
        hidden_layer(layers::maxout(size(args, "nO")?, size(args, "nP")?), args)
    });
}

fn dense(layer: Dense, args: &Arguments<'_>) -> Result<Dense> {
    for param in ["W", "b"] {
        if let Some(initializer) = args.get(&format!("init_{param}"))? {
            layer.set_initializer(param, initializer)?;
        }
    }
    Ok(layer.with_dim("nI", size(args, "nI")?))
}

fn hidden_layer(layer: Dense, args: &Arguments<'_>) -> Result<Dense> {
    let mut layer = dense(layer, args)?;
    if args.get("normalize")? {
        layer = layer.normalize();
    }
    Ok(match args.get::<Option<Rate>>("dropout")? {
        Some(Rate(rate)) => layer.dropout(rate),
        None => layer,
    })
}

fn register_layers_for_ids(registry: &mut Registry) {
    const TABLE: [&str; 3] = ["column", "initializer", "dropout"];
    let column = |args: &Arguments<'_>| args.get::<Option<usize>>("column");
    let dropout = |args: &Arguments<'_>| {
        Ok::<_, Error>(args.get::<Option<Rate>>("dropout")?.map(|rate| rate.0))
    };
    registry.register_layer(
        "Embed.v1",
        Signature::new().nullable(&["nO", "nV"]).nullable(&TABLE),
        move |args| {
            let embed = Embed::new(size(args, "nO")?, size(args, "nV")?)
                .column(column(args)?)
                .dropout(dropout(args)?);
            Ok(initialized(embed, args, "initializer", Embed::initializer)?.build())
        },
    );
    registry.register_layer(
        "HashEmbed.v1",
        required(&["nO", "nV"]).nullable(&["seed"]).nullable(&TABLE),
        move |args| {
            let embed = HashEmbed::new(count(args, "nO")?, count(args, "nV")?)
                .seed(args.get::<Option<u32>>("seed")?);
            let embed = embed.column(column(args)?).dropout(dropout(args)?);
            Ok(initialized(embed, args, "initializer", HashEmbed::initializer)?.build())
        },
    );
    for (name, build) in [
        ("SparseLinear.v1", layers::sparse_linear_v1 as fn(Option<usize>, _) -> _),
        ("SparseLinear.v2", layers::sparse_linear),
    ] {
        let signature = Signature::new().nullable(&["nO"]).optional("length", 1 << 18);
        registry.register_layer(name, signature, move |args| {
            Ok(build(size(args, "nO")?, count(args, "length")?))
        });
    }

    let first = Signature::new().optional("mapping_table", Json::Object(Default::default()));
    registry.register_layer(
        "remap_ids.v1",
        first.optional("default", 0).optional("dtype", "i"),
        |args| {
            let Entries(table) = args.get("mapping_table")?;
            Ok(layers::remap_ids_v1::<Value>(
                table,
                args.get("default")?,
                &args.get::<String>("dtype")?,
            ))
        },
    );
    let options = |signature: Signature| signature.optional("default", 0).nullable(&["column"]);
    registry.register_layer(
        "remap_ids.v2",
        options(Signature::new().nullable(&["mapping_table"])),
        move |args| {
            let table: Option<Entries<i64>> = args.get("mapping_table")?;
            let is_unset = table.is_none();
            let layer = layers::remap_ids::<Value>(
                table.into_iter().flat_map(|table| table.0),
                args.get("default")?,
                column(args)?,
            );
            Ok(if is_unset { layer.with_attr("mapping_table", Attr::Nil) } else { layer })
        },
    );
    let premap = options(required(&["mapping_table"]));
    registry.register_layer("premap_ids.v1", premap.clone(), move |args| {
        Ok(premap_ids_v1(id_table(args)?, args.get("default")?, column(args)?))
    });
    registry.register_layer("premap_ids.v2", premap, move |args| {
        Ok(layers::premap_ids(id_table(args)?, args.get("default")?, column(args)?))
    });
}

/// The argument `mapping_table`, from ids to ids. The keys of a map in a config can only be text.
fn id_table(args: &Arguments<'_>) -> Result<Vec<(i64, i64)>> {
    let parse = |(key, id): (String, i64)| match key.parse() {
        Ok(number) => Ok((number, id)),
        Err(_) => Err(Error::mismatch("whole numbers as keys", format!("{key:?}"))),
    };
    args.get_with("mapping_table", |Entries(table)| table.into_iter().map(parse).collect())
}
