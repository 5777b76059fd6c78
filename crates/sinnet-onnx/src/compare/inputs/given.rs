//! Checking the inputs, shapes and ranges that the caller gives against the models' inputs.

use std::collections::HashMap;

use sinnet_base::{Error, Result};

use super::sizes::dims_of;
use crate::compare::interface::Port;
use crate::compare::{Args, CompareOptions};
use crate::evaluate::Value;
use crate::graph::{DataType, Dim, Model, Tensor, Type};

/// What the caller settled for one input.
#[derive(Clone, Default)]
pub(super) struct Given {
    pub(super) value: Option<Value>,
    pub(super) shape: Option<Vec<usize>>,
    pub(super) range: Option<(f64, f64)>,
}

/// What is given for each port, and the sizes of the named dimensions that are settled.
pub(super) fn read(
    models: [&Model; 2],
    ports: &[Port],
    options: &CompareOptions,
) -> Result<(Vec<Given>, HashMap<String, usize>)> {
    let find = |name: &str| {
        let on =
            |side: usize| ports.iter().position(|port| port.names[side].as_deref() == Some(name));
        on(0).or(on(1)).ok_or_else(|| Error::unknown("input", name, ports.iter().map(Port::name)))
    };
    let mut given = vec![Given::default(); ports.len()];
    match &options.inputs {
        Args::Generated => {}
        Args::Positional(values) if values.len() > ports.len() => {
            return Err(Error::mismatch(format!("at most {} inputs", ports.len()), values.len()));
        }
        Args::Positional(values) => given
            .iter_mut()
            .zip(values)
            .for_each(|(given, value)| given.value = Some(value.clone())),
        Args::Named(values) => {
            for (name, value) in values {
                given[find(name)?].value = Some(value.clone());
            }
        }
    }
    for (port, given) in ports.iter().zip(&mut given) {
        if let Some(Value::Tensor(tensor)) = &mut given.value
            && let Some(wanted) = port.value_type.as_ref().and_then(element_type)
            && let Some(restored) = restore_type(tensor, wanted)
        {
            *tensor = restored;
        }
    }
    for (name, shape) in &options.shapes {
        given[find(name)?].shape = Some(shape.clone());
    }
    for (name, range) in &options.ranges {
        given[find(name)?].range = Some(*range);
    }
    let declared = |side: usize, port: &Port| {
        let input = models[side]
            .graph
            .inputs
            .iter()
            .find(|input| Some(&input.name) == port.names[side].as_ref())?;
        dims_of(input.value_type.as_ref()?)
    };
    let open = || {
        ports
            .iter()
            .zip(&given)
            .filter(|(port, given)| port.default.is_none() || given.value.is_some())
    };
    let all_dims =
        || open().flat_map(|(port, _)| [0, 1].map(|side| declared(side, port))).flatten().flatten();
    let mut sizes = HashMap::new();
    for (name, size) in &options.dims {
        let names = || {
            all_dims()
                .filter_map(Dim::symbol)
                .flat_map(|name| name.split(['+', '*']).map(str::trim).chain([name]))
        };
        if !names().any(|known| known == name) {
            return Err(Error::unknown(
                "dimension",
                name,
                names().collect::<indexmap::IndexSet<_>>(),
            ));
        }
        sizes.insert(name.clone(), *size);
    }
    for (port, given) in open() {
        let here = |error: Error| error.at(format!("input {:?}", port.name()));
        if let Some(shape) = given.checked_shape(port).map_err(here)? {
            settle(port.value_type.as_ref().and_then(dims_of), shape, &mut sizes).map_err(here)?;
        }
        // Where one model fixes a size that the other names, all axes of that name take it.
        for dims in [0, 1].into_iter().filter_map(|side| declared(side, port)) {
            for (dim, merged) in
                dims.iter().zip(port.value_type.as_ref().and_then(dims_of).unwrap_or_default())
            {
                if let (Some(name), Dim::Fixed(size)) = (dim.symbol(), merged) {
                    if options.dims.iter().any(|(asked, other)| asked == name && other != size) {
                        return Err(here(Error::invalid(format!(
                            "one model fixes {name:?} at {size}"
                        ))));
                    }
                    sizes.entry(name.into()).or_insert(*size);
                }
            }
        }
    }
    Ok((given, sizes))
}

/// `tensor` as `wanted`, if that is a type that numpy lacks and holds every element exactly. An `.npz`
/// file has such a tensor as `float32`.
fn restore_type(tensor: &Tensor, wanted: DataType) -> Option<Tensor> {
    let is_eight_bit_float = wanted.is_float() && wanted.bits() == Some(8);
    let numpy_lacks_it = wanted == DataType::BF16 || is_eight_bit_float || wanted.size().is_none();
    if tensor.data_type() != DataType::F32 || !wanted.is_real() || !numpy_lacks_it {
        return None;
    }
    let values = tensor.floats()?;
    let restored = Tensor::from_floats(wanted, tensor.shape().to_vec(), values.iter().copied());
    let is_same = |(at, value): (usize, &f64)| {
        let held = restored.float_at(at);
        held.to_bits() == value.to_bits() || (held.is_nan() && value.is_nan())
    };
    values.iter().enumerate().all(is_same).then_some(restored)
}

fn element_type(value_type: &Type) -> Option<DataType> {
    match value_type {
        Type::Tensor(data_type, _) => Some(*data_type),
        Type::Optional(item) => element_type(item),
        _ => None,
    }
}

impl Given {
    fn checked_shape(&self, port: &Port) -> Result<Option<&[usize]>> {
        let data_type = match port.value_type {
            Some(Type::Tensor(data_type, _)) => Some(data_type),
            _ => None,
        };
        if let (Some((low, high)), Some((least, most))) =
            (self.range, data_type.and_then(DataType::integer_range))
            && (low.ceil() as i128).max(least) > (high.floor() as i128).min(most)
        {
            return Err(Error::invalid(format!("its type has no value from {low} to {high}")));
        }
        match (&self.value, data_type) {
            (Some(_), _) if self.shape.is_some() || self.range.is_some() => {
                Err(Error::invalid("it is given, and so takes no shape or range"))
            }
            (Some(Value::Tensor(tensor)), Some(wanted)) if tensor.data_type() != wanted => {
                Err(Error::mismatch(wanted, tensor.data_type()))
            }
            (Some(Value::Tensor(tensor)), _) => Ok(Some(tensor.shape())),
            (Some(_), Some(_)) => Err(Error::invalid("it must be a tensor")),
            _ => Ok(self.shape.as_deref()),
        }
    }
}

/// Checks a shape against the declared one, and notes the sizes that it gives to names.
fn settle(dims: Option<&[Dim]>, shape: &[usize], sizes: &mut HashMap<String, usize>) -> Result<()> {
    let Some(dims) = dims else { return Ok(()) };
    let fits = |(dim, size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != size);
    if dims.len() != shape.len() || !dims.iter().zip(shape).all(fits) {
        let declared: Vec<String> = dims.iter().map(Dim::to_string).collect();
        return Err(Error::mismatch(
            format!("the shape [{}]", declared.join(", ")),
            format!("{shape:?}"),
        ));
    }
    // Models reuse names carelessly, and runtimes let them, so sizes that are given need not agree.
    for (name, size) in dims.iter().zip(shape).filter_map(|(dim, size)| Some((dim.symbol()?, size)))
    {
        sizes.entry(name.into()).or_insert(*size);
    }
    Ok(())
}
