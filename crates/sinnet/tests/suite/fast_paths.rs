//! Training's fast paths: that they run, and that they give what the layers give one by one.

use sinnet::layers::*;
use sinnet::{
    Backprop, Data, Mode, Model, Ops, Optimizer, Order, Result, Sequences, Tensor, Value, chain,
};

use crate::table::params;
use crate::taggers::{spacy_like_encoder, tagger, words};
use crate::{assert_fails, compare, random};

type Encoder = Model<Sequences, Sequences>;

/// A copy whose layers are all watched, and so must each be called.
fn without_fast_paths<In: Data, Out: Data>(model: &Model<In, Out>) -> Result<Model<In, Out>> {
    let copy = model.copy()?;
    for node in copy.walk(Order::BreadthFirst) {
        with_debug(node.typed::<Value, Value>(), |_, _| Ok(()));
    }
    Ok(copy)
}

/// Every gradient of the input in 20 steps, and then the params.
fn train(
    model: &Encoder,
    mut optimizer: Optimizer,
    make_batch: impl Fn(&[usize], u64) -> Sequences,
) -> Result<Vec<f64>> {
    let batch_lengths: [&[usize]; 3] = [&[5, 0, 1, 60, 2, 2], &[1], &[3; 30]];
    let mut numbers = Vec::new();
    model.seed_random(1);
    for step in 0..20 {
        let x = make_batch(batch_lengths[step % 3], step as u64);
        let (y, backprop) = model.begin_update(&x)?;
        let dy = Sequences::new(random(y.data().shape(), step as u64), y.lengths())?;
        numbers.extend(backprop.call(dy)?.data().to_f64_vec()?);
        model.finish_update(&mut optimizer)?;
    }
    for (node, name) in params(model) {
        numbers.extend(node.get_param(&name)?.to_f64_vec()?);
    }
    Ok(numbers)
}

/// Fails unless `model` takes `path_count` fast paths, and trains as it does without them.
fn check_training(
    model: &Encoder,
    path_count: usize,
    optimizer: fn() -> Optimizer,
    make_batch: impl Fn(&[usize], u64) -> Sequences + Copy,
) -> Result<()> {
    let plain = without_fast_paths(model)?;
    let sample = make_batch(&[4, 2], 0);
    assert_eq!(plain.describe(&sample)?, "no fast paths");
    let paths = model.describe(&sample)?;
    assert!(paths.lines().count() == path_count && paths != "no fast paths", "{paths}");

    let expected = train(&plain, optimizer(), make_batch)?;
    compare(&paths, &expected, &train(model, optimizer(), make_batch)?, 1e-5)
}

#[test]
fn a_tagger_trains_as_it_does_without_fast_paths_with_any_pad() -> Result<()> {
    let cases: [(&[usize], usize, f64); 5] = [
        (&[1, 1, 1, 1], 4, 0.1),
        (&[1, 1, 1, 1], 2, 0.1),
        (&[1, 1], 0, 0.0),
        (&[1, 1], 7, 0.3),
        (&[2, 0, 1], 3, 0.1),
    ];
    for (radii, pad, dropout) in cases {
        for optimizer in [|| Optimizer::sgd(0.01), || Optimizer::adam(0.001)] {
            check_training(&tagger(10, radii, pad, dropout)?, 1 + radii.len(), optimizer, words)?;
        }
    }
    Ok(())
}

#[test]
fn plain_blocks_give_the_same_gradient_of_their_input() -> Result<()> {
    let make_batch = |lengths: &[usize], seed| {
        Sequences::new(random(&[lengths.iter().sum(), 3], seed), lengths).unwrap()
    };
    let blocks = expand_window(1) >> maxout(7, 2) >> expand_window(2) >> maxout(4, 3).dropout(0.2);
    let model = with_array(blocks, 3);
    model.seed_random(0);
    model.initialize(&make_batch(&[2], 0), None)?;
    check_training(&model, 2, || Optimizer::sgd(0.01), make_batch)
}

#[test]
fn a_maxout_and_a_layer_norm_train_with_the_layer_norms_own_epsilon() -> Result<()> {
    let normalized = || maxout(4, 2) >> layer_norm_with_epsilon(4, 0.5);
    let embed = with_array(HashEmbed::new(4, 10).column(0).build() >> normalized(), 0);
    let model = embed >> with_array(residual(expand_window(1) >> normalized()), 1);
    model.seed_random(0);
    model.initialize(&words(&[2], 0), None)?;
    // Only the distinct rows: a fused block has Thinc's epsilon.
    check_training(&model, 1, || Optimizer::sgd(0.01), words)
}

