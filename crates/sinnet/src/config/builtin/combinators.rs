//! The layers that take other layers.

use super::{Entries, Named, required, size};
use crate::config::{Arguments, Registry, Signature};
use crate::layers::{self, Resizer};
use crate::{AnyModel, Device, Error, Model, Ops, Tensor, Value, get_ops};

pub(super) fn register(registry: &mut Registry) {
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
    registry.register_layer("clone.v1", required(&["orig", "n"]), |args| {
        layers::clone::<Value>(args.get("orig")?, args.get("n")?)
    });
    let first_two = Signature::new().nullable(&["layer1", "layer2"]).positional();
    registry.register_layer("tuplify.v1", first_two, |args| {
        let named: [Option<AnyModel>; 2] = [args.get("layer1")?, args.get("layer2")?];
        match [named.into_iter().flatten().collect(), args.get::<Vec<AnyModel>>("*")?].concat() {
            layers if layers.len() < 2 => Err(Error::mismatch("two or more layers", layers.len())),
            layers => Ok(layers::tuplify_all(layers)),
        }
    });
    let directions = required(&["l2r"]).nullable(&["r2l"]);
    registry.register_layer("bidirectional.v1", directions.clone(), |args| {
        layers::bidirectional_v1(args.get("l2r")?, args.get("r2l")?)
    });
    registry.register_layer("bidirectional.v2", directions, |args| {
        layers::bidirectional(args.get("l2r")?, args.get::<Option<_>>("r2l")?)
    });
    registry.register_layer("siamese.v1", required(&["layer", "similarity"]), |args| {
        Ok(layers::siamese::<Value, Value, Value>(args.get("layer")?, args.get("similarity")?))
    });
    registry.register_layer("uniqued.v1", required(&["layer"]).optional("column", 0), |args| {
        Ok(layers::uniqued(args.get("layer")?, args.get("column")?))
    });
    registry.register_layer(
        "ParametricAttention.v2",
        Signature::new().nullable(&["key_transform", "nO"]),
        |args| {
            layers::parametric_attention_v2(
                size(args, "nO")?,
                args.get::<Option<Model<Tensor, Tensor>>>("key_transform")?,
            )
        },
    );
    registry.register_layer("resizable.v1", required(&["layer", "resize_layer"]), |args| {
        Ok(layers::resizable::<Value, Value>(args.get("layer")?, args.get("resize_layer")?))
    });
    // Thinc has this function too, but gives a config no way to name it.
    registry.register(
        "misc",
        "sinnet.resize_linear_weighted.v1",
        Signature::new().nullable(&["fill_defaults"]),
        |args| {
            let fill: Option<Entries<f64>> = args.get("fill_defaults")?;
            Ok(Resizer::linear_weighted(fill.into_iter().flat_map(|fill| fill.0)))
        },
    );
    register_adapters(registry);
}

fn register_adapters(registry: &mut Registry) {
    let wrappers: [Named<fn(AnyModel) -> _>; 9] = [
        ("residual.v1", layers::residual),
        ("with_list.v1", |layer| layers::with_list(layer.typed())),
        ("with_padded.v1", |layer| layers::with_padded(layer.typed())),
        ("with_ragged.v1", |layer| layers::with_ragged(layer.typed())),
        ("with_reshape.v1", |layer| layers::with_reshape_v1(layer.typed()).erase()),
        ("with_reshape.v2", |layer| layers::with_reshape(layer.typed()).erase()),
        ("with_flatten.v1", |layer| layers::with_flatten_v1::<_, _, Value>(layer).erase()),
        ("with_flatten.v2", |layer| layers::with_flatten_v1::<_, _, Value>(layer).erase()),
        ("with_flatten.v3", |layer| layers::with_flatten::<_, _, Value>(layer).erase()),
    ];
    for (name, wrap) in wrappers {
        registry
            .register_layer(name, required(&["layer"]), move |args| Ok(wrap(args.get("layer")?)));
    }
    for (name, wrap) in [
        ("with_array.v1", layers::with_array_v1 as fn(_, _) -> AnyModel),
        ("with_array.v2", layers::with_array),
        ("with_array2d.v1", layers::with_array2d_v1),
        ("with_array2d.v2", layers::with_array2d),
    ] {
        registry.register_layer(name, required(&["layer"]).optional("pad", 0), move |args| {
            Ok(wrap(args.get("layer")?, args.get("pad")?))
        });
    }
    registry.register_layer("with_getitem.v1", required(&["idx", "layer"]), |args| {
        Ok(layers::with_getitem::<Value, Value>(args.get("idx")?, args.get::<AnyModel>("layer")?))
    });
    registry.register_layer("with_cpu.v1", required(&["layer", "ops"]), |args| {
        layers::with_cpu::<Value, Value>(args.get("layer")?, &args.get("ops")?)
    });
    registry.register("ops", "NumpyOps", Signature::new(), |_| Ok(Ops::cpu()));
    registry.register("ops", "CupyOps", Signature::new().optional("device_id", 0), |args| {
        get_ops(Device::Cuda(args.get("device_id")?))
    });
}
