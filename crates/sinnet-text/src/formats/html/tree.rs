//! One sentence as SVG: arcs above its words, parts of speech below, and a box around each entity.

use std::ops::Range;

use super::layout::{Arc, LABEL_SIZE, MARGIN, WORD_SIZE, Word, place_words, stack_arcs};
use sinnet_base::text::escape;

use super::look::{FONT, color_of, short_label};
use crate::{Label, Span};

// Sizes, in pixels.
const LEVEL_HEIGHT: usize = 24;
const CORNER_RADIUS: isize = 8;
/// Arcs leave a word this far beside its middle, where the arrow from its own head arrives.
const HEAD_OFFSET: isize = 7;

// Distances down from the tips of the arrows.
const BOX_TOP: usize = 3;
const WORD_BASELINE: usize = 22;
const TAG_BASELINE: usize = 39;
const TAGS_BOTTOM: usize = 46;
const ENTITY_BASELINE: usize = 59;
const BOX_BOTTOM: usize = 66;

pub(super) struct Tree {
    words: Vec<Word>,
    arcs: Vec<Arc>,
    entities: Vec<Entity>,
    /// The height at which the arrows end.
    floor: usize,
    /// The positions of the words that stand out with their arcs.
    marked: Vec<usize>,
    mark_color: &'static str,
}

struct Entity {
    /// Positions in the sentence.
    words: Range<usize>,
    label: Label,
}

impl Tree {
    /// Each of `entities` must lie in the sentence, at least partly.
    pub(super) fn new(sentence: Span<'_>, entities: &[Span<'_>]) -> Self {
        let arcs = stack_arcs(sentence);
        let words = place_words(sentence, &arcs);
        let position =
            |index: usize| index.clamp(sentence.start(), sentence.end()) - sentence.start();
        let entities = entities.iter().map(|entity| Entity {
            words: position(entity.start())..position(entity.end()),
            label: entity.label(),
        });
        let floor = match arcs.iter().map(|arc| arc.level).max() {
            Some(levels) => MARGIN + LABEL_SIZE + levels * LEVEL_HEIGHT,
            None => MARGIN,
        };
        Self {
            words,
            arcs,
            entities: entities.collect(),
            floor,
            marked: Vec::new(),
            mark_color: "",
        }
    }

    /// Draws the words at these positions in the sentence, and the arcs to them, in a colour.
    pub(super) fn with_marked(self, marked: Vec<usize>, mark_color: &'static str) -> Self {
        Self { marked, mark_color, ..self }
    }

    pub(super) fn width(&self) -> usize {
        self.words.last().map_or(0, Word::right) + MARGIN
    }

    pub(super) fn height(&self) -> usize {
        let bottom = if self.entities.is_empty() { TAGS_BOTTOM } else { BOX_BOTTOM };
        self.floor + bottom + MARGIN
    }

    /// An `svg` element. Within another, it is `top` pixels down.
    pub(super) fn to_svg(&self, top: usize) -> String {
        // Some notebooks would shrink a wide drawing until it cannot be read.
        let mut svg = format!(
            "<svg y=\"{top}\" width=\"{}\" height=\"{}\" style=\"max-width:none;direction:ltr\" \
             font-family=\"{FONT}\" font-size=\"{LABEL_SIZE}\" text-anchor=\"middle\" \
             fill=\"currentColor\">\n",
            self.width(),
            self.height()
        );
        self.append_entities(&mut svg);
        let (marked, plain): (Vec<&Arc>, Vec<&Arc>) =
            self.arcs.iter().partition(|arc| self.marked.contains(&arc.dependent));
        self.append_arcs(&mut svg, &plain, ".55");
        if !marked.is_empty() {
            append!(svg, "<g color=\"{0}\" fill=\"{0}\" font-weight=\"700\">", self.mark_color);
            self.append_arcs(&mut svg, &marked, "1");
            svg += "</g>\n";
        }
        self.append_words(&mut svg);
        svg + "</svg>"
    }

    fn append_entities(&self, svg: &mut String) {
        for entity in &self.entities {
            let left = self.words[entity.words.start].left;
            let width = self.words[entity.words.end - 1].right() - left;
            let color = color_of(entity.label);
            append!(
                svg,
                "<rect x=\"{left}\" y=\"{}\" width=\"{width}\" height=\"{}\" rx=\"6\" fill=\"{color}\" \
                 fill-opacity=\".18\" stroke=\"{color}\"/>\
                 <text x=\"{}\" y=\"{}\" font-weight=\"700\">{}</text>\n",
                self.floor + BOX_TOP,
                BOX_BOTTOM - BOX_TOP,
                left + width / 2,
                self.floor + ENTITY_BASELINE,
                escape(&short_label(entity.label.as_str()))
            );
        }
    }

    /// All lines are one path, so that they do not get darker where they share a stretch.
    fn append_arcs(&self, svg: &mut String, arcs: &[&Arc], opacity: &str) {
        if arcs.is_empty() {
            return;
        }
        let floor = self.floor;
        let mut lines = String::new();
        let mut arrows = String::new();
        let mut labels = String::new();
        for arc in arcs {
            let direction = if arc.head < arc.dependent { 1 } else { -1 };
            let from = self.words[arc.head].center() as isize + direction * HEAD_OFFSET;
            let to = self.words[arc.dependent].center() as isize;
            let top = floor - arc.level * LEVEL_HEIGHT;
            let turn = direction * CORNER_RADIUS;
            // Up from the head, round a corner, across, round a corner, and down to the arrow.
            append!(
                lines,
                "M{from} {floor}V{}q0 -{CORNER_RADIUS} {turn} -{CORNER_RADIUS}\
                 H{}q{turn} 0 {turn} {CORNER_RADIUS}V{}",
                top as isize + CORNER_RADIUS,
                to - turn,
                floor - 7
            );
            append!(arrows, "M{to} {floor}l-3.5 -7h7z");
            let label = escape(&short_label(arc.label.as_str()));
            append!(labels, "<text x=\"{}\" y=\"{}\">{label}</text>", (from + to) / 2, top - 4);
        }
        append!(
            svg,
            "<g opacity=\"{opacity}\"><path fill=\"none\" stroke=\"currentColor\" stroke-width=\"1.3\" \
             d=\"{lines}\"/><path d=\"{arrows}\"/></g>\n<g opacity=\".85\">{labels}</g>\n"
        );
    }

    fn append_words(&self, svg: &mut String) {
        let word_baseline = self.floor + WORD_BASELINE;
        let tag_baseline = self.floor + TAG_BASELINE;
        let mut texts = String::new();
        let mut tags = String::new();
        for (position, word) in self.words.iter().enumerate() {
            let x = word.center();
            let mut style = String::new();
            if word.is_root {
                style += " font-weight=\"700\"";
            }
            if self.marked.contains(&position) {
                append!(style, " fill=\"{}\"", self.mark_color);
            }
            let text = escape(&word.text);
            append!(texts, "<text x=\"{x}\" y=\"{word_baseline}\"{style}>{text}</text>");
            append!(
                tags,
                "<text x=\"{x}\" y=\"{tag_baseline}\">{}</text>",
                escape(&short_label(word.tag.as_str()))
            );
        }
        append!(svg, "<g font-size=\"{WORD_SIZE}\">{texts}</g>\n<g opacity=\".7\">{tags}</g>\n");
    }
}
