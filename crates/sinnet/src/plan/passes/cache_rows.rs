//! Moving the steps that depend on a row of ids alone behind a cache.
//!
//! A window's product is a sum of one product for each of its rows. So if those rows come from the
//! cache, their products can too, and the window only adds them up.

use sinnet_ops::fused::Dense;

use super::{Draft, Passes, Product, Sides, Work};
use crate::lower::{Id, Op, Step, Type};
use crate::{DType, Ops, Result};

/// The cache for one tensor of ids, while its outputs are gathered.
struct Group {
    look_up: Id,
    inner: Draft,
}

/// For a step that depends on one tensor of ids, row by row: the number of its group, and its place in it.
#[derive(Clone, Copy)]
struct Member {
    group: usize,
    inner: Id,
    has_product: bool,
}

pub(super) fn apply(old: &mut Draft, passes: Passes) -> Result<()> {
    let (uses, mut new, mut groups) = (old.uses(), Draft::default(), Vec::<Group>::new());
    let (mut members, mut numbers) = (Vec::<Option<Member>>::new(), Vec::new());
    for (id, (work, output)) in old.steps.iter().zip(&old.types).enumerate() {
        let mut member = join(work, output, &members, &mut groups);
        let mut moved = work.clone();
        moved.renumber(|input| numbers[input]);
        let is_matrix = output.dtype == DType::F32 && output.dims.len() == 2;
        match (member, work, &mut moved) {
            (Some(Member { group, inner, has_product: true }), ..)
                if passes.cache_rows && is_matrix =>
            {
                moved = Work::Collect {
                    found: groups[group].look_up,
                    output: offer(&mut groups[group].inner, inner),
                };
            }
            (None, Work::Product(product), Work::Product(moved))
                if passes.cache_windows && product.radius > 0 && uses[id] > 0 =>
            {
                let (rows, flattening) = match &old.steps[product.x] {
                    Work::Plain(Step { op: Op::Flatten { pad }, inputs, .. }) => {
                        (inputs[0], Some((numbers[inputs[1]], *pad)))
                    }
                    _ => (product.x, None),
                };
                if let Some(Member { group, inner, .. }) = members[rows] {
                    let Group { look_up, inner: cached } = &mut groups[group];
                    let output = add_sides(cached, product, inner)?;
                    // A residual reads the same rows, and can find them in the cache too.
                    let own_rows =
                        product.addends.contains(&product.x).then(|| offer(cached, inner));
                    moved
                        .addends
                        .iter_mut()
                        .filter(|addend| **addend == moved.x)
                        .for_each(|addend| *addend = *look_up);
                    (moved.x, moved.sides) =
                        (*look_up, Some(Sides { output, own_rows, flattening }));
                }
            }
            _ => {}
        }
        numbers.push(new.push(moved, output.clone()));
        if member.is_none() && !output.dtype.is_float() && !output.dims.is_empty() {
            let mut inner = Draft::default();
            inner.push(
                Work::Plain(Step { op: Op::Input, inputs: Vec::new(), output: output.clone() }),
                output.clone(),
            );
            member = Some(Member { group: groups.len(), inner: 0, has_product: false });
            let look_up = Work::LookUp {
                ids: numbers[id],
                inner: Draft::default(),
                max_bytes: passes.cache_bytes,
            };
            groups.push(Group { look_up: new.push(look_up, output.clone()), inner });
        }
        members.push(member);
    }
    new.outputs = old.outputs.iter().map(|&id| numbers[id]).collect();
    keep_needed_outputs(&mut new, groups);
    *old = new;
    Ok(())
}

/// Copies `work` into the group of its inputs, if they share one and it works row by row.
fn join(
    work: &Work,
    output: &Type,
    members: &[Option<Member>],
    groups: &mut [Group],
) -> Option<Member> {
    let mut work = work.clone();
    match &mut work {
        Work::Plain(step) if step.is_row_wise() => {}
        // In the cache there are no pad rows.
        Work::Product(product) if product.radius == 0 => {
            (product.margin, product.lengths) = (None, None)
        }
        _ => return None,
    }
    let inputs: Vec<Member> =
        work.inputs().into_iter().map(|id| members[id]).collect::<Option<_>>()?;
    let group =
        inputs.first().filter(|first| inputs.iter().all(|input| input.group == first.group))?.group;
    let has_product =
        matches!(work, Work::Product(_)) || inputs.iter().any(|input| input.has_product);
    work.renumber(|id| members[id].map_or(0, |member| member.inner));
    Some(Member { group, inner: groups[group].inner.push(work, output.clone()), has_product })
}

/// Adds an output with the share of each row of `x` in `product`, and returns its number.
fn add_sides(inner: &mut Draft, product: &Product, x: Id) -> Result<usize> {
    let weights = Dense::side_weights(&product.weights, product.radius)?;
    let (bias, output) = (
        Ops::cpu().zeros([weights.rows(), 1], DType::F32)?,
        Type::new(DType::F32, [None, Some(weights.rows())]),
    );
    let id = inner.push(Work::Product(Product::new(weights, bias, x)), output);
    Ok(offer(inner, id))
}

/// Makes a step an output of its cache, and returns that output's number.
fn offer(inner: &mut Draft, id: Id) -> usize {
    inner.outputs.iter().position(|&output| output == id).unwrap_or_else(|| {
        inner.outputs.push(id);
        inner.outputs.len() - 1
    })
}

/// Gives each cache its steps, with only those outputs that something outside it reads.
fn keep_needed_outputs(draft: &mut Draft, groups: Vec<Group>) {
    let uses = draft.uses();
    for Group { look_up, mut inner } in groups.into_iter().filter(|group| uses[group.look_up] > 0) {
        let offered = std::mem::take(&mut inner.outputs);
        for (work, _) in draft.steps.iter_mut().zip(&uses).filter(|(_, uses)| **uses > 0) {
            let outputs = match work {
                Work::Collect { found, output } if *found == look_up => vec![output],
                Work::Product(Product { x, sides: Some(sides), .. }) if *x == look_up => {
                    [&mut sides.output].into_iter().chain(&mut sides.own_rows).collect()
                }
                _ => continue,
            };
            outputs.into_iter().for_each(|output| *output = offer(&mut inner, offered[*output]));
        }
        if let Work::LookUp { inner: slot, .. } = &mut draft.steps[look_up] {
            *slot = inner;
        }
    }
}
