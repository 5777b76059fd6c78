//! Watching a layer run. These change the layer itself, and add none to the tree or its file.

use std::sync::Arc;

use crate::{AnyModel, Backprop, Data, Mode, Model, Node, Result, Value};

/// What a layer is about to do.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Stage<'a> {
    /// Initialize, from these samples of its input and output.
    Init(Option<&'a Value>, Option<&'a Value>),
    /// Run on this input.
    Forward(&'a Value, Mode),
    /// Run backwards from this gradient.
    Backprop(&'a Value),
}

/// Calls `hook` before each stage of `layer`. An error from it stops the layer, and anything else
/// that it returns is dropped when the stage ends.
///
/// ```
/// use sinnet::layers::{Stage, relu, with_debug};
///
/// let model = with_debug(relu(8), |node, stage| {
///     if let Stage::Forward(x, _) = stage {
///         println!("{} gets {:?}", node.name(), x.rows()?.shape());
///     }
///     Ok(())
/// });
/// ```
pub fn with_debug<In: Data, Out: Data, Guard>(
    layer: Model<In, Out>,
    hook: impl Fn(&Node, Stage<'_>) -> Result<Guard> + Send + Sync + 'static,
) -> Model<In, Out> {
    let forward = layer.read().forward.clone();
    let init = layer.read().init.clone();
    let lowering = layer.read().lowering.clone();
    let hook = Arc::new(hook);
    let init_hook = hook.clone();

    let watched_forward = move |node: &Node, x: Value, mode: Mode| {
        let _guard = hook(node, Stage::Forward(&x, mode))?;
        let (y, backprop) = forward(node, x, mode)?;
        let node = node.clone();
        let hook = hook.clone();
        let watched_backprop = move |dy| {
            let _guard = hook(&node, Stage::Backprop(&dy))?;
            backprop.call(dy)
        };
        Ok((y, Backprop::new(watched_backprop)))
    };
    let watched_init = move |node: &Node, x: Option<&Value>, y: Option<&Value>| {
        let _guard = init_hook(node, Stage::Init(x, y))?;
        init(node, x, y)
    };
    let erased: AnyModel = layer.typed();
    erased.replace_callbacks(watched_forward, watched_init);

    // It computes what it did before, so it can still be exported. But the hook must see each call.
    let mut state = erased.write();
    state.lowering = lowering;
    state.has_hook = true;
    layer
}

/// Marks each stage of `layer` for a profiler. `begin` gets a label such as `relu forward`, and
/// returns something that ends the interval when it is dropped. `name` replaces the layer's.
pub fn with_signpost_interval<In: Data, Out: Data, Guard>(
    layer: Model<In, Out>,
    begin: impl Fn(&str) -> Guard + Send + Sync + 'static,
    name: Option<&str>,
) -> Model<In, Out> {
    let name = name.map_or_else(|| layer.name(), str::to_owned);
    with_debug(layer, move |_, stage| {
        let stage = match stage {
            Stage::Init(..) => "init",
            Stage::Forward(..) => "forward",
            Stage::Backprop(_) => "backprop",
        };
        Ok(begin(&format!("{name} {stage}")))
    })
}

/// Marks each stage of `layer` for NVIDIA's profilers. Without the feature `cuda` or the NVTX
/// library, it marks nothing.
pub fn with_nvtx_range<In: Data, Out: Data>(
    layer: Model<In, Out>,
    name: Option<&str>,
) -> Model<In, Out> {
    #[cfg(feature = "cuda")]
    let begin = sinnet_cuda::Range::begin;
    #[cfg(not(feature = "cuda"))]
    let begin = |_: &str| ();
    with_signpost_interval(layer, begin, name)
}
