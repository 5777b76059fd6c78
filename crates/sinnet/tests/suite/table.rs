//! One table of layers, which the gradient, oracle and empty-batch tests all go through.

use serde_json::json;
use sinnet::config::Json;
use sinnet::{AnyModel, DType, Mode, Node, Ops, Order, RandomStream, Result};

use crate::data::{Input, shapes, tensors};
use crate::{assert_fails, build, check_all, random, registry};

/// Which of Thinc's gradients are wrong or missing. There, finite differences alone decide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    InputGradient,
    AllGradients,
}

/// One layer, as a config would call it, with one kind of input.
#[derive(Clone)]
pub struct Row {
    pub call: Json,
    pub input: Input,
    pub fault: Fault,
}

/// The lengths of the sequences in the usual batch.
pub const LENGTHS: [usize; 4] = [3, 0, 1, 2];
/// For a plan or an export that was made with [`LENGTHS`].
pub const OTHER_BATCHES: [&[usize]; 6] =
    [&LENGTHS, &[1], &[0, 9, 0, 0, 4, 4, 0], &[40, 1, 13], &[0, 0], &[]];

impl Row {
    /// The layer with random values in every param, since zeros would hide faults.
    pub fn model(&self, dtype: DType) -> Result<AnyModel> {
        let model: AnyModel = build(&self.call);
        model.initialize(&self.input.make(&LENGTHS), None)?;
        for (seed, (node, name)) in (10..).zip(params(&model)) {
            let mut values = random(node.get_param(&name)?.shape(), seed);
            if node.name() == "cauchy_similarity" {
                // Negative weights put a pole among the inputs.
                values = Ops::cpu().multiply(&values, &values)?;
            }
            node.set_param(&name, values.to_float(dtype)?)?;
        }
        Ok(model)
    }

    pub fn name(&self) -> &str {
        self.call["@layers"].as_str().unwrap()
    }

    pub fn is_in_thinc(&self) -> bool {
        !CORRECTED.contains(&self.name())
            && !self.call.to_string().contains(r#""@layers":"sinnet."#)
    }
}

/// Each param of a tree, as its layer and its name.
pub fn params(model: &Node) -> Vec<(Node, String)> {
    let mut params = Vec::new();
    for node in model.walk(Order::BreadthFirst) {
        for name in node.param_names() {
            params.push((node.clone(), name));
        }
    }
    params
}

/// The call of a layer, with its arguments as in `json!`.
macro_rules! call {
    ($name:expr $(, $($arguments:tt)*)?) => { json!({"@layers": $name $(, $($arguments)*)?}) };
}

#[derive(Default)]
struct Table(Vec<Row>);

impl Table {
    fn add(&mut self, call: Json, inputs: &[Input]) {
        self.add_faulty(Fault::None, call, inputs);
    }

