//! Schedules, initializers, losses and optimizers against Thinc's.

use serde_json::{from_value, json};
use sinnet::config::{Json, Registry};
use sinnet::initializers::Initializer;
use sinnet::loss::{
    CategoricalCrossentropy, CosineDistance, L2Distance, Labels, SequenceCategoricalCrossentropy,
};
use sinnet::schedules::Schedule;
use sinnet::{Ops, Optimize, Optimizer, ParamKey, RandomStream, Result, Sequences, Tensor};

use super::{assert_covers, config_request, named, replies};
use crate::data::{self, encode, encode_tensor};
use crate::{build, check_all, compare, config_text, random};

fn close(what: &str, expected: &Json, actual: &Tensor) -> Result<()> {
    data::close(what, expected, &encode_tensor(actual))
}

/// Compares a gradient and a loss with Thinc's reply.
fn check_loss(thinc: &Json, gradient: &Tensor, loss: f64) -> Result<()> {
    close("gradient", &thinc["gradient"], gradient)?;
    compare("loss", &[thinc["loss"].as_f64().unwrap()], &[loss], 1e-6)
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
    let rows = named(schedules());
    // Only Thinc 9 has `plateau`, so it is tested by its values instead.
    assert_covers("schedules", &rows, &["plateau.v1"]);
    check_all(replies("schedule", rows, config_request), |(call, thinc)| {
        let schedule: Schedule = build(&call);
        let expected: Vec<f64> = from_value(thinc).unwrap();
        let ours: Vec<f64> = (0..40).map(|step| schedule.at(step, &[])).collect();
        compare("values", &expected, &ours, 1e-12)
    });
}

#[test]
fn initializers_draw_from_the_same_distributions() {
    let mut calls = Vec::new();
    for name in Registry::new().names("initializers") {
        // Only Sinnet has the second version.
        if name != "normal_init.v2" {
            calls.push(json!({"@initializers": name}));
        }
    }
    calls.push(json!({"@initializers": "normal_init.v1", "mean": 2.0}));

    check_all(replies("initializer", named(calls), config_request), |(call, thinc)| {
        let initializer: Initializer = build(&call);
        let sample = initializer.sample(&[900, 100, 2], &mut RandomStream::new(0))?;
        let mut values = sample.to_f64_vec()?;
        values.sort_by(f64::total_cmp);
        let ours = [1, 10, 30, 50, 70, 90, 99].map(|percent| values[values.len() * percent / 100]);
        let expected: Vec<f64> = from_value(thinc).unwrap();
        let largest = expected[6];
        compare("percentiles", &expected, &ours, 0.02 * largest.min(1.0))
    });
}

