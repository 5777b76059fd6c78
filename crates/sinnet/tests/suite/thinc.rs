//! Layers, files, optimizers, losses and configs against Thinc 10.0.0.

use serde_json::{from_value, json};
use sinnet::config::{Config, Json, Registry};
use sinnet::layers::noop;
use sinnet::loss::{CategoricalCrossentropy, Labels, SequenceCategoricalCrossentropy};
use sinnet::{
    AnyModel, Attr, DType, Error, Mode, Ops, Optimize, Optimizer, ParamKey, Result, Sequences,
    Tensor, Value,
};

use crate::table::{Input, LENGTHS, Row, params, rows};
use crate::{build, check_all, compare, config_text, oracle, random};

fn encode(value: &Value) -> Json {
    let (kind, ragged) = match value {
        Value::Ragged(ragged) => ("ragged", Some(ragged.clone())),
        Value::Sequences(sequences) => ("list", Some(sequences.clone().into())),
        Value::Padded(padded) => ("padded", Some(Ops::cpu().to_ragged(padded).unwrap())),
        _ => ("tensor", None),
    };
    let data = ragged.as_ref().map_or(value.rows().unwrap(), |ragged| ragged.data());
    let values =
        data.as_slice::<u64>().map_or_else(|_| json!(data.to_f64_vec().unwrap()), |ids| json!(ids));
    let lengths = ragged.as_ref().map(|ragged| ragged.lengths());
    json!({"kind": kind, "lengths": lengths, "shape": data.shape(), "dtype": data.dtype().name(), "values": values})
}

/// Pairs each named row with Thinc's reply to its request.
fn replies<T>(
    action: &str,
    rows: Vec<(String, T)>,
    request: impl Fn(&T) -> Json,
) -> Vec<(String, (T, Json))> {
    let replies: Vec<Json> =
        from_value(oracle::ask(action, &rows.iter().map(|(_, row)| request(row)).collect()))
            .unwrap();
    assert_eq!(replies.len(), rows.len());
    rows.into_iter().zip(replies).map(|((name, row), reply)| (name, (row, reply))).collect()
}

fn named<T>(calls: impl IntoIterator<Item = (Json, T)>) -> Vec<(String, (Json, T))> {
    calls.into_iter().map(|(call, rest)| (call.to_string(), (call, rest))).collect()
}

fn close(what: &str, expected: &Json, actual: &Tensor) -> Result<()> {
    compare(what, &from_value::<Vec<f64>>(expected.clone()).unwrap(), &actual.to_f64_vec()?, 1e-5)
}

fn same_file(what: &str, expected: &Json, actual: &[u8]) -> Result<()> {
    let expected: Vec<u8> = from_value(expected.clone()).unwrap();
    if expected == actual {
        return Ok(());
    }
    let show = |bytes| format!("{:?}", sinnet::ModelDict::from_bytes(bytes));
    Err(Error::mismatch(format!("{what} {}", show(&expected)), show(actual)))
}

fn assert_covers<T>(kind: &str, rows: &[(String, T)]) {
    for name in Registry::new().names(kind) {
        assert!(
            rows.iter().any(|(call, _)| call.contains(&format!("\"{name}\""))),
            "{name} has no row"
        );
    }
}

/// A gradient for the row's output, unless Thinc has no right backward pass for it.
fn gradient(row: &Row, y: &Value) -> Option<Value> {
    // Thinc's `concatenate` appends the gradients of sequences where it should add them.
    let joins_sequences =
        row.name() == "concatenate.v1" && [Input::Ragged, Input::List].contains(&row.input);
    let dy = match y {
        Value::Padded(_) => Input::Padded.make(&LENGTHS),
        _ => y.with_rows(random(y.rows().unwrap().shape(), 2)).unwrap(),
    };
    (!joins_sequences && row.call["normalize_outputs"] != false).then_some(dy)
}

