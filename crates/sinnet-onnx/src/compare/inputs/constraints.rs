//! The inputs, shapes and ranges that the caller gives, checked against the models' inputs.

use std::collections::HashMap;

use indexmap::IndexSet;
use sinnet_base::{Error, Result};

use crate::compare::interface::PairedInput;
use crate::compare::options::{Args, CompareOptions};
use crate::compare::side::Side;
use crate::evaluate::Value;
use crate::graph::{DataType, Dim, Model, Tensor, Type, names_in_symbol};

/// What the caller gave for one input.
#[derive(Clone, Default)]
pub(in crate::compare) struct Given {
    pub(in crate::compare) value: Option<Value>,
    pub(super) shape: Option<Vec<usize>>,
    /// Its least and greatest value.
    pub(super) range: Option<(f64, f64)>,
}

/// Everything about the inputs that is settled before any is generated.
pub(in crate::compare) struct Constraints<'a> {
    pub(in crate::compare) options: &'a CompareOptions,
    pub(super) inputs: &'a [PairedInput],
    /// One for each of `inputs`.
    pub(in crate::compare) given: Vec<Given>,
    /// The sizes of the named dimensions that are not free to vary.
    pub(super) fixed_sizes: HashMap<String, usize>,
}

impl<'a> Constraints<'a> {
    /// Fails if `options` names an input or a dimension that the models lack, or does not fit them.
    pub(in crate::compare) fn read(
        models: [&Model; 2],
        inputs: &'a [PairedInput],
        options: &'a CompareOptions,
    ) -> Result<Self> {
        let given = given_for_each_input(inputs, options)?;
        let fixed_sizes = fixed_sizes(models, inputs, &given, options)?;
        Ok(Self { options, inputs, given, fixed_sizes })
    }

    /// Each input, with what the caller gave for it.
    pub(super) fn each_input(&self) -> impl Iterator<Item = (&PairedInput, &Given)> {
        self.inputs.iter().zip(&self.given)
    }

    /// Whether the caller left any input to be generated.
    pub(in crate::compare) fn generates_inputs(&self) -> bool {
        // A caller who gives values, and leaves out only inputs with defaults, wants those defaults.
        let keeps_defaults = self.given.iter().any(|given| given.value.is_some());
        self.each_input().any(|(input, given)| {
            given.value.is_none() && !(input.default.is_some() && keeps_defaults)
        })
    }

    /// The most memory that a run may take. Inputs that are all the caller's run whatever they take.
    pub(in crate::compare) fn max_bytes(&self) -> Option<usize> {
        if self.generates_inputs() { Some(self.options.max_memory) } else { None }
    }

    pub(in crate::compare) fn has_memory_for(&self, bytes: usize) -> bool {
        self.max_bytes().is_none_or(|max_bytes| bytes <= max_bytes)
    }

    /// Whether the number of trials is Sinnet's to choose.
    pub(in crate::compare) fn trial_count_is_automatic(&self) -> bool {
        self.generates_inputs() && self.options.trials.is_none()
    }

    /// The name of an input, and an axis of it that only one model fixes. An axis whose size the
    /// caller chose does not count.
    pub(in crate::compare) fn axis_fixed_by_one_model(&self) -> Option<(&str, usize)> {
        let is_chosen = |symbol: &String| self.options.dims.iter().any(|(name, _)| name == symbol);
        for (input, given) in self.each_input() {
            if given.settles_shape() {
                continue;
            }
            for half_fixed in &input.half_fixed_axes {
                if !half_fixed.symbol.as_ref().is_some_and(is_chosen) {
                    return Some((input.name(), half_fixed.axis));
                }
            }
        }
        None
    }
}

impl Given {
    /// Whether the caller gave a shape, or a value with one.
    pub(super) fn settles_shape(&self) -> bool {
        self.value.is_some() || self.shape.is_some()
    }

