//! A lowered graph after the passes, ready to run.

use sinnet_ops::fused::{Dense, PackedLstm, RowChoice, Source};

use super::cache::{Found, RowCache};
use super::passes::{Draft, Margin, Product, Work};
use super::plain;
use crate::layers::convert::sizes;
use crate::lower::{Id, Op, Step};
use crate::pause::pause;
use crate::{Error, Ragged, Result, Tensor};

pub(super) struct Program {
    pub(super) stages: Vec<Stage>,
    pub(super) outputs: Vec<Id>,
    slot_count: usize,
}

pub(super) struct Stage {
    pub(super) id: Id,
    pub(super) kernel: Kernel,
    /// The values that no later stage reads. Freeing them lets the next stage reuse their memory.
    frees: Vec<Id>,
}

pub(super) enum Kernel {
    Plain(Step),
    Product(Box<(Product, Dense)>),
    Lstm(PackedLstm, Vec<Id>),
    LookUp(RowCache, Id),
    Collect { found: Id, output: usize },
}

/// What a stage makes.
#[derive(Clone, Default)]
pub(super) enum Slot {
    #[default]
    Empty,
    Tensor(Tensor),
    Found(Found),
}

impl Slot {
    pub(super) fn tensor(&self) -> Result<&Tensor> {
        if let Self::Tensor(tensor) = self {
            Ok(tensor)
        } else {
            Err(Error::invalid("a step made no tensor"))
        }
    }

    fn found(&self) -> Result<&Found> {
        if let Self::Found(found) = self {
            Ok(found)
        } else {
            Err(Error::invalid("a step read no cache"))
        }
    }
}

pub(super) fn length_vector(sizes: &[usize]) -> Result<Tensor> {
    Ok(Tensor::from_fn([sizes.len()], |at| sizes[at] as i64)?)
}

impl Program {
    /// Packs the weights of the steps that the outputs need.
    pub(super) fn new(mut draft: Draft, allows_winograd: bool) -> Result<Self> {
        let (mut is_read, mut stages) = (vec![false; draft.steps.len()], Vec::new());
        draft.outputs.iter().for_each(|&id| is_read[id] = true);
        while let Some(work) = draft.steps.pop() {
            let id = draft.steps.len();
            if !is_read[id] && !matches!(work, Work::Plain(Step { op: Op::Input, .. })) {
                continue;
            }
            let frees = work
                .inputs()
                .into_iter()
                .filter(|&input| !std::mem::replace(&mut is_read[input], true))
                .collect();
            let kernel = match work {
                Work::Plain(Step { op: Op::Lstm { weights, start }, inputs, .. }) => Kernel::Lstm(
                    PackedLstm::new(draft.types[inputs[0]].width().unwrap_or(0), &weights, &start)?,
                    inputs,
                ),
                Work::Plain(step) => Kernel::Plain(step),
                Work::Product(product) => {
                    let Product { weights, bias, radius, tail, .. } = &product;
                    let dense = match product.sides {
                        Some(_) => Dense::for_side_products(weights, bias, *radius, tail.clone())?,
                        None => Dense::new(weights, bias, *radius, tail.clone(), allows_winograd)?,
                    };
                    Kernel::Product(Box::new((product, dense)))
                }
                Work::LookUp { ids, inner, max_bytes } => Kernel::LookUp(
                    RowCache::new(Self::new(inner, allows_winograd)?, max_bytes),
                    ids,
                ),
                Work::Collect { found, output } => Kernel::Collect { found, output },
            };
            stages.push(Stage { id, kernel, frees });
        }
        stages.reverse();
        Ok(Self { stages, outputs: draft.outputs, slot_count: is_read.len() })
    }

