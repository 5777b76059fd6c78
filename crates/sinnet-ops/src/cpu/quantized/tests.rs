use super::layout::{Layout, MAX_DEPTH};
use super::panels::round_column;
use super::*;
use crate::RandomStream;

/// A multiplication, with the weights as `(width, depth)`.
struct Case {
    a: Vec<f32>,
    weights: Vec<f32>,
    biases: Vec<f32>,
    ranges: Vec<f32>,
}

impl Case {
    fn random(rows: usize, depth: usize, width: usize) -> Self {
        let mut random = RandomStream::new((rows + 100 * depth + 10_000 * width) as u64);
        let mut values = |len| (0..len).map(|_| random.normal() as f32).collect::<Vec<_>>();
        Self {
            a: values(rows * depth),
            weights: values(width * depth),
            biases: values(width),
            ranges: values(depth),
        }
    }

    fn multiply(&self, kernel: IntegerKernel) -> Vec<f32> {
        self.outputs_and_inexact_rows(kernel).0
    }

    fn outputs_and_inexact_rows(&self, kernel: IntegerKernel) -> (Vec<f32>, Vec<usize>) {
        let depth = self.ranges.len();
        let columns = self.weights.chunks(depth).zip(&self.biases);
        let columns: Vec<_> = columns.map(|(values, &bias)| Column { values, bias }).collect();
        let mut c = vec![f32::NAN; self.a.len() / depth * columns.len()];
        let weights = Quantized::new(kernel, &columns, &self.ranges, true).unwrap();
        let runs = weights.multiply_block(&self.a, &mut c);
        (c, runs.into_iter().flatten().collect())
    }

    /// Checks each output against `f64`, in proportion to the size that a sum of its terms has when
    /// their signs are random.
    fn check(&self, kernel: IntegerKernel) {
        let tolerance = if kernel.precision() == Precision::I8 { 0.15 } else { 0.005 };
        let depth = self.ranges.len();
        let mut outputs = self.multiply(kernel).into_iter();
        for row in self.a.chunks(depth) {
            for (weights, &bias) in self.weights.chunks(depth).zip(&self.biases) {
                let terms = row.iter().zip(weights).map(|(&a, &w)| f64::from(a) * f64::from(w));
                let size = terms.clone().map(|term| term * term).sum::<f64>().sqrt();
                let exact = terms.sum::<f64>() + f64::from(bias);
                let output = f64::from(outputs.next().unwrap());
                let layout = kernel.layout();
                assert!((output - exact).abs() <= tolerance * size, "{layout:?}: {output} {exact}");
            }
        }
    }
}

/// This CPU's kernels, and plain code for the layouts of other CPUs.
fn kernels() -> Vec<IntegerKernel> {
    let unsigned = Layout { input_offset: 128, ..Layout::i8(16) };
    let other_layouts = [Layout::i16(16), Layout::i8(8), unsigned];
    let mut kernels = IntegerKernel::available();
    kernels.extend(other_layouts.map(IntegerKernel::portable));
    kernels
}

#[test]
fn every_instruction_set_gives_the_bits_of_plain_code() {
    for kernel in IntegerKernel::available() {
        let plain = IntegerKernel::portable(kernel.layout());
        // From 16 rows on, AMX takes over at the depths that it can divide.
        for rows in (1..=13).chain([16, 17, 32, 47, 70]) {
            for (depth, width) in [(1, 1), (2, 33), (7, 16), (96, 17), (254, 70), (301, 64)] {
                let case = Case::random(rows, depth, width);
                assert_eq!(case.multiply(kernel), case.multiply(plain), "{:?}", kernel.layout());
            }
        }
    }
}

/// Integer sums are exact, so the width of the vectors and the inputs' offset leave no trace.
#[test]
fn kernels_with_the_same_bounds_give_the_same_bits() {
    let case = Case::random(13, 301, 70);
    for kernel in kernels() {
        let same_bounds =
            |other: &IntegerKernel| other.layout().max_weight == kernel.layout().max_weight;
        let first = kernels().into_iter().find(same_bounds).unwrap();
        assert_eq!(case.multiply(kernel), case.multiply(first), "{:?}", kernel.layout());
    }
}

#[test]
fn products_are_close_to_the_exact_ones() {
    for kernel in kernels() {
        for (rows, depth, width) in [(1, 32, 1), (7, 33, 15), (5, 98, 33), (13, 1027, 70)] {
            Case::random(rows, depth, width).check(kernel);
        }
    }
}

#[test]
fn the_largest_sums_neither_overflow_nor_saturate() {
    for kernel in kernels() {
        for depth in [1, 2, 3, 4, 5, 96, 1000, MAX_DEPTH] {
            let both_signs = [vec![1.0; depth], vec![-1.0; depth]].concat();
            let case = Case {
                a: both_signs.clone(),
                weights: both_signs,
                biases: vec![0.0; 2],
                ranges: vec![1.0; depth],
            };
            for (output, sign) in case.multiply(kernel).into_iter().zip([1.0, -1.0, -1.0, 1.0]) {
                let ratio = output / (sign * depth as f32);
                assert!((ratio - 1.0).abs() < 0.01, "{:?}, {depth}: {output}", kernel.layout());
            }
        }
    }
}

