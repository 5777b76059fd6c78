//! Small taggers and their input, for the tests of plans and of fast paths.

use sinnet::layers::*;
use sinnet::{Backprop, Model, RandomStream, Result, Sequences, Tensor, chain};

use crate::random;
use crate::table::params;

/// A tagger like that of `examples/tagger.cfg`, with a block for each of the windows' `radii`.
pub fn tagger(
    width: usize,
    radii: &[usize],
    pad: usize,
    dropout: f64,
) -> Result<Model<Sequences, Sequences>> {
    let embed = tables(width, dropout) >> mix(width, dropout);
    let encode = blocks(width, radii, dropout);
    let model = chain![with_array(embed, 0), with_array(encode, pad), with_array(softmax(5), 0)];
    with_random_weights(model)
}

/// The same encoder in the tree that spaCy builds. Its features come from a layer that must be
/// called, and its tables and their mixing are under two `with_array` on a `Ragged`.
pub fn spacy_like_encoder(width: usize, depth: usize) -> Result<Model<Sequences, Sequences>> {
    let features = Model::new("features", |_, x: Sequences, _| Ok((x, Backprop::new(Ok))));
    let embed = chain![
        features,
        list2ragged(),
        with_array(tables(width, 0.0), 0),
        with_array(mix(width, 0.1), 0),
        ragged2list()
    ];
    with_random_weights(embed >> with_array(blocks(width, &vec![1; depth], 0.1), depth))
}

fn tables(width: usize, dropout: f64) -> Model<Tensor, Tensor> {
    let table = |column: usize| {
        HashEmbed::new(width, 50).column(column).seed(column as u32).dropout(dropout).build()
    };
    table(0) | table(1)
}

fn mix(width: usize, dropout: f64) -> Model<Tensor, Tensor> {
    maxout(width, 3).normalize().dropout(dropout)
}

fn blocks(width: usize, radii: &[usize], dropout: f64) -> Model<Tensor, Tensor> {
    chain(radii.iter().map(|&radius| residual(expand_window(radius) >> mix(width, dropout))))
}

/// Biases and gains start as constants, which would hide a mix-up between them.
fn with_random_weights(model: Model<Sequences, Sequences>) -> Result<Model<Sequences, Sequences>> {
    model.initialize(&words(&[3], 0), None)?;
    for (seed, (node, name)) in (0..).zip(params(&model)) {
        let values = random(node.get_param(&name)?.shape(), seed);
        node.set_param(&name, node.ops().scale(&values, 0.5)?)?;
    }
    Ok(model)
}

/// Two ids for each word, of which many repeat.
pub fn words(lengths: &[usize], seed: u64) -> Sequences {
    let mut random = RandomStream::new(seed);
    let ids = Tensor::from_fn([lengths.iter().sum(), 2], |_| random.below(7) as u64).unwrap();
    Sequences::new(ids, lengths).unwrap()
}
