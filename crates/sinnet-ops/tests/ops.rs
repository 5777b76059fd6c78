//! The CPU backend against the reference, and what `Ops` promises on any backend.

use std::sync::Arc;

use sinnet_ops::backend::{Backend, Buffer, HostBuffer, Kernel, conformance};
use sinnet_ops::fused::{Block, RowChoice};
use sinnet_ops::{
    DType, Device, DropoutMask, Ops, Padded, Ragged, RandomStream, Result, Tensor, set_num_threads,
};

fn random(shape: &[usize], seed: u64) -> Tensor {
    let mut random = RandomStream::new(seed);
    Tensor::from_fn(shape, |_| random.uniform(-1.0, 1.0) as f32).unwrap()
}

fn column(values: &[f32], lengths: &[usize]) -> Ragged {
    Ragged::new(Tensor::new([values.len(), 1], values.to_vec()).unwrap(), lengths).unwrap()
}

#[test]
fn tuned_kernels_match_the_reference() {
    for dtype in [DType::F32, DType::F64] {
        let report = conformance::check(&Ops::cpu(), dtype);
        assert!(report.failures.is_empty(), "{}", report.failures.join("\n"));
    }
}

#[test]
fn the_conformance_suite_catches_a_backend_that_computes_nothing() {
    struct Idle;
    impl Backend for Idle {
        fn device(&self) -> Device {
            Device::Cpu
        }
        fn allocate(&self, dtype: DType, len: usize) -> Result<Arc<dyn Buffer>> {
            Ok(Arc::new(HostBuffer::from_le_bytes(dtype, &vec![0; len * dtype.size()])))
        }
        fn upload(&self, values: &HostBuffer) -> Result<Arc<dyn Buffer>> {
            values.duplicate()
        }
        fn run(&self, _: &Kernel<'_>, _: &[&dyn Buffer], _: &mut [&mut dyn Buffer]) -> Result<()> {
            Ok(())
        }
    }
    let report = conformance::check(&Ops::from_backend(Idle), DType::F32);
    assert!(
        report.failures.len() > report.cases * 2 / 3,
        "{} of {}",
        report.failures.len(),
        report.cases
    );
}

#[test]
fn results_do_not_depend_on_the_thread_count() -> Result<()> {
    let ops = Ops::cpu();
    let x = random(&[700, 130], 1);
    let w = random(&[100, 3, 130], 2);
    let b = random(&[100, 3], 3);
    let gain = random(&[100], 4);
    let block = Block {
        radius: 1,
        weights: random(&[100, 3, 390], 6),
        bias: b.clone(),
        norm: None,
        mask: None,
        is_residual: false,
        allows_winograd: true,
    };
    let square = random(&[901, 901], 7);
    let run = |threads| -> Result<Vec<Tensor>> {
        set_num_threads(threads)?;
        let (y, winners) = ops.maxout(&x, &w, &b)?;
        let norm = ops.backprop_layer_norm(&random(y.shape(), 5), &y, &gain)?;
        let maxout = ops.backprop_maxout(&norm.input, &winners, &x, &w)?;
        let matmul = ops.gemm(&y, &x, true, false)?;
        let (block_y, state) = ops.block(block.clone(), &x, &RowChoice::all(&[700]))?;
        let d_block = ops.backprop_block(&norm.input, &state)?;

        let mut results =
            vec![y, norm.weights, norm.bias, maxout.input, maxout.weights, maxout.bias];
        results.extend([matmul, block_y, d_block.input, d_block.weights, d_block.bias]);
        for few_rows in [1, 3, 9] {
            for is_transposed in [false, true] {
                results.push(ops.gemm(
                    &random(&[few_rows, 901], 8),
                    &square,
                    false,
                    is_transposed,
                )?);
            }
        }
        Ok(results)
    };
    let alone = run(1)?;
    for threads in [2, 5, 16] {
        assert!(run(threads)? == alone, "{threads} threads");
    }
    assert!(set_num_threads(0).is_err());
    Ok(())
}

#[test]
fn windows_stop_at_sequence_borders() -> Result<()> {
    let windows = Ops::cpu().seq2col(&column(&[1.0, 3.0, 5.0], &[2, 0, 1]), 1)?;
    assert_eq!(windows.data().as_slice::<f32>()?, [0.0, 1.0, 3.0, 1.0, 3.0, 0.0, 0.0, 5.0, 0.0]);
    Ok(())
}