    /// Adds a layer whose gradients Thinc gets wrong.
    fn add_faulty(&mut self, fault: Fault, call: Json, inputs: &[Input]) {
        self.0.extend(inputs.iter().map(|&input| Row { call: call.clone(), input, fault }));
    }
}

fn linear() -> Json {
    call!("Linear.v1", "nO": 4)
}

fn maxout() -> Json {
    call!("Maxout.v1", "nO": 4, "dropout": 0.25, "normalize": true)
}

fn residual_block() -> Json {
    wrap("residual.v1", chain(&[call!("expand_window.v1"), maxout()]))
}

fn chain(layers: &[Json]) -> Json {
    combine("chain.v1", layers)
}

/// The call of a combinator that takes its layers as positional arguments.
fn combine(name: &str, layers: &[Json]) -> Json {
    let named: serde_json::Map<_, _> =
        ('a'..).map(String::from).zip(layers.iter().cloned()).collect();
    call!(name, "*": named)
}

/// The call of a combinator that takes one `layer`.
fn wrap(name: &str, layer: Json) -> Json {
    call!(name, "layer": layer)
}

fn dense_layers(table: &mut Table) {
    use Input::*;
    let init = |name: &str| json!({"@initializers": name});
    let uniform = json!({"@initializers": "uniform_init.v1", "lo": 2.0, "hi": 3.0});
    table.add(call!("Linear.v1", "nO": 3), &[Floats]);
    table.add(
        call!("Linear.v1", "nO": 30, "nI": 4, "init_W": init("zero_init.v1"), "init_b": uniform),
        &[Floats],
    );
    for name in [
        "Relu",
        "Mish",
        "Gelu",
        "Swish",
        "HardSwish",
        "HardSwishMobilenet",
        "HardSigmoid",
        "HardTanh",
        "ReluK",
        "ClippedLinear",
        "Sigmoid",
    ] {
        table.add(call!(format!("{name}.v1"), "nO": 9), &[Floats, LargeFloats]);
    }
    for exclusive in [true, false] {
        table.add(call!("sinnet.Probabilities.v1", "exclusive": exclusive), &[Floats]);
    }
    table.add_faulty(Fault::AllGradients, call!("Dish.v1", "nO": 4), &[Floats, LargeFloats]);
    table.add(call!("Relu.v1", "nO": 5, "dropout": 0.0, "normalize": true), &[Floats]);
    table.add(call!("ReluK.v1", "nO": 5, "k": 0.5, "dropout": 0.2), &[Floats]);
    let clipped = call!(
        "ClippedLinear.v1", "nO": 5, "slope": 2.0, "offset": -0.3, "min_val": -1.5, "max_val": 0.7
    );
    table.add(clipped, &[Floats]);
    // Thinc's bounds for the gradient assume a rising line.
    table.add_faulty(
        Fault::AllGradients,
        call!("ClippedLinear.v1", "nO": 5, "slope": -1.0),
        &[Floats],
    );
    table.add(call!("Maxout.v1", "nO": 5, "nP": 2), &[Floats]);
    table.add(maxout(), &[Floats]);
    table.add(call!("Softmax.v1", "nO": 3), &[Floats]);
    table.add(
        call!("Softmax.v2", "nO": 9, "temperature": 2.5, "init_W": init("glorot_uniform_init.v1")),
        &[Floats],
    );
    table.add_faulty(
        Fault::AllGradients,
        call!("Softmax.v2", "nO": 3, "normalize_outputs": false),
        &[Floats],
    );
    table.add(call!("MultiSoftmax.v1", "nOs": [2, 3]), &[Floats]);
    for name in ["LayerNorm.v1", "Logistic.v1", "sigmoid_activation.v1", "softmax_activation.v1"] {
        table.add(call!(name), &[Floats, LargeFloats]);
    }
    table.add(call!("Dropout.v1", "rate": 0.5), &[Floats, Ragged, Padded, List]);
    table.add(call!("CauchySimilarity.v1"), &[Pair]);
}

fn layers_for_ids(table: &mut Table) {
    use Input::*;
    let embed =
        |column| call!("HashEmbed.v1", "nO": 3, "nV": 7, "seed": column + 8, "column": column);
    table.add(call!("HashEmbed.v1", "nO": 3, "nV": 7, "seed": 1, "dropout": 0.3), &[Ids]);
    table.add(embed(1), &[IdColumns]);
    table.add(combine("concatenate.v1", &[embed(0), embed(1)]), &[IdColumns]);
    table.add(call!("uniqued.v1", "layer": embed(0), "column": 1), &[IdColumns]);
    table.add(call!("Embed.v1", "nO": 3, "nV": 4, "dropout": 0.3), &[IndexVector, Indices]);
    table.add(call!("Embed.v1", "nO": 3, "nV": 4, "column": 1), &[Indices]);
    for name in ["SparseLinear.v1", "SparseLinear.v2"] {
        // Thinc returns the values themselves as their gradient.
        table.add_faulty(Fault::InputGradient, call!(name, "nO": 3, "length": 15), &[Sparse]);
    }
    for width in [3, 21] {
        table.add(call!("sinnet.EmbedBag.v1", "nO": width, "nV": 5), &[Bags]);
    }
    let words = json!({"cat": 1, "é": 2});
    table.add(
        call!("remap_ids.v1", "mapping_table": words, "default": 7, "dtype": "uint64"),
        &[Words],
    );
    table.add(call!("remap_ids.v2", "mapping_table": words), &[Words]);
    table.add(
        call!("premap_ids.v1", "mapping_table": {"3": 5, "0": 2}, "default": 1, "column": 1),
        &[Naturals],
    );
    table.add(call!("strings2arrays.v1"), &[Sentences]);
    let look_up = chain(&[
        call!("remap_ids.v2", "mapping_table": words),
        call!("Embed.v1", "nO": 3, "nV": 3, "column": 0),
    ]);
    table.add(wrap("with_flatten.v1", look_up.clone()), &[Sentences]);
    // Thinc's second version passes a list of rows where the layer needs an array.
    table.add_faulty(Fault::AllGradients, wrap("with_flatten.v2", look_up), &[Sentences]);
}

fn layers_for_sequences(table: &mut Table) {
    use Input::*;
    table.add(call!("expand_window.v1"), &[Floats, Ragged]);
    table.add(call!("expand_window.v1", "window_size": 2), &[Floats, Ragged]);
    for (name, input) in [
        ("list2ragged", List),
        ("list2array", List),
        ("list2padded", List),
        ("ragged2list", Ragged),
        ("padded2list", Padded),
    ] {
        table.add(call!(format!("{name}.v1")), &[input]);
    }
    for (name, input) in [
        ("sum", Ragged),
        ("mean", Ragged),
        ("max", FullRagged),
        ("first", FullRagged),
        ("last", FullRagged),
    ] {
        table.add(call!(format!("reduce_{name}.v1")), &[input]);
    }
    table.add(call!("ParametricAttention.v1"), &[Ragged]);
    table.add(call!("ParametricAttention.v2"), &[Ragged]);
    table.add(
        call!("ParametricAttention.v2", "key_transform": call!("Gelu.v1", "nO": 4)),
        &[Ragged],
    );
    let lstm = call!("LSTM.v1", "nO": 3);
    let biased = json!({"@initializers": "uniform_init.v1", "lo": 1.0, "hi": 2.0});
    table.add_faulty(Fault::AllGradients, lstm.clone(), &[Padded]);
    table.add_faulty(
        Fault::AllGradients,
        call!("LSTM.v1", "nO": 4, "nI": 4, "bi": true, "depth": 2, "dropout": 0.2),
        &[Padded],
    );
    table.add_faulty(
        Fault::AllGradients,
        call!("LSTM.v1", "nO": 5, "bi": true, "init_b": biased),
        &[Padded],
    );
    table.add_faulty(Fault::AllGradients, wrap("with_padded.v1", lstm.clone()), &[List, Ragged]);
    table.add_faulty(Fault::AllGradients, call!("bidirectional.v1", "l2r": lstm), &[Padded]);
}

fn transformer_layers(table: &mut Table) {
    use Input::*;
    let embed = |type_count: usize| {
        call!(
            "sinnet.TransformerEmbed.v1",
            "nO": 4, "nV": 7, "position_count": 5, "type_count": type_count, "dropout": 0.2
        )
    };
    let encoder = call!("sinnet.TransformerEncoder.v1", "nO": 4, "depth": 1, "nH": 2);
    table.add(call!("sinnet.LayerNorm.v1", "epsilon": 0.25), &[Floats, LargeFloats]);
    table.add(call!("sinnet.MultiHeadAttention.v1", "nO": 4, "nH": 1), &[Ragged]);
    table.add(
        call!("sinnet.MultiHeadAttention.v1", "nO": 4, "nH": 2, "dropout": 0.3, "position_buckets": 8),
        &[Ragged],
    );
    table.add(embed(0), &[Subwords]);
    table.add(
        call!(
            "sinnet.TransformerEncoder.v1",
            "nO": 4, "depth": 2, "nH": 2, "hidden_width": 3, "activation": "swish", "epsilon": 0.1,
            "dropout": 0.2, "attention_dropout": 0.2, "position_buckets": 32
        ),
        &[Ragged],
    );
    table.add(chain(&[embed(2), encoder, call!("reduce_mean.v1")]), &[Subwords]);
}

fn combinators(table: &mut Table) {
    use Input::*;
    let relu = call!("Relu.v1", "nO": 4, "nI": 4);
    let window = call!("expand_window.v1");
    let block = residual_block();
    let linear_on_lists = wrap("with_array.v1", linear());
    let nested = |name| combine(name, &[combine(name, &[linear(), relu.clone()]), linear()]);
    table.add(combine("noop.v1", &[call!("expand_window.v1")]), &[Floats, List]);
    table.add(chain(&[linear(), relu.clone(), linear()]), &[Floats]);
    for (layer, count) in [(&block, 2), (&relu, 1), (&relu, 0)] {
        table.add(call!("clone.v1", "orig": layer, "n": count), &[Floats]);
    }
    table.add(nested("concatenate.v1"), &[Floats]);
    table.add(nested("add.v1"), &[Floats]);
    // Thinc appends the gradients of sequences where it should add them.
    table.add_faulty(
        Fault::InputGradient,
        combine("concatenate.v1", &[linear_on_lists.clone(), linear_on_lists.clone()]),
        &[Ragged, List],
    );
    table.add(wrap("residual.v1", linear_on_lists.clone()), &[Floats, Ragged, List]);
    table.add(combine("tuplify.v1", &[relu.clone(), linear(), window.clone()]), &[Floats]);
    table.add(
        call!("siamese.v1", "layer": relu, "similarity": call!("CauchySimilarity.v1")),
        &[Pair],
    );
    // Thinc widens this gradient to `f64`.
    table.add_faulty(
        Fault::InputGradient,
        call!("uniqued.v1", "layer": chain(&[window.clone(), linear()])),
        &[Floats],
    );
    let resizer = json!({"@misc": "sinnet.resize_linear_weighted.v1"});
    table.add(call!("resizable.v1", "layer": linear(), "resize_layer": resizer), &[Floats]);
    // Thinc gives both layers the first half of the gradient.
    let padded_linear = wrap("with_array2d.v1", linear());
    table.add_faulty(
        Fault::AllGradients,
        call!("bidirectional.v1", "l2r": padded_linear, "r2l": padded_linear),
        &[Padded],
    );
    table.add(wrap("map_list", chain(&[window, linear()])), &[List]);
}

/// The layers that convert their input for another layer.
fn adapters(table: &mut Table) {
    use Input::*;
    let window = call!("expand_window.v1");
    let block = residual_block();
    let linear_on_lists = wrap("with_array.v1", linear());
    let padded_linear = wrap("with_array2d.v1", linear());

    table.add(call!("with_array.v1", "layer": block, "pad": 2), &[Floats, Ragged, List]);
    table.add(wrap("with_array.v1", block.clone()), &[List]);
    table.add(wrap("with_array.v1", call!("Dropout.v1", "rate": 0.5)), &[Padded]);
    table.add(call!("with_array2d.v1", "layer": block, "pad": 1), &[Floats, Ragged, List, Padded]);
    table.add(
        wrap("with_list.v1", call!("with_array.v1", "layer": block, "pad": 1)),
        &[List, Ragged, Padded],
    );
    table.add(wrap("with_ragged.v1", window), &[List, Ragged, Padded, RaggedTuple]);
    table.add(wrap("with_padded.v1", padded_linear), &[List, Ragged, Padded, Cube, PaddedTuple]);
    table.add_faulty(Fault::AllGradients, wrap("with_reshape.v1", linear()), &[Cube]);
    table.add(call!("with_getitem.v1", "idx": 1, "layer": linear()), &[Pair]);
    table.add(call!("with_cpu.v1", "layer": linear(), "ops": {"@ops": "NumpyOps"}), &[Floats]);
    table.add(wrap("with_debug", linear()), &[Floats]);
    table.add(wrap("with_flatten.v2", linear_on_lists), &[NestedList]);
    let pooled = chain(&[call!("list2ragged.v1"), call!("reduce_sum.v1")]);
    table.add_faulty(Fault::InputGradient, wrap("with_flatten.v1", pooled), &[NestedList]);
    // In an index, a map is a slice.
    for index in [
        json!([{}, 1]),
        json!([{"start": -2, "step": -2}, {"end": 9}, {"start": 1, "end": -1}]),
        json!([{}, [1, 0], [3, -1]]),
    ] {
        table.add(call!("array_getitem", "index": index), &[Cube]);
    }
    // Thinc keeps one of the gradients of a repeated index.
    table.add_faulty(
        Fault::InputGradient,
        call!("array_getitem", "index": [{}, [1, 1, 0]]),
        &[Floats],
    );
}

/// A random layer from four columns to four.
fn random_leaf(random: &mut RandomStream) -> Json {
    let names =
        ["Linear.v1", "Mish.v1", "Gelu.v1", "Swish.v1", "Maxout.v1", "Sigmoid.v1", "HardSwish.v1"];
    call!(names[random.below(names.len())], "nO": 4)
}

/// A random tree from four columns to four, whose `input` is `Floats` or `List`.
fn random_tree(random: &mut RandomStream, depth: usize, input: Input) -> Json {
    use Input::{Floats, List};
    let choice = if depth == 0 { 0 } else { random.below(8) };
    let leaf = random_leaf(random);
    let mut subtree = |input| random_tree(random, depth.saturating_sub(1), input);
    match (choice, input) {
        (1, _) => chain(&[subtree(input), subtree(input)]),
        (2, _) => call!("clone.v1", "orig": subtree(input), "n": 2),
        (3, _) => wrap("residual.v1", subtree(input)),

        (4, List) => wrap("with_padded.v1", wrap("with_array2d.v1", subtree(Floats))),
        (5, List) => {
            let attention = call!("ParametricAttention.v1");
            wrap("with_ragged.v1", chain(&[attention, wrap("with_list.v1", subtree(List))]))
        }
        (_, List) => call!("with_array.v1", "layer": subtree(Floats), "pad": choice % 3),

        (0, _) => leaf,
        (4, _) => chain(&[combine("concatenate.v1", &[leaf.clone(), subtree(Floats)]), leaf]),
        (5, _) => combine("add.v1", &[leaf, subtree(Floats)]),
        (6, _) => {
            chain(&[subtree(Floats), call!("LayerNorm.v1"), call!("Dropout.v1", "rate": 0.2)])
        }
        _ => chain(&[subtree(Floats), call!("expand_window.v1"), leaf]),
    }
}

/// The forms that Thinc does not have.
const CORRECTED: [&str; 8] = [
    "bidirectional.v2",
    "LSTM.v2",
    "MultiSoftmax.v2",
    "premap_ids.v2",
    "with_array.v2",
    "with_array2d.v2",
    "with_flatten.v3",
    "with_reshape.v2",
];

fn corrected_layers(table: &mut Table) {
    use Input::*;
    let lstm = call!("LSTM.v2", "nO": 4, "bi": true);
    let both_ways = call!("bidirectional.v2", "l2r": call!("LSTM.v2", "nO": 3));
    let block = chain(&[call!("expand_window.v1"), maxout()]);
    let blocks = call!("clone.v1", "orig": block, "n": 2);
    table.add(lstm, &[Padded]);
    table.add(both_ways, &[Padded]);
    table.add(call!("bidirectional.v2", "l2r": wrap("with_array.v2", block)), &[List, Ragged]);
    table.add(call!("MultiSoftmax.v2", "nOs": [2, 3]), &[Floats]);
    table.add(call!("premap_ids.v2", "mapping_table": {"3": 5}, "column": 1), &[Naturals]);
    table.add(wrap("with_array.v2", blocks.clone()), &[Floats, List, Ragged, Padded]);
    table.add(wrap("with_flatten.v3", blocks.clone()), &[List]);
    table.add(wrap("with_reshape.v2", blocks.clone()), &[Floats, Cube]);
    table.add(wrap("with_array2d.v2", blocks), &[List, Ragged, Padded]);
}

/// Every row of the table, with a name for reports.
pub fn rows() -> Vec<(String, Row)> {
    let mut table = Table::default();
    let mut random = RandomStream::new(0);
    dense_layers(&mut table);
    layers_for_ids(&mut table);
    layers_for_sequences(&mut table);
    transformer_layers(&mut table);
    combinators(&mut table);
    adapters(&mut table);
    corrected_layers(&mut table);
    for input in [Input::Floats, Input::List].repeat(12) {
        table.add(random_tree(&mut random, 3, input), &[input]);
    }
    let name = |row: &Row| format!("{} on {:?}", row.call, row.input);
    table.0.into_iter().map(|row| (name(&row), row)).collect()
}

#[test]
fn every_registered_layer_has_a_row() {
    let registry = registry();
    let rows = rows();
    let mut missing = registry.names("layers");
    missing.retain(|&name| rows.iter().all(|(_, row)| row.name() != name));
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn empty_batches_pass_both_ways_and_leave_zero_gradients() {
    check_all(rows(), |row| {
        check_empty_batch(&row, &[])?;
        check_empty_batch(&row, &[0, 0])
    });
}

fn check_empty_batch(row: &Row, lengths: &[usize]) -> Result<()> {
    let model = row.model(DType::F32)?;
    let x = row.input.make(lengths);
    // An empty list has no width, which the pooling in this row needs.
    if row.name() == "with_flatten.v1" && row.input == Input::NestedList {
        assert_fails(model.predict(&x), "got a list");
        return Ok(());
    }

    let (y, backprop) = model.call(&x, Mode::Train)?;
    // A sum over an empty sequence is still a row.
    assert!(tensors(&y).iter().all(|y| y.is_empty() || y.rows() == lengths.len()), "{y:?}");
    let dx = backprop.call(y)?;
    assert_eq!(shapes(&dx), shapes(&x), "{}", row.call);

    for (key, _, gradient) in model.get_gradients() {
        // `SparseLinear` gives its bias as the output for an example without features.
        let has_effect = row.input == Input::Sparse && !lengths.is_empty() && key.name == "b";
        assert_eq!(Ops::cpu().sum_squares(&gradient)? > 0.0, has_effect);
    }
    Ok(())
}
