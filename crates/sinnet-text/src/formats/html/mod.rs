//! A document as HTML: its entities highlighted in the text, and the tree of each sentence.
//!
//! The HTML has no script and loads nothing. Every style is an attribute of its own element, so none
//! can reach a notebook's other cells. Text takes the colour of its surroundings and highlights are
//! translucent, so both light and dark pages can show it. Time and size are linear in the document.
//!
//! ```
//! use sinnet_text::formats::html;
//! use sinnet_text::{Doc, Vocab};
//!
//! let doc = Doc::from_words(Vocab::blank("en")?, [("1", true), ("<", true), ("2", false)])?;
//! let page = html::page_start("Sums") + &html::page_entry(&doc, "line 1") + html::PAGE_END;
//! assert!(page.contains("1 &lt; 2"));
//! # Ok::<(), sinnet_base::Error>(())
//! ```

/// Appends formatted text to a `String`, which cannot fail.
macro_rules! append {
    ($string:expr, $($format:tt)*) => {{
        use std::fmt::Write;
        let _ = write!($string, $($format)*);
    }};
}

mod layout;
mod look;
mod mistakes;
mod scores;
#[cfg(test)]
mod tests;
mod tree;

use look::{FONT, LABEL_STYLE, color_of};
pub use mistakes::{MISTAKES_SIGNATURE, MistakesPage};
use sinnet_base::text::escape;
use tree::Tree;

use crate::{Attribute, Doc, Span};

/// How many tokens [`preview`] shows.
const PREVIEW_TOKENS: usize = 1000;

/// How every page of documents starts, by which a program can recognize one.
pub const PAGE_SIGNATURE: &str = "<!DOCTYPE html>\n<meta name=\"generator\" content=\"Sinnet\">\n";
/// What follows the last entry of a page.
pub const PAGE_END: &str = "</main>\n";

/// The whole document, as one element to put in a page.
pub fn fragment(doc: &Doc) -> String {
    fragment_up_to(doc, usize::MAX)
}

/// A [`fragment`] for a notebook: at most 1,000 tokens, and a line that says what is left out.
pub fn preview(doc: &Doc) -> String {
    fragment_up_to(doc, PREVIEW_TOKENS)
}

/// A [`fragment`] of the first `max_tokens` tokens, and a line that says what is left out.
pub fn fragment_up_to(doc: &Doc, max_tokens: usize) -> String {
    let shown = doc.span(0..doc.len().min(max_tokens));
    // Without these classes, a notebook takes what stands between two dollar signs for a formula.
    let mut html =
        format!("<div class=\"tex2jax_ignore mathjax_ignore\" style=\"font:15px/1.5 {FONT}\">\n");
    append_text(&mut html, shown);
    scores::append_categories(&mut html, doc);
    scores::append_span_groups(&mut html, shown);
    for tree in trees(shown) {
        append!(html, "<div style=\"overflow-x:auto;margin:.5em 0\">{}</div>\n", tree.to_svg(0));
    }
    if shown.len() < doc.len() {
        let count = shown.len();
        let total = doc.len();
        append!(
            html,
            "<p style=\"opacity:.7\">Only the first {count} of {total} tokens are shown.</p>\n"
        );
    }
    html + "</div>\n"
}

/// The start of a page. Each [`page_entry`] follows it, and then [`PAGE_END`].
pub fn page_start(title: &str) -> String {
    start_with_style(PAGE_SIGNATURE, title, "")
}

fn start_with_style(signature: &str, title: &str, more_style: &str) -> String {
    let title = escape(title);
    format!(
        "{signature}<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n\
         :root{{color-scheme:light dark}}\n\
         main{{font:15px/1.5 {FONT};max-width:72em;margin:2em auto;padding:0 1em}}\n\
         h1{{font-size:1.3em}}\n\
         h2{{font-size:.8em;font-weight:400;opacity:.7;margin:0;overflow-wrap:anywhere}}\n\
         section{{border-top:1px solid #8884;padding:1em 0;\
         content-visibility:auto;contain-intrinsic-size:auto 16em}}\n\
         {more_style}</style>\n<main>\n<h1>{title}</h1>\n"
    )
}

