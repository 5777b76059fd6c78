//! Quantized plans against the full models that they were made from.

use sinnet::layers::*;
use sinnet::ops::difference::cosine;
use sinnet::{
    AnyModel, Backprop, DType, Error, Model, Passes, Plan, Precision, Quantization,
    QuantizeOptions, RandomStream, Result, Sequences, Tensor, Value, chain,
};

use crate::data::floats;
use crate::table::{self, LENGTHS};
use crate::taggers::{spacy_like_encoder, tagger};
use crate::{assert_fails, check_all, compare, random};

const WIDTH: usize = 64;
const DEFAULT_MIN_COSINE: f64 = 0.995;

/// Two layers that are worth quantizing, and one that is too small.
fn network() -> Result<Model<Tensor, Tensor>> {
    let model = chain![relu(WIDTH), relu(WIDTH), linear(16)];
    initialized(model)
}

fn initialized(model: Model<Tensor, Tensor>) -> Result<Model<Tensor, Tensor>> {
    model.initialize(&rows(1, 0), None)?;
    for (seed, (node, name)) in (100..).zip(table::params(&model)) {
        let values = random(node.get_param(&name)?.shape(), seed);
        node.set_param(&name, node.ops().scale(&values, 0.2)?)?;
    }
    Ok(model)
}

fn rows(count: usize, seed: u64) -> Tensor {
    random(&[count, WIDTH], seed)
}

/// `x`, with `change` applied to each value and the number of its column.
fn changed(x: &Tensor, change: impl Fn(usize, f32) -> f32) -> Result<Tensor> {
    let values = x.as_slice::<f32>()?;
    Ok(Tensor::from_fn(x.shape(), |at| change(at % x.width(), values[at]))?)
}

/// Sentences of words from a vocabulary of some thousands.
fn sentences(count: usize, seed: u64) -> Result<Sequences> {
    let mut random = RandomStream::new(seed);
    let lengths: Vec<usize> = (0..count).map(|_| random.below(20)).collect();
    let ids = Tensor::from_fn([lengths.iter().sum(), 2], |_| random.below(50) as u64)?;
    Sequences::new(ids, &lengths)
}

fn with_min_cosine(min_cosine: f64) -> QuantizeOptions {
    let mut options = QuantizeOptions::default();
    options.min_cosine = min_cosine;
    options
}

fn report<In: sinnet::Data, Out: sinnet::Data>(plan: &Plan<In, Out>) -> &Quantization {
    plan.quantization().unwrap()
}

fn precisions(report: &Quantization) -> Vec<Precision> {
    report.layers.iter().map(|layer| layer.precision).collect()
}

/// The smallest cosine between a row of `expected` and that of `actual`, which must be finite.
fn smallest_cosine(expected: &Tensor, actual: &Tensor) -> Result<f64> {
    assert_eq!(expected.shape(), actual.shape());
    let width = expected.width();
    let expected = expected.to_f64_vec()?;
    let actual = actual.to_f64_vec()?;
    assert!(actual.iter().all(|value| value.is_finite()));
    let mut smallest: f64 = 1.0;
    for (expected, actual) in expected.chunks(width).zip(actual.chunks(width)) {
        smallest = smallest.min(cosine(expected, actual));
    }
    Ok(smallest)
}

#[test]
fn the_report_tells_the_plans_real_error_and_precisions() -> Result<()> {
    let model = network()?;
    let sample = rows(200, 1);
    let plan = model.compile_quantized(&sample)?;
    let report = report(&plan);
    assert_eq!(precisions(report), [Precision::I8, Precision::I8, Precision::F32]);
    assert_eq!(report.rows, 200);

    let measured = smallest_cosine(&model.predict(&sample)?, &plan.predict(&sample)?)?;
    assert_eq!(report.cosine, measured);
    assert!(measured > DEFAULT_MIN_COSINE && report.largest_error > 1e-4, "{report}");

    let text = report.to_string();
    assert!(text.starts_with("quantized 2 of 3 dense layers: smallest cosine 0.99"), "{text}");
    assert!(text.contains("int8    chain[1] > relu, 4096 weights\n"), "{text}");
    assert!(text.ends_with("float32 chain[2] > linear, 1024 weights: too small to gain"), "{text}");

    assert!(model.compile()?.quantization().is_none());
    Ok(())
}

