//! The last layer of a classifier, which decides what gradient it takes and how it is calibrated.

use sinnet::{Error, Node, Result};

use super::calibration::Calibration;

pub(in crate::builtin) enum Head {
    /// `Softmax`, with the temperature that its config gave it.
    Softmax(Node, f64),
    /// `sinnet.Probabilities`.
    Probabilities(Node),
    /// `softmax_activation`, which alone takes the gradient of the probabilities.
    SoftmaxActivation,
    /// Anything else, such as a wrapped model. It gets the gradient at the logits, as in Thinc.
    Other,
}

impl Head {
    pub(in crate::builtin) fn of(model: &Node) -> Self {
        let layer = last_layer(model);
        let gives_probabilities = layer.get_attr("softmax_normalize").unwrap_or(false);
        match (layer.name().as_str(), layer.get_attr("softmax_temperature")) {
            ("softmax", Ok(temperature)) if gives_probabilities => {
                Self::Softmax(layer, temperature)
            }
            ("probabilities", _) => Self::Probabilities(layer),
            ("softmax_activation", _) => Self::SoftmaxActivation,
            _ => Self::Other,
        }
    }

    /// Whether any number of labels may apply to a row.
    pub(in crate::builtin) fn is_multi_label(&self) -> bool {
        let Self::Probabilities(layer) = self else { return false };
        layer.get_attr("exclusive").is_ok_and(|exclusive: bool| !exclusive)
    }

    pub(in crate::builtin) fn make_multi_label(&self) -> Result<()> {
        let Self::Probabilities(layer) = self else {
            return Err(Error::invalid(
                "some examples have several labels or none, so the model must end in `sinnet.Probabilities.v1`",
            ));
        };
        layer.set_attr("exclusive", false);
        Ok(())
    }

    pub(super) fn can_be_calibrated(&self) -> bool {
        matches!(self, Self::Softmax(..) | Self::Probabilities(_))
    }

    pub(in crate::builtin) fn set_calibration(&self, calibration: Calibration) {
        match self {
            Self::Softmax(layer, configured) => {
                layer.set_attr("softmax_temperature", configured * calibration.temperature);
            }
            Self::Probabilities(layer) => {
                layer.set_attr("temperature", calibration.temperature);
                layer.set_attr("shift", calibration.shift);
            }
            Self::SoftmaxActivation | Self::Other => {}
        }
    }
}

/// Follows chains to their end, and adapters such as `with_array` to the layer that they hold.
fn last_layer(model: &Node) -> Node {
    let mut layer = model.clone();
    loop {
        let name = layer.name();
        let mut children = layer.children();
        let child_names: Vec<String> = children.iter().map(Node::name).collect();
        let is_chain = name == child_names.join(">>");
        let is_adapter = name.starts_with("with_") && children.len() == 1;
        match children.pop() {
            Some(last) if is_chain || is_adapter => layer = last,
            _ => return layer,
        }
    }
}
