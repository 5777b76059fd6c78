//! What stands round `MatMul`, `Gemm` and `Conv`.

use super::{is_full_float, is_zero, on, on_any, x};
use crate::infer::{Size, broadcast};
use crate::rewrite::{Expr, Match, Rule, one_of, op, optional, var};

pub(super) fn rules() -> Vec<Rule> {
    vec![
        matmul_add_to_gemm(),
        add_into_gemm(),
        transpose_into_gemm(0, "transA"),
        transpose_into_gemm(1, "transB"),
        remove_reshapes_round_matmul(),
        remove_reshapes_round_gemm(),
        pad_into_conv(),
    ]
}

/// Assumes two matrices of 32 or 64 bits, and a bias that does not enlarge their product.
fn matmul_add_to_gemm() -> Rule {
    let pattern = op("MatMul", [x(), var("w")]).label("product") + var("bias");
    Rule::new("matmul_add_to_gemm", pattern, op("Gemm", [x(), var("w"), var("bias")]))
        .when(|found| [found.fact("x").rank(), found.fact("w").rank()] == [Some(2); 2])
        .when(adds_to_product)
}

/// Assumes the same, and that the `Gemm` has no bias yet.
fn add_into_gemm() -> Rule {
    let pattern = op("Gemm", [x(), var("w")]).open().label("product") + var("bias");
    Rule::computed("add_into_gemm", pattern, |found| {
        let gemm = found.node("product").filter(|gemm| gemm.input(2).is_none())?;
        Some(Expr::copy(gemm).input(2, var("bias")).without("beta"))
    })
    .when(adds_to_product)
}

/// Assumes that the `Transpose` before input `index` swaps its two axes.
fn transpose_into_gemm(index: usize, flag: &'static str) -> Rule {
    let mut inputs = [x(), var("w")];
    let source = inputs[index].clone();
    inputs[index] = on("Transpose", source.clone()).label("transpose");
    Rule::computed("transpose_into_gemm", op("Gemm", inputs).open(), move |found| {
        if found.call("transpose")?.permutation()? != [1, 0] {
            return None;
        }
        let gemm = found.root().node;
        Some(Expr::copy(gemm).input(index, &source).attr(flag, i64::from(!gemm.flag(flag))))
    })
}

/// Assumes that at every size the reshapes only regroup the rows and the batch.
fn remove_reshapes_round_matmul() -> Rule {
    let left = on("Reshape", x()).label("left");
    let right = one_of([on("Reshape", var("w")).label("right"), var("w")]);
    let pattern = on("Reshape", op("MatMul", [left, right]));
    Rule::new("remove_reshapes_round_matmul", pattern, op("MatMul", [x(), var("w")]))
        .when(|found| only_regroups(found) == Some(true))
}

/// Assumes the same, that no attribute is set, and that a bias is one row of 32 or 64 bits.
fn remove_reshapes_round_gemm() -> Rule {
    let left = on("Reshape", x()).label("left");
    let pattern = on("Reshape", op("Gemm", [left, var("w"), optional("bias")]));
    Rule::computed("remove_reshapes_round_gemm", pattern, |found| {
        let product = op("MatMul", [x(), var("w")]);
        if found.value("bias").is_none() {
            return Some(product);
        }
        let can_add_apart = found.fact("bias").rank()? <= 1 && is_full_float(found.data_type("x"));
        can_add_apart.then(|| product + var("bias"))
    })
    .when(|found| only_regroups(found) == Some(true))
}

/// Whether a `Gemm` could add `bias`: it must not enlarge the product.
fn adds_to_product(found: &Match) -> bool {
    let (Some(product), Some(bias)) = (&found.fact("product").shape, &found.fact("bias").shape)
    else {
        return false;
    };
    let fits = |(size, own): (&Size, &Size)| own.is(1) || own == size;
    is_full_float(found.data_type("x"))
        && bias.len() <= 2
        && product.iter().rev().zip(bias.iter().rev()).all(fits)
}

/// Whether the reshapes round a product pair the same rows and matrices as the product alone would.
fn only_regroups(found: &Match) -> Option<bool> {
    let shape = |name| found.fact(name).shape.as_deref();
    let (a, b, left) = (shape("x")?, shape("w")?, shape("left")?);
    let right = if found.value("right").is_some() { shape("right")? } else { b };
    let ((a_batch, [rows, inner]), (b_batch, matrix)) =
        (a.split_last_chunk()?, b.split_last_chunk::<2>()?);
    let ((left_batch, [left_rows, left_inner]), (right_batch, right_matrix)) =
        (left.split_last_chunk()?, right.split_last_chunk()?);
    let has_one_matrix = b_batch.iter().chain(right_batch).all(|size| size.is(1));
    let has_pairs = a_batch == b_batch && left_batch == right_batch && rows == left_rows;
    let result = [&broadcast(a_batch, b_batch)?[..], &[rows.clone(), matrix[1].clone()]].concat();
    Some(
        inner == left_inner
            && matrix == right_matrix
            && (has_one_matrix || has_pairs)
            && found.root().output().shape.as_ref()? == &result,
    )
}

/// Assumes that the `Pad` only adds zeros round the image, as the convolution's own padding does, and
/// that the weights are finite. A runtime may skip its own padding, where `0 * inf` would be NaN.
fn pad_into_conv() -> Rule {
    let pattern = on_any(&["Conv", "ConvInteger"], on("Pad", x()).label("pad"));
    Rule::computed("pad_into_conv", pattern, padded_convolution).when(|found| {
        let conv = found.root();
        conv.op() == "ConvInteger"
            || conv.constant(1).is_some_and(|weights| weights.all_elements(f64::is_finite))
    })
}

fn padded_convolution(found: &Match) -> Option<Expr> {
    let (conv, pad) = (found.root(), found.call("pad")?);
    let pads = pad.pads()?;
    let (front, space) = pads.split_at_checked(2)?;
    let adds_zeros = pad.node.text("mode").is_none_or(|mode| mode == b"constant")
        && pad.node.float("value").unwrap_or(0.0) == 0.0
        && is_zero(pad, 2);
    // `ConvInteger` pads with its zero point.
    let pads_with_zeros = conv.op() == "Conv" || is_zero(conv, 2);
    let own = match (conv.node.text("auto_pad").unwrap_or(b"NOTSET"), conv.node.ints("pads")) {
        (b"NOTSET", Some(own)) => own.to_vec(),
        (b"NOTSET" | b"VALID", None) => vec![0; 2 * space.len()],
        _ => return None,
    };
    let added = [0, 1].into_iter().flat_map(|side| space.iter().map(move |pads| pads[side]));
    let sums: Vec<i64> = added
        .zip(&own)
        .map(|(a, b)| a.checked_add(*b).filter(|_| a >= 0))
        .collect::<Option<_>>()?;
    (adds_zeros && pads_with_zeros && front == [[0; 2]; 2] && own.len() == 2 * space.len())
        .then(|| Expr::copy(conv.node).input(0, x()).without("auto_pad").attr("pads", sums))
}