#[test]
fn a_tighter_tolerance_keeps_layers_wider() -> Result<()> {
    let model = network()?;
    let sample = [rows(100, 1), rows(0, 2), rows(7, 3)];
    let plan_for = |min_cosine| model.compile_quantized_with(&sample, with_min_cosine(min_cosine));

    let tight = plan_for(0.999_999)?;
    assert_eq!(precisions(report(&tight)), [Precision::I16, Precision::I16, Precision::F32]);
    assert_eq!(report(&tight).rows, 107);
    let other = rows(500, 4);
    assert!(smallest_cosine(&model.predict(&other)?, &tight.predict(&other)?)? > 0.999_999);

    let exact = plan_for(1.0)?;
    assert_eq!(precisions(report(&exact)), [Precision::F32; 3]);
    assert_eq!(exact.predict(&other)?, model.compile()?.predict(&other)?);
    Ok(())
}

#[test]
fn only_the_sensitive_layer_stays_wider() -> Result<()> {
    // The second layer takes small differences between large inputs, which rounding would drown.
    let model = initialized(chain![linear(WIDTH), linear(WIDTH), linear(WIDTH)])?;
    let first = model.child(0)?;
    first.set_param("b", Tensor::new([WIDTH], vec![100.0f32; WIDTH])?)?;
    let second = model.child(1)?;
    let half = random(&[WIDTH * WIDTH / 2], 5).to_vec::<f32>()?;
    let sign = |at: usize| if at.is_multiple_of(2) { 1.0 } else { -1.0 };
    second.set_param("W", Tensor::from_fn([WIDTH, WIDTH], |at| sign(at) * half[at / 2])?)?;

    let plan = model.compile_quantized(&rows(200, 1))?;
    assert_eq!(precisions(report(&plan)), [Precision::I8, Precision::I16, Precision::I8]);
    let other = rows(1000, 2);
    assert!(smallest_cosine(&model.predict(&other)?, &plan.predict(&other)?)? > DEFAULT_MIN_COSINE);
    Ok(())
}

#[test]
fn a_few_different_rows_allow_no_fewer_than_16_bits() -> Result<()> {
    let few = rows(3, 1);
    let repeated = Tensor::new([300, WIDTH], few.to_vec::<f32>()?.repeat(100))?;
    for sample in [few, repeated] {
        let plan = network()?.compile_quantized(&sample)?;
        assert_eq!(precisions(report(&plan)), [Precision::I16, Precision::I16, Precision::F32]);
        assert!(report(&plan).to_string().contains("8 bits need 32 different output rows"));
    }
    Ok(())
}

#[test]
fn a_sample_without_close_calls_does_not_hide_a_classifiers_error() {
    let heads = [
        ("softmax", softmax(4)),
        ("two softmaxes", multi_softmax(&[2, 3])),
        ("sigmoids", sigmoid(3)),
        ("one sigmoid", sigmoid(1)),
    ];
    check_all(heads.map(|(name, head)| (name.to_owned(), head)), check_close_calls);
}

fn check_close_calls(head: Model<Tensor, Tensor>) -> Result<()> {
    // Large logits make the model sure of most rows, as training does.
    let model = initialized(relu(WIDTH) >> head)?;
    let last = model.child(1)?;
    last.set_param("W", last.ops().scale(&last.get_param("W")?, 30.0)?)?;
    let other = rows(2000, 2);
    let expected = model.predict(&other)?;

    let mut sure_rows = Vec::new();
    for (row, probabilities) in expected.as_slice::<f32>()?.chunks(expected.width()).enumerate() {
        if probabilities.iter().all(|&probability| probability.min(1.0 - probability) < 1e-3) {
            sure_rows.push(row);
        }
    }
    let sample = [model.ops().take_rows(&other, &sure_rows[..200])?];
    let largest_error_for = |min_cosine| -> Result<f64> {
        let plan = model.compile_quantized_with(&sample, with_min_cosine(min_cosine))?;
        assert_ne!(report(&plan).layers[0].precision, Precision::F32);
        assert!(report(&plan).largest_error < 1e-3);
        let errors = model.ops().subtract(&expected, &plan.predict(&other)?)?.to_f64_vec()?;
        Ok(errors.iter().fold(0.0, |largest, error| error.abs().max(largest)))
    };
    // The sample looks as good in 8 bits, which the loose tolerance allows. At a tie, an error of
    // 0.022 is a cosine of 0.999.
    let in_8_bits = largest_error_for(0.9)?;
    assert!(in_8_bits > 0.022, "{in_8_bits}");
    assert!(largest_error_for(0.999)? < 0.022);
    Ok(())
}