/// One document of a page, under a caption that says where it is from.
pub fn page_entry(doc: &Doc, caption: &str) -> String {
    format!("<section>\n<h2>{}</h2>\n{}</section>\n", escape(caption), fragment(doc))
}

/// The words, entities and trees of all sentences, as an SVG file with a white background.
pub fn picture(doc: &Doc) -> String {
    let mut body = String::new();
    let mut width = 1;
    let mut height = 1;
    for sentence in sentences(doc.as_span()) {
        let tree = Tree::new(sentence.span, &sentence.entities);
        body += &tree.to_svg(height);
        width = width.max(tree.width());
        height += tree.height();
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" color=\"#1f2937\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"10\" fill=\"#fff\"/>\n{body}\n</svg>\n"
    )
}

/// The text as a paragraph, with its entities marked.
fn append_text(html: &mut String, shown: Span<'_>) {
    let text = shown.doc().text();
    let is_whole = shown.len() == shown.doc().len();
    let end = if is_whole { text.len() } else { shown.bytes().end };
    *html += "<p dir=\"auto\" style=\"margin:.4em 0;line-height:2.1;white-space:pre-wrap;\
              overflow-wrap:anywhere\">";
    let mut position = 0;
    for entity in entities(shown) {
        let color = color_of(entity.label());
        append!(
            html,
            "{}<mark style=\"color:inherit;background:{color}33;border-bottom:2px solid {color};\
             border-radius:4px 4px 0 0;padding:.2em .35em\">{}\
             <span style=\"{LABEL_STYLE};margin-inline-start:.6em;user-select:none\">{}</span></mark>",
            escape(&text[position..entity.bytes().start]),
            escape(entity.text()),
            escape(entity.label().as_str())
        );
        position = entity.bytes().end;
    }
    let ellipsis = if is_whole { "" } else { " …" };
    append!(html, "{}{ellipsis}</p>\n", escape(&text[position..end]));
}

/// The entities, as far as they are within `shown`, which is the start of its document.
fn entities(shown: Span<'_>) -> Vec<Span<'_>> {
    let doc = shown.doc();
    let mut entities = Vec::new();
    for entity in doc.ents().into_iter().take_while(|entity| entity.start() < shown.end()) {
        let mut range = entity.to_range();
        range.tokens.end = range.tokens.end.min(shown.end());
        entities.push(doc.span_of(&range));
    }
    entities
}

/// A drawing of each sentence, if there is more to draw than the text already shows.
fn trees(shown: Span<'_>) -> Vec<Tree> {
    let drawn = [Attribute::Dep, Attribute::Pos, Attribute::Tag];
    if !drawn.into_iter().any(|attribute| shown.doc().has_annotation(attribute)) {
        return Vec::new();
    }
    sentences(shown).iter().map(|sentence| Tree::new(sentence.span, &sentence.entities)).collect()
}

struct Sentence<'a> {
    span: Span<'a>,
    /// Those that lie in it, wholly or partly.
    entities: Vec<Span<'a>>,
}

/// The sentences, as far as they are within `shown`. A text that has not been split is one sentence.
fn sentences(shown: Span<'_>) -> Vec<Sentence<'_>> {
    let doc = shown.doc();
    let all_entities = entities(shown);
    let mut sentences = Vec::new();
    for whole in doc.sents().unwrap_or_else(|_| vec![doc.as_span()]) {
        if whole.start() >= shown.end() {
            break;
        }
        let span = doc.span(whole.start()..whole.end().min(shown.end()));
        let first = all_entities.partition_point(|entity| entity.end() <= span.start());
        let end = all_entities.partition_point(|entity| entity.start() < span.end());
        sentences.push(Sentence { span, entities: all_entities[first..end].to_vec() });
    }
    sentences
}
