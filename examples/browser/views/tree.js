// A sentence's dependency tree: its words in a row, and above them an arrow from each head to its child.

import { html, note, svg } from "./elements.js";

/** More would make typing slow. */
const MAX_SENTENCES = 20;
const MAX_WORDS = 300;

// Sizes, in pixels.
const WORD_SIZE = 16;
const LABEL_SIZE = 12;
const WORD_GAP = 22;
const LEVEL_HEIGHT = 24;
const CORNER = 8;
/** An arc leaves its head this far beside the middle, where the head's own arrow arrives. */
const HEAD_OFFSET = 7;

const ruler = document.createElement("canvas").getContext("2d");

/** The elements that show the sentences of a parsed document. */
export function drawTrees(doc) {
  const elements = [];
  let next = 0;
  for (const sentence of doc.sents.slice(0, MAX_SENTENCES)) {
    const first = next;
    while (next < doc.tokens.length && doc.tokens[next].start < sentence.end) {
      next += 1;
    }
    const tokens = doc.tokens.slice(first, next);
    const isTooLong = tokens.length > MAX_WORDS;
    elements.push(isTooLong ? note(`A sentence of ${tokens.length} words is not drawn.`) : drawTree(tokens));
  }
  if (doc.sents.length > MAX_SENTENCES) {
    elements.push(note(`These are the first ${MAX_SENTENCES} of ${doc.sents.length} sentences.`));
  }
  return elements;
}

function drawTree(tokens) {
  const arcs = stackArcs(tokens);
  const { centers, width } = placeWords(tokens, arcs);
  const floor = LABEL_SIZE + LEVEL_HEIGHT * Math.max(0, ...arcs.map((arc) => arc.level));

  const lines = [];
  const texts = [];
  for (const arc of arcs) {
    const direction = Math.sign(arc.child - arc.head);
    const from = centers[arc.head] + direction * HEAD_OFFSET;
    const to = centers[arc.child];
    const top = floor - arc.level * LEVEL_HEIGHT;
    const turn = direction * CORNER;
    const rise = `M${from} ${floor} V${top + CORNER} Q${from} ${top} ${from + turn} ${top}`;
    const fall = `H${to - turn} Q${to} ${top} ${to} ${top + CORNER} V${floor - 5}`;
    lines.push(svg("path", { class: "arc", d: `${rise} ${fall}` }));
    lines.push(svg("path", { class: "arrow", d: `M${to} ${floor} l-3.5 -7 h7 z` }));
    texts.push(svg("text", { class: "relation", x: (from + to) / 2, y: top + 4 }, [arc.label]));
  }
  for (const [index, token] of tokens.entries()) {
    texts.push(svg("text", { class: "word", x: centers[index], y: floor + 19 }, [wordOf(token)]));
    texts.push(svg("text", { class: "tag", x: centers[index], y: floor + 36 }, [tagOf(token)]));
  }

  const picture = svg("svg", { width, height: floor + 44, "aria-hidden": true }, [...lines, ...texts]);
  // With the focus, the arrow keys scroll a tree that is wider than the screen.
  const attributes = { class: "tree", tabindex: 0, role: "img", "aria-label": describe(tokens, arcs) };
  return html("div", attributes, [picture]);
}

/** The arcs, between positions in the sentence. Each is one level above the highest that it spans. */
function stackArcs(tokens) {
  const arcs = [];
  for (const [child, token] of tokens.entries()) {
    const head = token.head - tokens[0].id;
    if (head !== child && tokens[head]) {
      arcs.push({ head, child, left: Math.min(head, child), right: Math.max(head, child), label: token.dep });
    }
  }
  arcs.sort((a, b) => a.right - a.left - (b.right - b.left));

  // The highest level so far over the gap after each word.
  const levels = tokens.map(() => 0);
  for (const arc of arcs) {
    arc.level = 1 + Math.max(...levels.slice(arc.left, arc.right));
    levels.fill(arc.level, arc.left, arc.right);
  }
  return arcs;
}

/** The middle of each word, with room for the words, their tags and the arcs' labels. */
function placeWords(tokens, arcs) {
  const centers = [];
  let end = 0;
  for (const [index, token] of tokens.entries()) {
    const halfWidth = Math.max(measure(wordOf(token), WORD_SIZE), measure(tagOf(token), LABEL_SIZE)) / 2;
    let center = end + WORD_GAP / 2 + halfWidth;
    for (const arc of arcs.filter(({ right }) => right === index)) {
      const arcWidth = measure(arc.label, LABEL_SIZE) + 2 * CORNER + 2 * HEAD_OFFSET;
      center = Math.max(center, centers[arc.left] + arcWidth);
    }
    centers.push(center);
    end = center + halfWidth + WORD_GAP / 2;
  }
  return { centers, width: Math.ceil(end) };
}

function measure(text, size) {
  ruler.font = `${size}px system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

function wordOf(token) {
  return token.text.trim() === "" ? "␣" : token.text;
}

function tagOf(token) {
  return token.pos || token.tag || "";
}

/** The tree in words, for a screen reader. */
function describe(tokens, arcs) {
  const inOrder = arcs.toSorted((a, b) => a.child - b.child);
  const phrases = inOrder.map((arc) => `${tokens[arc.child].text}: ${arc.label} of ${tokens[arc.head].text}`);
  return phrases.join("; ") || tokens.map(wordOf).join(" ");
}