#[test]
fn one_column_is_judged_by_its_error() -> Result<()> {
    // Every output is positive, so each row's cosine would be 1 whatever the error.
    let model = initialized(relu(WIDTH) >> linear(1))?;
    model.child(1)?.set_param("b", Tensor::new([1], vec![50.0f32])?)?;
    let sample = [rows(200, 1)];
    let loose = model.compile_quantized_with(&sample, with_min_cosine(0.99))?;
    let tight = model.compile_quantized_with(&sample, with_min_cosine(0.999_99))?;
    assert_eq!(report(&loose).layers[0].precision, Precision::I8);
    assert_eq!(report(&tight).layers[0].precision, Precision::I16);
    Ok(())
}

#[test]
fn taggers_are_quantized_in_their_caches_and_windows_with_any_passes() -> Result<()> {
    let mut without_cached_windows = Passes::default();
    without_cached_windows.cache_windows = false;
    let sample = [sentences(20, 1)?];
    let other = sentences(60, 2)?;
    for model in [tagger(48, &[1, 1, 2], 4, 0.1)?, spacy_like_encoder(48, 3)?] {
        let expected = model.predict(&other)?;
        for passes in [Passes::default(), without_cached_windows, Passes::none()] {
            let mut options = QuantizeOptions::default();
            options.passes = passes;
            let plan = model.compile_quantized_with(&sample, options)?;
            let report = report(&plan);
            assert!(!precisions(report)[..4].contains(&Precision::F32), "{passes:?}: {report}");

            let actual = plan.predict(&other)?;
            assert_eq!(actual.lengths(), expected.lengths());
            assert!(smallest_cosine(expected.data(), actual.data())? > DEFAULT_MIN_COSINE);
            let steps = plan.describe(&other)?;
            for precision in [Precision::I8, Precision::I16] {
                let reported = precisions(report).into_iter().filter(|&it| it == precision).count();
                assert_eq!(steps.matches(&format!("in {precision}")).count(), reported, "{steps}");
            }
        }
    }
    Ok(())
}

#[test]
fn nothing_from_the_search_stays_in_the_plan() -> Result<()> {
    // With this tolerance the last trials are in 8 bits, and fail. Each fills a cache with the sample.
    let model = tagger(48, &[1, 1], 2, 0.0)?;
    let x = sentences(20, 1)?;
    let sample = [x.clone(), x.clone()];
    let plan = model.compile_quantized_with(&sample, with_min_cosine(0.999_999))?;
    assert_eq!(precisions(report(&plan))[..3], [Precision::I16; 3], "{}", report(&plan));

    let stored = Quantization::from_json(&report(&plan).to_json()?)?;
    let never_run = model.compile()?.with_quantization(stored);
    let expected = never_run.predict(&x)?;
    for _ in 0..3 {
        assert_eq!(plan.predict(&x)?.data(), expected.data());
    }

    let again = model.compile_quantized_with(&sample, with_min_cosine(0.999_999))?;
    assert_eq!(report(&again), report(&plan));
    Ok(())
}

#[test]
fn layers_around_an_ordinary_call_and_shared_layers_are_quantized() -> Result<()> {
    let own = Model::new("own", |_, x: Tensor, _| Ok((x, Backprop::new(Ok))));
    let shared = relu(WIDTH);
    let model = initialized(chain![shared.clone(), relu(WIDTH), own, shared])?;
    let x = rows(100, 1);
    let plan = model.compile_quantized(&x)?;
    assert_eq!(precisions(report(&plan)), [Precision::I8; 2]);
    assert_eq!(plan.describe(&x)?.matches("in int8").count(), 3);
    Ok(())
}

