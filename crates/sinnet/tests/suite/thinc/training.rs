use serde_json::{from_value, json};
use sinnet::config::{Json, Registry};
use sinnet::initializers::Initializer;
use sinnet::loss::{
    CategoricalCrossentropy, CosineDistance, L2Distance, Labels, SequenceCategoricalCrossentropy,
};
use sinnet::schedules::Schedule;
use sinnet::{Ops, Optimize, Optimizer, ParamKey, RandomStream, Result, Sequences, Tensor};

use super::{assert_covers, named, replies};
use crate::data::{self, encode};
use crate::{build, check_all, compare, config_text, random};

fn close(what: &str, expected: &Json, actual: &Tensor) -> Result<()> {
    data::close(what, expected, &encode(&actual.clone().into()))
}

pub fn schedules() -> Vec<Json> {
    let decaying = json!({"@schedules": "decaying.v1", "base_rate": 0.1, "decay": 0.3, "t": 2});
    vec![
        json!({"@schedules": "constant.v1", "rate": 0.5}),
        json!({"@schedules": "constant_then.v1", "rate": 0.5, "steps": 3, "schedule": decaying}),
        json!({"@schedules": "compounding.v1", "start": 1.0, "stop": 32.0, "compound": 1.2}),
        json!({"@schedules": "compounding.v1", "start": 1.0, "stop": 0.2, "compound": 0.9}),
        json!({"@schedules": "slanted_triangular.v1", "max_rate": 1.0, "num_steps": 35}),
        json!({"@schedules": "slanted_triangular.v1", "max_rate": 1.0, "num_steps": 30, "cut_frac": 0.5, "ratio": 4, "t": 3.0}),
        json!({"@schedules": "warmup_linear.v1", "initial_rate": 1.0, "warmup_steps": 5, "total_steps": 30}),
        json!({"@schedules": "warmup_linear.v1", "initial_rate": 1.0, "warmup_steps": 0, "total_steps": 9}),
        json!({"@schedules": "cyclic_triangular.v1", "min_lr": 0.1, "max_lr": 1.0, "period": 7}),
        decaying,
    ]
}

#[test]
fn schedules_agree() {
    let mut rows = named(schedules().into_iter().map(|call| (call, ())));
    check_all(
        replies("schedule", rows.clone(), |(call, ())| config_text(call).into()),
        |((call, ()), thinc)| {
            let schedule: Schedule = build(&call);
            let values: Vec<f64> = (0..40).map(|step| schedule.at(step, &[])).collect();
            compare("values", &from_value::<Vec<f64>>(thinc).unwrap(), &values, 1e-12)
        },
    );
    // Only Thinc 9 has this one, so it is tested by its values instead.
    rows.push(("\"plateau.v1\"".into(), Default::default()));
    assert_covers("schedules", &rows);
}

#[test]
fn initializers_draw_from_the_same_distributions() {
    let registry = Registry::new();
    let names = registry.names("initializers").into_iter().filter(|&name| name != "normal_init.v2");
    let calls = names.map(|name| json!({"@initializers": name}));
    let rows = named(
        calls
            .chain([json!({"@initializers": "normal_init.v1", "mean": 2.0})])
            .map(|call| (call, ())),
    );
    check_all(
        replies("initializer", rows, |(call, ())| config_text(call).into()),
        |((call, ()), thinc)| {
            let mut values = build::<Initializer>(&call)
                .sample(&[900, 100, 2], &mut RandomStream::new(0))?
                .to_f64_vec()?;
            values.sort_by(f64::total_cmp);
            let expected: Vec<f64> = from_value(thinc).unwrap();
            let ours =
                [1, 10, 30, 50, 70, 90, 99].map(|percent| values[values.len() * percent / 100]);
            compare("percentiles", &expected, &ours, 0.02 * expected[6].min(1.0))
        },
    );
}