    /// Checks that the value, shape and range suit `input` and each other, and returns the shape
    /// that they settle.
    fn checked_shape(&self, input: &PairedInput) -> Result<Option<&[usize]>> {
        let declared_type = match input.value_type {
            Some(Type::Tensor(data_type, _)) => Some(data_type),
            _ => None,
        };
        if let Some((low, high)) = self.range
            && let Some((type_min, type_max)) = declared_type.and_then(DataType::integer_range)
        {
            let first_integer = (low.ceil() as i128).max(type_min);
            let last_integer = (high.floor() as i128).min(type_max);
            if first_integer > last_integer {
                return Err(Error::invalid(format!("its type has no value from {low} to {high}")));
            }
        }

        let Some(value) = &self.value else {
            return Ok(self.shape.as_deref());
        };
        if self.shape.is_some() || self.range.is_some() {
            return Err(Error::invalid("it is given, and so takes no shape or range"));
        }
        match (value, declared_type) {
            (Value::Tensor(tensor), Some(declared)) if !input.takes(tensor.data_type()) => {
                Err(Error::mismatch(declared, tensor.data_type()))
            }
            (Value::Tensor(tensor), _) => Ok(Some(tensor.shape())),
            (_, Some(_)) => Err(Error::invalid("it must be a tensor")),
            (_, None) => Ok(None),
        }
    }
}

/// Sorts the values, shapes and ranges of `options` by the input that they are for.
fn given_for_each_input(inputs: &[PairedInput], options: &CompareOptions) -> Result<Vec<Given>> {
    let mut given = vec![Given::default(); inputs.len()];
    match &options.inputs {
        Args::Generated => {}
        Args::Positional(values) => {
            if values.len() > inputs.len() {
                let expected = format!("at most {} inputs", inputs.len());
                return Err(Error::mismatch(expected, values.len()));
            }
            for (index, value) in values.iter().enumerate() {
                given[index].value = Some(in_declared_type(value, &inputs[index]));
            }
        }
        Args::Named(values) => {
            for (name, value) in values {
                let index = find_input(inputs, name)?;
                given[index].value = Some(in_declared_type(value, &inputs[index]));
            }
        }
    }
    for (name, shape) in &options.shapes {
        given[find_input(inputs, name)?].shape = Some(shape.clone());
    }
    for (name, range) in &options.ranges {
        given[find_input(inputs, name)?].range = Some(*range);
    }
    Ok(given)
}

/// The index of the input that has this name in the first model, or failing that, in the second.
fn find_input(inputs: &[PairedInput], name: &str) -> Result<usize> {
    for side in Side::BOTH {
        let has_name = |input: &PairedInput| input.names[side].as_deref() == Some(name);
        if let Some(index) = inputs.iter().position(has_name) {
            return Ok(index);
        }
    }
    Err(Error::unknown("input", name, inputs.iter().map(PairedInput::name)))
}

/// `value`, converted back if an `.npz` file had to store it as `float32`.
fn in_declared_type(value: &Value, input: &PairedInput) -> Value {
    if let Value::Tensor(tensor) = value
        && tensor.data_type() == DataType::F32
        && let Some(declared) = input.value_type.as_ref().and_then(element_type)
        && numpy_lacks(declared)
        && let Some(converted) = convert_exactly(tensor, declared)
    {
        return Value::Tensor(converted);
    }
    value.clone()
}

fn element_type(value_type: &Type) -> Option<DataType> {
    match value_type {
        Type::Tensor(data_type, _) => Some(*data_type),
        Type::Optional(item) => element_type(item),
        _ => None,
    }
}

/// Whether this is a type of real numbers that numpy does not have.
fn numpy_lacks(data_type: DataType) -> bool {
    let is_8_bit_float = data_type.is_float() && data_type.bits() == Some(8);
    let is_smaller_than_a_byte = data_type.is_real() && data_type.size().is_none();
    data_type == DataType::BF16 || is_8_bit_float || is_smaller_than_a_byte
}

