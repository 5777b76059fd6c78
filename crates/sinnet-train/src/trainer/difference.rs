//! Comparing the settings of two runs.

use sinnet::config::Json;

/// The path of a setting, and its two values.
pub(super) struct Difference<'a>(pub(super) String, pub(super) &'a Json, pub(super) &'a Json);

/// The first setting of `a` that `b` does not share. Those that only `b` has are not compared, so
/// that a later Sinnet can add some.
pub(super) fn difference<'a>(a: &'a Json, b: &'a Json) -> Option<Difference<'a>> {
    under("", a, b)
}

fn under<'a>(path: &str, a: &'a Json, b: &'a Json) -> Option<Difference<'a>> {
    match (a, b) {
        (Json::Object(ours), Json::Object(theirs))
            if !path.ends_with('*') || ours.keys().eq(theirs.keys()) =>
        {
            ours.iter().find_map(|(key, value)| {
                under(format!("{path}.{key}").trim_start_matches('.'), value, &b[key])
            })
        }
        (Json::Object(_), _) | (_, Json::Object(_)) => Some(Difference(path.into(), a, b)),
        _ if a == b || (a.is_f64() != b.is_f64() && a.as_f64() == b.as_f64()) => None,
        _ => Some(Difference(path.into(), a, b)),
    }
}