#[test]
fn distances_agree() {
    let rows = named(
        [
            json!({"@losses": "L2Distance.v1"}),
            json!({"@losses": "L2Distance.v1", "normalize": false}),
            json!({"@losses": "CosineDistance.v1"}),
            json!({"@losses": "CosineDistance.v1", "normalize": false, "ignore_zeros": true}),
        ]
        .map(|call| (call, ())),
    );
    let (guesses, mut truths) = (random(&[3, 4], 0), random(&[3, 4], 1));
    truths.as_mut_slice::<f32>().unwrap()[4..8].fill(0.0);
    let request = |(call, ()): &(Json, ())| json!({"config": config_text(call), "guesses": encode(&guesses.clone().into()), "truths": encode(&truths.clone().into())});
    check_all(replies("loss", rows, request), |((call, ()), thinc)| {
        let (gradient, loss) = match call["@losses"] == "L2Distance.v1" {
            true => build::<L2Distance>(&call).call(&guesses, &truths)?,
            false => build::<CosineDistance>(&call).call(&guesses, &truths)?,
        };
        close("gradient", &thinc["gradient"], &gradient)?;
        compare("loss", &[thinc["loss"].as_f64().unwrap()], &[loss], 1e-6)
    });
}

#[test]
fn optimizers_agree_over_several_steps() {
    let calls = [
        json!({"@optimizers": "Adam.v1"}),
        json!({"@optimizers": "Adam.v1", "learn_rate": 0.1, "L2": 0.1, "grad_clip": 0.0, "beta1": 0.5, "eps": 0.01}),
        json!({"@optimizers": "Adam.v1", "learn_rate": 0.1, "L2": 0.5, "L2_is_weight_decay": false, "beta2": 0.9}),
        json!({"@optimizers": "Adam.v1", "learn_rate": schedules()[1], "beta1": [0.5, 0.6, 0.7], "L2": schedules()[8]}),
        json!({"@optimizers": "RAdam.v1", "learn_rate": 0.1}),
        json!({"@optimizers": "RAdam.v1", "learn_rate": 0.1, "beta2": 0.8, "L2": 0.1, "eps": 0.01, "grad_clip": [0.5, 2.0]}),
        json!({"@optimizers": "SGD.v1", "learn_rate": 0.1}),
        json!({"@optimizers": "SGD.v1", "learn_rate": 0.1, "L2": 0.2, "grad_clip": 50.0, "use_averages": false}),
        json!({"@optimizers": "SGD.v1", "learn_rate": 0.1, "L2": 0.2, "L2_is_weight_decay": false}),
    ];
    let rows = named(calls.map(|call| (call, ())));
    assert_covers("optimizers", &rows);
    let scaled = |(seed, factor)| Ops::cpu().scale(&random(&[3, 4], seed), factor).unwrap();
    let (start, gradients) = (
        random(&[3, 4], 0),
        [(1, 5.0), (2, 0.1), (3, 0.0), (4, 1.0), (5, 0.5), (6, 2.0), (7, 0.2), (8, 1.0)]
            .map(scaled),
    );
    let request = |(call, ()): &(Json, ())| {
        let gradients = gradients.clone().map(|gradient| encode(&gradient.into()));
        json!({"config": config_text(call), "weights": encode(&start.clone().into()), "gradients": gradients})
    };
    check_all(replies("optimizer", rows, request), |((call, ()), thinc)| {
        let (mut optimizer, mut weights, key): (Optimizer, _, _) =
            (build(&call), start.clone(), ParamKey::new(0, "W"));
        for mut gradient in gradients.clone() {
            optimizer.update(&key, &mut weights, &mut gradient)?;
            optimizer.step_schedules();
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
    let distances = ["\"L2Distance.v1\"", "\"CosineDistance.v1\""]
        .map(|name| (name.to_owned(), Default::default()));
    assert_covers("losses", &[&rows[..], &distances].concat());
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
