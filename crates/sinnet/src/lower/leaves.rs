//! Lowering the layers that compute.

use sinnet_ops::{Activation, Reduction};

use super::{Id, Lowering, Op, Storage, Traced, Type};
use crate::layers::{Index, Kind, dense, getitem, ids, multi_softmax, sparse_linear};
use crate::model::version::is_corrected;
use crate::{Attr, DType, Error, Node, Ops, Result, Tensor};

/// Any number of axes.
const ANY: usize = usize::MAX;

/// A param in main memory, which nothing can change any more.
fn param(node: &Node, name: &str) -> Result<Tensor> {
    match node.get_param(name)?.to_host()?.detached()? {
        tensor if tensor.dtype() == DType::F32 => Ok(tensor),
        other => Err(Error::mismatch(format!("float32 in the param {name:?}"), other.dtype())),
    }
}

fn expect_shape(tensor: &Tensor, shape: &[usize]) -> Result<()> {
    match tensor.shape() == shape && !tensor.is_empty() {
        true => Ok(()),
        false => Err(Error::mismatch(
            format!("a param of shape {shape:?}, with values"),
            format!("{:?}", tensor.shape()),
        )),
    }
}

impl Lowering<'_> {
    pub(super) fn leaf(&mut self, kind: Kind, node: &Node, x: &Traced) -> Result<Traced> {
        let y = match kind {
            Kind::Affine(None) => self.affine(node, x)?,
            Kind::Affine(Some(function)) => {
                self.affine(node, x).and_then(|y| self.activate(function, y))?
            }
            Kind::ClippedAffine => {
                self.affine(node, x).and_then(|y| self.activate(dense::clipping(node)?, y))?
            }
            Kind::Maxout => self.product(x.tensor()?, param(node, "W")?, param(node, "b")?)?,
            Kind::Softmax if !node.get_attr("softmax_normalize")? => self.affine(node, x)?,
            Kind::Softmax => self
                .affine(node, x)
                .and_then(|y| self.softmax(y, node.get_attr("softmax_temperature")?))?,
            Kind::MultiSoftmax => self.multi_softmax(node, x)?,
            Kind::RowSoftmax => self.softmax(x.tensor()?, 1.0)?,
            Kind::Activation(function) => self.activate(function, x.tensor()?)?,
            Kind::LayerNorm => {
                let (width, gain, bias) =
                    (self.float_width(x.tensor()?, ANY)?, param(node, "G")?, param(node, "b")?);
                [&gain, &bias].into_iter().try_for_each(|vector| expect_shape(vector, &[width]))?;
                self.same(Op::LayerNorm { gain, bias }, &[x.tensor()?])
            }
            Kind::Cauchy => self.cauchy(node, x)?,
            Kind::GetItem => self.select(x.tensor()?, getitem::index_of(node)?)?,
            Kind::Embed => {
                let (table, dims) = (table(node)?, self.ids(x.tensor()?)?);
                self.graph.push(
                    Op::Embed(table.clone()),
                    [x.tensor()?],
                    Type::new(DType::F32, [dims, vec![Some(table.width())]].concat()),
                )
            }
            Kind::HashEmbed => {
                let (table, ids, seed) =
                    (table(node)?, self.id_vector(x.tensor()?)?, node.get_attr("seed")?);
                let output =
                    Type::new(DType::F32, [self.type_of(ids).dims[0], Some(table.width())]);
                self.graph.push(Op::HashEmbed { table, seed }, [ids], output)
            }
            Kind::Remap => self.remap(node, x.tensor()?)?,
            Kind::SparseLinear => self.sparse_linear(node, x)?,
            Kind::Reduce(reduction) => {
                let (rows, lengths) = x.stored_as(Storage::Ragged)?;
                self.float_width(rows, 2)
                    .map(|_| self.same(Op::Reduce(reduction), &[rows, lengths]))?
            }
            Kind::Window => return self.window(node, x),
            Kind::Attention => return self.attention(node, x),
            Kind::Lstm => return self.lstm(node, x),
            other => return Err(Error::invalid(format!("{other:?} is a combinator"))),
        };
        Ok(Traced::Tensor(y))
    }

    fn affine(&mut self, node: &Node, x: &Traced) -> Result<Id> {
        let (weights, bias) = (param(node, "W")?, param(node, "b")?);
        expect_shape(&weights, &[bias.len(), weights.width()])?;
        self.product(
            x.tensor()?,
            weights.reshape([bias.len(), 1, weights.width()])?,
            bias.reshape([bias.len(), 1])?,
        )
    }

    fn product(&mut self, x: Id, weights: Tensor, bias: Tensor) -> Result<Id> {
        expect_shape(&weights, &[bias.rows(), bias.width(), self.float_width(x, ANY)?])?;
        let output = self.type_of(x).with_width(bias.rows());
        Ok(self.graph.push(Op::Matmul { weights, bias }, [x], output))
    }

    /// The product of each row with a vector, plus `bias`.
    fn dot(&mut self, x: Id, vector: &Tensor, bias: f32) -> Result<Id> {
        self.product(x, vector.reshape([1, 1, vector.len()])?, Tensor::new([1, 1], vec![bias])?)
    }

    fn activate(&mut self, function: Activation, x: Id) -> Result<Id> {
        match self.type_of(x).dtype {
            DType::F32 => Ok(self.same(Op::Activate(function), &[x])),
            other => Err(Error::mismatch(DType::F32, other)),
        }
    }

    fn softmax(&mut self, x: Id, temperature: f64) -> Result<Id> {
        // For its check of the temperature.
        Ops::cpu().softmax(&Tensor::new([0, 1], Vec::<f32>::new())?, temperature)?;
        self.float_width(x, ANY).map(|_| self.same(Op::Softmax { temperature }, &[x]))
    }

    fn multi_softmax(&mut self, node: &Node, x: &Traced) -> Result<Id> {
        let logits = self.affine(node, x)?;
        if !is_corrected(node) {
            return Ok(logits);
        }
        let output = self.type_of(logits);
        let mut parts = Vec::new();
        for columns in multi_softmax::groups(node)? {
            let mut index = vec![Index::from(..); output.dims.len() - 1];
            index.push(Index::Slice {
                start: Some(columns.start as i64),
                end: Some(columns.end as i64),
                step: 1,
            });
            let group = self.select(logits, index)?;
            parts.push(self.softmax(group, 1.0)?);
        }
        Ok(self.graph.push(Op::Concat, parts, output))
    }

    fn cauchy(&mut self, node: &Node, x: &Traced) -> Result<Id> {
        let [a, b] = x.items()?;
        self.float_width(a.tensor()?, 2)?;
        let difference = self.pairwise(Op::Subtract, a.tensor()?, b.tensor()?)?;
        let squares = self.pairwise(Op::Multiply, difference, difference)?;
        let total = self.dot(squares, &param(node, "W")?, 1.0)?;
        let y = self.activate(Activation::Reciprocal, total)?;
        Ok(self.graph.push(Op::ReshapeRows, [y], Type::new(DType::F32, [self.type_of(y).dims[0]])))
    }

    pub(super) fn select(&mut self, x: Id, index: Vec<Index>) -> Result<Id> {
        let Type { dtype, dims } = self.type_of(x);
        if index.len() > dims.len() {
            return Err(Error::mismatch(
                format!("a tensor of {} or more axes", index.len()),
                dims.len(),
            ));
        }
        let (mut kept, mut joint_axes, mut joint) = (Vec::new(), Vec::new(), None);
        for (axis, size) in dims.into_iter().enumerate() {
            match index.get(axis).unwrap_or(&(..).into()) {
                &Index::Slice { start, end, step } => {
                    let count = getitem::slice(start, end, step, size.unwrap_or(0))?.count();
                    kept.push(size.map(|_| count));
                    continue;
                }
                Index::List(list) if joint.is_none_or(|count| count == 1) => {
                    joint = Some(list.len())
                }
                _ => {}
            }
            joint_axes.push(axis);
        }
        if joint.is_some() {
            kept.insert(
                if joint_axes.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
                    joint_axes[0]
                } else {
                    0
                },
                joint,
            );
        }
        Ok(self.graph.push(Op::Select(index), [x], Type::new(dtype, kept)))
    }

    /// The sizes of a tensor of integers.
    fn ids(&self, x: Id) -> Result<Vec<Option<usize>>> {
        match self.type_of(x) {
            Type { dtype, dims } if !dtype.is_float() && !dims.is_empty() => Ok(dims),
            other => Err(Error::mismatch("integers", format!("{other:?}"))),
        }
    }

    /// `(n)` or `(n, 1)` as `(n)`.
    fn id_vector(&mut self, x: Id) -> Result<Id> {
        match self.ids(x)?[..] {
            [_] => Ok(x),
            [rows, Some(1)] => {
                Ok(self.graph.push(Op::ReshapeRows, [x], Type::new(self.type_of(x).dtype, [rows])))
            }
            ref dims => Err(Error::mismatch("one id in each row", format!("{dims:?}"))),
        }
    }

    fn remap(&mut self, node: &Node, x: Id) -> Result<Id> {
        let keys = match node.maybe_get_attr("column") {
            None | Some(Attr::Nil) => x,
            Some(_) => self.select(x, vec![(..).into(), Index::At(node.get_attr("column")?)])?,
        };
        let (keys, entries, default) = (
            self.id_vector(keys)?,
            ids::sorted_entries(node)?,
            node.get_attr::<i64>("default")?.into(),
        );
        let dtype = ids::output_type(node)?;
        // For its check that every value fits.
        ids::id_column(entries.iter().map(|entry| entry.1).chain([default]).collect(), dtype)?;
        Ok(self.graph.push(
            Op::Remap { entries: entries.into(), default },
            [keys],
            Type::new(dtype, [self.type_of(keys).dims[0], Some(1)]),
        ))
    }

    fn sparse_linear(&mut self, node: &Node, x: &Traced) -> Result<Id> {
        let ([keys, values, lengths], indexing) = (x.items()?, sparse_linear::indexing(node)?);
        let (keys, values, lengths) = (keys.tensor()?, values.tensor()?, self.lengths(lengths)?);
        if self.ids(keys)? != [None] || self.type_of(values) != Type::new(DType::F32, [None]) {
            return Err(Error::invalid(
                "its keys and values must be vectors of integers and of float32",
            ));
        }
        let (weights, bias) = (param(node, "W")?, param(node, "b")?);
        expect_shape(&weights, &[indexing.classes.saturating_mul(indexing.length)])?;
        expect_shape(&bias, &[indexing.classes])?;
        let found = self.graph.push(
            Op::SparseWeights { weights, indexing },
            [keys],
            Type::new(DType::F32, [None, Some(indexing.classes)]),
        );
        let terms = self.same(Op::ScaleRows, &[found, values]);
        let sums = self.same(Op::Reduce(Reduction::Sum), &[terms, lengths]);
        Ok(self.same(Op::AddBias(bias), &[sums]))
    }

    fn window(&mut self, node: &Node, x: &Traced) -> Result<Traced> {
        let (rows, radius): (Id, usize) = (x.rows()?, node.get_attr("window_size")?);
        let width =
            radius.saturating_mul(2).saturating_add(1).saturating_mul(self.float_width(rows, 2)?);
        if width > Tensor::MAX_LEN {
            return Err(Error::invalid("the window is too wide"));
        }
        Ok(x.with_rows(self.graph.push(
            Op::Window { radius },
            x.ids(),
            self.type_of(rows).with_width(width),
        )))
    }

    fn attention(&mut self, node: &Node, x: &Traced) -> Result<Traced> {
        let (rows, lengths) = x.stored_as(Storage::Ragged)?;
        self.float_width(rows, 2)?;
        let keys = if node.children().is_empty() { rows } else { self.on_tensor(node, rows)? };
        let scores = self.dot(keys, &param(node, "Q")?, 0.0)?;
        let weights = self.same(Op::SoftmaxSequences, &[scores, lengths]);
        Ok(x.with_rows(self.same(Op::ScaleRows, &[rows, weights])))
    }

    fn lstm(&mut self, node: &Node, x: &Traced) -> Result<Traced> {
        let &Traced::Padded { data, lengths, columns } = x else {
            return Err(x.is_not("a Padded"));
        };
        let (rows, weights, start) =
            (self.graph.unpad(data, lengths, columns), param(node, "LSTM")?, param(node, "HC0")?);
        let directions =
            Ops::cpu().lstm_parts(self.float_width(rows, 2)?, &weights, &start)?[0].len();
        let output = self.type_of(rows).with_width(directions * start.width());
        let y = self.graph.push(Op::Lstm { weights, start }, [rows, lengths], output);
        self.graph.pad(y, lengths, Some(columns))
    }
}

fn table(node: &Node) -> Result<Tensor> {
    let table = param(node, "E")?;
    expect_shape(&table, &[table.rows(), table.width()]).map(|()| table)
}