#[test]
fn layers_agree_in_outputs_gradients_and_files() {
    assert_covers("initializers", &named(rows().into_iter().map(|(_, row)| (row.call, ()))));
    let request = |row: &Row| {
        let (model, x) = (row.model(DType::F32).unwrap(), row.input.make(&LENGTHS));
        let dy = gradient(row, &model.predict(&x).unwrap()).map(|dy| encode(&dy));
        json!({"config": config_text(&row.call), "file": model.to_bytes().unwrap(), "x": encode(&x), "dy": dy})
    };
    check_all(replies("layer", rows(), request), |(row, thinc)| {
        let (model, x) = (row.model(DType::F32)?, row.input.make(&LENGTHS));
        same_file("Thinc's copy of our file", &thinc["resaved"], &model.to_bytes()?)?;
        same_file("the file of Thinc's twin", &thinc["twin_file"], &model.to_bytes()?)?;
        let (y, backprop) = model.call(&x, Mode::Evaluate)?;
        close("y", &thinc["y"], y.rows()?)?;
        if let Some(dy) = gradient(&row, &y) {
            close("dx", &thinc["dx"], backprop.call(dy)?.rows()?)?;
            for (index, (node, name)) in params(&model).iter().enumerate() {
                close(name, &thinc["grads"][index], &node.get_grad(name)?)?;
            }
        }

        let fresh: AnyModel = build(&row.call);
        fresh.from_bytes(&from_value::<Vec<u8>>(thinc["own_file"].clone()).unwrap())?;
        same_file("our copy of Thinc's file", &thinc["own_file"], &fresh.to_bytes()?)?;
        close("y from Thinc's weights", &thinc["own_y"], fresh.predict(&x)?.rows()?)?;

        // The streams differ, so initial values can only be compared by their largest size.
        fresh.seed_random(0);
        fresh.initialize(&x, None)?;
        for (index, (node, name)) in params(&fresh).iter().enumerate() {
            let spread = node
                .get_param(name)?
                .to_f64_vec()?
                .into_iter()
                .fold(0.0, |largest, x| x.abs().max(largest));
            let expected = thinc["spreads"][index].as_f64().unwrap();
            if (spread - expected).abs() > 0.3 * expected {
                return Err(Error::mismatch(
                    format!("initial {name} up to about {expected}"),
                    spread,
                ));
            }
        }
        Ok(())
    });
}

#[test]
fn every_kind_of_attr_survives_byte_for_byte() -> Result<()> {
    let file: Vec<u8> = from_value(oracle::ask("attrs", &json!([null]))[0].clone()).unwrap();
    let child = noop::<Value>().with_dim("n", None);
    let model = noop::<Value>().with_child(&child)?;
    model.from_bytes(&file)?;
    assert!(model.to_bytes()? == file);
    assert_eq!(model.get_ref("child")?, *child);
    assert_eq!(model.get_attr::<Tensor>("int32")?, Tensor::new([2, 3], vec![0i32, 1, 2, 3, 4, 5])?);
    assert_eq!(
        model.get_attr::<Vec<Attr>>("integers")?[7..10],
        [u64::MAX.into(), (-1).into(), (-32).into()]
    );
    Ok(())
}

#[test]
fn optimizers_agree_over_several_steps() {
    let calls = [
        json!({"@optimizers": "Adam.v1"}),
        json!({"@optimizers": "Adam.v1", "learn_rate": 0.1, "L2": 0.1, "grad_clip": 0.0, "beta1": 0.5, "eps": 0.01}),
        json!({"@optimizers": "Adam.v1", "learn_rate": 0.1, "L2": 0.5, "L2_is_weight_decay": false, "beta2": 0.9}),
        json!({"@optimizers": "SGD.v1", "learn_rate": 0.1}),
        json!({"@optimizers": "SGD.v1", "learn_rate": 0.1, "L2": 0.2, "grad_clip": 50.0, "use_averages": false}),
        json!({"@optimizers": "SGD.v1", "learn_rate": 0.1, "L2": 0.2, "L2_is_weight_decay": false}),
    ];
    let rows = named(calls.map(|call| (call, ())));
    assert_covers("optimizers", &rows);
    let scaled = |(seed, factor)| Ops::cpu().scale(&random(&[3, 4], seed), factor).unwrap();
    let (start, gradients) =
        (random(&[3, 4], 0), [(1, 5.0), (2, 0.1), (3, 0.0), (4, 1.0)].map(scaled));
    let request = |(call, ()): &(Json, ())| {
        let gradients = gradients.clone().map(|gradient| encode(&gradient.into()));
        json!({"config": config_text(call), "weights": encode(&start.clone().into()), "gradients": gradients})
    };
    check_all(replies("optimizer", rows, request), |((call, ()), thinc)| {
        let (mut optimizer, mut weights, key): (Optimizer, _, _) =
            (build(&call), start.clone(), ParamKey::new(0, "W"));
        for mut gradient in gradients.clone() {
            optimizer.update(&key, &mut weights, &mut gradient)?;
        }
        close("weights", &thinc["weights"], &weights)?;
        assert_eq!(optimizer.averages().is_empty(), thinc["averages"].is_null());
        optimizer
            .averages()
            .get(&key)
            .map_or(Ok(()), |averages| close("averages", &thinc["averages"], averages))
    });
}

