//! What single layers promise, beyond the table.

use std::sync::{Arc, Mutex};

use sinnet::layers::*;
use sinnet::{
    Attr, Backprop, Model, Ops, Optimizer, Padded, Ragged, Result, Sequences, Tensor, Value,
};

use crate::{assert_fails, random};

fn column(values: &[f32]) -> Tensor {
    Tensor::new([values.len(), 1], values.to_vec()).unwrap()
}

#[test]
fn pooling_takes_no_sequences_and_empty_ones_where_it_can() -> Result<()> {
    let x = Ragged::new(column(&[1.0, 3.0, 5.0]), [2, 0, 1])?;
    let no_sequences = Ragged::new(column(&[]), [])?;
    assert_eq!(reduce_sum().predict(&x)?, column(&[4.0, 0.0, 5.0]));
    assert_eq!(reduce_mean().predict(&x)?, column(&[2.0, 0.0, 5.0]));
    for (layer, name) in [(reduce_max(), "max"), (reduce_first(), "first"), (reduce_last(), "last")]
    {
        assert_fails(layer.predict(&x), &format!("reduce_{name}: sequence 1 is empty"));
    }
    for layer in [reduce_sum(), reduce_mean(), reduce_max()] {
        assert_eq!(layer.predict(&no_sequences)?.shape(), [0, 1]);
    }
    Ok(())
}

#[test]
fn with_padded_sorts_inside_and_restores_the_order() -> Result<()> {
    let inner = with_debug(noop::<Padded>(), |_, stage| {
        if let Stage::Forward(Value::Padded(x), _) | Stage::Backprop(Value::Padded(x)) = stage {
            assert_eq!(x.lengths(), [3, 2, 1]);
        }
        Ok(())
    });
    let x = Sequences::new(random(&[6, 2], 0), &[1, 3, 2])?;
    let (y, backprop) = with_padded(inner).begin_update(&x)?;
    assert_eq!(y, x);
    assert_eq!(backprop.call(x.clone())?, x);
    Ok(())
}

#[test]
fn a_padded_in_an_order_of_its_own_gets_its_gradient_in_that_order() -> Result<()> {
    let ragged = Ragged::new(random(&[4, 2], 0), [2, 2])?;
    let x = Ops::cpu().to_padded_as(&ragged, &[0, 1], 3)?;
    let (y, backprop) = with_list(noop()).begin_update(&x)?;
    assert_eq!(y, x);
    assert_eq!(backprop.call(x.clone())?, x);
    Ok(())
}

#[test]
fn an_lstm_keeps_its_width_and_turns_a_zero_gradient_into_zeros() -> Result<()> {
    let lstm = Lstm::new(8).bi(true).depth(2).build();
    let model = with_padded(lstm.clone());
    let x = Sequences::new(random(&[5, 4], 0), &[2, 3])?;
    model.initialize(&x, None)?;
    let (y, backprop) = model.begin_update(&x)?;
    assert_eq!(lstm.get_dim("nO")?, 8);
    assert_eq!(y.data().width(), 8);

    let zeros = Sequences::new(Ops::cpu().zeros_like(y.data())?, y.lengths())?;
    let dx = backprop.call(zeros)?;
    for gradient in [dx.data().clone(), lstm.get_grad("LSTM")?, lstm.get_grad("HC0")?] {
        assert_eq!(Ops::cpu().sum_squares(&gradient)?, 0.0);
    }
    Ok(())
}

#[test]
fn an_lstm_refuses_impossible_sizes() {
    let too_deep = Lstm::new(8).depth(usize::MAX).build().with_dim("nI", 2);
    assert_fails(too_deep.initialize(None, None), "passes the limit");
    let too_narrow = Lstm::new(1).bi(true).build().with_dim("nI", 2);
    assert_fails(too_narrow.initialize(None, None), "an output for each direction");
}

#[test]
fn only_the_second_sparse_linear_uses_every_weight() -> Result<()> {
    let keys = Tensor::from_fn([500], |key| key as u64)?;
    let values = Tensor::new([500], vec![1.0f32; 500])?;
    let lengths = Tensor::new([1], vec![500])?;
    let x = (keys, values, lengths);
    for (layer, used_weights) in [(sparse_linear(3, 15), 45), (sparse_linear_v1(3, 15), 17)] {
        layer.initialize(None, None)?;
        let (_, backprop) = layer.begin_update(&x)?;
        backprop.call(Tensor::new([1, 3], vec![1.0f32; 3])?)?;
        let gradient = layer.get_grad("W")?.to_f64_vec()?;
        assert_eq!(gradient.iter().filter(|&&value| value != 0.0).count(), used_weights);
    }
    Ok(())
}

