//! Morphological features, written as in Universal Dependencies: `Case=Acc,Dat|Number=Sing`.

use std::collections::BTreeMap;

use sinnet_base::{Error, Result};

use crate::Label;

/// The label of a token that is known to have no features. One that nobody has analysed has
/// [`Label::NONE`].
pub const NO_FEATURES: &str = "_";

/// The label for these features, with their values and fields sorted.
///
/// ```
/// let label = sinnet_text::morphology::normalize("Number=Sing|Case=Dat,Acc")?;
/// assert_eq!(label.as_str(), "Case=Acc,Dat|Number=Sing");
/// # Ok::<(), sinnet_base::Error>(())
/// ```
pub fn normalize(features: &str) -> Result<Label> {
    let has_features = !features.is_empty() && features != NO_FEATURES;
    if has_features && features.split('|').any(|pair| pair.matches('=').count() != 1) {
        return Err(Error::mismatch(
            "features such as Case=Nom|Number=Sing",
            format!("{features:?}"),
        ));
    }
    Ok(join(fields(features)))
}

/// The features of both labels. Where both have a field, `second` gives its values.
pub fn merge(first: Label, second: Label) -> Label {
    join(fields(first.as_str()).chain(fields(second.as_str())))
}

/// Each field with its values, such as `("Case", "Acc,Dat")`.
pub fn fields(features: &str) -> impl Iterator<Item = (&str, &str)> {
    features.split('|').filter_map(|pair| pair.split_once('='))
}

/// Each field with one of its values, such as `Case=Acc` and `Case=Dat`.
pub fn single_features(features: &str) -> impl Iterator<Item = String> {
    fields(features)
        .flat_map(|(field, values)| values.split(',').map(move |value| format!("{field}={value}")))
}

fn join<'a>(fields: impl Iterator<Item = (&'a str, &'a str)>) -> Label {
    // Of two equal fields, the later one stays.
    let distinct: BTreeMap<&str, &str> = fields.collect();
    let mut pairs = Vec::new();
    for (field, values) in distinct {
        let mut values: Vec<&str> = values.split(',').collect();
        values.sort_unstable();
        pairs.push(format!("{field}={}", values.join(",")));
    }
    if pairs.is_empty() {
        return Label::new(NO_FEATURES);
    }
    // Whole pairs are compared, so `Number[psor]=Sing` follows `Number=Sing`.
    pairs.sort_unstable();
    Label::new(&pairs.join("|"))
}
