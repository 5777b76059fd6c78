// A card for each thing that the worker has found.

import { html, note } from "./elements.js";
import { drawTrees } from "./tree.js";

const MAX_BARS = 8;
/** The hues of the commonest labels, so that no two of them look alike. */
const HUES = new Map(
  Object.entries({ ORG: 215, GPE: 40, MONEY: 150, PERSON: 330, PER: 330, DATE: 185, LOC: 10, NORP: 270 }),
);

export function resultCards({ text, labels, similarities, numbers, entities, spanGroups, tags, parsed }) {
  const cards = [];
  if (labels) {
    const asPercent = (probability) => `${(100 * probability).toFixed(1)}%`;
    cards.push(card("labels", "Labels", bars(labels, asPercent)));
  }
  if (similarities?.length > 0) {
    const asCosine = (cosine) => cosine.toFixed(3);
    cards.push(card("similarities", "Similarity to the first line", bars(similarities, asCosine)));
  }
  if (numbers) {
    const shown = numbers.map((number) => Number(number.toPrecision(6))).join(", ");
    cards.push(card("numbers", "Score", [html("p", { class: "marked" }, [shown])]));
  }
  if (entities) {
    cards.push(card("entities", "Entities", [markedText(text, entities)]));
  }
  for (const [name, spans] of Object.entries(spanGroups ?? {})) {
    // Spans may overlap, so they are listed.
    const marks = spans.map((span) => mark(span.text, span.label));
    cards.push(card("spans", `Spans of ${name}`, [row(marks)]));
  }
  if (tags) {
    cards.push(card("tags", "Tags", [row(tags.map(({ word, tag }) => mark(word, tag)))]));
  }
  if (parsed) {
    cards.push(card("trees", "Dependencies", drawTrees(parsed)));
  }
  return cards;
}

function card(name, title, children) {
  return html("section", { class: `card ${name}` }, [html("h2", {}, [title]), ...children]);
}

/** The largest of some `[name, value]` pairs, with values up to 1. */
function bars(pairs, format) {
  const largest = pairs.toSorted((a, b) => b[1] - a[1]).slice(0, MAX_BARS);
  const items = [];
  for (const [name, value] of largest) {
    const fill = html("span", { class: "fill" });
    fill.style.width = `${100 * Math.max(0, value)}%`;
    items.push(
      html("li", {}, [
        html("span", { class: "name", dir: "auto" }, [name]),
        html("span", { class: "track" }, [fill]),
        html("span", { class: "value" }, [format(value)]),
      ]),
    );
  }
  const list = html("ol", { class: "bars" }, items);
  return pairs.length > MAX_BARS ? [list, note(`And ${pairs.length - MAX_BARS} more.`)] : [list];
}

function markedText(text, entities) {
  const parts = [];
  let position = 0;
  for (const entity of entities) {
    parts.push(text.slice(position, entity.start), mark(entity.text, entity.label));
    position = entity.end;
  }
  parts.push(text.slice(position));
  return html("p", { class: "marked", dir: "auto" }, parts);
}

function row(marks) {
  const parts = marks.flatMap((element) => [element, " "]);
  return html("p", { class: "marked", dir: "auto" }, parts);
}

function mark(text, label) {
  const element = html("mark", {}, [text, html("small", {}, [label])]);
  element.style.setProperty("--hue", hueOf(label));
  return element;
}

function hueOf(label) {
  const hashed = [...label].reduce((hue, character) => (hue * 31 + character.codePointAt(0)) % 360, 0);
  return HUES.get(label) ?? hashed;
}
