//! Comparing the settings of two runs.

use sinnet::config::Json;

/// A setting that has two different values.
pub(super) struct Difference<'a> {
    pub(super) path: String,
    pub(super) left: &'a Json,
    pub(super) right: &'a Json,
}

impl Difference<'_> {
    /// Whether either value is a whole section, which is too long to show in a message.
    pub(super) fn is_section(&self) -> bool {
        self.left.is_object() || self.right.is_object()
    }

    fn swapped(self) -> Self {
        Self { path: self.path, left: self.right, right: self.left }
    }
}

/// The first setting of `left` that `right` does not share. Those that only `right` has are not
/// compared, so that a later Sinnet can add some.
pub(super) fn first_difference<'a>(left: &'a Json, right: &'a Json) -> Option<Difference<'a>> {
    first_difference_at("", left, right)
}

/// The first setting that the two do not share, even if only one has it.
pub(super) fn first_difference_either_way<'a>(
    left: &'a Json,
    right: &'a Json,
) -> Option<Difference<'a>> {
    first_difference(left, right).or_else(|| first_difference(right, left).map(Difference::swapped))
}

fn first_difference_at<'a>(path: &str, left: &'a Json, right: &'a Json) -> Option<Difference<'a>> {
    let whole = || Some(Difference { path: path.into(), left, right });
    let (Json::Object(left_keys), Json::Object(right_keys)) = (left, right) else {
        return if are_equal_values(left, right) { None } else { whole() };
    };
    // The subsections of `*` are positional arguments, so their number and order matter.
    if path.ends_with('*') && !left_keys.keys().eq(right_keys.keys()) {
        return whole();
    }
    left_keys.iter().find_map(|(key, value)| {
        let key_path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        first_difference_at(&key_path, value, &right[key])
    })
}

/// Equality by which `1` and `1.0` are the same.
fn are_equal_values(left: &Json, right: &Json) -> bool {
    if left.is_f64() != right.is_f64() { left.as_f64() == right.as_f64() } else { left == right }
}
