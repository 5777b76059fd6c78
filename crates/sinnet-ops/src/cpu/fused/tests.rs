use super::*;
use crate::{Activation, Ops, Ragged, RandomStream, Tensor};

fn random(shape: &[usize], seed: u64) -> Tensor {
    let mut random = RandomStream::new(seed);
    Tensor::from_fn(shape, |_| random.normal() as f32).unwrap()
}

fn rounding(precision: Precision, width: usize) -> Rounding {
    Rounding { precision, input_ranges: vec![3.0; width], checks_noise: true }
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
            let layer = Dense::quantized(
                &weights,
                &bias,
                radius,
                tail,
                allows_winograd,
                &rounding(precision, WIDTH),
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
fn sharing_the_columns_of_large_weights_changes_no_bit() {
    const WIDTH: usize = 301;
    const N_OUT: usize = 555;
    let tail = vec![Tail::Activate(Activation::Gelu)];
    let weights = random(&[N_OUT, 1, WIDTH], 1);
    let layer = Dense::new(&weights, &random(&[N_OUT, 1], 2), 0, tail, false).unwrap();
    let x = random(&[200, WIDTH], 3);
    let run = |rows: usize| {
        let source = Source::Whole(&x.as_slice().unwrap()[..rows * WIDTH]);
        layer.run(source, &RowChoice::all(&[rows]), &[]).unwrap()
    };
    // So many rows are always shared out as rows.
    let expected = run(200);
    crate::set_num_threads(3).unwrap();
    for rows in [0, 1, 7, 96] {
        assert_eq!(
            run(rows).as_slice::<f32>().unwrap(),
            &expected.as_slice::<f32>().unwrap()[..rows * N_OUT]
        );
    }
}

#[test]
fn a_tail_matches_its_separate_operations_at_any_width() {
    const WIDTH: usize = 19;
    const ROWS: usize = 61;
    let ops = Ops::cpu();
    let x = random(&[ROWS, WIDTH], 3);
    let windows = ops.seq2col(&Ragged::new(x.clone(), [ROWS]).unwrap(), 1).unwrap();
    for n_out in [3, 4, 7, 8, 15, 16, 17, 32, 50] {
        let weights = random(&[n_out, 3, 3 * WIDTH], 1);
        let bias = random(&[n_out, 3], 2);
        let gain = random(&[n_out], 4);
        let shift = random(&[n_out], 5);
        let addend = random(&[ROWS, n_out], 6);
        let (largest, _) = ops.maxout(windows.data(), &weights, &bias).unwrap();
        let normalized = ops.layer_norm_with_epsilon(&largest, &gain, &shift, 0.25).unwrap();
        let expected = ops.softmax(&ops.add(&normalized, &addend).unwrap(), 2.0).unwrap();

        let tail = vec![
            Tail::LayerNorm { gain, bias: shift, epsilon: 0.25 },
            Tail::Add,
            Tail::Softmax(2.0),
        ];
        let layer = Dense::new(&weights, &bias, 1, tail, true).unwrap();
        let addends = [Source::Whole(addend.as_slice().unwrap())];
        let source = Source::Whole(x.as_slice().unwrap());
        let y = layer.run(source, &RowChoice::all(&[ROWS]), &addends).unwrap();
        let error = relative_error(y.as_slice().unwrap(), expected.as_slice().unwrap());
        assert!(error <= 1e-5, "{n_out}: {error}");
    }
}

#[test]
fn nan_in_any_piece_shows_in_its_output_alone() {
    const WIDTH: usize = 20;
    const ROWS: usize = 40;
    let x = random(&[ROWS, WIDTH], 3);
    let weights = random(&[WIDTH, 3, 3 * WIDTH], 1);
    let sides = random(&[3 * 3 * WIDTH], 4);
    let side_rows = [Some(sides.as_slice().unwrap()); ROWS];
    for piece in 0..3 {
        let mut bias = random(&[WIDTH, 3], 2);
        bias.as_mut_slice().unwrap()[17 * 3 + piece] = f32::NAN;
        let whole = Source::Whole(x.as_slice().unwrap());
        for (source, allows_winograd) in
            [(whole, false), (whole, true), (Source::Rows(&side_rows), false)]
        {
            let layer = Dense::new(&weights, &bias, 1, Vec::new(), allows_winograd).unwrap();
            let y = layer.run(source, &RowChoice::all(&[ROWS]), &[]).unwrap();
            for (index, value) in y.as_slice::<f32>().unwrap().iter().enumerate() {
                assert_eq!(value.is_nan(), index % WIDTH == 17, "piece {piece}, value {index}");
            }
        }
    }
}

#[test]
fn a_layer_after_embeddings_checks_its_ids() {
    let embeddings = [Embedding { table: random(&[9, 6], 3), seed: 0, id_column: 2 }];
    let bias = random(&[4, 1], 2);
    let layer =
        |n_in| Dense::after_embeddings(&random(&[4, 1, n_in], 1), &bias, Vec::new(), &embeddings);
    assert!(layer(7).err().unwrap().to_string().contains("width of the embeddings"));

    let run =
        |ids: &[u64], id_width| layer(6)?.run_on_ids(ids, id_width, &RowChoice::all(&[2]), &[]);
    assert_eq!(run(&[0; 6], 3).unwrap().shape(), [2, 4]);
    assert!(run(&[0; 5], 3).unwrap_err().to_string().contains("id count"));
    assert!(run(&[0; 4], 2).unwrap_err().to_string().contains("column 2 of 2"));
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
            let tail = Vec::new();
            let layer = Dense::quantized(
                &weights,
                &bias,
                radius,
                tail,
                allows_winograd,
                &rounding(precision, WIDTH),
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
    let layer =
        Dense::quantized(&weights, &bias, 1, Vec::new(), true, &rounding(Precision::I16, 6));
    assert!(layer.err().unwrap().to_string().contains("range count"));
}