#[test]
fn losses_agree() {
    let names = ["a", "b", "c"];
    let (flat, sequence) = (
        |v| format!("CategoricalCrossentropy.v{v}"),
        |v| format!("SequenceCategoricalCrossentropy.v{v}"),
    );
    let rows = named([
        (json!({"@losses": flat(1)}), json!([0, 2, 1])),
        (json!({"@losses": flat(1), "normalize": false, "missing_value": 2}), json!([0, 2, 1])),
        (
            json!({"@losses": flat(2), "names": names, "missing_value": "", "neg_prefix": "!"}),
            json!(["!b", "", "c"]),
        ),
        (json!({"@losses": flat(3), "label_smoothing": 0.2}), json!([0, 2, 1])),
        (json!({"@losses": sequence(1)}), json!([[0, 2], [1]])),
        (
            json!({"@losses": sequence(2), "names": names, "neg_prefix": "!", "normalize": false}),
            json!([["!a", "b"], ["c"]]),
        ),
        (
            json!({"@losses": sequence(3), "label_smoothing": 0.1, "missing_value": 0}),
            json!([[0, 2], [1]]),
        ),
    ]);
    assert_covers("losses", &rows);
    let guesses = Ops::cpu().softmax(&random(&[3, 3], 0), 1.0).unwrap();
    let sequences = Sequences::new(guesses.clone(), &[2, 1]).unwrap();
    let request = |(call, truths): &(Json, Json)| {
        let guesses =
            if truths[0].is_array() { sequences.clone().into() } else { guesses.clone().into() };
        json!({"config": config_text(call), "guesses": encode(&guesses), "truths": truths})
    };
    check_all(replies("loss", rows, request), |((call, truths), thinc)| {
        let lists = if truths[0].is_array() {
            truths.as_array().unwrap().clone()
        } else {
            vec![truths.clone()]
        };
        let classes: Vec<Vec<usize>> =
            lists.iter().map(|list| from_value(list.clone()).unwrap_or_default()).collect();
        let mut labels =
            lists.iter().zip(&classes).map(|(list, classes)| match classes.is_empty() {
                true => Labels::Names(
                    list.as_array().unwrap().iter().filter_map(Json::as_str).collect(),
                ),
                false => classes.into(),
            });
        let (gradient, loss) = if truths[0].is_array() {
            let (gradient, loss) =
                build::<SequenceCategoricalCrossentropy>(&call).call(&sequences, labels)?;
            (gradient.data().clone(), loss)
        } else {
            build::<CategoricalCrossentropy>(&call).call(&guesses, labels.next().unwrap())?
        };
        close("gradient", &thinc["gradient"], &gradient)?;
        compare("loss", &[thinc["loss"].as_f64().unwrap()], &[loss], 1e-6)
    });
}

#[test]
fn configs_read_alike_before_and_after_writing() -> Result<()> {
    let text = include_str!("syntax.cfg");
    let config = Config::parse(text)?;
    let thinc = oracle::ask("config", &json!([text, config.to_string()]));
    // As text, so that the order of keys counts too.
    assert_eq!(thinc[0].to_string(), config.get("")?.to_string());
    assert_eq!(thinc[1].to_string(), thinc[0].to_string());
    Ok(())
}

#[test]
fn defaults_are_thincs() {
    let optimizers =
        [json!({"@optimizers": "Adam.v1"}), json!({"@optimizers": "SGD.v1", "learn_rate": 0.1})];
    let registry = Registry::new();
    let losses = registry.names("losses").into_iter().map(|name| json!({"@losses": name}));
    let initializers =
        registry.names("initializers").into_iter().map(|name| json!({"@initializers": name}));
    let calls = rows()
        .into_iter()
        .map(|(_, row)| row.call)
        .chain(optimizers)
        .chain(losses)
        .chain(initializers);
    let request = |(call, ()): &(Json, ())| config_text(call).into();
    check_all(
        replies("filled", named(calls.map(|call| (call, ()))), request),
        |((call, ()), thinc)| {
            // Only the outermost call: the nested ones are written inline, and have rows of their own.
            let outer = |section: &Json| {
                let mut section = section.as_object().unwrap().clone();
                section.retain(|_, value| !value.is_object());
                Json::Object(section)
            };
            let ours = outer(&registry.fill(&Config::parse(&config_text(&call))?)?.get("it")?);
            if ours == outer(&thinc["it"]) {
                Ok(())
            } else {
                Err(Error::mismatch(&thinc["it"], ours))
            }
        },
    );
}