#[test]
fn another_kind_of_input_gets_the_same_precisions() -> Result<()> {
    let model: AnyModel = with_array(network()?, 0);
    let x = rows(100, 1);
    let plan = model.compile_quantized(&Value::from(x.clone()))?;
    let as_list = Value::from(Sequences::new(x.clone(), &[60, 40])?);
    assert_eq!(floats(&plan.predict(&as_list)?), floats(&plan.predict(&x.into())?));
    Ok(())
}

#[test]
fn every_layer_and_kind_of_output_can_be_compared() {
    check_all(table::rows(), |row| {
        let model = row.model(DType::F32)?;
        let x = row.input.make(&LENGTHS);
        let plan = model.compile_quantized(&x)?;
        assert!(report(&plan).cosine >= DEFAULT_MIN_COSINE, "{}", report(&plan));
        // These layers are too small for integers, so the plan must be as exact as any other.
        compare("y", &floats(&model.predict(&x)?), &floats(&plan.predict(&x)?), 1e-4)
    });
}

#[test]
fn inputs_far_outside_the_sample_stay_right() -> Result<()> {
    // In the sample, column 0 is always zero, column 1 is tiny, and column 2 is large.
    let as_in_sample = |column, value: f32| match column {
        0 => 0.0,
        1 => value * 1e-6,
        2 => value * 30.0,
        _ => value,
    };
    let sample = [changed(&rows(200, 1), as_in_sample)?];
    let usual = changed(&rows(200, 2), as_in_sample)?;
    let with_column = |chosen: usize, new: f32| {
        changed(&usual, |column, value| if column == chosen { new } else { value })
    };
    let cases = [
        ("times 1000", changed(&usual, |_, value| value * 1e3)?),
        ("times 1e30", changed(&usual, |_, value| value * 1e30)?),
        ("times 0.001", changed(&usual, |_, value| value * 1e-3)?),
        ("times 1e-30", changed(&usual, |_, value| value * 1e-30)?),
        ("times 1e-35", changed(&usual, |_, value| value * 1e-35)?),
        ("all columns alike", rows(200, 3)),
        ("the zero column is large", with_column(0, 50.0)?),
        ("the tiny column is usual", with_column(1, 1.0)?),
        ("the tiny column is large", with_column(1, 50.0)?),
        ("the large column is zero", with_column(2, 0.0)?),
        ("an outlier", with_column(9, -1e9)?),
        ("all at the largest value", changed(&usual, |_, _| 30.0)?),
        ("all zero", changed(&usual, |_, _| 0.0)?),
    ];

    // Without biases, small inputs give small outputs, whose errors nothing hides.
    let model = network()?;
    for layer in model.children() {
        let bias = layer.get_param("b")?;
        layer.set_param("b", layer.ops().scale(&bias, 0.0)?)?;
    }
    for min_cosine in [DEFAULT_MIN_COSINE, 0.999_999] {
        let plan = model.compile_quantized_with(&sample, with_min_cosine(min_cosine))?;
        assert_ne!(report(&plan).layers[0].precision, Precision::F32);
        check_all(cases.iter().map(|(name, x)| (name.to_string(), x)), |x| {
            let found = smallest_cosine(&model.predict(x)?, &plan.predict(x)?)?;
            if found < min_cosine {
                return Err(Error::mismatch(format!("a cosine of {min_cosine}"), found));
            }
            Ok(())
        });
    }
    Ok(())
}

#[test]
fn an_outlier_in_the_sample_does_not_pass_large_inputs_as_tried() -> Result<()> {
    let model = initialized(chain![relu(WIDTH), relu(WIDTH), softmax(WIDTH)])?;
    let mut sample = rows(200, 1);
    for value in &mut sample.as_mut_slice::<f32>()?[..WIDTH] {
        *value *= 1e4;
    }
    let plan = model.compile_quantized(&sample)?;
    assert_eq!(report(&plan).layers[0].precision, Precision::I8);
    let large = changed(&rows(1000, 2), |_, value| value * 100.0)?;
    assert!(smallest_cosine(&model.predict(&large)?, &plan.predict(&large)?)? > DEFAULT_MIN_COSINE);
    Ok(())
}

