//! Which inputs and outputs of two models correspond.

use std::collections::{HashMap, HashSet, VecDeque};

use super::side::Side;
use crate::evaluate::{Inputs, Value};
use crate::graph::{DataType, Dim, Model, Tensor, Type, ValueInfo};

/// An input of the first model with its partner in the second. Either may be missing.
pub(super) struct PairedInput {
    /// Its name in each model that has it.
    pub(super) names: [Option<String>; 2],
    /// The type that both models accept. Of two float types, it is the narrower.
    pub(super) value_type: Option<Type>,
    /// Its type in each model, if it is a tensor of another float type in each.
    pub(super) float_types: Option<[DataType; 2]>,
    /// Its value if a caller leaves it out. `None` if either model requires it.
    pub(super) default: Option<Tensor>,
    /// The axes that one model fixes and the other leaves open.
    pub(super) half_fixed_axes: Vec<HalfFixedAxis>,
}

/// An axis that one model fixes and the other leaves open.
pub(super) struct HalfFixedAxis {
    pub(super) axis: usize,
    /// Its name in the model that leaves it open.
    pub(super) symbol: Option<String>,
}

impl PairedInput {
    /// The name that reports use: the first model's, if that has this input.
    pub(super) fn name(&self) -> &str {
        self.names.iter().flatten().next().map_or("", String::as_str)
    }

    /// Whether it is a tensor of `data_type` in one of the models.
    pub(super) fn takes(&self, data_type: DataType) -> bool {
        let is_common =
            matches!(self.value_type, Some(Type::Tensor(common, _)) if common == data_type);
        is_common || self.float_types.is_some_and(|types| types.contains(&data_type))
    }

    /// Says how its float type differs between the models, if it does.
    pub(super) fn float_type_conflict(&self) -> Option<String> {
        let [first, second] = self.float_types?;
        let name = self.name();
        Some(format!("input {name:?} is {first} in the first model and {second} in the second"))
    }

    /// Its dimensions, or `None` if the rank is not declared.
    pub(super) fn dims(&self) -> Option<&[Dim]> {
        self.value_type.as_ref()?.tensor_dims()
    }
}

/// A value for each [`PairedInput`], or `None` where the input keeps its default.
pub(super) type TrialValues = [Option<Value>];

/// `values` under the names, and in the float types, that one model has for them.
pub(super) fn inputs_for(side: Side, inputs: &[PairedInput], values: &TrialValues) -> Inputs {
    let mut named = Vec::new();
    for (input, value) in inputs.iter().zip(values) {
        let (Some(name), Some(value)) = (&input.names[side], value) else { continue };
        let value = match (value, input.float_types) {
            (Value::Tensor(tensor), Some(types)) => tensor.in_float_type(types[side]).into(),
            _ => value.clone(),
        };
        named.push((name.clone(), value));
    }
    named
}

/// For each output of the first model, the index of its partner in the second.
///
/// An error says why they cannot be paired.
pub(super) fn pair_outputs(models: [&Model; 2]) -> Result<Vec<usize>, String> {
    let [first, second] = models.map(declared_outputs);
    if first.len() != second.len() {
        return Err(format!(
            "the first model has {} outputs and the second {}",
            first.len(),
            second.len()
        ));
    }
    Ok(pair_indices(&first, &second).into_iter().filter_map(|[_, partner]| partner).collect())
}

/// Every input of either model, with those that have a default last.
///
/// An error says how two of them conflict.
pub(super) fn pair_inputs(models: [&Model; 2]) -> Result<Vec<PairedInput>, String> {
    let [first, second] = models.map(declared_inputs);
    let mut inputs = Vec::new();
    for [in_first, in_second] in pair_indices(&first, &second) {
        let in_first = in_first.map(|index| first[index]);
        let in_second = in_second.map(|index| second[index]);
        inputs.push(join_inputs(in_first, in_second)?);
    }
    inputs.sort_by_key(|input| input.default.is_some());
    Ok(inputs)
}

/// An input or an output of one model.
#[derive(Clone, Copy)]
struct Declared<'a> {
    info: &'a ValueInfo,
    /// The initializer that an input falls back on.
    default: Option<&'a Tensor>,
}

fn declared_outputs(model: &Model) -> Vec<Declared<'_>> {
    model.graph.outputs.iter().map(|info| Declared { info, default: None }).collect()
}

/// The inputs that a caller can give a value for.
fn declared_inputs(model: &Model) -> Vec<Declared<'_>> {
    let graph = &model.graph;
    let initializer_names: HashSet<&str> = graph.initializer_names().collect();
    let dense_initializers: HashMap<&str, &Tensor> =
        graph.initializers.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect();

    let mut inputs = Vec::new();
    for info in &graph.inputs {
        let name = info.name.as_str();
        let default = dense_initializers.get(name).copied();
        // Before IR version 4, an input with an initializer was a constant.
        let can_be_overridden = model.ir_version >= 4 && default.is_some();
        if !initializer_names.contains(name) || can_be_overridden {
            inputs.push(Declared { info, default });
        }
    }
    inputs
}

