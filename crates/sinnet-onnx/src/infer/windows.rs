//! The shapes that convolutions and pools make.

use super::{Call, Size};

pub(super) fn convolution(call: Call) -> Option<Vec<Size>> {
    let (filters, kernel) = call.shape(1)?.split_at_checked(2)?;
    slide(call, filters[0].clone(), &kernel.iter().map(Size::fixed).collect::<Vec<_>>())
}

pub(super) fn pool(call: Call) -> Option<Vec<Size>> {
    let kernel: Vec<_> = call.node.ints("kernel_shape")?.iter().copied().map(Some).collect();
    slide(call, call.shape(0)?.get(1)?.clone(), &kernel)
}

fn slide(call: Call, channels: Size, kernel: &[Option<i64>]) -> Option<Vec<Size>> {
    let (front, space) =
        call.shape(0)?.split_at_checked(2).filter(|(_, space)| space.len() == kernel.len())?;
    let setting = |name, at: usize, default| {
        let value = call.node.ints(name).map_or(Some(default), |values| values.get(at).copied());
        value.filter(|&value| value >= default).map(i128::from)
    };
    let windows = |axis: usize| {
        let (size, stride) = (i128::from(space[axis].fixed()?), setting("strides", axis, 1)?);
        let dilation = setting("dilations", axis, 1)?;
        let (before, after) = match call.node.text("auto_pad").unwrap_or(b"NOTSET") {
            b"NOTSET" => (setting("pads", axis, 0)?, setting("pads", axis + space.len(), 0)?),
            b"VALID" if !call.node.flag("ceil_mode") => (0, 0),
            b"SAME_UPPER" | b"SAME_LOWER" if dilation == 1 => {
                return Some((size + stride - 1) / stride);
            }
            _ => return None,
        };
        let room = Some(size + before + after - (i128::from(kernel[axis]?) - 1) * dilation - 1)
            .filter(|&room| room >= 0)?;
        let steps =
            if call.node.flag("ceil_mode") { (room + stride - 1) / stride } else { room / stride };
        // Opsets and runtimes differ on a last window that starts in the padding.
        (steps * stride < size + before).then_some(steps + 1)
    };
    let sizes = (0..space.len()).map(|axis| {
        match windows(axis).and_then(|count| i64::try_from(count).ok()) {
            Some(count) => count.into(),
            None => call.fresh(axis + 2),
        }
    });
    Some([front[0].clone(), channels].into_iter().chain(sizes).collect())
}
