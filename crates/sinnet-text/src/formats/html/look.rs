//! The fonts and colours of the HTML view, and the room that text takes in it.

use sinnet_base::text::shortened;

use crate::Label;

const MAX_LABEL_CHARS: usize = 60;

pub(super) const FONT: &str = "system-ui,Helvetica,Arial,sans-serif";
/// The CSS of the label that follows an entity or a span.
pub(super) const LABEL_STYLE: &str = "font-size:.7em;font-weight:700;letter-spacing:.04em";

/// Colours of middle brightness, which show on both white and black.
const PALETTE: [&str; 10] = [
    "#3b82f6", "#f59e0b", "#10b981", "#ec4899", "#8b5cf6", "#06b6d4", "#ef4444", "#84cc16",
    "#f97316", "#64748b",
];
/// The commonest types of entity, in the order of the palette, so that no two of them look alike.
const USUAL_LABELS: [&[&str]; 8] = [
    &["ORG"],
    &["GPE"],
    &["MONEY"],
    &["PERSON", "PER"],
    &["NORP", "MISC"],
    &["DATE"],
    &["LOC"],
    &["CARDINAL"],
];

/// A label's colour, as `#rrggbb`. It is the same in every document.
pub(super) fn color_of(label: Label) -> &'static str {
    match USUAL_LABELS.iter().position(|names| names.contains(&label.as_str())) {
        Some(index) => PALETTE[index],
        None => PALETTE[(label.id() % PALETTE.len() as u64) as usize],
    }
}

/// A label, or its start if it is very long.
pub(super) fn short_label(label: &str) -> String {
    shortened(label, MAX_LABEL_CHARS, "…")
}

/// The room for a text, in pixels. The viewer chooses the font, so this errs on the wide side.
pub(super) fn text_width(text: &str, font_size: usize) -> usize {
    let percent_of_size = |character: char| match character {
        'i' | 'j' | 'l' | '.' | ',' | ':' | '\'' => 35,
        'm' | 'w' | 'M' | 'W' => 100,
        _ if character.is_uppercase() => 78,
        // Latin, Greek, Cyrillic and punctuation.
        '\0'..='\u{52f}' | '\u{1e00}'..='\u{206f}' => 64,
        _ => 120,
    };
    (text.chars().map(percent_of_size).sum::<usize>() * font_size).div_ceil(100)
}