/// Pairs the items of two lists, and returns the index in each list for every pair.
///
/// Equal names pair first. Of the rest, those with no default pair by position, if both lists have
/// equally many. The first list keeps its order, and what is left of the second follows.
fn pair_indices(first: &[Declared], second: &[Declared]) -> Vec<[Option<usize>; 2]> {
    // A model may list one output twice, so a name can have several indices.
    let mut unclaimed: HashMap<&str, VecDeque<usize>> = HashMap::new();
    for (index, item) in second.iter().enumerate() {
        unclaimed.entry(&item.info.name).or_default().push_back(index);
    }
    let mut partners = Vec::new();
    for item in first {
        partners.push(unclaimed.get_mut(item.info.name.as_str()).and_then(VecDeque::pop_front));
    }

    let mut left_in_second: Vec<usize> = unclaimed.into_values().flatten().collect();
    left_in_second.sort_unstable();
    let (mut required_in_second, optional_in_second): (Vec<usize>, Vec<usize>) =
        left_in_second.into_iter().partition(|&index| second[index].default.is_none());
    let required_in_first: Vec<usize> = (0..first.len())
        .filter(|&index| partners[index].is_none() && first[index].default.is_none())
        .collect();
    if required_in_first.len() == required_in_second.len() {
        for (index, partner) in required_in_first.into_iter().zip(required_in_second.drain(..)) {
            partners[index] = Some(partner);
        }
    }

    let mut pairs = Vec::new();
    for (index, partner) in partners.into_iter().enumerate() {
        pairs.push([Some(index), partner]);
    }
    for index in required_in_second.into_iter().chain(optional_in_second) {
        pairs.push([None, Some(index)]);
    }
    pairs
}

/// Joins what the two models declare for one input. An error says how that conflicts.
fn join_inputs(first: Option<Declared>, second: Option<Declared>) -> Result<PairedInput, String> {
    let both = [first, second];
    let names = both.map(|input| Some(input?.info.name.clone()));
    let types = both.map(|input| input?.info.value_type.as_ref());
    let is_required = both.map(|input| input.is_some_and(|input| input.default.is_none()));

    let float_types = differing_float_types(types);
    let value_type = match types {
        [Some(a), Some(b)] => Some(common_input_type(a, b, float_types).ok_or_else(|| {
            let name = names[Side::First].as_deref().unwrap_or_default();
            format!("input {name:?} is {a} in the first model and {b} in the second")
        })?),
        [a, b] => a.or(b).cloned(),
    };
    if is_required[Side::Second] && !is_required[Side::First] {
        let name = names[Side::Second].as_deref().unwrap_or_default();
        return Err(format!("the second model needs the input {name:?}, and the first does not"));
    }
    // The checks above leave the second model requiring it only if the first does.
    let default = first.or(second).and_then(|input| input.default).cloned();
    Ok(PairedInput {
        names,
        value_type,
        float_types,
        default,
        half_fixed_axes: half_fixed_axes(types),
    })
}

fn differing_float_types(types: [Option<&Type>; 2]) -> Option<[DataType; 2]> {
    let [Some(Type::Tensor(first, _)), Some(Type::Tensor(second, _))] = types else { return None };
    let are_floats = first.is_wide_float() && second.is_wide_float();
    if are_floats && first != second { Some([*first, *second]) } else { None }
}

/// Like [`common_type`], but tensors of two `float_types` have the narrower one in common.
fn common_input_type(
    first: &Type,
    second: &Type,
    float_types: Option<[DataType; 2]>,
) -> Option<Type> {
    let Some([a, b]) = float_types else { return common_type(first, second) };
    let narrower = if a.bits() < b.bits() { a } else { b };
    let narrowed = |declared: &Type| Type::Tensor(narrower, declared.tensor_dims().map(Vec::from));
    common_type(&narrowed(first), &narrowed(second))
}

fn half_fixed_axes(types: [Option<&Type>; 2]) -> Vec<HalfFixedAxis> {
    let [Some(Type::Tensor(_, Some(first))), Some(Type::Tensor(_, Some(second)))] = types else {
        return Vec::new();
    };
    let mut axes = Vec::new();
    for (axis, dims) in first.iter().zip(second).enumerate() {
        let open = match dims {
            (Dim::Fixed(_), Dim::Fixed(_)) => continue,
            (Dim::Fixed(_), open) | (open, Dim::Fixed(_)) => open,
            _ => continue,
        };
        axes.push(HalfFixedAxis { axis, symbol: open.symbol().map(String::from) });
    }
    axes
}

/// The type of the values that fit both types, or `None` if no value does.
fn common_type(first: &Type, second: &Type) -> Option<Type> {
    Some(match (first, second) {
        (Type::Tensor(type_a, dims_a), Type::Tensor(type_b, dims_b)) if type_a == type_b => {
            let dims = match (dims_a, dims_b) {
                (Some(a), Some(b)) => Some(common_dims(a, b)?),
                (Some(only), None) | (None, Some(only)) => Some(only.clone()),
                (None, None) => None,
            };
            Type::Tensor(*type_a, dims)
        }
        (Type::Sequence(a), Type::Sequence(b)) => Type::Sequence(common_type(a, b)?.into()),
        (Type::Optional(a), Type::Optional(b)) => Type::Optional(common_type(a, b)?.into()),
        (Type::Map(key_a, a), Type::Map(key_b, b)) if key_a == key_b => {
            Type::Map(*key_a, common_type(a, b)?.into())
        }
        (Type::Other, Type::Other) => Type::Other,
        _ => return None,
    })
}

/// The more specific of each two dimensions, or `None` if the shapes conflict.
fn common_dims(first: &[Dim], second: &[Dim]) -> Option<Vec<Dim>> {
    if first.len() != second.len() {
        return None;
    }
    let mut dims = Vec::new();
    for (a, b) in first.iter().zip(second) {
        dims.push(match (a, b) {
            (Dim::Fixed(size_a), Dim::Fixed(size_b)) if size_a != size_b => return None,
            (_, Dim::Fixed(_)) | (Dim::Unknown, _) => b.clone(),
            _ => a.clone(),
        });
    }
    Some(dims)
}
