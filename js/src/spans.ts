import type { Span } from "./types.js";

/**
 * Gives each span its text, and offsets that suit `text.slice`.
 *
 * The engine counts code points, as Python does. JavaScript counts most emoji, for one, as two.
 */
export function completeSpans(text: string, spans: Span[]): void {
  const hasPairs = /[\u{10000}-\u{10ffff}]/u.test(text);
  const offsets = hasPairs ? offsetsOfCodePoints(text) : null;
  for (const span of spans) {
    if (offsets) {
      span.start = offsets[span.start]!;
      span.end = offsets[span.end]!;
    }
    span.text = text.slice(span.start, span.end);
  }
}

/** Where each code point starts, and then where the text ends. */
function offsetsOfCodePoints(text: string): number[] {
  const offsets = [0];
  let offset = 0;
  for (const character of text) {
    offset += character.length;
    offsets.push(offset);
  }
  return offsets;
}
