//! Every layer's gradients against central differences, in `f64` and with dropout on.

use sinnet::loss::CategoricalCrossentropy;
use sinnet::{AnyModel, Backprop, DType, Error, Result, Tensor, Value};

use crate::data::{floats, gradient_for, in_f64, map_floats};
use crate::table::{LENGTHS, Row, params, rows};
use crate::{check_all, compare};

/// A number that depends on every output, with its gradient as the layer's callback wants it.
fn objective(row: &Row, y: &Value) -> Result<(f64, Value)> {
    if row.name().starts_with("Softmax") {
        let (values, y) = (floats(y), y.rows()?);
        let classes: Vec<usize> = (0..y.rows()).map(|row| row % y.width()).collect();
        let entropy =
            values.chunks(y.width()).zip(&classes).map(|(row, &class)| -row[class].ln()).sum();
        return Ok((
            entropy,
            CategoricalCrossentropy::new().normalize(false).gradient(y, &classes)?.into(),
        ));
    }
    if row.name() == "MultiSoftmax.v2" {
        // The cross-entropy of both groups, in each of which the first class is right.
        let is_right = |at: usize| [0, 2].contains(&(at % 5));
        let values = floats(y);
        let entropy = (0..values.len()).filter(|&at| is_right(at)).map(|at| -values[at].ln()).sum();
        let gradient =
            Tensor::from_fn(y.rows()?.shape(), |at| values[at] - f64::from(is_right(at)))?;
        return Ok((entropy, gradient.into()));
    }
    let weights = gradient_for(y);
    Ok((floats(y).iter().zip(floats(&weights)).map(|(y, weight)| y * weight).sum(), weights))
}

fn forward(model: &AnyModel, x: &Value) -> Result<(Value, Backprop<Value, Value>)> {
    // The same masks on every call.
    model.seed_random(3);
    model.begin_update(x)
}

/// The slope of `function` for each float in `at`.
fn differences(at: &Value, function: impl Fn(Value) -> Result<f64>) -> Result<Vec<f64>> {
    const STEP: f64 = 1e-6;
    let moved = |mut index: usize, step: f64| {
        function(map_floats(at, |tensor| {
            let mut tensor = tensor.clone();
            if let Some(value) = tensor.as_mut_slice::<f64>().unwrap().get_mut(index) {
                *value += step;
            }
            index = index.wrapping_sub(tensor.len());
            tensor
        }))
    };
    (0..floats(at).len())
        .map(|index| Ok((moved(index, STEP)? - moved(index, -STEP)?) / (2.0 * STEP)))
        .collect()
}

#[test]
fn gradients_match_finite_differences() {
    check_all(rows(), |row| {
        let (model, x) = (row.model(DType::F64)?, in_f64(&row.input.make(&LENGTHS)));
        let value = |x: &Value| Ok(objective(&row, &forward(&model, x)?.0)?.0);
        let (y, backprop) = forward(&model, &x)?;
        let dx = backprop.call(objective(&row, &y)?.1)?;
        compare("dx", &differences(&x, |x| value(&x))?, &floats(&dx), 1e-6)?;
        for (node, name) in params(&model) {
            let original = node.get_param(&name)?;
            let expected = differences(&original.clone().into(), |moved| {
                node.set_param(&name, moved.rows()?.clone()).and_then(|()| value(&x))
            })?;
            node.set_param(&name, original)?;
            if expected.iter().all(|slope| slope.abs() < 1e-4) {
                return Err(Error::invalid(format!(
                    "{name} has no effect, so nothing was checked"
                )));
            }
            compare(&name, &expected, node.get_grad(&name)?.as_slice()?, 1e-6)?;
        }
        Ok(())
    });
}

#[test]
fn each_activation_has_its_true_slope() {
    use sinnet::ops::Activation::{self, *};
    let gates = [Swish, HardSwish, HardSwishMobilenet, Dish, Gelu, GeluApprox, Activation::MISH];
    let functions = gates.into_iter().chain([
        Relu,
        Sigmoid,
        Tanh,
        SechSquared,
        Erf,
        Exp,
        Log,
        Sqrt,
        Reciprocal,
    ]);
    check_all(functions.map(|function| (format!("{function:?}"), function)), |function| {
        let low = if [Log, Sqrt].contains(&function) { 0.05 } else { -4.05 };
        let (model, x) = (
            sinnet::layers::activation(function).erase(),
            Tensor::from_fn([40], |at| low + at as f64 / 5.0)?.into(),
        );
        let dx = forward(&model, &x)?.1.call(Tensor::new([40], vec![1.0; 40])?.into())?;
        let expected = differences(&x, |x| Ok(floats(&model.predict(&x)?).iter().sum()))?;
        compare("dx", &expected, &floats(&dx), 1e-6)
    });
}
