//! Every layer's gradients against central differences, in `f64` and with dropout on.

use sinnet::loss::CategoricalCrossentropy;
use sinnet::{AnyModel, Backprop, DType, Result, Tensor, Value};

use crate::table::{LENGTHS, Row, params, rows};
use crate::{check_all, compare, random};

/// A number that depends on every output, with its gradient as the layer's callback wants it.
fn objective(row: &Row, y: &Tensor) -> Result<(f64, Tensor)> {
    let values = y.as_slice::<f64>()?;
    if row.name().starts_with("Softmax") {
        let classes: Vec<usize> = (0..y.rows()).map(|row| row % y.width()).collect();
        let entropy =
            values.chunks(y.width()).zip(&classes).map(|(row, &class)| -row[class].ln()).sum();
        return Ok((
            entropy,
            CategoricalCrossentropy::new().normalize(false).gradient(y, &classes)?,
        ));
    }
    let weights = random(y.shape(), 2).to_float(DType::F64)?;
    Ok((values.iter().zip(weights.as_slice::<f64>()?).map(|(y, weight)| y * weight).sum(), weights))
}

fn forward(model: &AnyModel, x: &Value) -> Result<(Value, Backprop<Value, Value>)> {
    // The same masks on every call.
    model.seed_random(3);
    model.begin_update(x)
}

fn differences(at: &Tensor, function: impl Fn(Tensor) -> Result<f64>) -> Result<Vec<f64>> {
    const STEP: f64 = 1e-6;
    let moved = |index: usize, step: f64| {
        let mut tensor = at.clone();
        tensor.as_mut_slice::<f64>()?[index] += step;
        function(tensor)
    };
    (0..at.len())
        .map(|index| Ok((moved(index, STEP)? - moved(index, -STEP)?) / (2.0 * STEP)))
        .collect()
}

#[test]
fn gradients_match_finite_differences() {
    check_all(rows(), |row| {
        let (model, mut x) = (row.model(DType::F64)?, row.input.make(&LENGTHS));
        let is_float = x.rows()?.dtype().is_float();
        if is_float {
            x = x.with_rows(x.rows()?.to_float(DType::F64)?)?;
        }
        let value = |x: &Value| Ok(objective(&row, forward(&model, x)?.0.rows()?)?.0);
        let (y, backprop) = forward(&model, &x)?;
        let dx = backprop.call(y.with_rows(objective(&row, y.rows()?)?.1)?)?;
        if is_float {
            let expected = differences(x.rows()?, |rows| value(&x.with_rows(rows)?))?;
            compare("dx", &expected, dx.rows()?.as_slice()?, 1e-6)?;
        }
        for (node, name) in params(&model) {
            let original = node.get_param(&name)?;
            let expected = differences(&original, |moved| {
                node.set_param(&name, moved).and_then(|()| value(&x))
            })?;
            node.set_param(&name, original)?;
            assert!(
                expected.iter().any(|slope| slope.abs() > 1e-3),
                "{name} of {} has no effect",
                row.call
            );
            compare(&name, &expected, node.get_grad(&name)?.as_slice()?, 1e-6)?;
        }
        Ok(())
    });
}
