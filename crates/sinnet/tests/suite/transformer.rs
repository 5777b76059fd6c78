//! What the table of layers does not show about attention, encoders and layer norm's epsilon.

use serde_json::json;
use sinnet::layers::{layer_norm, layer_norm_with_epsilon};
use sinnet::{AnyModel, DType, Model, Node, Ops, Optimizer, Ragged, Result, Tensor};
use sinnet_export::{ExportOptions, to_onnx};
use sinnet_onnx::{Evaluator, OptimizationLevel};

use crate::data::Input;
use crate::table::{Fault, Row};
use crate::{assert_fails, build, compare, random};

type Encoder = Model<Ragged, Ragged>;

fn encoder_row() -> Row {
    let call = json!({
        "@layers": "sinnet.TransformerEncoder.v1", "nO": 4, "depth": 3, "nH": 2, "position_buckets": 32
    });
    Row { call, input: Input::Ragged, fault: Fault::None }
}

/// Three blocks with a position bias, and random values in every param.
fn encoder() -> Result<Encoder> {
    Ok(encoder_row().model(DType::F32)?.typed())
}

fn batch(lengths: &[usize]) -> Result<Ragged> {
    Ok(Ragged::new(random(&[lengths.iter().sum(), 4], 1), lengths)?)
}

/// The output, and the input's gradient when the output's is the input itself.
fn both_passes(model: &Encoder, x: &Ragged) -> Result<[Tensor; 2]> {
    let (y, backprop) = model.begin_update(x)?;
    Ok([y.data().clone(), backprop.call(x.clone())?.data().clone()])
}

#[test]
fn sequences_in_a_batch_do_not_affect_each_other() -> Result<()> {
    let ops = Ops::cpu();
    let model = encoder()?;
    let x = batch(&[3, 0, 140, 1, 17])?;
    let together = both_passes(&model, &x)?;

    let mut start = 0;
    for &length in x.lengths() {
        let rows: Vec<usize> = (start..start + length).collect();
        let alone = both_passes(&model, &Ragged::new(ops.take_rows(x.data(), &rows)?, [length])?)?;
        for (alone, together) in alone.iter().zip(&together) {
            let in_batch = ops.take_rows(together, &rows)?.to_f64_vec()?;
            compare("a sequence in a batch", &alone.to_f64_vec()?, &in_batch, 1e-5)?;
        }
        start += length;
    }

    // The rows of one sequence do affect each other.
    let [joined, _] = both_passes(&model, &batch(&[161])?)?;
    assert!(compare("", &joined.to_f64_vec()?, &together[0].to_f64_vec()?, 1e-3).is_err());
    Ok(())
}

/// The attention node that all blocks of `model` share.
fn shared_attention(model: &Encoder) -> Result<Node> {
    let shared = model.child(0)?.get_ref("attention")?;
    for block in model.children() {
        assert_eq!(block.get_ref("attention")?, shared);
    }
    Ok(shared)
}

#[test]
fn the_blocks_still_share_their_position_bias_after_copying_and_loading() -> Result<()> {
    let x = batch(&[5, 2])?;
    let original = encoder()?;
    let copy = original.copy()?;
    let loaded: Encoder = build::<AnyModel>(&encoder_row().call).typed();
    loaded.from_bytes(&original.to_bytes()?)?;
    assert_ne!(shared_attention(&copy)?, shared_attention(&original)?);

    let initial_bias = shared_attention(&original)?.get_param("R")?;
    for model in [&original, &copy, &loaded] {
        assert_eq!(shared_attention(model)?.get_param("R")?, initial_bias);
        both_passes(model, &x)?;
        model.finish_update(&mut Optimizer::sgd(0.1))?;
        assert_ne!(shared_attention(model)?.get_param("R")?, initial_bias);
        assert_eq!(model.predict(&x)?, original.predict(&x)?);
    }
    Ok(())
}

#[test]
fn keys_beyond_the_last_position_bucket_give_the_same_in_onnx_runtime() -> Result<()> {
    let mut options = ExportOptions::default();
    options.evaluator = Some(Evaluator::onnx_runtime(None, OptimizationLevel::All)?);
    // An export fails unless it gives the model's output for its example.
    to_onnx(&encoder()?, &batch(&[2, 150, 0])?, &options)?;
    Ok(())
}

#[test]
fn a_file_decides_the_epsilon_of_the_layer_that_it_loads_into() -> Result<()> {
    let x = random(&[3, 4], 0);
    let forms: [fn() -> Model<Tensor, Tensor>; 3] =
        [|| layer_norm(4), || layer_norm_with_epsilon(4, 0.5), || layer_norm_with_epsilon(4, 2.0)];
    let mut outputs = Vec::new();
    for build_saved in forms {
        let saved = build_saved();
        saved.initialize(&x, None)?;
        let expected = saved.predict(&x)?;
        for build_loaded in forms {
            let loaded = build_loaded();
            loaded.from_bytes(&saved.to_bytes()?)?;
            assert_eq!(loaded.predict(&x)?, expected);
            assert_eq!(loaded.to_bytes()?, saved.to_bytes()?);
        }
        assert!(!outputs.contains(&expected));
        outputs.push(expected);
    }
    Ok(())
}

#[test]
fn an_epsilon_that_is_not_a_positive_number_is_refused() -> Result<()> {
    let x = random(&[3, 4], 0);
    for epsilon in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        let model = layer_norm_with_epsilon(4, epsilon);
        model.initialize(&x, None)?;
        assert_fails(model.predict(&x), "epsilon");
        assert_fails(model.compile().and_then(|plan| plan.predict(&x)), "epsilon");
    }
    Ok(())
}
