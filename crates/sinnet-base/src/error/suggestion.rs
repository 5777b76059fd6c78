//! Suggesting a name in place of one that was not found.

/// Comparing two names takes time in proportion to both their lengths, so long ones are cut short.
const MAX_NAME_CHARS: usize = 200;

/// More names than this would not help in a message of one line.
const MAX_LISTED_NAMES: usize = 12;

pub(super) enum Suggestion {
    /// A name that is only a few edits away.
    Similar(String),
    /// No name is similar, but there are few enough to list.
    All(Vec<String>),
    None,
}

pub(super) fn suggest(name: &str, candidates: impl IntoIterator<Item: AsRef<str>>) -> Suggestion {
    let name = shortened(name).to_lowercase();
    let candidates: Vec<String> =
        candidates.into_iter().map(|candidate| shortened(candidate.as_ref())).collect();

    let max_distance = name.chars().count().div_ceil(3);
    let nearest = candidates.iter().min_by_key(|candidate| edit_distance(&name, candidate));
    match nearest {
        Some(nearest) if edit_distance(&name, nearest) <= max_distance => {
            Suggestion::Similar(nearest.clone())
        }
        Some(_) if candidates.len() <= MAX_LISTED_NAMES => Suggestion::All(candidates),
        _ => Suggestion::None,
    }
}

pub(super) fn shortened(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARS).collect()
}

/// Letter case does not count, and nor does a missing version, as in `Linear` for `Linear.v1`.
fn edit_distance(lowercase_name: &str, candidate: &str) -> usize {
    let candidate = candidate.to_lowercase();
    let distance = strsim::damerau_levenshtein(lowercase_name, &candidate);
    match candidate.rsplit_once(".v") {
        Some((unversioned, _)) => {
            distance.min(strsim::damerau_levenshtein(lowercase_name, unversioned))
        }
        None => distance,
    }
}
