//! The additions, transposes and reshapes around `MatMul` and `Gemm`.

use super::common::{is_f32_or_f64, op_on, x};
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
    ]
}

/// `MatMul(x, w) + bias` → `Gemm(x, w, bias)`, for two matrices.
fn matmul_add_to_gemm() -> Rule {
    let pattern = op("MatMul", [x(), var("w")]).label("matmul") + var("bias");
    Rule::new("matmul_add_to_gemm", pattern, op("Gemm", [x(), var("w"), var("bias")]))
        .when(|found| found.fact("x").rank() == Some(2) && found.fact("w").rank() == Some(2))
        .when(gemm_can_add_bias)
}

/// `Gemm(x, w) + bias` → `Gemm(x, w, bias)`.
fn add_into_gemm() -> Rule {
    let pattern = op("Gemm", [x(), var("w")]).open().label("matmul") + var("bias");
    Rule::computed("add_into_gemm", pattern, |found| {
        let gemm = found.node("matmul")?;
        if gemm.input(2).is_some() {
            return None;
        }
        Some(Expr::copy(gemm).with_input(2, var("bias")).without_attr("beta"))
    })
    .when(gemm_can_add_bias)
}

/// `Add` may broadcast the matmul's result to a larger shape, but `Gemm` broadcasts only its bias.
fn gemm_can_add_bias(found: &Match) -> bool {
    let Some(result_shape) = &found.fact("matmul").shape else { return false };
    let Some(bias_shape) = &found.fact("bias").shape else { return false };
    let mut aligned_sizes = bias_shape.iter().rev().zip(result_shape.iter().rev());
    is_f32_or_f64(found.data_type("x"))
        && bias_shape.len() <= 2
        && aligned_sizes.all(|(bias_size, size)| bias_size.is(1) || bias_size == size)
}

/// `Gemm(Transpose(x), w)` → `Gemm(x, w, transA=1)`, for input `index` and the attribute `flag`.
fn transpose_into_gemm(index: usize, flag: &'static str) -> Rule {
    let mut inputs = [x(), var("w")];
    let untransposed = inputs[index].clone();
    inputs[index] = op_on("Transpose", untransposed.clone()).label("transpose");
    Rule::computed("transpose_into_gemm", op("Gemm", inputs).open(), move |found| {
        if found.call("transpose")?.permutation()? != [1, 0] {
            return None;
        }
        let gemm = found.root().node;
        let flipped = i64::from(!gemm.flag(flag));
        Some(Expr::copy(gemm).with_input(index, &untransposed).attr(flag, flipped))
    })
}

/// `Reshape(MatMul(Reshape(x), w))` → `MatMul(x, w)`, where `w` may be reshaped too.
fn remove_reshapes_round_matmul() -> Rule {
    let left = op_on("Reshape", x()).label("reshaped x");
    let right = one_of([op_on("Reshape", var("w")).label("reshaped w"), var("w")]);
    let pattern = op_on("Reshape", op("MatMul", [left, right]));
    Rule::new("remove_reshapes_round_matmul", pattern, op("MatMul", [x(), var("w")]))
        .when(reshapes_only_regroup)
}

/// `Reshape(Gemm(Reshape(x), w, bias))` → `MatMul(x, w) + bias`, if the bias is one row or absent.
fn remove_reshapes_round_gemm() -> Rule {
    let left = op_on("Reshape", x()).label("reshaped x");
    let pattern = op_on("Reshape", op("Gemm", [left, var("w"), optional("bias")]));
    Rule::computed("remove_reshapes_round_gemm", pattern, |found| {
        let matmul = op("MatMul", [x(), var("w")]);
        if found.value("bias").is_none() {
            return Some(matmul);
        }
        if found.fact("bias").rank()? > 1 || !is_f32_or_f64(found.data_type("x")) {
            return None;
        }
        Some(matmul + var("bias"))
    })
    .when(reshapes_only_regroup)
}

/// The shape of a matmul's operand: a batch of matrices.
#[derive(Clone, Copy)]
struct Matrices<'a> {
    batch: &'a [Size],
    rows: &'a Size,
    columns: &'a Size,
}

impl<'a> Matrices<'a> {
    fn of(found: &Match<'a>, name: &str) -> Option<Self> {
        let [batch @ .., rows, columns] = found.fact(name).shape.as_deref()? else { return None };
        Some(Self { batch, rows, columns })
    }

    fn is_single(self) -> bool {
        self.batch.iter().all(|size| size.is(1))
    }
}

/// Whether the reshapes only regroup rows and batch axes, whatever the sizes of the open axes. Each row
/// of `x` then meets the same matrix of `w` as it would without them.
fn reshapes_only_regroup(found: &Match) -> bool {
    let right_operand = if found.value("reshaped w").is_some() { "reshaped w" } else { "w" };
    let operands = ["x", "reshaped x", "w", right_operand].map(|name| Matrices::of(found, name));
    let [Some(x), Some(reshaped_x), Some(w), Some(reshaped_w)] = operands else { return false };

    let keeps_rows_of_x = x.columns == reshaped_x.columns;
    let keeps_matrices_of_w = w.rows == reshaped_w.rows && w.columns == reshaped_w.columns;
    let has_one_matrix = w.is_single() && reshaped_w.is_single();
    let keeps_pairs =
        x.batch == w.batch && reshaped_x.batch == reshaped_w.batch && x.rows == reshaped_x.rows;
    if !keeps_rows_of_x || !keeps_matrices_of_w || !(has_one_matrix || keeps_pairs) {
        return false;
    }

    let Some(mut plain_matmul_shape) = broadcast(x.batch, w.batch) else { return false };
    plain_matmul_shape.extend([x.rows.clone(), w.columns.clone()]);
    found.root().output().shape == Some(plain_matmul_shape)
}
