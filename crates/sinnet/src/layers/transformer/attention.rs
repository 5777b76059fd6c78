//! Multi-head self-attention.

use sinnet_ops::Attention;

use super::projection;
use crate::config::Registry;
use crate::config::checked::{Rate, count, required, size};
use crate::initializers::zero_init;
use crate::layers::dropout::OwnDropout;
use crate::layers::{Forward, chain, with_array};
use crate::lower::{Storage, Traced};
use crate::{Backprop, Error, Lowering, Mode, Model, Node, Ops, Presence, Ragged, Result, Tensor};

/// Rows that are this far apart, or further, share the last bucket of their side.
const MAX_DISTANCE: usize = 128;

/// Lets each row attend to all rows of its sequence: `(rows, width)` to `(rows, width)`.
///
/// It projects each row to a query, a key and a value, applies [`Ops::attention`],
/// and projects the result. Its refs are `qkv`, `attention` and `attention_output`.
#[derive(Clone, Debug)]
pub struct MultiHeadAttention {
    /// The width of the input and the output, which the heads share evenly.
    pub width: usize,
    /// The number of heads.
    pub heads: usize,
    /// The rate at which training drops attention weights.
    pub dropout: f64,
    /// Has each head learn a bias for this many ranges of the distance between two rows, as MPNet
    /// does: the param `R` `(buckets, heads)` of the ref `attention`.
    pub position_buckets: Option<usize>,
}

impl MultiHeadAttention {
    /// The layer.
    pub fn build(&self) -> Result<Model<Ragged, Ragged>> {
        self.around(&self.attention()?)
    }

    /// The part between the two projections, which several layers may share.
    pub(super) fn attention(&self) -> Result<Model<Ragged, Ragged>> {
        let Self { width, heads, .. } = *self;
        if width == 0 || !width.is_multiple_of(heads) {
            return Err(Error::invalid(format!("{heads} heads cannot share a width of {width}")));
        }
        let layer = Model::new("attention", forward)
            .with_init(|node, _, _| node.allocate_params())
            .with_lowering(lower)
            .with_dim("nH", heads)
            .with_attr("dropout_rate", self.dropout);
        let Some(buckets) = self.position_buckets else { return Ok(layer) };
        check_buckets(buckets)?;
        Ok(layer.with_dim("nB", buckets).with_param("R", &["nB", "nH"], zero_init()))
    }

    pub(super) fn around(
        &self,
        attention: &Model<Ragged, Ragged>,
    ) -> Result<Model<Ragged, Ragged>> {
        let qkv = projection(self.width, self.width.saturating_mul(3));
        let output = projection(self.width, self.width);
        let model =
            chain([with_array(qkv.clone(), 0), attention.clone(), with_array(output.clone(), 0)]);
        model.set_name("multi_head_attention");
        model.set_ref("qkv", Some(&qkv))?;
        model.set_ref("attention", Some(attention))?;
        model.set_ref("attention_output", Some(&output))?;
        Ok(model)
    }
}

fn check_buckets(buckets: usize) -> Result<()> {
    if !(4..=2 * MAX_DISTANCE).contains(&buckets) {
        let expected = format!("from 4 to {} position buckets", 2 * MAX_DISTANCE);
        return Err(Error::mismatch(expected, buckets));
    }
    Ok(())
}

/// The row of `table` for each key, from [`MAX_DISTANCE`] rows before the query to as many after it.
///
/// Each side has half of the buckets. The nearest distances have one each, and the rest of them
/// cover ranges that grow by a constant factor.
fn bucket_of_each_distance(table: &Tensor) -> Result<Vec<usize>> {
    check_buckets(table.rows())?;
    let side_count = table.rows() / 2;
    let exact_count = side_count / 2;
    let bucket_of = |distance: usize| {
        if distance < exact_count {
            return distance;
        }
        let log_ratio = |distance: usize| (distance as f64 / exact_count as f64).log2();
        let fraction = log_ratio(distance) / log_ratio(MAX_DISTANCE);
        let bucket = exact_count + (fraction * (side_count - exact_count) as f64) as usize;
        bucket.min(side_count - 1)
    };
    let before = (0..=MAX_DISTANCE).rev().map(bucket_of);
    let after = (1..=MAX_DISTANCE).map(|distance| side_count + bucket_of(distance));
    Ok(before.chain(after).collect())
}

fn has_position_bias(node: &Node) -> bool {
    node.has_param("R") != Presence::Unknown
}

fn forward(node: &Node, qkv: Ragged, mode: Mode) -> Forward<Ragged, Ragged> {
    let node = node.clone();
    let ops = node.ops();
    let qkv = qkv.with_data(mode.keep(qkv.data().clone())?)?;
    let mut settings = Attention::new(node.get_dim("nH")?);
    settings.dropout = OwnDropout::draw(&node, mode)?.mask();
    let mut buckets = Vec::new();
    if has_position_bias(&node) {
        let table = node.get_param("R")?;
        buckets = bucket_of_each_distance(&table)?;
        settings.bias = Some(ops.take_rows(&table, &buckets)?);
    }
    let y = ops.attention(&qkv, &settings)?;

    let backprop = move |dy: Ragged| {
        let (d_qkv, d_bias) = ops.backprop_attention(dy.data(), &qkv, &settings)?;
        if let Some(d_bias) = d_bias {
            node.inc_grad("R", &ops.backprop_take_rows(&d_bias, &buckets, node.get_dim("nB")?)?)?;
        }
        Ok(d_qkv)
    };
    Ok((y, Backprop::new(backprop)))
}

fn lower(lowering: &mut Lowering<'_>, node: &Node, x: Traced) -> Result<Traced> {
    let (qkv, lengths) = x.stored_as(Storage::Ragged)?;
    let mut settings = Attention::new(node.get_dim("nH")?);
    if has_position_bias(node) {
        let table = lowering.param(node, "R")?;
        let buckets = bucket_of_each_distance(&table)?;
        settings.bias = Some(Ops::cpu().take_rows(&table, &buckets)?);
    }
    Ok(x.with_rows(lowering.graph.attention(qkv, lengths, settings)?))
}

pub(super) fn register(registry: &mut Registry) {
    let signature =
        required(&["nO", "nH"]).optional("dropout", 0.0).nullable(&["position_buckets"]);
    registry.register_layer("sinnet.MultiHeadAttention.v1", signature, |args| {
        let Rate(dropout) = args.get("dropout")?;
        MultiHeadAttention {
            width: count(args, "nO")?,
            heads: count(args, "nH")?,
            dropout,
            position_buckets: size(args, "position_buckets")?,
        }
        .build()
    });
}