/// `tensor` as `data_type`, or `None` if that would change an element.
fn convert_exactly(tensor: &Tensor, data_type: DataType) -> Option<Tensor> {
    let values = tensor.floats()?;
    let converted = Tensor::from_floats(data_type, tensor.shape().to_vec(), values.iter().copied());
    for (index, before) in values.iter().enumerate() {
        let after = converted.float_at(index);
        let is_same = after.to_bits() == before.to_bits() || (after.is_nan() && before.is_nan());
        if !is_same {
            return None;
        }
    }
    Some(converted)
}

/// The size of each named dimension that the caller settles, or that one of the models fixes.
fn fixed_sizes(
    models: [&Model; 2],
    inputs: &[PairedInput],
    given: &[Given],
    options: &CompareOptions,
) -> Result<HashMap<String, usize>> {
    // An input that keeps its default has no say in the sizes of the others.
    let fed_inputs: Vec<(&PairedInput, &Given)> = inputs
        .iter()
        .zip(given)
        .filter(|(input, given)| input.default.is_none() || given.value.is_some())
        .collect();

    let mut known_names = IndexSet::new();
    for (input, _) in &fed_inputs {
        let dims = Side::BOTH.into_iter().flat_map(|side| declared_dims(models, side, input));
        known_names.extend(dims.filter_map(Dim::symbol).flat_map(names_in_symbol));
    }
    let mut sizes = HashMap::new();
    for (name, size) in &options.dims {
        if !known_names.contains(name.as_str()) {
            return Err(Error::unknown("dimension", name, known_names));
        }
        sizes.insert(name.clone(), *size);
    }

    for (input, given) in fed_inputs {
        let at_input = |error: Error| error.at(format!("input {:?}", input.name()));
        add_sizes_of_given_shape(input, given, &mut sizes).map_err(at_input)?;
        add_sizes_that_one_model_fixes(models, input, options, &mut sizes).map_err(at_input)?;
    }
    Ok(sizes)
}

/// The dimensions that one model declares for `input`. There are none if it declares no rank.
fn declared_dims<'a>(models: [&'a Model; 2], side: Side, input: &PairedInput) -> &'a [Dim] {
    let name = input.names[side].as_ref();
    let declared = models[side].graph.inputs.iter().find(|info| Some(&info.name) == name);
    declared.and_then(|info| info.value_type.as_ref()?.tensor_dims()).unwrap_or_default()
}

/// Checks a given shape against the declared one, and notes the size that it gives each name.
fn add_sizes_of_given_shape(
    input: &PairedInput,
    given: &Given,
    sizes: &mut HashMap<String, usize>,
) -> Result<()> {
    let Some(shape) = given.checked_shape(input)? else { return Ok(()) };
    let Some(dims) = input.dims() else { return Ok(()) };
    Dim::check_shape(dims, shape)?;
    for (dim, size) in dims.iter().zip(shape) {
        if let Some(name) = dim.symbol() {
            // Models reuse names carelessly, and runtimes let them, so given sizes need not agree.
            sizes.entry(name.into()).or_insert(*size);
        }
    }
    Ok(())
}

/// Where one model fixes a size that the other names, all axes of that name take that size.
fn add_sizes_that_one_model_fixes(
    models: [&Model; 2],
    input: &PairedInput,
    options: &CompareOptions,
    sizes: &mut HashMap<String, usize>,
) -> Result<()> {
    let common_dims = input.dims().unwrap_or_default();
    for side in Side::BOTH {
        for (own, common) in declared_dims(models, side, input).iter().zip(common_dims) {
            let (Some(name), Dim::Fixed(size)) = (own.symbol(), common) else { continue };
            if options.dims.iter().any(|(asked, asked_size)| asked == name && asked_size != size) {
                return Err(Error::invalid(format!("one model fixes {name:?} at {size}")));
            }
            sizes.entry(name.into()).or_insert(*size);
        }
    }
    Ok(())
}
