//! The source of the kernels, which NVRTC compiles at run time for the GPU at hand.

use sinnet_ops::DType;

/// Threads in a warp.
pub(crate) const WARP: usize = 32;
/// Threads in a block, unless a kernel says otherwise.
pub(crate) const BLOCK: usize = 256;

/// All kernels as one CUDA C++ file, with `T` standing for `dtype`. It includes no header.
pub fn source(dtype: DType) -> String {
    let float = if dtype == DType::F64 { "double" } else { "float" };
    // A file may use what those before it define.
    let files = [
        include_str!("common.cu"),
        include_str!("layout.cu"),
        include_str!("elementwise.cu"),
        include_str!("activations.cu"),
        include_str!("rows.cu"),
        include_str!("attention.cu"),
        include_str!("pooling.cu"),
        include_str!("lstm.cu"),
        include_str!("embed.cu"),
        include_str!("sums.cu"),
    ];
    format!(
        "typedef {float} T;\nconst unsigned WARP = {WARP}, BLOCK = {BLOCK};\n{}",
        files.join("\n")
    )
}

/// The name of each kernel in `source`.
pub fn names(source: &str) -> impl Iterator<Item = &str> {
    source.lines().filter_map(|line| {
        let declaration = line.strip_prefix("KERNEL ")?;
        let (name, _parameters) = declaration.split_once('(')?;
        Some(name)
    })
}