#[test]
fn flatten_pads_only_sequences_that_have_rows() -> Result<()> {
    let ops = Ops::cpu();
    let x = column(&[1.0, 3.0, 5.0], &[2, 0, 1]);
    let flat = ops.flatten(&x, 1)?;
    assert_eq!(flat.as_slice::<f32>()?, [0.0, 1.0, 3.0, 0.0, 5.0, 0.0]);
    assert_eq!(ops.unflatten(&flat, x.lengths(), 1)?, x);
    assert_eq!(ops.join(&ops.split(&x)?)?, x);
    Ok(())
}

#[test]
fn padded_puts_the_longest_and_then_the_later_first() -> Result<()> {
    let ops = Ops::cpu();
    let x = column(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], &[2, 3, 2]);
    let padded = ops.to_padded(&x)?;
    assert_eq!(padded.indices(), [1, 2, 0]);
    assert_eq!(padded.lengths(), [3, 2, 2]);
    assert_eq!(padded.size_at_t(), [3, 3, 1]);
    assert_eq!(padded.data().as_slice::<f32>()?, [3.0, 6.0, 1.0, 4.0, 7.0, 2.0, 5.0, 0.0, 0.0]);
    assert_eq!(ops.to_ragged(&padded)?, x);
    Ok(())
}

#[test]
fn dropout_keeps_the_right_share_independently() -> Result<()> {
    let ops = Ops::cpu();
    let mut stream = RandomStream::new(0);
    let ones = Tensor::from_fn([1000, 100], |_| 1.0f32)?;
    let mut draw = || ops.dropout(&ones, &DropoutMask::new(0.25, &mut stream)?);
    let first = draw()?;
    let second = draw()?;
    let kept_share = |x: &Tensor| {
        x.as_slice::<f32>().unwrap().iter().filter(|&&x| x != 0.0).count() as f64 / 1e5
    };
    assert!((kept_share(&first) - 0.75).abs() < 0.005);
    // Two independent masks both keep a value with probability 0.75².
    assert!((kept_share(&ops.multiply(&first, &second)?) - 0.5625).abs() < 0.005);
    assert!(first.as_slice::<f32>()?.iter().all(|&x| x == 0.0 || x == 1.0 / 0.75));

    let columns = ops.dropout(&ones, &DropoutMask::new(0.25, &mut stream)?.whole_columns())?;
    let values = columns.as_slice::<f32>()?;
    assert!(values.contains(&0.0) && values.chunks(100).all(|row| row == &values[..100]));
    Ok(())
}

#[test]
fn bad_arguments_are_named() {
    let ops = Ops::cpu();
    let x = random(&[2, 3], 0);
    let w = random(&[4, 5], 0);
    let b = random(&[4], 0);
    let ids = Tensor::new([2], vec![1u64, 2]).unwrap();
    let cases = [
        (ops.affine(&x, &w, &b).err(), "expected width 5, got 3"),
        (ops.affine(&b, &w, &b).err(), "expected shape [rows, width], got [4]"),
        (ops.add(&x, &w).err(), "expected shape [2, 3], got [4, 5]"),
        (
            ops.add(&x, &x.to_float(DType::F64).unwrap()).err(),
            "expected float32 values, got float64",
        ),
        (ops.scale(&ids, 2.0).err(), "expected float values, got uint64"),
        (ops.hash_embed(&w, &b, 0).err(), "expected integer values, got float32"),
        (ops.hash_embed(&random(&[0, 2], 0), &ids, 0).err(), "at least one row"),
        (ops.gemm(&x, &w, false, false).err(), "expected inner size 3, got 4"),
        (ops.slice_columns(&x, 2..4).err(), "cannot take columns 2..4 of 3"),
        (ops.softmax(&x, 0.0).err(), "temperature must be above 0"),
        (ops.cross_entropy(&x, &x, &x, 1.0).err(), "needs probabilities"),
        (ops.zeros([usize::MAX, 2, 0], DType::F32).err(), "passes the limit"),
        (ops.seq2col(&column(&[1.0], &[1]), usize::MAX).err(), "passes the limit"),
        (ops.flatten(&column(&[1.0], &[1]), usize::MAX).err(), "passes the limit"),
        (Tensor::new([2, 2], vec![1.0f32]).err(), "expected value count 4, got 1"),
        (Ragged::new(x.clone(), [usize::MAX, 3]).err(), "expected row count"),
        (Padded::new(random(&[2, 2, 1], 0), [1, 2], [0, 1]).err(), "must descend"),
        (Padded::new(random(&[2, 2, 1], 0), [2, 1], [1, 1]).err(), "each of 2 sequences once"),
    ];
    for (error, expected) in cases {
        let message = error.map(|error| error.to_string()).unwrap_or_default();
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}
