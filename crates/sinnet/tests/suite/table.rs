//! One table of layers, which the gradient, oracle and empty-batch tests all go through.

use serde_json::json;
use sinnet::config::{Json, Registry};
use sinnet::{AnyModel, DType, Mode, Node, Ops, Order, Ragged, Result, Sequences, Tensor, Value};

use crate::{build, check_all, random};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Floats,
    Ragged,
    Padded,
    List,
    Ids,
    IdColumns,
}

impl Input {
    pub fn make(self, lengths: &[usize]) -> Value {
        let rows = lengths.iter().sum();
        let ragged = Ragged::new(random(&[rows, 4], 1), lengths).unwrap();
        let ids = |shape: &[usize]| {
            Tensor::from_fn(shape, |at| (at as u64 % 5).wrapping_mul(u64::MAX / 7)).unwrap()
        };
        match self {
            Self::Floats => ragged.data().clone().into(),
            Self::Padded => Ops::cpu().to_padded(&ragged).unwrap().into(),
            Self::List => Sequences::from(ragged).into(),
            Self::Ragged => ragged.into(),
            Self::Ids => ids(&[rows]).into(),
            Self::IdColumns => ids(&[rows, 2]).into(),
        }
    }
}

#[derive(Clone)]
pub struct Row {
    pub call: Json,
    pub input: Input,
}

pub const LENGTHS: [usize; 4] = [3, 0, 1, 2];

impl Row {
    /// The layer with random values in every param, since zeros would hide faults.
    pub fn model(&self, dtype: DType) -> Result<AnyModel> {
        let model: AnyModel = build(&self.call);
        model.initialize(&self.input.make(&LENGTHS), None)?;
        for (seed, (node, name)) in (10..).zip(params(&model)) {
            node.set_param(&name, random(node.get_param(&name)?.shape(), seed).to_float(dtype)?)?;
        }
        Ok(model)
    }

    pub fn name(&self) -> &str {
        self.call["@layers"].as_str().unwrap()
    }
}

pub fn params(model: &Node) -> Vec<(Node, String)> {
    let named = |node: Node| node.param_names().into_iter().map(move |name| (node.clone(), name));
    model.walk(Order::BreadthFirst).into_iter().flat_map(named).collect()
}

