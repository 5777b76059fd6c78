use super::*;
use crate::{Activation, Ops, Ragged, RandomStream, Tensor};

fn random(shape: &[usize], seed: u64) -> Tensor {
    let mut random = RandomStream::new(seed);
    Tensor::from_fn(shape, |_| random.normal() as f32).unwrap()
}

/// The size of the difference between two rows, over the size of the second.
fn relative_error(actual: &[f32], expected: &[f32]) -> f32 {
    let differences = actual.iter().zip(expected).map(|(a, b)| (a - b) * (a - b));
    let squares = expected.iter().map(|value| value * value);
    (differences.sum::<f32>() / squares.sum::<f32>()).sqrt()
}

#[test]
fn a_layer_matches_its_separate_operations_in_every_precision() {
    const WIDTH: usize = 37;
    const N_OUT: usize = 41;
    let ops = Ops::cpu();
    let batches: [&[usize]; 4] = [&[1], &[3, 2], &[14], &[70, 1, 0, 9, 133]];
    for (radius, pieces, allows_winograd) in
        [(0, 1, true), (1, 3, true), (1, 2, false), (2, 4, true)]
    {
        let weights = random(&[N_OUT, pieces, (2 * radius + 1) * WIDTH], 1);
        let bias = random(&[N_OUT, pieces], 2);
        for precision in [Precision::F32, Precision::I16, Precision::I8] {
            let tail = vec![Tail::Activate(Activation::Relu)];
            let ranges = [3.0; WIDTH];
            let layer = Dense::quantized(
                &weights,
                &bias,
                radius,
                tail,
                allows_winograd,
                precision,
                &ranges,
            );
            let layer = layer.unwrap();
            let tolerance = match layer.precision() {
                Precision::F32 => 1e-5,
                Precision::I16 => 3e-3,
                Precision::I8 => 5e-2,
            };
            assert_eq!(layer.precision() == Precision::F32, precision == Precision::F32);

            for lengths in batches {
                let x = random(&[lengths.iter().sum(), WIDTH], 3);
                let windows = ops.seq2col(&Ragged::new(x.clone(), lengths).unwrap(), radius);
                let (largest, _) = ops.maxout(windows.unwrap().data(), &weights, &bias).unwrap();
                let expected = ops.activate(Activation::Relu, &largest).unwrap();

                let source = Source::Whole(x.as_slice().unwrap());
                let y = layer.run(source, &RowChoice::all(lengths), &[]).unwrap();
                assert_eq!(y.shape(), expected.shape());
                let expected_rows = expected.as_slice().unwrap().chunks(N_OUT);
                for (row, expected) in y.as_slice().unwrap().chunks(N_OUT).zip(expected_rows) {
                    let error = relative_error(row, expected);
                    assert!(error <= tolerance, "{precision}, {radius}, {lengths:?}: {error}");
                }
            }
        }
    }
}

#[test]
fn rows_far_outside_the_ranges_are_multiplied_as_floats() {
    const WIDTH: usize = 40;
    const ROWS: usize = 64;
    // Whole tiles of Winograd's algorithm lie well within these rows, and well outside them.
    let far_rows = 16..48;
    let mut x = random(&[ROWS, WIDTH], 3).to_vec::<f32>().unwrap();
    for value in &mut x[far_rows.start * WIDTH..far_rows.end * WIDTH] {
        *value *= 100.0;
    }
    for (radius, allows_winograd) in [(0, false), (1, false), (1, true)] {
        let weights = random(&[WIDTH, 1, (2 * radius + 1) * WIDTH], 1);
        let bias = random(&[WIDTH, 1], 2);
        let run = |precision| {
            let ranges = [3.0; WIDTH];
            let tail = Vec::new();
            let layer = Dense::quantized(
                &weights,
                &bias,
                radius,
                tail,
                allows_winograd,
                precision,
                &ranges,
            );
            let y = layer.unwrap().run(Source::Whole(&x), &RowChoice::all(&[ROWS]), &[]);
            y.unwrap().to_vec::<f32>().unwrap()
        };
        let expected = run(Precision::F32);
        for precision in [Precision::I16, Precision::I8] {
            let actual = run(precision);
            let error_of = |row: usize| {
                relative_error(&actual[row * WIDTH..][..WIDTH], &expected[row * WIDTH..][..WIDTH])
            };
            assert!((20..44).all(|row| error_of(row) < 1e-5), "{precision}, {radius}");
            assert!((0..12).chain(52..ROWS).all(|row| error_of(row) > 1e-5), "{precision}");
        }
    }
}

#[test]
fn a_quantized_layer_needs_a_range_for_each_input_column() {
    let weights = random(&[4, 1, 6], 1);
    let bias = random(&[4, 1], 2);
    let layer = Dense::quantized(&weights, &bias, 1, Vec::new(), true, Precision::I16, &[1.0; 6]);
    assert!(layer.err().unwrap().to_string().contains("range count"));
}
