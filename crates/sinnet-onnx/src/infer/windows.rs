//! The output shapes of convolutions and pools, whose inputs are `(batch, channels, spatial axes...)`.

use super::call::Call;
use super::size::Size;
use crate::graph::Node;

/// The batch and the channels come before the spatial axes.
const FIRST_SPATIAL_AXIS: usize = 2;

pub(super) fn convolution(call: Call) -> Option<Vec<Size>> {
    let [output_channels, _input_channels, kernel @ ..] = call.shape(1)? else { return None };
    output_shape(call, output_channels, kernel)
}

pub(super) fn pool(call: Call) -> Option<Vec<Size>> {
    let channels = call.shape(0)?.get(1)?;
    let kernel: Vec<Size> = call.node.ints("kernel_shape")?.iter().map(|&n| n.into()).collect();
    output_shape(call, channels, &kernel)
}

pub(super) fn global_pool(call: Call) -> Option<Vec<Size>> {
    let mut shape = call.shape(0)?.to_vec();
    for size in shape.iter_mut().skip(FIRST_SPATIAL_AXIS) {
        *size = 1.into();
    }
    Some(shape)
}

fn output_shape(call: Call, channels: &Size, kernel: &[Size]) -> Option<Vec<Size>> {
    let [batch, _channels, image @ ..] = call.shape(0)? else { return None };
    if image.len() != kernel.len() {
        return None;
    }
    let mut shape = vec![batch.clone(), channels.clone()];
    for axis in 0..image.len() {
        let count = window_count(call.node, image, kernel, axis);
        shape.push(match count.map(i64::try_from) {
            Some(Ok(count)) => count.into(),
            _ => call.unknown_size(FIRST_SPATIAL_AXIS + axis),
        });
    }
    Some(shape)
}

/// How many windows fit along one spatial axis, if that is known and runtimes agree on it.
fn window_count(node: &Node, image: &[Size], kernel: &[Size], axis: usize) -> Option<i128> {
    let size = i128::from(image[axis].fixed()?);
    let stride = attribute_item(node, "strides", axis, 1)?;
    let dilation = attribute_item(node, "dilations", axis, 1)?;
    let rounds_up = node.flag("ceil_mode");
    let (pad_before, pad_after) = match node.text("auto_pad").unwrap_or(b"NOTSET") {
        b"NOTSET" => (
            attribute_item(node, "pads", axis, 0)?,
            attribute_item(node, "pads", axis + image.len(), 0)?,
        ),
        b"VALID" if !rounds_up => (0, 0),
        b"SAME_UPPER" | b"SAME_LOWER" if dilation == 1 => {
            return Some((size + stride - 1) / stride);
        }
        _ => return None,
    };
    let window_size = (i128::from(kernel[axis].fixed()?) - 1) * dilation + 1;
    let room_to_slide = size + pad_before + pad_after - window_size;
    if room_to_slide < 0 {
        return None;
    }
    let steps =
        if rounds_up { (room_to_slide + stride - 1) / stride } else { room_to_slide / stride };
    // Opsets and runtimes differ on a last window that starts in the padding after the image.
    if steps * stride >= size + pad_before {
        return None;
    }
    Some(steps + 1)
}

/// One item of a list attribute such as `strides`. Its default is also its smallest valid value.
fn attribute_item(node: &Node, name: &str, index: usize, default: i64) -> Option<i128> {
    let value = match node.ints(name) {
        Some(values) => *values.get(index)?,
        None => default,
    };
    if value >= default { Some(value.into()) } else { None }
}
