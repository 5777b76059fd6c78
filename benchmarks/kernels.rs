//! Measures one core's peak rate of multiply-adds, and the share of it that each `f32` kernel reaches.
//!
//! Usage: kernels [peak]. With `peak`, it prints only that rate, for `gemm.py`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use sinnet_ops::fused::{Dense, RowChoice, Source};
use sinnet_ops::{Ops, RandomStream, Result, Tensor, set_num_threads};

const ROUNDS: usize = 7;
const MIN_TIMING: Duration = Duration::from_millis(40);

/// Independent sums, enough to hide the latency of a multiply-add and few enough for 16 registers.
const PEAK_SUMS: usize = 12;
const PEAK_STEPS: usize = 100_000;

/// A loop of nothing but multiply-adds on registers. It returns how many it did.
struct PeakLoop;

impl SimdOp for PeakLoop {
    type Output = usize;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> usize {
        let ops = isa.f32();
        let a = ops.splat(black_box(0.75));
        let b = ops.splat(black_box(1e-3));
        let mut sums = black_box([ops.zero(); PEAK_SUMS]);
        for _ in 0..PEAK_STEPS {
            for sum in &mut sums {
                *sum = ops.mul_add(a, b, *sum);
            }
        }
        for sum in sums {
            black_box(sum);
        }
        PEAK_STEPS * PEAK_SUMS * ops.len()
    }
}

/// The rate of `work`, which returns its number of multiply-adds, in GFLOP/s.
fn rate(mut work: impl FnMut() -> Result<usize>) -> Result<f64> {
    work()?;
    let mut multiply_adds = 0;
    let start = Instant::now();
    while start.elapsed() < MIN_TIMING {
        multiply_adds += work()?;
    }
    Ok(2.0 * multiply_adds as f64 / start.elapsed().as_secs_f64() / 1e9)
}

fn peak_rate() -> Result<f64> {
    rate(|| Ok(PeakLoop.dispatch()))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Times `kernel` and the peak loop in turn, since the clock's speed drifts.
fn report<T>(name: &str, multiply_adds: usize, kernel: impl Fn() -> Result<T>) -> Result<()> {
    let mut rates = Vec::new();
    let mut shares = Vec::new();
    for _ in 0..ROUNDS {
        let kernel_rate = rate(|| {
            black_box(kernel()?);
            Ok(multiply_adds)
        })?;
        rates.push(kernel_rate);
        shares.push(kernel_rate / peak_rate()?);
    }
    println!("{name:44} {:6.1} GFLOP/s {:4.0}% of peak", median(rates), 100.0 * median(shares));
    Ok(())
}

fn random(shape: &[usize], seed: u64) -> Result<Tensor> {
    let mut stream = RandomStream::new(seed);
    let len = shape.iter().product();
    let values: Vec<f32> = (0..len).map(|_| stream.uniform(-1.0, 1.0) as f32).collect();
    Tensor::new(shape, values)
}

fn report_affine(rows: usize, n_in: usize, n_out: usize) -> Result<()> {
    let ops = Ops::cpu();
    let x = random(&[rows, n_in], 1)?;
    let w = random(&[n_out, n_in], 2)?;
    let b = random(&[n_out], 3)?;
    let dy = random(&[rows, n_out], 4)?;
    let pieces = [n_out, 1, n_in];
    let packed = Dense::new(&w.reshape(pieces)?, &b.reshape([n_out, 1])?, 0, Vec::new(), false)?;
    let all_rows = RowChoice::all(&[rows]);

    let work = rows * n_in * n_out;
    let name = format!("affine {rows} x {n_in} x {n_out}");
    report(&format!("{name}, in a plan"), work, || {
        packed.run(Source::Whole(x.as_slice()?), &all_rows, &[])
    })?;
    report(&format!("{name}, forward"), work, || ops.affine(&x, &w, &b))?;
    report(&format!("{name}, backward"), 2 * work, || ops.backprop_affine(&dy, &x, &w))
}

fn report_maxout(rows: usize, n_in: usize, n_out: usize) -> Result<()> {
    const PIECES: usize = 3;
    let ops = Ops::cpu();
    let x = random(&[rows, n_in], 1)?;
    let w = random(&[n_out, PIECES, n_in], 2)?;
    let b = Tensor::new([n_out, PIECES], vec![0.0f32; n_out * PIECES])?;
    let dy = random(&[rows, n_out], 4)?;
    let (_, winners) = ops.maxout(&x, &w, &b)?;

    let work = rows * n_in * n_out;
    let name = format!("maxout {rows} x {n_in} x {n_out}");
    report(&format!("{name}, forward"), PIECES * work, || ops.maxout(&x, &w, &b))?;
    // Only the winning pieces have gradients, so only their multiplications count.
    report(&format!("{name}, backward"), 2 * work, || ops.backprop_maxout(&dy, &winners, &x, &w))
}

fn main() -> Result<()> {
    set_num_threads(1)?;
    let peak = median((0..ROUNDS).map(|_| peak_rate()).collect::<Result<_>>()?);
    if std::env::args().nth(1).as_deref() == Some("peak") {
        println!("{peak}");
        return Ok(());
    }
    println!("Peak: {peak:.1} GFLOP/s. Sizes are rows x inputs x outputs.");
    report_affine(64, 784, 128)?;
    report_affine(128, 1024, 1024)?;
    report_affine(1000, 384, 1536)?;
    report_maxout(1000, 288, 96)?;
    report_maxout(1000, 768, 256)
}
