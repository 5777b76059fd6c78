//! What stands round `MatMul`, `Gemm` and `Conv`.

use super::{is_zero, on, x};
use crate::graph::DataType;
use crate::infer::{Size, broadcast};
use crate::rewrite::{Expr, Match, Rule, one_of, op, optional, var};

pub(super) fn rules() -> Vec<Rule> {
    let (w, bias) = (var("w"), var("bias"));
    let product = op("MatMul", [x(), w.clone()]);
    let transposed = |input: Expr| on("Transpose", input).label("transpose");
    let reshaped = |input: &Expr, label| on("Reshape", input.clone()).label(label);
    let into_gemm = |index, flag: &'static str| {
        let inputs = [x(), w.clone()]
            .into_iter()
            .enumerate()
            .map(|(at, input)| if at == index { transposed(input) } else { input });
        Rule::computed("transpose_into_gemm", op("Gemm", inputs).open(), move |found| {
            let (gemm, source) = (found.root().node, if index == 0 { x() } else { var("w") });
            (found.call("transpose")?.permutation()? == [1, 0]).then(|| {
                Expr::copy(gemm).input(index, source).attr(flag, i64::from(!gemm.flag(flag)))
            })
        })
    };
    let flat_right = one_of([reshaped(&w, "right"), w.clone()]);
    let padded = on("Pad", x()).label("pad");
    vec![
        Rule::new(
            "matmul_add_to_gemm",
            product.clone().label("product") + &bias,
            op("Gemm", [x(), w.clone(), bias.clone()]),
        )
        .when(|found| {
            [found.fact("x").rank(), found.fact("w").rank()] == [Some(2); 2]
                && adds_to_product(found)
        }),
        Rule::computed(
            "add_into_gemm",
            op("Gemm", [x(), w.clone()]).open().label("product") + &bias,
            |found| {
                let gemm = found
                    .node("product")
                    .filter(|gemm| gemm.input(2).is_none() && adds_to_product(found))?;
                Some(Expr::copy(gemm).input(2, var("bias")).without("beta"))
            },
        ),
        into_gemm(0, "transA"),
        into_gemm(1, "transB"),
        Rule::new(
            "remove_reshapes_round_matmul",
            on("Reshape", op("MatMul", [reshaped(&x(), "left"), flat_right])),
            &product,
        )
        .when(|found| only_regroups(found) == Some(true)),
        Rule::computed(
            "remove_reshapes_round_gemm",
            on("Reshape", op("Gemm", [reshaped(&x(), "left"), w.clone(), optional("bias")])),
            move |found| {
                only_regroups(found)?.then_some(())?;
                found.value("bias").map_or(Some(product.clone()), |_| {
                    (found.fact("bias").rank()? <= 1).then(|| &product + &bias)
                })
            },
        ),
        Rule::computed(
            "pad_into_conv",
            one_of(["Conv", "ConvInteger"].map(|name| on(name, padded.clone()))),
            pad_into_conv,
        ),
    ]
}

/// Whether a `Gemm` could add `bias`: it must not enlarge the product.
fn adds_to_product(found: &Match) -> bool {
    let (Some(product), Some(bias)) = (&found.fact("product").shape, &found.fact("bias").shape)
    else {
        return false;
    };
    let fits = |(size, own): (&Size, &Size)| own.is(1) || own == size;
    // Runtimes lack `Gemm` for integers.
    [DataType::F32, DataType::F64, DataType::F16].map(Some).contains(&found.data_type("x"))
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

fn pad_into_conv(found: &Match) -> Option<Expr> {
    let (conv, pad) = (found.root(), found.call("pad")?);
    let pads = pad.pads()?;
    let (front, space) = pads.split_at_checked(2)?;
    let adds_zeros = pad.node.text("mode").is_none_or(|mode| mode == b"constant")
        && pad.node.float("value").unwrap_or(0.0) == 0.0
        && is_zero(pad, 2);
    // `ConvInteger` pads with its zero point.
    let pads_with_zeros = conv.op() == "Conv" || is_zero(conv, 2);
    let own = match conv.node.text("auto_pad").unwrap_or(b"NOTSET") {
        b"NOTSET" | b"VALID" => {
            conv.node.ints("pads").map_or(vec![0; 2 * space.len()], <[i64]>::to_vec)
        }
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
