//! Formatting that the outline and the summaries share.

/// Longer text in one cell is cut short.
const MAX_CELL_CHARS: usize = 80;

/// `text`, or its start followed by `ellipsis` if it is too long for a cell.
pub(crate) fn shortened(text: &str, ellipsis: &str) -> String {
    sinnet_base::text::shortened(text, MAX_CELL_CHARS, ellipsis)
}

/// A number as in `1,500,768`.
pub(crate) fn with_thousands_commas(number: usize) -> String {
    if number < 1000 {
        return number.to_string();
    }
    format!("{},{:03}", with_thousands_commas(number / 1000), number % 1000)
}