#[test]
fn rows_whose_terms_cancel_stay_right() -> Result<()> {
    // Each output's weights add up to zero, so an offset in all inputs changes nothing.
    let model = initialized(linear(WIDTH))?;
    let half = random(&[WIDTH * WIDTH / 2], 5).to_vec::<f32>()?;
    let sign = |at: usize| if at.is_multiple_of(2) { 1.0 } else { -1.0 };
    model.set_param("W", Tensor::from_fn([WIDTH, WIDTH], |at| sign(at) * half[at / 2])?)?;
    model.set_param("b", Tensor::new([WIDTH], vec![0.0f32; WIDTH])?)?;
    let plan = model.compile_quantized(&rows(200, 1))?;
    assert_eq!(precisions(report(&plan)), [Precision::I8]);
    for spread in [0.3, 0.1, 0.05, 0.03, 0.02, 0.01, 0.001] {
        let x = changed(&rows(200, 2), |_, value| 0.9 + spread * value)?;
        let found = smallest_cosine(&model.predict(&x)?, &plan.predict(&x)?)?;
        assert!(found > DEFAULT_MIN_COSINE, "{spread}: {found}");
    }
    Ok(())
}

#[test]
fn nan_and_infinity_show_in_their_own_rows_only() -> Result<()> {
    let model = initialized(linear(WIDTH) >> linear(WIDTH))?;
    let mut x = rows(100, 1);
    let broken_rows = [3, 40, 99];
    for (row, value) in broken_rows.into_iter().zip([f32::NAN, f32::INFINITY, f32::NEG_INFINITY]) {
        x.as_mut_slice()?[row * WIDTH + 5] = value;
    }
    // They may be in the sample too, and then change neither its ranges nor its precisions.
    let plan = model.compile_quantized(&x)?;
    assert_eq!(precisions(report(&plan)), [Precision::I8; 2]);
    assert_eq!(report(&plan).rows, 97);
    for (row, output) in plan.predict(&x)?.as_slice::<f32>()?.chunks(WIDTH).enumerate() {
        let finite_count = output.iter().filter(|value| value.is_finite()).count();
        assert_eq!(finite_count, if broken_rows.contains(&row) { 0 } else { WIDTH }, "row {row}");
    }
    Ok(())
}

#[test]
fn a_model_with_nothing_to_quantize_says_so() -> Result<()> {
    let x = rows(50, 1);
    let model = initialized(layer_norm(None))?;
    let plan = model.compile_quantized(&x)?;
    assert!(report(&plan).to_string().starts_with("nothing is quantized"));
    assert_eq!(plan.predict(&x)?, model.compile()?.predict(&x)?);
    Ok(())
}

#[test]
fn bad_samples_and_tolerances_are_errors() -> Result<()> {
    let model = initialized(linear(WIDTH) >> linear(WIDTH))?;
    assert_fails(model.compile_quantized(&rows(0, 0)), "the sample is empty");
    assert_fails(model.compile_quantized_with(&[], Default::default()), "the sample is empty");
    assert_fails(
        model.compile_quantized(&random(&[5, 9], 0)),
        "the sample for quantizing: chain[0] > linear: expected width 64, got 9",
    );
    let all_nan = changed(&rows(5, 0), |_, _| f32::NAN)?;
    assert_fails(model.compile_quantized(&all_nan), "no finite output for the sample");
    for min_cosine in [0.0, -0.5, 1.5, f64::NAN] {
        let result = model.compile_quantized_with(&[rows(5, 0)], with_min_cosine(min_cosine));
        assert_fails(result, "expected a smallest cosine above 0 and at most 1");
    }

    let to_object = Model::new("to_object", |_, x: Value, _| {
        Ok((Value::Opaque(std::sync::Arc::new(x)), Backprop::new(Ok)))
    });
    assert_fails(to_object.compile_quantized(&rows(5, 0).into()), "an output of arrays or text");
    Ok(())
}
