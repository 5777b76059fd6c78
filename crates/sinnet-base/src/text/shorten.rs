//! Showing the start of a text that may be long.

/// `text`, or its first `max_chars` characters and `ellipsis`.
pub fn shortened(text: &str, max_chars: usize, ellipsis: &str) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}{ellipsis}", &text[..end]),
        None => text.to_owned(),
    }
}