/// Each row has the signs of one column, so every term of that sum pulls the same way.
#[test]
fn inputs_with_the_signs_of_their_weights_neither_overflow_nor_saturate() {
    const WIDTH: usize = 7;
    for kernel in kernels() {
        for (depth, size) in [(5, 1e37), (96, 1e-30), (97, 1.0), (1030, 1e30)] {
            let mut case = Case::random(WIDTH, depth, WIDTH);
            case.weights.iter_mut().for_each(|weight| *weight = weight.signum());
            case.a = case.weights.iter().map(|sign| sign * size).collect();
            case.biases.fill(0.0);
            case.ranges.fill(1.0);
            let outputs = case.multiply(kernel);
            for row in 0..WIDTH {
                let ratio = outputs[row * WIDTH + row] / size / depth as f32;
                assert!((ratio - 1.0).abs() < 1e-3, "{:?}, {depth}: {ratio}", kernel.layout());
            }
        }
    }
}

#[test]
fn rounded_weights_stay_within_their_bounds() {
    for kernel in kernels() {
        let layout = kernel.layout();
        for depth in [1, 2, 9, 500, MAX_DEPTH] {
            let weights = Case::random(1, depth, 1).weights;
            let (integers, _) = round_column(layout, &weights, &vec![1.0; depth]);
            let total: i64 = integers.iter().map(|&integer| i64::from(integer.abs())).sum();
            assert!(total * i64::from(layout.max_input(depth)) <= i32::MAX.into());
            assert!(integers.iter().all(|integer| integer.abs() <= layout.max_weight));
        }
    }
}

#[test]
fn inputs_far_outside_their_ranges_stay_right() {
    for kernel in kernels() {
        for factor in [1e-25, 1e-6, 1e6, 1e30] {
            let mut case = Case::random(3, 64, 20);
            case.biases.fill(0.0);
            case.a.iter_mut().for_each(|value| *value *= factor);
            case.check(kernel);
        }
        // The sample says nothing, or nothing true, about half of the inputs.
        for range in [0.0, 1e-20, 1e20, f32::INFINITY, f32::NAN] {
            let mut case = Case::random(3, 64, 20);
            case.ranges[..32].fill(range);
            case.check(kernel);
        }
    }
}

#[test]
fn inputs_in_very_different_units_keep_their_precision() {
    let mut case = Case::random(5, 64, 20);
    let unit_of = |index: usize| 10f32.powi((index % 8) as i32 - 4);
    for (index, value) in case.a.iter_mut().enumerate() {
        *value *= unit_of(index);
    }
    for (index, weight) in case.weights.iter_mut().enumerate() {
        *weight /= unit_of(index);
    }
    case.ranges = (0..64).map(unit_of).collect();
    for kernel in kernels() {
        case.check(kernel);
    }
}

#[test]
fn values_that_are_not_finite_show_in_their_own_row_or_column() {
    for kernel in kernels() {
        for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            let mut case = Case::random(3, 10, 4);
            let clean = case.multiply(kernel);
            case.a[15] = bad;
            let c = case.multiply(kernel);
            assert!(c[4..8].iter().all(|output| output.is_nan()));
            assert_eq!([&c[..4], &c[8..]], [&clean[..4], &clean[8..]]);

            let mut case = Case::random(3, 10, 4);
            case.weights[25] = bad;
            for (index, output) in case.multiply(kernel).into_iter().enumerate() {
                assert_eq!(output.is_nan(), index % 4 == 2);
            }
        }
    }
}

#[test]
fn only_rows_that_drown_in_noise_are_listed() {
    const DEPTH: usize = 5000;
    let mut case = Case::random(5, DEPTH, 70);
    case.ranges.fill(4.0);
    for column in case.weights.chunks_mut(DEPTH) {
        let mean = column.iter().sum::<f32>() / DEPTH as f32;
        column.iter_mut().for_each(|weight| *weight -= mean);
    }
    // Row 0 is usual, row 1 is zero, row 2 has a single value, row 3 cancels, and row 4 is tiny.
    case.a[DEPTH..3 * DEPTH].fill(0.0);
    case.a[2 * DEPTH + 7] = 1.0;
    case.a[3 * DEPTH..4 * DEPTH].iter_mut().for_each(|value| *value = 2.0 + 1e-4 * *value);
    case.a[4 * DEPTH..].iter_mut().for_each(|value| *value *= 1e-37);
    for kernel in kernels() {
        assert_eq!(case.outputs_and_inexact_rows(kernel).1, [3, 4], "{:?}", kernel.layout());
    }
}

#[test]
fn zeros_give_the_biases() {
    for kernel in kernels() {
        let mut case = Case::random(1, 10, 4);
        case.a.fill(0.0);
        assert_eq!(case.multiply(kernel), case.biases);

        let mut case = Case::random(1, 10, 4);
        case.weights.fill(0.0);
        assert_eq!(case.multiply(kernel), case.biases);
    }
}
