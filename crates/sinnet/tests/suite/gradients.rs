//! Every layer's gradients against central differences, in `f64` and with dropout on.

use sinnet::layers::activation;
use sinnet::loss::CategoricalCrossentropy;
use sinnet::ops::Activation;
use sinnet::{AnyModel, Backprop, DType, Error, Result, Tensor, Value};

use crate::data::{floats, gradient_for, in_f64, map_floats};
use crate::table::{LENGTHS, Row, params, rows};
use crate::{check_all, compare};

/// A number that depends on every output of a layer.
struct Objective {
    value: f64,
    /// Its gradient, in the form that the layer's callback wants.
    gradient: Value,
}

fn objective(row: &Row, y: &Value) -> Result<Objective> {
    // A softmax's callback wants the gradient of cross-entropy at the logits.
    if row.name().starts_with("Softmax") || row.call["exclusive"] == true {
        return cross_entropy(y.rows()?);
    }
    if row.call["exclusive"] == false {
        return binary_cross_entropy(y.rows()?);
    }
    if row.name() == "MultiSoftmax.v2" {
        return cross_entropy_of_two_groups(y.rows()?);
    }
    let weights = gradient_for(y);
    let value = floats(y).iter().zip(floats(&weights)).map(|(y, weight)| y * weight).sum();
    Ok(Objective { value, gradient: weights })
}

fn cross_entropy(y: &Tensor) -> Result<Objective> {
    let classes: Vec<usize> = (0..y.rows()).map(|row| row % y.width()).collect();
    let mut value = 0.0;
    for (probabilities, &class) in y.to_f64_vec()?.chunks(y.width()).zip(&classes) {
        value -= probabilities[class].ln();
    }
    let gradient = CategoricalCrossentropy::new().normalize(false).gradient(y, &classes)?;
    Ok(Objective { value, gradient: gradient.into() })
}

/// For labels that all apply.
fn binary_cross_entropy(y: &Tensor) -> Result<Objective> {
    let probabilities = y.to_f64_vec()?;
    let value = probabilities.iter().map(|probability| -probability.ln()).sum();
    let gradient = Tensor::from_fn(y.shape(), |at| probabilities[at] - 1.0)?;
    Ok(Objective { value, gradient: gradient.into() })
}

/// For groups of two and three classes, in each of which the first class is right.
fn cross_entropy_of_two_groups(y: &Tensor) -> Result<Objective> {
    let mut value = 0.0;
    let mut gradient = y.to_f64_vec()?;
    for row in gradient.chunks_mut(5) {
        for right_class in [0, 2] {
            value -= row[right_class].ln();
            row[right_class] -= 1.0;
        }
    }
    Ok(Objective { value, gradient: Tensor::new(y.shape(), gradient)?.into() })
}

fn forward(model: &AnyModel, x: &Value) -> Result<(Value, Backprop<Value, Value>)> {
    // The same masks on every call.
    model.seed_random(3);
    model.begin_update(x)
}

/// The slope of `function` for each float in `at`.
fn central_differences(at: &Value, function: impl Fn(&Value) -> Result<f64>) -> Result<Vec<f64>> {
    const STEP: f64 = 1e-6;
    let mut slopes = Vec::new();
    for index in 0..floats(at).len() {
        let above = function(&add_to_one_float(at, index, STEP))?;
        let below = function(&add_to_one_float(at, index, -STEP))?;
        slopes.push((above - below) / (2.0 * STEP));
    }
    Ok(slopes)
}

/// `value` with `step` added to the float at `index`, counting through all its tensors.
fn add_to_one_float(value: &Value, index: usize, step: f64) -> Value {
    let mut start = 0;
    map_floats(value, |tensor| {
        let mut tensor = tensor.clone();
        let end = start + tensor.len();
        if (start..end).contains(&index) {
            tensor.as_mut_slice::<f64>().unwrap()[index - start] += step;
        }
        start = end;
        tensor
    })
}

#[test]
fn gradients_match_finite_differences() {
    check_all(rows(), |row| check_gradients(&row));
}

fn check_gradients(row: &Row) -> Result<()> {
    let model = row.model(DType::F64)?;
    let x = in_f64(&row.input.make(&LENGTHS));
    let objective_at = |x: &Value| {
        let (y, _) = forward(&model, x)?;
        Ok(objective(row, &y)?.value)
    };

    let (y, backprop) = forward(&model, &x)?;
    let dx = backprop.call(objective(row, &y)?.gradient)?;
    compare("dx", &central_differences(&x, objective_at)?, &floats(&dx), 1e-6)?;

    for (node, name) in params(&model) {
        let original = node.get_param(&name)?;
        let expected = central_differences(&original.clone().into(), |changed| {
            node.set_param(&name, changed.rows()?.clone())?;
            objective_at(&x)
        })?;
        node.set_param(&name, original)?;
        if expected.iter().all(|slope| slope.abs() < 1e-4) {
            return Err(Error::invalid(format!("{name} has no effect, so nothing was checked")));
        }
        compare(&name, &expected, node.get_grad(&name)?.as_slice()?, 1e-6)?;
    }
    Ok(())
}

#[test]
fn leaving_out_the_inputs_gradient_changes_no_other() {
    check_all(rows(), |row| {
        let x = row.input.make(&LENGTHS);
        let whole = row.model(DType::F32)?;
        let (y, backprop) = forward(&whole, &x)?;
        backprop.call(gradient_for(&y))?;

        let params_alone = row.model(DType::F32)?;
        let (y, backprop) = forward(&params_alone, &x)?;
        backprop.call_for_params(gradient_for(&y))?;

        for ((expected, name), (actual, _)) in params(&whole).into_iter().zip(params(&params_alone))
        {
            let expected = expected.get_grad(&name)?.to_f64_vec()?;
            compare(&name, &expected, &actual.get_grad(&name)?.to_f64_vec()?, 0.0)?;
        }
        Ok(())
    });
}

#[test]
fn each_activation_has_its_true_slope() {
    use Activation::*;
    let functions = [
        Swish,
        HardSwish,
        HardSwishMobilenet,
        Dish,
        Gelu,
        GeluApprox,
        Activation::MISH,
        Relu,
        Sigmoid,
        Tanh,
        SechSquared,
        Erf,
        Exp,
        Log,
        Sqrt,
        Reciprocal,
    ];
    check_all(functions.map(|function| (format!("{function:?}"), function)), |function| {
        // The inputs stay off zero and the other corners, where there is no slope.
        let lowest = if matches!(function, Log | Sqrt) { 0.05 } else { -4.05 };
        let x = Value::from(Tensor::from_fn([40], |at| lowest + at as f64 / 5.0)?);
        let model = activation(function).erase();
        let (_, backprop) = forward(&model, &x)?;
        let dx = backprop.call(Tensor::new([40], vec![1.0; 40])?.into())?;
        let expected = central_differences(&x, |x| Ok(floats(&model.predict(x)?).iter().sum()))?;
        compare("dx", &expected, &floats(&dx), 1e-6)
    });
}