#[test]
fn ids_outside_a_table_or_of_the_wrong_kind_are_refused() -> Result<()> {
    let embed = Embed::new(2, 3).build();
    let ids = Tensor::new([2], vec![0u64, u64::MAX])?;
    embed.initialize(None, None)?;
    assert_fails(
        embed.predict(&ids),
        "embed: index 18446744073709551615 in row 1 is outside a table of 3 rows",
    );
    assert_fails(embed.predict(&random(&[2], 0)), "expected integer values");
    assert_fails(
        remap_ids([("7", 1)], 0, None).predict(&ids),
        "expected text, like the keys of mapping_table",
    );
    assert_fails(
        remap_ids([(0, 1 << 40)], 0, None).predict(&ids),
        "expected ids that fit in int32",
    );
    assert_fails(
        array_getitem([Index::At(2)]).predict(&ids),
        "index 2 is outside axis 0 of shape [2]",
    );
    Ok(())
}

#[test]
fn a_mapping_table_can_be_loaded_and_replaced() -> Result<()> {
    let ids = Tensor::new([2], vec![0u64, u64::MAX])?;
    let saved = remap_ids::<Tensor>([(u64::MAX, 4)], 9, None);
    let loaded = remap_ids([(0, 0)], 0, None);
    loaded.from_bytes(&saved.to_bytes()?)?;
    assert_eq!(loaded.predict(&ids)?.as_slice::<i32>()?, [9, 4]);
    loaded.set_attr("mapping_table", Attr::Map(vec![(0.into(), 2.into())]));
    assert_eq!(loaded.predict(&ids)?.as_slice::<i32>()?, [2, 9]);
    Ok(())
}

#[test]
fn array_getitem_refuses_a_file_with_another_index() -> Result<()> {
    let file = array_getitem([Index::At(1)]).to_bytes()?;
    assert_fails(array_getitem([Index::At(0)]).from_bytes(&file), "expected the index [At(0)]");
    Ok(())
}

#[test]
fn a_slice_between_two_lists_puts_their_axis_first_as_in_numpy() -> Result<()> {
    let x = Tensor::from_fn([2, 3, 2], |at| at as i32)?;
    let y = array_getitem([Index::List(vec![1, 0]), (1..3).into(), Index::At(-1)]).predict(&x)?;
    assert_eq!(y, Tensor::new([2, 2], vec![9, 11, 3, 5])?);
    Ok(())
}

#[test]
fn a_resized_layer_keeps_its_scores_and_trains_on() -> Result<()> {
    let model = resizable(sparse_linear(None, 16), Resizer::linear_weighted([("b", -9.0)]));
    let x = (
        Tensor::new([1], vec![5u64])?,
        Tensor::new([1], vec![1.0f32])?,
        Tensor::new([1], vec![1])?,
    );
    let mut adam = Optimizer::adam(0.1);
    let mut train = |classes| {
        let (_, backprop) = model.begin_update(&x)?;
        backprop.call(random(&[1, classes], 0))?;
        model.finish_update(&mut adam)
    };
    resize_model(&model, 2)?;
    model.initialize(&x, None)?;
    train(2)?;
    let before = model.predict(&x)?.to_vec::<f32>()?;
    resize_model(&model, 3)?;
    assert_eq!(model.predict(&x)?.to_vec::<f32>()?, [before[0], before[1], -9.0]);
    assert_fails(
        resize_model(&model, 2),
        "resizable > sparse_linear: expected a width of 3 or more",
    );
    train(3)
}

#[test]
fn uniqued_runs_each_key_once() -> Result<()> {
    let counting = Model::new("once", |node, x: Tensor, _| {
        node.set_attr("rows", x.rows());
        Ok((x, Backprop::new(Ok)))
    });
    let x = Tensor::new([4, 1], vec![u64::MAX, u64::MAX - 1, 3, u64::MAX])?;
    assert_eq!(uniqued(counting.clone(), 0).predict(&x)?, x);
    assert_eq!(counting.get_attr::<usize>("rows")?, 3);
    Ok(())
}

#[test]
fn intervals_nest_and_end() -> Result<()> {
    struct Interval(Arc<Mutex<Vec<String>>>);
    impl Drop for Interval {
        fn drop(&mut self) {
            self.0.lock().unwrap().push("end".into());
        }
    }
    let log = Arc::new(Mutex::new(Vec::new()));
    let marked = |layer, name| {
        let log = log.clone();
        let begin = move |label: &str| {
            log.lock().unwrap().push(label.to_owned());
            Interval(log.clone())
        };
        with_signpost_interval(layer, begin, name)
    };
    let inner = marked(noop(), None);
    let outer = marked(residual(inner), Some("block"));
    let x = random(&[1, 1], 0);
    let (_, backprop) = with_nvtx_range(outer, None).begin_update(&x)?;
    backprop.call(x)?;
    assert_eq!(
        log.lock().unwrap().join(", "),
        "block forward, noop forward, end, end, block backprop, noop backprop, end, end"
    );
    Ok(())
}
