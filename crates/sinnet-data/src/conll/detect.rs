//! Telling CoNLL from CoNLL-U and from plain text.

use sinnet_base::Result;
use sinnet_base::text::{Line, Lines};

use super::syntax::{Layout, is_word};
use crate::conllu;

/// Whether the input is CoNLL, rather than CoNLL-U or plain text. No line is consumed.
///
/// Input that `has_tags` cannot be plain text, so spaces may stand between its columns. Any other
/// must have tabs, or a name that ends in `.conll`, `.iob` or `.bio`.
pub fn is_conll(lines: &mut Lines<'_>, has_tags: bool) -> Result<bool> {
    let is_named_conll = lines.has_extension(&[".conll", ".iob", ".bio"]);
    let position = lines.position();
    let Some(first) = lines.first_where(is_word)? else { return Ok(is_named_conll) };
    let first_index = first.number - position - 1;
    let layout = Layout::of(first);
    // A word such as `New York` may have a space, where a tab sets it apart from its tag.
    let cells = layout.cells(first);
    let has_single_words = cells.into_iter().skip(1).all(is_single_word);

    let has_columns = if has_tags { layout.width > 1 } else { layout.has_tabs && has_single_words };
    if !(is_named_conll || has_columns) || conllu::is_meant_as_conllu(lines)? {
        return Ok(false);
    }
    if is_named_conll || (layout.has_tabs && layout.width == 2) {
        return Ok(true);
    }
    // A sentence has several columns too, but the next seldom has as many.
    let second = lines.peek_arrived(first_index + 1)?;
    Ok(second.is_none_or(|line: &Line| !is_word(line) || layout.check(line).is_ok()))
}

fn is_single_word(cell: &str) -> bool {
    !cell.is_empty() && !cell.contains(' ')
}
