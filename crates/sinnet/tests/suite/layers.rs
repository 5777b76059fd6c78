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
    let (x, none) =
        (Ragged::new(column(&[1.0, 3.0, 5.0]), [2, 0, 1])?, Ragged::new(column(&[]), [])?);
    assert_eq!(reduce_sum().predict(&x)?, column(&[4.0, 0.0, 5.0]));
    assert_eq!(reduce_mean().predict(&x)?, column(&[2.0, 0.0, 5.0]));
    for (layer, name) in [(reduce_max(), "max"), (reduce_first(), "first"), (reduce_last(), "last")]
    {
        assert_fails(layer.predict(&x), &format!("reduce_{name}: sequence 1 is empty"));
    }
    for layer in [reduce_sum(), reduce_mean(), reduce_max()] {
        assert_eq!(layer.predict(&none)?.shape(), [0, 1]);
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
    assert_eq!((&y, &backprop.call(x.clone())?), (&x, &x));
    Ok(())
}

#[test]
fn a_padded_in_an_order_of_its_own_gets_its_gradient_in_that_order() -> Result<()> {
    let ragged = Ragged::new(random(&[4, 2], 0), [2, 2])?;
    let x = Ops::cpu().to_padded_as(&ragged, &[0, 1], 3)?;
    let (y, backprop) = with_list(noop()).begin_update(&x)?;
    assert_eq!((&y, &backprop.call(x.clone())?), (&x, &x));
    Ok(())
}

#[test]
fn an_lstm_keeps_its_width_and_gives_no_gradient_for_none() -> Result<()> {
    let (lstm, x) =
        (Lstm::new(8).bi(true).depth(2).build(), Sequences::new(random(&[5, 4], 0), &[2, 3])?);
    let model = with_padded(lstm.clone());
    model.initialize(&x, None)?;
    let (y, backprop) = model.begin_update(&x)?;
    assert_eq!((lstm.get_dim("nO")?, y.data().width()), (8, 8));
    let dx = backprop.call(Sequences::new(Ops::cpu().zeros_like(y.data())?, y.lengths())?)?;
    for gradient in [dx.data().clone(), lstm.get_grad("LSTM")?, lstm.get_grad("HC0")?] {
        assert_eq!(Ops::cpu().sum_squares(&gradient)?, 0.0);
    }
    assert_fails(
        Lstm::new(8).depth(usize::MAX).build().with_dim("nI", 2).initialize(None, None),
        "passes the limit",
    );
    assert_fails(
        Lstm::new(1).bi(true).build().with_dim("nI", 2).initialize(None, None),
        "an output for each direction",
    );
    Ok(())
}

#[test]
fn only_the_second_sparse_linear_reaches_every_weight() -> Result<()> {
    let keys = Tensor::from_fn([500], |key| key as u64)?;
    let x = (keys, Tensor::new([500], vec![1.0f32; 500])?, Tensor::new([1], vec![500])?);
    let reached = [sparse_linear(3, 15), sparse_linear_v1(3, 15)].map(|layer| {
        layer.initialize(None, None).unwrap();
        layer
            .begin_update(&x)
            .unwrap()
            .1
            .call(Tensor::new([1, 3], vec![1.0f32; 3]).unwrap())
            .unwrap();
        layer
            .get_grad("W")
            .unwrap()
            .to_f64_vec()
            .unwrap()
            .iter()
            .filter(|&&gradient| gradient != 0.0)
            .count()
    });
    assert_eq!(reached, [45, 17]);
    Ok(())
}

#[test]
fn ids_outside_a_table_or_of_the_wrong_kind_are_refused() -> Result<()> {
    let (embed, ids) = (Embed::new(2, 3).build(), Tensor::new([2], vec![0u64, u64::MAX])?);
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

    let (saved, twin) =
        (remap_ids::<Tensor>([(u64::MAX, 4)], 9, None), remap_ids([(0, 0)], 0, None));
    twin.from_bytes(&saved.to_bytes()?)?;
    assert_eq!(twin.predict(&ids)?.as_slice::<i32>()?, [9, 4]);
    twin.set_attr("mapping_table", Attr::Map(vec![(0.into(), 2.into())]));
    assert_eq!(twin.predict(&ids)?.as_slice::<i32>()?, [2, 9]);
    assert_fails(
        array_getitem([Index::At(0)]).from_bytes(&array_getitem([Index::At(1)]).to_bytes()?),
        "expected the index [At(0)]",
    );
    Ok(())
}

#[test]
fn lists_apart_in_an_index_put_their_axis_first() -> Result<()> {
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
        model.begin_update(&x)?.1.call(random(&[1, classes], 0))?;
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
    let (model, x) = (
        with_nvtx_range(marked(residual(marked(noop(), None)), Some("block")), None),
        random(&[1, 1], 0),
    );
    model.begin_update(&x)?.1.call(x)?;
    assert_eq!(
        log.lock().unwrap().join(", "),
        "block forward, noop forward, end, end, block backprop, noop backprop, end, end"
    );
    Ok(())
}
