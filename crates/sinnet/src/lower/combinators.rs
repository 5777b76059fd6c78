//! Lowering the layers that run other layers, or only change how sequences are stored.

use super::{Id, Lowering, Op, Storage, Traced, Type};
use crate::layers::getitem::position;
use crate::layers::{Index, Kind};
use crate::model::version::is_corrected;
use crate::{Error, Node, Result};

impl Lowering<'_> {
    pub(super) fn combinator(&mut self, kind: Kind, node: &Node, x: Traced) -> Result<Traced> {
        let children = node.children();
        let mut side_by_side = |x: &Traced| -> Result<Vec<Traced>> {
            if children.is_empty() {
                return Err(Error::invalid("there are no layers to combine"));
            }
            children
                .iter()
                .enumerate()
                .map(|(index, child)| self.child(index, child, x.clone()))
                .collect()
        };
        match kind {
            Kind::Noop | Kind::Dropout => Ok(x),
            Kind::Wrapper => self.layer(&node.child(0)?, x),
            Kind::Tuple => side_by_side(&x).map(Traced::Tuple),
            Kind::Bidirectional if is_corrected(node) => self.bidirectional(node, &x),
            Kind::Concatenate | Kind::Bidirectional => {
                side_by_side(&x).and_then(|outputs| self.concatenate(&outputs))
            }
            Kind::Add => side_by_side(&x).and_then(|outputs| self.sum(&outputs)),
            Kind::Chain => children
                .iter()
                .enumerate()
                .try_fold(x, |x, (index, child)| self.child(index, child, x)),
            Kind::Residual => {
                self.layer(&node.child(0)?, x.clone()).and_then(|y| self.sum(&[x, y]))
            }
            Kind::Siamese => {
                let (layer, [first, second]) = (node.child(0)?, x.items()?.clone());
                let pair = vec![self.child(0, &layer, first)?, self.child(0, &layer, second)?];
                self.child(1, &node.child(1)?, Traced::Tuple(pair))
            }
            Kind::WithGetItem => {
                let Traced::Tuple(mut items) = x else { return Err(x.is_not("a tuple")) };
                let at = position(node.get_attr("idx")?, items.len())
                    .ok_or_else(|| Error::invalid("the tuple is too short"))?;
                items[at] = self.layer(&node.child(0)?, items[at].clone())?;
                Ok(Traced::Tuple(items))
            }
            Kind::Uniqued => {
                let keys = self
                    .select(x.tensor()?, vec![(..).into(), Index::At(node.get_attr("column")?)])?;
                let [firsts, groups] = [Op::FirstRows, Op::RowGroups]
                    .map(|op| self.graph.push(op, [keys], Type::lengths()));
                let distinct = self.take_rows(x.tensor()?, firsts);
                let y = self.on_tensor(node, distinct)?;
                Ok(Traced::Tensor(self.take_rows(y, groups)))
            }
            Kind::MapList => self.map_list(node, &x),
            Kind::WithArray { as_matrix } => self.with_array(node, &x, as_matrix),
            Kind::WithReshape => self.with_reshape(node, x.tensor()?).map(Traced::Tensor),
            Kind::WithFlatten if is_corrected(node) => self.map_list(node, &x),
            Kind::WithFlatten => {
                self.on_tensor(node, x.stored_as(Storage::List)?.0).map(|y| x.with_rows(y))
            }
            Kind::JoinList => Ok(Traced::Tensor(x.stored_as(Storage::List)?.0)),
            Kind::Convert(from, to) if storage(&x) == Some(from) => self.convert(&x, to, None),
            Kind::Convert(from, _) => Err(x.is_not(&format!("a {from:?}"))),
            Kind::WithSequences(inner) => self.with_sequences(node, x, inner),
            leaf => self.leaf(leaf, node, &x),
        }
    }

    fn take_rows(&mut self, x: Id, rows: Id) -> Id {
        self.graph.push(Op::TakeRows, [x, rows], self.type_of(x).with_any_rows())
    }

    fn bidirectional(&mut self, node: &Node, x: &Traced) -> Result<Traced> {
        let forwards = self.child(0, &node.child(0)?, x.clone())?;
        let reversed_x = self.reverse(x)?;
        let reversed_y = self.child(1, &node.child(1)?, reversed_x)?;
        let backwards = self.reverse(&reversed_y)?;
        self.concatenate(&[forwards, backwards])
    }

    /// The same batch with the rows of each sequence in the opposite order.
    fn reverse(&mut self, x: &Traced) -> Result<Traced> {
        let ragged = self.convert(x, Storage::Ragged, None)?;
        let (rows, lengths) = ragged.stored_as(Storage::Ragged)?;
        let order = self.graph.push(Op::ReversedRows, [lengths], Type::lengths());
        let reversed = ragged.with_rows(self.take_rows(rows, order));
        self.convert(&reversed, storage(x).unwrap_or(Storage::Ragged), Some(x))
    }

    /// The rows of values that must hold the same sequences.
    fn alike(values: &[Traced]) -> Result<Vec<Id>> {
        let rows = |(index, value): (usize, &Traced)| match values[0].with_rows(value.rows()?)
            == *value
        {
            true => value.rows(),
            false => Err(value.is_not("the same sequences as the first output").in_child(index)),
        };
        values.iter().enumerate().map(rows).collect()
    }

    fn sum(&mut self, values: &[Traced]) -> Result<Traced> {
        let rows = Self::alike(values)?;
        let total = rows[1..]
            .iter()
            .try_fold(rows[0], |total, &next| self.pairwise(Op::Add, total, next))?;
        Ok(values[0].with_rows(total))
    }

    fn concatenate(&mut self, values: &[Traced]) -> Result<Traced> {
        let rows = Self::alike(values)?;
        let first = self.type_of(rows[0]);
        let width = |&id: &Id| {
            let part = self.graph.type_of(id);
            let width = part
                .width()
                .filter(|&width| first.dims.len() > 1 && first.with_width(width) == *part);
            width
                .ok_or_else(|| Error::mismatch(format!("rows like {first:?}"), format!("{part:?}")))
        };
        let total = rows.iter().map(width).sum::<Result<usize>>()?;
        Ok(values[0].with_rows(self.graph.push(Op::Concat, rows, first.with_width(total))))
    }

    fn map_list(&mut self, node: &Node, x: &Traced) -> Result<Traced> {
        let (rows, lengths) = x.stored_as(Storage::List)?;
        Ok(x.with_rows(self.on_each_sequence(node, rows, lengths)?))
    }

    /// Runs the child on all rows at once, with its windows kept within each sequence.
    fn on_each_sequence(&mut self, node: &Node, rows: Id, lengths: Id) -> Result<Id> {
        let first = self.graph.steps.len();
        let y = self.on_tensor(node, rows)?;
        for step in &mut self.graph.steps[first..] {
            match step.op {
                Op::Window { .. } if step.inputs.len() == 1 => step.inputs.push(lengths),
                _ if step.is_row_wise() => {}
                _ => {
                    return Err(Error::invalid(
                        "its layer mixes rows by more than windows, so it must run once for each item",
                    ));
                }
            }
        }
        Ok(y)
    }

    fn with_array(&mut self, node: &Node, x: &Traced, as_matrix: bool) -> Result<Traced> {
        if let Some(outer @ (Storage::Ragged | Storage::Padded)) = storage(x)
            && is_corrected(node)
        {
            let mut list = self.convert(x, Storage::List, None)?;
            if as_matrix {
                list = list.with_rows(self.join_trailing(x, list.rows()?)?);
            }
            let y = self.with_array(node, &list, as_matrix)?;
            return self.convert(&y, outer, Some(x));
        }
        let (rows, pad) = (x.rows()?, node.get_attr("pad")?);
        let y = match *x {
            Traced::Rows { storage: Storage::List, lengths, .. } if pad > 0 => {
                let flat = self.same(Op::Flatten { pad }, &[rows, lengths]);
                let y = self.on_tensor(node, flat)?;
                self.graph.push(
                    Op::Unflatten { pad },
                    [y, lengths],
                    self.type_of(y).with_any_rows(),
                )
            }
            Traced::Rows { storage: Storage::Ragged, .. } if as_matrix => {
                let matrix = self.join_trailing(x, rows)?;
                self.on_tensor(node, matrix)?
            }
            Traced::Padded { .. } if as_matrix => self.on_matrix(node, rows)?,
            _ => self.on_tensor(node, rows)?,
        };
        match (x, self.type_of(y).dims.len()) {
            (Traced::Padded { .. }, 3) | (Traced::Rows { .. }, 1..) | (Traced::Tensor(_), _) => {
                Ok(x.with_rows(y))
            }
            (_, rank) => Err(Error::mismatch("an output with the axes of its sequences", rank)),
        }
    }

    /// The `rows` of `x`, with all axes but the first joined.
    fn join_trailing(&mut self, x: &Traced, rows: Id) -> Result<Id> {
        let Type { dtype, dims } = self.type_of(rows);
        if dims.len() == 2 {
            return Ok(rows);
        }
        let width: Option<usize> = dims[1..].iter().copied().product();
        let width = width.ok_or_else(|| x.is_not("rows of a fixed size"))?;
        Ok(self.graph.push(Op::ReshapeRows, [rows], Type::new(dtype, [None, Some(width)])))
    }

    fn with_reshape(&mut self, node: &Node, x: Id) -> Result<Id> {
        if !is_corrected(node) || self.type_of(x).dims.len() <= 2 {
            return self.on_matrix(node, x);
        }
        let lengths = self.graph.push(Op::MatrixLengths, [x], Type::lengths());
        let matrix = self.join_leading(x)?;
        let y = self.on_each_sequence(node, matrix, lengths)?;
        self.restore_leading(y, x)
    }

    /// Runs the child with all leading axes joined.
    fn on_matrix(&mut self, node: &Node, x: Id) -> Result<Id> {
        let matrix = self.join_leading(x)?;
        let y = self.on_tensor(node, matrix)?;
        self.restore_leading(y, x)
    }

    fn join_leading(&mut self, x: Id) -> Result<Id> {
        let outer = self.type_of(x);
        let width =
            outer.width().ok_or_else(|| Error::invalid("the last axis has no fixed size"))?;
        Ok(self.graph.push(Op::JoinLeading, [x], Type::new(outer.dtype, [None, Some(width)])))
    }

    /// Gives the matrix `y` the leading axes of `x`.
    fn restore_leading(&mut self, y: Id, x: Id) -> Result<Id> {
        let outer = self.type_of(x);
        let Type { dtype, dims } = self.type_of(y);
        let [_, Some(width)] = dims[..] else {
            return Err(Error::mismatch("a matrix from its layer", format!("{dims:?}")));
        };
        Ok(self.graph.push(Op::RestoreLeading, [y, x], Type { dtype, ..outer.with_width(width) }))
    }

    fn with_sequences(&mut self, node: &Node, x: Traced, inner: Storage) -> Result<Traced> {
        let child = node.child(0)?;
        if storage(&x) == Some(inner) {
            return self.layer(&child, x);
        }
        let outer = match x {
            Traced::Tensor(data) if self.type_of(data).dims.len() == 3 => {
                let [lengths, columns] = [Op::FullLengths, Op::FullColumns]
                    .map(|op| self.graph.push(op, [data], Type::lengths()));
                Traced::Padded { data, lengths, columns }
            }
            Traced::Tuple(_) => {
                let [rows, lengths] = x.items()?;
                Traced::Rows {
                    storage: Storage::Ragged,
                    rows: rows.tensor()?,
                    lengths: self.lengths(lengths)?,
                }
            }
            _ => x.clone(),
        };
        let converted = self.convert(&outer, inner, None)?;
        let y = self.layer(&child, converted)?;
        let y = self.convert(&y, storage(&outer).unwrap_or(inner), Some(&outer))?;
        match &x {
            Traced::Tensor(_) => Ok(Traced::Tensor(y.rows()?)),
            Traced::Tuple(items) if outer.with_rows(y.rows()?) == y => {
                Ok(Traced::Tuple(vec![Traced::Tensor(y.rows()?), items[1].clone()]))
            }
            Traced::Tuple(_) => Err(Error::invalid("its layer changes the sequences")),
            _ => Ok(y),
        }
    }

    pub(super) fn lengths(&mut self, numbers: &Traced) -> Result<Id> {
        match self.type_of(numbers.tensor()?) {
            Type { dtype, dims } if !dtype.is_float() && dims.len() == 1 => {
                Ok(self.graph.push(Op::AsLengths, [numbers.tensor()?], Type::lengths()))
            }
            other => Err(Error::mismatch("a vector of lengths", format!("{other:?}"))),
        }
    }

    /// Padding follows the order of `like`, if that holds the same sequences.
    fn convert(&mut self, x: &Traced, to: Storage, like: Option<&Traced>) -> Result<Traced> {
        let (rows, lengths) = match *x {
            Traced::Padded { .. } if to == Storage::Padded => return Ok(x.clone()),
            Traced::Padded { data, lengths, columns } => {
                (self.graph.unpad(data, lengths, columns), lengths)
            }
            Traced::Rows { rows, lengths, .. } => (rows, lengths),
            _ => return Err(x.is_not("a batch of sequences")),
        };
        match (to, like) {
            (Storage::Padded, Some(&Traced::Padded { lengths: same, columns, .. }))
                if same == lengths =>
            {
                self.graph.pad(rows, lengths, Some(columns))
            }
            (Storage::Padded, _) => self.graph.pad(rows, lengths, None),
            (storage, _) => Ok(Traced::Rows { storage, rows, lengths }),
        }
    }
}

fn storage(value: &Traced) -> Option<Storage> {
    match value {
        Traced::Rows { storage, .. } => Some(*storage),
        Traced::Padded { .. } => Some(Storage::Padded),
        _ => None,
    }
}