pub fn rows() -> Vec<(String, Row)> {
    use Input::*;
    let linear = json!({"@layers": "Linear.v1", "nO": 4});
    let relu = json!({"@layers": "Relu.v1", "nO": 4, "nI": 4});
    let window = json!({"@layers": "expand_window.v1"});
    let mix = json!({"@layers": "Maxout.v1", "nO": 4, "dropout": 0.25, "normalize": true});
    let block = json!({"@layers": "residual.v1", "layer": {"@layers": "chain.v1", "*": {"a": window, "b": mix}}});
    let lifted = json!({"@layers": "with_array.v1", "layer": linear});
    let embed = |column| json!({"@layers": "HashEmbed.v1", "nO": 3, "nV": 7, "seed": column + 8, "column": column});
    let pair = json!({"@layers": "concatenate.v1", "*": {"a": linear, "b": relu}});
    let sum = json!({"@layers": "add.v1", "*": {"a": linear, "b": relu}});
    let uniform = json!({"@initializers": "uniform_init.v1", "lo": 2.0, "hi": 3.0});
    let (zero, glorot) = (
        json!({"@initializers": "zero_init.v1"}),
        json!({"@initializers": "glorot_uniform_init.v1"}),
    );
    let table: Vec<(Json, &[Input])> = vec![
        (json!({"@layers": "Linear.v1", "nO": 3}), &[Floats]),
        (
            json!({"@layers": "Linear.v1", "nO": 30, "nI": 4, "init_W": zero, "init_b": uniform}),
            &[Floats],
        ),
        (relu.clone(), &[Floats]),
        (json!({"@layers": "Relu.v1", "nO": 5, "dropout": 0.0, "normalize": true}), &[Floats]),
        (json!({"@layers": "Maxout.v1", "nO": 5, "nP": 2}), &[Floats]),
        (mix, &[Floats]),
        (json!({"@layers": "Softmax.v1", "nO": 3}), &[Floats]),
        (
            json!({"@layers": "Softmax.v2", "nO": 9, "temperature": 2.5, "init_W": glorot}),
            &[Floats],
        ),
        (json!({"@layers": "Softmax.v2", "nO": 3, "normalize_outputs": false}), &[Floats]),
        (json!({"@layers": "LayerNorm.v1"}), &[Floats]),
        (json!({"@layers": "Dropout.v1", "rate": 0.5}), &[Floats, Ragged, Padded, List]),
        (window.clone(), &[Floats, Ragged]),
        (json!({"@layers": "expand_window.v1", "window_size": 2}), &[Floats, Ragged]),
        (json!({"@layers": "HashEmbed.v1", "nO": 3, "nV": 7, "seed": 1, "dropout": 0.3}), &[Ids]),
        (embed(1), &[IdColumns]),
        (json!({"@layers": "list2ragged.v1"}), &[List]),
        (json!({"@layers": "ragged2list.v1"}), &[Ragged]),
        (json!({"@layers": "noop.v1", "*": {"unused": window}}), &[Floats, List]),
        (json!({"@layers": "chain.v1", "*": {"a": linear, "b": relu, "c": linear}}), &[Floats]),
        (json!({"@layers": "clone.v1", "orig": block, "n": 2}), &[Floats]),
        (json!({"@layers": "clone.v1", "orig": relu, "n": 1}), &[Floats]),
        (json!({"@layers": "clone.v1", "orig": relu, "n": 0}), &[Floats]),
        (json!({"@layers": "concatenate.v1", "*": {"a": pair, "b": linear}}), &[Floats]),
        (json!({"@layers": "concatenate.v1", "*": {"a": embed(0), "b": embed(1)}}), &[IdColumns]),
        (json!({"@layers": "concatenate.v1", "*": {"a": lifted, "b": lifted}}), &[Ragged, List]),
        (json!({"@layers": "add.v1", "*": {"a": sum, "b": linear}}), &[Floats]),
        (json!({"@layers": "residual.v1", "layer": lifted}), &[Floats, Ragged, List]),
        (json!({"@layers": "with_array.v1", "layer": block, "pad": 2}), &[Floats, Ragged, List]),
        (json!({"@layers": "with_array.v1", "layer": block}), &[List]),
        (
            json!({"@layers": "with_array.v1", "layer": {"@layers": "Dropout.v1", "rate": 0.5}}),
            &[Padded],
        ),
    ];
    let rows = table.into_iter().flat_map(|(call, inputs)| {
        inputs.iter().map(move |&input| Row { call: call.clone(), input })
    });
    rows.enumerate()
        .map(|(index, row)| (format!("row {index}, {} on {:?}", row.name(), row.input), row))
        .collect()
}

#[test]
fn every_registered_layer_has_a_row() {
    let (registry, rows) = (Registry::new(), rows());
    let mut missing = registry.names("layers");
    missing.retain(|&name| rows.iter().all(|(_, row)| row.name() != name));
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn empty_batches_pass_both_ways_and_leave_zero_gradients() {
    check_all(rows(), |row| {
        for lengths in [&[][..], &[0, 0]] {
            let (model, x) = (row.model(DType::F32)?, row.input.make(lengths));
            let (y, backprop) = model.call(&x, Mode::Train)?;
            assert!(y.rows()?.is_empty());
            assert_eq!(backprop.call(y)?.rows()?.shape(), x.rows()?.shape());
            for (_, _, gradient) in model.get_gradients() {
                assert_eq!(Ops::cpu().sum_squares(&gradient)?, 0.0);
            }
        }
        Ok(())
    });
}
