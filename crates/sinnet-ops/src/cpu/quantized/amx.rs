//! 8-bit products with Intel's matrix extensions (AMX), on Linux.
//!
//! AMX has eight registers that each hold a matrix of up to 16 × 16 words. One instruction multiplies
//! two of them as VNNI would, and adds the products to a third. So it needs no layout of its own:
//!
//! | Registers | Content | Size in words |
//! |---|---|---|
//! | 0 to 3 | The sums of two groups of rows, with the two halves of a panel | 16 rows × 16 columns |
//! | 4 and 5 | The inputs of those two groups | 16 rows × some steps |
//! | 6 and 7 | The weights of those two halves | as many steps × 16 columns |
//!
//! Rust has no stable intrinsics for these instructions, so they are written as assembly.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::{__cpuid_count, __m512i};
use std::sync::LazyLock;

use super::layout::PANEL_VECTORS;
use super::tile::{Block, Panel, Words};
use super::x86::avx512_vnni_i8;

/// The most rows of a register, and the most words in each.
const SIDE: usize = 16;
/// With fewer steps in a register, VNNI is as fast.
const MIN_REGISTER_STEPS: usize = 6;
/// The bytes from one step of a panel to the next, and from one row of [`Sums`] to the next.
const PANEL_STRIDE: usize = PANEL_VECTORS * SIDE * size_of::<i32>();

/// The operand of `ldtilecfg`, which sets the size of each register.
#[repr(C, align(64))]
struct RegisterSizes {
    palette: u8,
    reserved: [u8; 15],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

/// The sums of two groups of rows with one panel.
#[repr(C, align(64))]
struct Sums([[[[i32; SIDE]; PANEL_VECTORS]; SIDE]; 2]);

/// Whether the CPU has AMX, and Linux lets this process use it. The first call asks for that.
pub(super) fn is_available() -> bool {
    static IS_AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
        const AMX_TILE_AND_INT8: u32 = 0b11 << 24;
        const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
        const XFEATURE_XTILEDATA: libc::c_long = 18;
        if !is_x86_feature_detected!("avx512vnni")
            || __cpuid_count(7, 0).edx & AMX_TILE_AND_INT8 != AMX_TILE_AND_INT8
        {
            return false;
        }
        // SAFETY: This request takes no pointer.
        unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0 }
    });
    *IS_AVAILABLE
}

/// Computes the output of `block`, or leaves it to VNNI if it does not fill the registers.
///
/// # Safety
///
/// [`is_available`] must be true.
#[target_feature(enable = "avx512vnni")]
pub(super) unsafe fn multiply_i8(mut block: Block<'_>) {
    let row_count = block.inputs.scales.len();
    let step_count = block.panels.step_count;
    let mut candidates = (MIN_REGISTER_STEPS..=SIDE).rev();
    let register_steps = match candidates.find(|&steps| step_count.is_multiple_of(steps)) {
        Some(steps) if row_count >= SIDE => steps,
        _ => return avx512_vnni_i8(block),
    };

    // SAFETY: The CPU has AMX, and the sizes are valid ones.
    unsafe {
        asm!("ldtilecfg [{}]", in(reg) &RegisterSizes::new(register_steps), options(nostack))
    };
    let mut sums = Sums([[[[0; SIDE]; PANEL_VECTORS]; SIDE]; 2]);
    for panel in Panel::<SIDE>::all(block.panels) {
        for first_row in (0..row_count).step_by(2 * SIDE) {
            // A group that would pass the last row moves back, and computes some rows again.
            let group_starts = [first_row, first_row + SIDE].map(|row| row.min(row_count - SIDE));
            let inputs = group_starts
                .map(|row| &block.inputs.words()[row * step_count..][..SIDE * step_count]);
            // SAFETY: The registers have been sized for `register_steps`, which divides the steps.
            unsafe { add_up(&panel, inputs, register_steps, &mut sums) };
            for (start, group) in group_starts.into_iter().zip(&sums.0) {
                for (row, words) in group.iter().enumerate() {
                    let vectors = [__m512i::from_words(words[0]), __m512i::from_words(words[1])];
                    block.write_row(&panel, start + row, vectors);
                }
            }
        }
    }
    // SAFETY: The CPU has AMX. Released registers need not be saved when the thread is switched.
    unsafe { asm!("tilerelease", options(nostack)) };
}

impl RegisterSizes {
    fn new(register_steps: usize) -> Self {
        let mut sizes = Self { palette: 1, reserved: [0; 15], row_bytes: [0; 16], rows: [0; 16] };
        for register in 0..8 {
            let (rows, words) = match register {
                0..=3 => (SIDE, SIDE),
                4 | 5 => (SIDE, register_steps),
                _ => (register_steps, SIDE),
            };
            sizes.rows[register] = rows as u8;
            sizes.row_bytes[register] = (words * size_of::<i32>()) as u16;
        }
        sizes
    }
}

/// Multiplies two groups of 16 rows with `panel`.
///
/// # Safety
///
/// The registers must be sized for `register_steps`, which must divide the panel's number of steps.
/// Each of `inputs` must have that many words for each of its rows.
#[inline(always)]
unsafe fn add_up(
    panel: &Panel<'_, SIDE>,
    inputs: [&[i32]; 2],
    register_steps: usize,
    sums: &mut Sums,
) {
    let step_count = panel.steps.len();
    // SAFETY: Each load and store covers rows of `panel`, `inputs` or `sums` that the caller vouches for.
    unsafe {
        // With a stride of 0, every row starts from the same sums.
        asm!(
            "tileloadd tmm0, [{first_sums} + {stride}]",
            "tileloadd tmm1, [{first_sums} + {stride} + 64]",
            "tileloadd tmm2, [{first_sums} + {stride}]",
            "tileloadd tmm3, [{first_sums} + {stride} + 64]",
            first_sums = in(reg) panel.first_sums,
            stride = in(reg) 0usize,
            options(nostack),
        );
        for step in (0..step_count).step_by(register_steps) {
            asm!(
                "tileloadd tmm4, [{upper} + {input_stride}]",
                "tileloadd tmm6, [{weights} + {panel_stride}]",
                "tdpbusd tmm0, tmm4, tmm6",
                "tileloadd tmm7, [{weights} + {panel_stride} + 64]",
                "tdpbusd tmm1, tmm4, tmm7",
                "tileloadd tmm5, [{lower} + {input_stride}]",
                "tdpbusd tmm2, tmm5, tmm6",
                "tdpbusd tmm3, tmm5, tmm7",
                upper = in(reg) inputs[0][step..].as_ptr(),
                lower = in(reg) inputs[1][step..].as_ptr(),
                weights = in(reg) panel.steps[step..].as_ptr(),
                input_stride = in(reg) step_count * size_of::<i32>(),
                panel_stride = in(reg) PANEL_STRIDE,
                options(nostack),
            );
        }
        let [upper, lower] = &mut sums.0;
        asm!(
            "tilestored [{upper} + {stride}], tmm0",
            "tilestored [{upper} + {stride} + 64], tmm1",
            "tilestored [{lower} + {stride}], tmm2",
            "tilestored [{lower} + {stride} + 64], tmm3",
            upper = in(reg) upper,
            lower = in(reg) lower,
            stride = in(reg) PANEL_STRIDE,
            options(nostack),
        );
    }
}
