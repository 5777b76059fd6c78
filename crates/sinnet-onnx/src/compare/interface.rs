//! Which inputs and outputs of two models correspond.

use std::collections::{HashMap, HashSet};

use crate::graph::{Dim, Model, Tensor, Type, ValueInfo};

/// An input of one model or both.
#[derive(Clone)]
pub(super) struct Port {
    /// Its name in each model.
    pub(super) names: [Option<String>; 2],
    /// What both models accept.
    pub(super) value_type: Option<Type>,
    /// What it is if a caller leaves it out.
    pub(super) default: Option<Tensor>,
    /// The axes that one model fixes and the other leaves open, each with any name that it has there.
    pub(super) frozen_axes: Vec<(usize, Option<String>)>,
}

impl Port {
    pub(super) fn name(&self) -> &str {
        self.names.iter().flatten().next().map_or("", String::as_str)
    }
}

type Pairs = Vec<[Option<usize>; 2]>;

/// Pairs by name, and then the rest by position if they are as many. The first list's order stays.
fn pair(
    first: &[&ValueInfo],
    second: &[&ValueInfo],
    may_move: impl Fn(usize, &str) -> bool,
) -> Pairs {
    let mut free: HashMap<&str, Vec<usize>> = HashMap::new();
    second
        .iter()
        .enumerate()
        .rev()
        .for_each(|(at, info)| free.entry(&info.name).or_default().push(at));
    let mut pairs: Pairs = first
        .iter()
        .enumerate()
        .map(|(at, info)| [Some(at), free.get_mut(&info.name[..]).and_then(Vec::pop)])
        .collect();
    let mut rest: Vec<usize> = free.into_values().flatten().collect();
    rest.sort_unstable();
    let (mut movable, fixed): (Vec<usize>, Vec<usize>) =
        rest.into_iter().partition(|&at| may_move(1, &second[at].name));
    let open: Vec<usize> = (0..first.len())
        .filter(|&at| pairs[at][1].is_none() && may_move(0, &first[at].name))
        .collect();
    if open.len() == movable.len() {
        open.into_iter().zip(movable.drain(..)).for_each(|(at, other)| pairs[at][1] = Some(other));
    }
    pairs.into_iter().chain(movable.into_iter().chain(fixed).map(|at| [None, Some(at)])).collect()
}

/// For each output of the first model, the number of the second's. An error says why there is none.
pub(super) fn pair_outputs(models: [&Model; 2]) -> Result<Vec<usize>, String> {
    let [first, second] = models.map(|model| model.graph.outputs.iter().collect::<Vec<_>>());
    match first.len() == second.len() {
        true => {
            Ok(pair(&first, &second, |_, _| true).into_iter().filter_map(|pair| pair[1]).collect())
        }
        false => Err(format!(
            "the first model has {} outputs and the second {}",
            first.len(),
            second.len()
        )),
    }
}

/// Every input of either model, those with a default last. An error says how two of them conflict.
pub(super) fn pair_inputs(models: [&Model; 2]) -> Result<Vec<Port>, String> {
    let stored = models.map(|model| model.graph.stored_names().collect::<HashSet<_>>());
    let dense = models.map(|model| {
        model
            .graph
            .initializers
            .iter()
            .map(|tensor| (&tensor.name, tensor))
            .collect::<HashMap<_, _>>()
    });
    let inputs = [0, 1].map(|side| {
        let can_be_fed = |input: &&ValueInfo| {
            !stored[side].contains(&input.name[..])
                || (models[side].ir_version >= 4 && dense[side].contains_key(&input.name))
        };
        models[side].graph.inputs.iter().filter(can_be_fed).collect::<Vec<_>>()
    });
    let port = |pair: [Option<usize>; 2]| {
        let infos = [0, 1].map(|side| pair[side].map(|at| inputs[side][at]));
        let defaults: Option<Vec<&&Tensor>> =
            (0..2).filter_map(|side| Some(dense[side].get(&infos[side]?.name))).collect();
        let value_type = match infos
            .map(|info| info.and_then(|info| Some((&info.name, info.value_type.as_ref()?))))
        {
            [Some((name, a)), Some((_, b))] => Some(merge(a, b).ok_or_else(|| {
                format!("input {name:?} is {a} in the first model and {b} in the second")
            })?),
            [a, b] => a.or(b).map(|(_, only)| only.clone()),
        };
        let names = infos.map(|info| info.map(|info| info.name.clone()));
        let is_required =
            |side: usize| infos[side].is_some_and(|info| !stored[side].contains(&info.name[..]));
        if let (false, true, Some(name)) = (is_required(0), is_required(1), &names[1]) {
            return Err(format!(
                "the second model needs the input {name:?}, and the first does not"
            ));
        }
        let frozen_axes = frozen_axes(infos);
        Ok(Port { names, value_type, frozen_axes, default: defaults.map(|all| (*all[0]).clone()) })
    };
    let pairs = pair(&inputs[0], &inputs[1], |side, name| !stored[side].contains(name));
    let mut ports: Vec<Port> = pairs.into_iter().map(port).collect::<Result<_, String>>()?;
    ports.sort_by_key(|port| port.default.is_some());
    Ok(ports)
}

fn frozen_axes(infos: [Option<&ValueInfo>; 2]) -> Vec<(usize, Option<String>)> {
    let [Some(Type::Tensor(_, Some(first))), Some(Type::Tensor(_, Some(second)))] =
        infos.map(|info| info?.value_type.as_ref())
    else {
        return Vec::new();
    };
    let open = |(axis, pair)| match pair {
        (&Dim::Fixed(_), &Dim::Fixed(_)) => None,
        (Dim::Fixed(_), open) | (open, Dim::Fixed(_)) => {
            Some((axis, open.symbol().map(Into::into)))
        }
        _ => None,
    };
    first.iter().zip(second).enumerate().filter_map(open).collect()
}

fn merge(first: &Type, second: &Type) -> Option<Type> {
    let dim = |(a, b): (&Dim, &Dim)| match (a, b) {
        (Dim::Fixed(x), Dim::Fixed(y)) if x != y => None,
        (_, Dim::Fixed(_)) | (Dim::Unknown, _) => Some(b.clone()),
        _ => Some(a.clone()),
    };
    Some(match (first, second) {
        (Type::Tensor(a, Some(x)), Type::Tensor(b, Some(y))) if a == b && x.len() == y.len() => {
            Type::Tensor(*a, Some(x.iter().zip(y).map(dim).collect::<Option<_>>()?))
        }
        (Type::Tensor(a, x), Type::Tensor(b, y)) if a == b && (x.is_none() || y.is_none()) => {
            Type::Tensor(*a, x.clone().or(y.clone()))
        }
        (Type::Sequence(a), Type::Sequence(b)) => Type::Sequence(merge(a, b)?.into()),
        (Type::Optional(a), Type::Optional(b)) => Type::Optional(merge(a, b)?.into()),
        (Type::Map(key, a), Type::Map(other, b)) if key == other => {
            Type::Map(*key, merge(a, b)?.into())
        }
        (Type::Other, Type::Other) => Type::Other,
        _ => return None,
    })
}