    pub(super) fn run(&self, inputs: Vec<Tensor>) -> Result<Vec<Slot>> {
        let (mut slots, mut inputs) = (vec![Slot::Empty; self.slot_count], inputs.into_iter());
        for Stage { id, kernel, frees } in &self.stages {
            pause()?;
            let tensors =
                |ids: &[Id]| ids.iter().map(|&id| slots[id].tensor()).collect::<Result<Vec<_>>>();
            slots[*id] = match kernel {
                Kernel::Plain(Step { op: Op::Input, .. }) => {
                    inputs.next().map_or(Slot::Empty, Slot::Tensor)
                }
                Kernel::Plain(step) => Slot::Tensor(plain::run(step, &tensors(&step.inputs)?)?),
                Kernel::Product(product) => Slot::Tensor(multiply(&product.0, &product.1, &slots)?),
                Kernel::Lstm(lstm, inputs) => {
                    let inputs = tensors(inputs)?;
                    Slot::Tensor(lstm.run(&Ragged::new(inputs[0].clone(), sizes(inputs[1])?)?)?)
                }
                Kernel::LookUp(cache, ids) => Slot::Found(cache.look_up(slots[*ids].tensor()?)?),
                Kernel::Collect { found, output } => {
                    Slot::Tensor(slots[*found].found()?.matrix(*output)?)
                }
            };
            frees.iter().for_each(|&id| slots[id] = Slot::Empty);
        }
        Ok(self.outputs.iter().map(|&id| slots[id].clone()).collect())
    }
}

fn multiply(product: &Product, dense: &Dense, slots: &[Slot]) -> Result<Tensor> {
    let lengths = |id: Id| sizes(slots[id].tensor()?);
    let flattening = product
        .sides
        .and_then(|sides| sides.flattening)
        .map(|(id, pad)| lengths(id).map(|lengths| (lengths, pad)))
        .transpose()?;
    let cached = |output: usize| {
        let (mut entries, mut rows) =
            (slots[product.x].found()?.rows(output)?.map(Some), Vec::new());
        let pad_rows = flattening.as_ref().map_or(0, |(lengths, pad)| {
            pad.saturating_mul(lengths.iter().filter(|&&length| length > 0).count() + 1)
        });
        let count = pad_rows.saturating_add(entries.len());
        if count.saturating_mul(product.weights.rows()) > Tensor::MAX_LEN
            || rows.try_reserve_exact(count).is_err()
        {
            return Err(Error::invalid(format!("{count} rows, with their padding, are too many")));
        }
        if let Some((lengths, pad)) = &flattening {
            for &length in lengths.iter().filter(|&&length| length > 0).chain(&[0]) {
                rows.extend(std::iter::repeat_n(None, *pad).chain(entries.by_ref().take(length)));
            }
        }
        rows.extend(entries);
        Ok(rows)
    };
    let sides = product.sides.map(|sides| cached(sides.output)).transpose()?;
    let own_rows = product.sides.and_then(|sides| sides.own_rows).map(cached).transpose()?;
    let (source, leading) = match &sides {
        Some(sides) => (Source::Rows(sides), vec![sides.len()]),
        None => (
            Source::Whole(slots[product.x].tensor()?.as_slice()?),
            plain::leading(slots[product.x].tensor()?).to_vec(),
        ),
    };
    let rows = match (product.margin, product.lengths) {
        (Some(Margin { lengths: id, pad, rows }), _) => {
            RowChoice::near_real_rows(&lengths(id)?, pad, rows)
        }
        (None, Some(id)) => RowChoice::all(&lengths(id)?),
        (None, None) => RowChoice::all(&[leading.iter().product()]),
    };
    let addend = |&id: &Id| match &own_rows {
        Some(rows) if id == product.x => Ok(Source::Rows(rows)),
        _ => Ok(Source::Whole(slots[id].tensor()?.as_slice()?)),
    };
    let addends: Vec<Source> = product.addends.iter().map(addend).collect::<Result<_>>()?;
    let y = dense.run(source, &rows, &addends)?;
    Ok(y.reshape([leading, vec![y.width()]].concat())?)
}
