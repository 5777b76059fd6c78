//! A layer whose output can be widened after training, as when a classifier gets a new class.

use std::fmt;
use std::sync::Arc;

use crate::config::checked::{Entries, required};
use crate::config::{Argument, FromArgument, Registry, Signature};
use crate::layers::children::{with_dims_of, wrap_child};
use crate::{AnyModel, Attr, CustomAttr, Data, Error, Model, Node, Result, Value};

/// From a layer and a new output width to the resized layer.
type Resize = dyn Fn(&Node, usize) -> Result<Node> + Send + Sync;

/// A function from a layer and a new output width to the layer that replaces it.
#[derive(Clone)]
pub struct Resizer(Arc<Resize>);

impl Resizer {
    /// Wraps a function of your own.
    pub fn new(resize: impl Fn(&Node, usize) -> Result<Node> + Send + Sync + 'static) -> Self {
        Self(Arc::new(resize))
    }

    /// Widens a layer whose params grow along their first axis, and keeps its weights. New values
    /// are zero, or what `fill` gives for that param's name.
    pub fn linear_weighted(fill: impl IntoIterator<Item = (impl Into<String>, f64)>) -> Self {
        let fill: Vec<(String, f64)> =
            fill.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self::new(move |layer, n_out| widen(layer, n_out, &fill))
    }

    /// The layer that replaces `layer` at the output width `n_out`.
    pub fn resize(&self, layer: &Node, n_out: usize) -> Result<Node> {
        (self.0)(layer, n_out)
    }
}

impl fmt::Debug for Resizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Resizer")
    }
}

impl CustomAttr for Resizer {
    fn to_bytes(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn load(&self, _: &[u8]) -> Result<Attr> {
        Err(Error::invalid("a function cannot be loaded"))
    }
}

/// `layer`, in a wrapper that lets [`resize_model`] change its output width.
///
/// As in Thinc, whose files show it, the wrapper's dims stay as they were when it was built. The
/// present width is its child's `nO`.
///
/// ```
/// use sinnet::Tensor;
/// use sinnet::layers::{Resizer, linear, resizable, resize_model};
///
/// let model = resizable(linear(2), Resizer::linear_weighted([("b", -5.0)]));
/// let x = Tensor::new([1, 1], vec![0.0f32])?;
/// model.initialize(&x, None)?;
/// resize_model(&model, 3)?;
/// assert_eq!(model.predict(&x)?.as_slice::<f32>()?, [0.0, 0.0, -5.0]);
/// # Ok::<(), sinnet::Error>(())
/// ```
pub fn resizable<In: Data, Out: Data>(layer: Model<In, Out>, resizer: Resizer) -> Model<In, Out> {
    let model = wrap_child("resizable", &layer, |node, x, mode| node.child(0)?.call(x, mode));
    with_dims_of(model, &layer)
        .with_init(|node, x, y| node.child(0)?.initialize(x, y))
        .with_lowering(|lowering, node, x| lowering.layer(&node.child(0)?, x))
        .with_attr("resize_layer", Attr::custom(resizer))
        .without_gradient_check()
        .typed()
}

/// Gives the layer inside a [`resizable`] another output width.
pub fn resize_model(model: &Node, n_out: usize) -> Result<()> {
    let attr: Attr = model.get_attr("resize_layer")?;
    let resizer: &Resizer = attr.downcast_ref().ok_or_else(|| attr.is_not("a Resizer"))?;
    let old = model.child(0)?;
    let new = resizer.resize(&old, n_out).map_err(|error| model.locate(&old, error))?;
    model.set_children(vec![new])
}

fn widen(layer: &Node, n_out: usize, fill: &[(String, f64)]) -> Result<Node> {
    if !layer.children().is_empty() || !layer.shims().is_empty() {
        return Err(Error::invalid(
            "only a layer that holds all its weights itself can be widened",
        ));
    }
    if let Some((name, _)) = fill.iter().find(|(name, _)| !layer.param_names().contains(name)) {
        return Err(Error::unknown("param", name, layer.param_names()));
    }
    // This succeeds if there are no weights yet, or if nothing changes.
    if layer.force_dim("nO", n_out).is_ok() {
        return Ok(layer.clone());
    }
    let old = layer.get_dim("nO")?;
    if n_out < old {
        return Err(Error::mismatch(
            format!("a width of {old} or more, so that no weights are lost"),
            n_out,
        ));
    }
    // A new layer, so that no optimizer remembers the old shapes under its id.
    let wider: AnyModel = layer.copy()?.typed();
    let wider = wider.with_dim("nO", n_out);
    let ops = layer.ops();
    for name in layer.param_names() {
        let old_rows = layer.get_param(&name)?;
        let mut added_shape = wider.read().declared_shape(&name).unwrap_or_default();
        let Some(row_count) = added_shape.first_mut() else {
            return Err(Error::invalid(format!("param {name:?} has no declared shape")));
        };
        *row_count = row_count.saturating_sub(old_rows.rows());
        let filler = fill.iter().find(|(param, _)| *param == name).map_or(0.0, |&(_, value)| value);
        let added_rows = ops.full(added_shape, old_rows.dtype(), filler)?;
        wider.set_param(&name, ops.concat_rows(&[&old_rows, &added_rows])?)?;
    }
    Ok(wider.into())
}

pub(super) fn register(registry: &mut Registry) {
    registry.register_layer("resizable.v1", required(&["layer", "resize_layer"]), |args| {
        Ok(resizable::<Value, Value>(args.get("layer")?, args.get("resize_layer")?))
    });
    // Thinc has this function too, but gives a config no way to name it.
    let signature = Signature::new().nullable(&["fill_defaults"]);
    registry.register("misc", "sinnet.resize_linear_weighted.v1", signature, |args| {
        let fill: Option<Entries<f64>> = args.get("fill_defaults")?;
        Ok(Resizer::linear_weighted(fill.map_or(Vec::new(), |Entries(fill)| fill)))
    });
}

impl FromArgument for Resizer {
    fn from_argument(argument: &Argument) -> Result<Self> {
        argument.object("a function that resizes a layer")
    }
}
