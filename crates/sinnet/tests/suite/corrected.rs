//! The layers whose form in Thinc gives a wrong result: new ones are right, and stored ones keep their numbers.

use serde_json::json;
use sinnet::initializers::{Initializer, uniform_init};
use sinnet::layers::*;
use sinnet::{
    AnyModel, Model, ModelDict, Ops, Padded, Ragged, RandomStream, Result, Sequences, Tensor, Value,
};

use crate::data::floats;
use crate::{assert_fails, build, compare, random};

fn list(rows: &Tensor, lengths: &[usize]) -> Sequences {
    Sequences::new(rows.clone(), lengths).unwrap()
}

fn both_ways() -> Result<Model<Sequences, Sequences>> {
    Ok(with_padded(bidirectional(Lstm::new(2).build(), None)?))
}

#[test]
fn the_second_layer_of_bidirectional_reads_each_sequence_backwards() -> Result<()> {
    let ops = Ops::cpu();
    let rows = random(&[5, 3], 0);
    let model = both_ways()?;
    model.initialize(&list(&rows, &[2, 3]), None)?;
    let y = model.predict(&list(&rows, &[2, 3]))?;

    let reverse = |rows: &Tensor| ops.take_rows(rows, &[1, 0, 4, 3, 2]);
    let second: Model<Sequences, Sequences> = with_padded(model.child(0)?.child(1)?.typed());
    let reversed_y = second.predict(&list(&reverse(&rows)?, &[2, 3]))?;
    let expected = reverse(reversed_y.data())?;
    assert_eq!(ops.slice_columns(y.data(), 2..4)?, expected);
    Ok(())
}

#[test]
fn a_file_decides_the_form_of_the_layer_that_it_loads_into() -> Result<()> {
    let rows = random(&[5, 4], 0);
    let ragged = Ragged::new(rows.clone(), [2, 3])?;
    let window = json!({"@layers": "expand_window.v1"});
    let lstm = json!({"@layers": "LSTM.v1", "nO": 2});
    let cases: [(_, _, Value); 4] = [
        ("bidirectional", json!({"l2r": lstm}), Ops::cpu().to_padded(&ragged)?.into()),
        ("MultiSoftmax", json!({"nOs": [2, 2]}), rows.clone().into()),
        ("with_array", json!({"layer": window}), list(&rows, &[2, 3]).into()),
        ("with_array", json!({"layer": window, "pad": 1}), ragged.into()),
    ];
    for (name, mut call, x) in cases {
        let mut version = |number: u8| -> AnyModel {
            call["@layers"] = format!("{name}.v{number}").into();
            build(&call)
        };
        let mut outputs = Vec::new();
        for (saved_by, loaded_by) in [(1, 2), (2, 1)] {
            let saved = version(saved_by);
            let loaded = version(loaded_by);
            saved.initialize(&x, None)?;
            let expected = floats(&saved.predict(&x)?);
            loaded.from_bytes(&saved.to_bytes()?)?;
            assert_eq!(floats(&loaded.predict(&x)?), expected, "{name}");
            assert_eq!(loaded.to_bytes()?, saved.to_bytes()?, "{name}");
            outputs.push(expected);
        }
        assert_ne!(outputs[0], outputs[1], "{name}");
    }
    Ok(())
}

#[test]
fn multi_softmax_gives_probabilities_for_each_group() -> Result<()> {
    let x = random(&[1, 3], 0);
    let model = multi_softmax(&[2, 3]);
    model.set_initializer("W", uniform_init(-2.0, 2.0))?;
    model.initialize(&x, None)?;
    let logits = Ops::cpu().affine(&x, &model.get_param("W")?, &model.get_param("b")?)?;
    let exponentials: Vec<f64> = logits.to_f64_vec()?.into_iter().map(f64::exp).collect();
    let mut expected = Vec::new();
    for group in [&exponentials[..2], &exponentials[2..]] {
        let total: f64 = group.iter().sum();
        expected.extend(group.iter().map(|value| value / total));
    }
    compare("y", &expected, &model.predict(&x)?.to_f64_vec()?, 1e-6)
}

#[test]
fn windows_under_with_array_read_no_other_sequence() -> Result<()> {
    let ops = Ops::cpu();
    let blocks = || clone(expand_window(1) >> maxout(4, 2), 2);
    let rows = random(&[7, 4], 0);
    let batch = Ragged::new(rows.clone(), [3, 4])?;
    let alone = Ragged::new(ops.slice_rows(&rows, 0..3)?, [3])?;
    let forms: [fn(&Ragged) -> Value; 3] = [
        |ragged| Sequences::from(ragged.clone()).into(),
        |ragged| ragged.clone().into(),
        |ragged| Ops::cpu().to_padded(ragged).unwrap().into(),
    ];
    for wrap in [with_array::<Value>, with_array2d::<Value>] {
        for form in forms {
            let model = wrap(blocks()?, 0);
            model.initialize(&form(&batch), None)?;
            let first_sequence = |x: &Ragged| -> Result<Vec<f64>> {
                let rows = match model.predict(&form(x))? {
                    Value::Padded(padded) => ops.to_ragged(&padded)?.data().clone(),
                    other => other.rows()?.clone(),
                };
                Ok(ops.slice_rows(&rows, 0..3)?.to_f64_vec()?)
            };
            compare("y", &first_sequence(&alone)?, &first_sequence(&batch)?, 1e-6)?;
        }
    }
    Ok(())
}

#[test]
fn premap_ids_saves_its_table() -> Result<()> {
    let loaded = premap_ids([], 0, None);
    loaded.from_bytes(&premap_ids([(7, 3)], 0, None).to_bytes()?)?;
    assert_eq!(loaded.predict(&Tensor::new([1], vec![7i64])?)?.as_slice::<i32>()?, [3]);
    Ok(())
}

#[test]
fn an_lstm_in_two_directions_refuses_a_width_that_it_cannot_give() {
    let model: Model<Padded, Padded> = Lstm::new(5).bi(true).build().with_dim("nI", 2);
    assert_fails(model.initialize(None, None), "an even nO");
}

#[test]
fn sparse_weights_from_before_the_second_version_keep_the_first_indexing() -> Result<()> {
    let saved = sparse_linear_v1(2, 16);
    saved.initialize(None, None)?;
    let mut file = ModelDict::from_bytes(&saved.to_bytes()?)?;
    file.nodes[0].attrs.clear();
    let loaded = sparse_linear(2, 16);
    loaded.from_dict(&file)?;
    assert!(loaded.get_attr::<bool>("v1_indexing")?);
    Ok(())
}

#[test]
fn normal_values_have_the_mean_and_deviation_asked_for() -> Result<()> {
    let call = json!({"@initializers": "normal_init.v2", "mean": 5.0, "std": 0.5});
    let values = build::<Initializer>(&call).sample(&[10_000], &mut RandomStream::new(0))?;
    let values = values.to_f64_vec()?;
    let mean = values.iter().sum::<f64>() / 1e4;
    let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 1e4).sqrt();
    assert!((mean - 5.0).abs() < 0.02, "{mean}");
    assert!((deviation - 0.5).abs() < 0.02, "{deviation}");
    Ok(())
}