#[test]
fn distances_agree() {
    let rows = named([
        json!({"@losses": "L2Distance.v1"}),
        json!({"@losses": "L2Distance.v1", "normalize": false}),
        json!({"@losses": "CosineDistance.v1"}),
        json!({"@losses": "CosineDistance.v1", "normalize": false, "ignore_zeros": true}),
    ]);
    let guesses = random(&[3, 4], 0);
    let mut truths = random(&[3, 4], 1);
    // A row of zeros, for `ignore_zeros`.
    truths.as_mut_slice::<f32>().unwrap()[4..8].fill(0.0);
    let request = |call: &Json| {
        json!({
            "config": config_text(call),
            "guesses": encode_tensor(&guesses),
            "truths": encode_tensor(&truths),
        })
    };
    check_all(replies("loss", rows, request), |(call, thinc)| {
        let (gradient, loss) = if call["@losses"] == "L2Distance.v1" {
            build::<L2Distance>(&call).call(&guesses, &truths)?
        } else {
            build::<CosineDistance>(&call).call(&guesses, &truths)?
        };
        check_loss(&thinc, &gradient, loss)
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
    let rows = named(calls);
    assert_covers("optimizers", &rows, &[]);

    let initial_weights = random(&[3, 4], 0);
    // Some of these are large enough to be clipped, and one is zero.
    let mut gradients = Vec::new();
    for (seed, size) in (1..).zip([5.0, 0.1, 0.0, 1.0, 0.5, 2.0, 0.2, 1.0]) {
        gradients.push(Ops::cpu().scale(&random(&[3, 4], seed), size).unwrap());
    }
    let request = |call: &Json| {
        json!({
            "config": config_text(call),
            "weights": encode_tensor(&initial_weights),
            "gradients": gradients.iter().map(encode_tensor).collect::<Json>(),
        })
    };

    check_all(replies("optimizer", rows, request), |(call, thinc)| {
        let mut optimizer: Optimizer = build(&call);
        let mut weights = initial_weights.clone();
        let key = ParamKey::new(0, "W");
        for mut gradient in gradients.clone() {
            optimizer.update(&key, &mut weights, &mut gradient)?;
            optimizer.step_schedules();
        }
        close("weights", &thinc["weights"], &weights)?;

        let averages = optimizer.averages();
        assert_eq!(averages.is_empty(), thinc["averages"].is_null());
        if let Some(averages) = averages.get(&key) {
            close("averages", &thinc["averages"], averages)?;
        }
        Ok(())
    });
}

/// A cross-entropy loss, and the right answers for three rows.
struct LossCase {
    call: Json,
    /// A list of classes or names, or for a loss on sequences, a list of such lists.
    truths: Json,
}

fn cross_entropy_cases() -> Vec<(String, LossCase)> {
    let names = ["a", "b", "c"];
    let rows = |version| format!("CategoricalCrossentropy.v{version}");
    let sequences = |version| format!("SequenceCategoricalCrossentropy.v{version}");
    let case = |call: Json, truths| (call.to_string(), LossCase { call, truths });
    vec![
        case(json!({"@losses": rows(1)}), json!([0, 2, 1])),
        case(json!({"@losses": rows(1), "normalize": false, "missing_value": 2}), json!([0, 2, 1])),
        case(
            json!({"@losses": rows(2), "names": names, "missing_value": "", "neg_prefix": "!"}),
            json!(["!b", "", "c"]),
        ),
        case(json!({"@losses": rows(3), "label_smoothing": 0.2}), json!([0, 2, 1])),
        case(json!({"@losses": sequences(1)}), json!([[0, 2], [1]])),
        case(
            json!({"@losses": sequences(2), "names": names, "neg_prefix": "!", "normalize": false}),
            json!([["!a", "b"], ["c"]]),
        ),
        case(
            json!({"@losses": sequences(3), "label_smoothing": 0.1, "missing_value": 0}),
            json!([[0, 2], [1]]),
        ),
    ]
}

/// Owns what [`Labels`] borrows.
enum OwnedLabels {
    Classes(Vec<usize>),
    Names(Vec<String>),
}

impl OwnedLabels {
    fn from_json(list: &Json) -> Self {
        if list[0].is_string() {
            Self::Names(from_value(list.clone()).unwrap())
        } else {
            Self::Classes(from_value(list.clone()).unwrap())
        }
    }

    fn as_labels(&self) -> Labels<'_> {
        match self {
            Self::Classes(classes) => Labels::Classes(classes),
            Self::Names(names) => Labels::Names(names.iter().map(String::as_str).collect()),
        }
    }
}

#[test]
fn cross_entropies_agree() {
    let rows = cross_entropy_cases();
    assert_covers("losses", &rows, &["L2Distance.v1", "CosineDistance.v1"]);
    let guesses = Ops::cpu().softmax(&random(&[3, 3], 0), 1.0).unwrap();
    let sequences = Sequences::new(guesses.clone(), &[2, 1]).unwrap();
    let request = |LossCase { call, truths }: &LossCase| {
        let guesses = if truths[0].is_array() {
            encode(&sequences.clone().into())
        } else {
            encode_tensor(&guesses)
        };
        json!({"config": config_text(call), "guesses": guesses, "truths": truths})
    };

    check_all(replies("loss", rows, request), |(LossCase { call, truths }, thinc)| {
        if truths[0].is_array() {
            let lists = truths.as_array().unwrap();
            let labels: Vec<_> = lists.iter().map(OwnedLabels::from_json).collect();
            let (gradient, loss) = build::<SequenceCategoricalCrossentropy>(&call)
                .call(&sequences, labels.iter().map(OwnedLabels::as_labels))?;
            check_loss(&thinc, gradient.data(), loss)
        } else {
            let labels = OwnedLabels::from_json(&truths);
            let (gradient, loss) =
                build::<CategoricalCrossentropy>(&call).call(&guesses, labels.as_labels())?;
            check_loss(&thinc, &gradient, loss)
        }
    });
}