#[test]
fn a_tree_like_spacys_takes_the_fast_paths_of_the_tagger() -> Result<()> {
    let x = Sequences::new(Tensor::new([3, 2], vec![1u64, 2, 1, 3, 1, 2])?, &[2, 1])?;
    let expected = "\
distinct rows: concatenate, maxout, layernorm, on 2 of 3 rows
fused block: window 1 + maxout 48 to 16 + layer norm + dropout + add, on pad rows within 1
fused block: window 1 + maxout 48 to 16 + layer norm + dropout + add, on pad rows within 0";
    assert_eq!(tagger(16, &[1, 1], 2, 0.1)?.describe(&x)?, expected);

    let model = spacy_like_encoder(16, 2)?;
    assert_eq!(model.describe(&x)?, expected);
    check_training(&model, 3, || Optimizer::adam(0.001), words)
}

#[test]
fn the_fast_paths_do_not_depend_on_how_chains_are_nested() -> Result<()> {
    let ids = Tensor::new([3], vec![7u64, 9, 7])?;
    let embed = || HashEmbed::new(4, 10).build();
    let classifiers = [
        embed() >> relu(4) >> softmax(2),
        embed() >> (relu(4) >> softmax(2)),
        chain![embed(), relu(4), softmax(2)],
    ];
    for model in classifiers {
        model.initialize(&ids, None)?;
        assert_eq!(model.describe(&ids)?, "distinct rows: hashembed, relu, on 2 of 3 rows");
    }

    let encode = with_array(expand_window(1) >> maxout(4, 2).normalize(), 1);
    let model = with_array(embed() >> maxout(4, 2), 0) >> encode >> softmax(2);
    model.initialize(&ids, None)?;
    let paths = model.describe(&ids)?;
    assert!(paths.starts_with("distinct rows") && paths.contains("\nfused block"), "{paths}");
    Ok(())
}

#[test]
fn a_layer_on_another_backend_is_called_on_that_backend() -> Result<()> {
    let mix = maxout(4, 2);
    let model: Encoder = with_array(expand_window(1) >> mix.clone(), 1);
    let x = Sequences::new(random(&[3, 2], 0), &[3])?;
    model.initialize(&x, None)?;
    assert!(model.describe(&x)?.starts_with("fused block"));
    mix.to_ops(&Ops::reference())?;
    assert_eq!(model.describe(&x)?, "no fast paths");
    Ok(())
}

#[test]
fn layers_that_may_not_treat_equal_rows_alike_see_every_row() -> Result<()> {
    // Its lowering says nothing about what it does in training.
    let own = Model::new("own", |_, x: Tensor, _| Ok((x, Backprop::new(Ok))))
        .with_lowering(|_, _, x| Ok(x));
    let ids = Tensor::new([3], vec![7u64, 9, 7])?;
    for between in [own, dropout(0.5), expand_window(1)] {
        let model = chain![HashEmbed::new(4, 10).build(), between, maxout(4, 2)];
        model.initialize(&ids, None)?;
        assert_eq!(model.describe(&ids)?, "no fast paths");
    }
    Ok(())
}

#[test]
fn an_error_on_a_fast_path_is_the_layers_error_with_its_whole_path() -> Result<()> {
    let x = words(&[4, 2], 0);
    // The first dropout comes after the distinct rows, and the second is in a block.
    let paths = [
        "chain[0] > with_array > chain[1] > chain[1] > dropout: ",
        "chain[1] > with_array > chain[0] > residual > chain[1] > chain[1] > dropout: ",
    ];
    for (nth, path) in paths.into_iter().enumerate() {
        let model = tagger(8, &[1], 1, 0.1)?;
        let mut dropouts = model.walk(Order::PreOrder);
        dropouts.retain(|node| node.name() == "dropout");
        dropouts[nth].set_attr("dropout_rate", 7.0);
        assert_eq!(model.describe(&x)?.lines().count(), 2);
        assert_fails(model.begin_update(&x), path);
    }

    let model = Embed::new(4, 5).build() >> maxout(3, 2);
    model.initialize(&Tensor::new([2], vec![1, 1])?, None)?;
    let outside = Tensor::new([3], vec![1, 9, 1])?;
    assert_fails(model.predict(&outside), "chain[0] > embed: ");

    let too_many_pieces = maxout(2, 257).with_dim("nI", 6);
    too_many_pieces.initialize(None, None)?;
    let model: Encoder = with_array(expand_window(1) >> too_many_pieces, 1);
    let x = Sequences::new(random(&[3, 2], 0), &[3])?;
    assert_fails(model.predict(&x), "with_array > chain[1] > maxout: maxout takes 1 to 256 pieces");
    Ok(())
}

#[test]
fn a_gradient_of_other_sequences_is_refused_on_a_fast_path() -> Result<()> {
    let embed = with_array(HashEmbed::new(4, 10).column(0).build() >> maxout(4, 2), 0);
    let model: Encoder = chain([embed]);
    let x = words(&[4, 2], 0);
    model.initialize(&x, None)?;
    assert!(model.describe(&x)?.starts_with("distinct rows"));
    let (y, backprop) = model.call(&x, Mode::Train)?;
    let other_lengths = Sequences::new(y.data().clone(), &[2, 4])?;
    assert_fails(backprop.call(other_lengths), "chain[0] > with_array: expected a gradient");
    Ok(())
}
