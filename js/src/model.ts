/** The class behind every kind of model. `types.ts` says which of its members each kind has. */

import type { Engine } from "./engine.js";
import { completeSpans } from "./spans.js";
import type { Doc, Entity, Kind } from "./types.js";

export interface Description {
  kind: Kind;
  labels: string[];
  takesRows: boolean;
  components: string[];
}

/** An input as the engine takes it. A row is a JSON object. */
type EngineInput = { text: string } | { list: string[] } | { row: string };

/** A pipeline gets about this many characters at a time, so that its memory does not grow with a list. */
const CHARACTERS_PER_CALL = 100_000;

export class LoadedModel {
  readonly kind: Kind;
  readonly labels: readonly string[];
  readonly takesRows: boolean;
  readonly components: readonly string[];
  #engine: Engine;

  constructor(engine: Engine, description: Description) {
    this.#engine = engine;
    this.kind = description.kind;
    this.labels = Object.freeze(description.labels);
    this.takesRows = description.takesRows;
    this.components = Object.freeze(description.components);
  }

  predict(inputs: readonly unknown[]): unknown[] {
    const converted = convertAll(inputs);
    if (this.kind === "pipeline") {
      return this.#annotate(inputs, converted);
    }
    const answers = this.#engine.json<unknown[]>({ predict: converted });
    if (this.kind === "token_classifier") {
      for (const [index, entities] of answers.entries()) {
        completeSpans(inputs[index] as string, entities as Entity[]);
      }
    }
    return answers;
  }

  predictProba(inputs: readonly unknown[]): Float32Array[] {
    return splitRows(this.#engine.bytes({ predictProba: convertAll(inputs) }), inputs.length);
  }

  embed(texts: readonly unknown[]): Float32Array[] {
    return splitRows(this.#engine.bytes({ embed: convertAll(texts) }), texts.length);
  }

  #annotate(inputs: readonly unknown[], converted: EngineInput[]): Doc[] {
    const docs: Doc[] = [];
    let characterCount = 0;
    for (const [index, text] of inputs.entries()) {
      if (typeof text !== "string") {
        throw inputError(index, "this model takes only strings");
      }
      characterCount += text.length + 1;
      if (characterCount < CHARACTERS_PER_CALL && index + 1 < inputs.length) {
        continue;
      }
      const batch = converted.slice(docs.length, index + 1);
      for (const doc of this.#engine.json<Doc[]>({ predict: batch })) {
        docs.push(completeDoc(inputs[docs.length] as string, doc));
      }
      characterCount = 0;
    }
    return docs;
  }
}

function completeDoc(text: string, doc: Doc): Doc {
  const groups = Object.values(doc.spans ?? {});
  completeSpans(text, [doc.tokens, doc.ents ?? [], doc.sents ?? [], ...groups].flat());
  doc.text = text;
  return doc;
}

/** Each row has a buffer of its own, so that it can be stored or sent to another thread alone. */
function splitRows(bytes: Uint8Array<ArrayBuffer>, rowCount: number): Float32Array[] {
  const values = new Float32Array(bytes.buffer);
  const width = values.length / rowCount;
  return Array.from({ length: rowCount }, (_, row) => values.slice(row * width, (row + 1) * width));
}

function convertAll(inputs: readonly unknown[]): EngineInput[] {
  if (!Array.isArray(inputs)) {
    throw new TypeError("expected an array of inputs: put a single one in brackets");
  }
  // Unlike `map`, this does not skip the holes of a sparse array.
  return Array.from(inputs, convert);
}

/** UTF-8 cannot hold half of a surrogate pair. Its replacement is as long, so offsets stay right. */
function convert(input: unknown, index: number): EngineInput {
  if (typeof input === "string") {
    return { text: input.toWellFormed() };
  }
  if (Array.isArray(input) && input.every((item) => typeof item === "string")) {
    return { list: input.map((item) => item.toWellFormed()) };
  }
  if (Object.prototype.toString.call(input) === "[object Object]") {
    return { row: rowAsJson(input as object, index) };
  }
  throw inputError(index, "expected a string, an array of strings, or an object with a row's cells");
}

function rowAsJson(row: object, index: number): string {
  return JSON.stringify(row, (column, cell: unknown) => {
    // JSON would turn it into an empty cell.
    if (cell === Infinity || cell === -Infinity) {
      throw inputError(index, `column "${column}": expected a finite number, got ${cell}`);
    }
    // JSON has no such type. Its digits are read as a number or a category, as those of a CSV file are.
    if (typeof cell === "bigint") {
      return cell.toString();
    }
    return typeof cell === "string" ? cell.toWellFormed() : (cell ?? null);
  });
}

/** Like the engine's own errors, it counts the inputs from 1. */
function inputError(index: number, problem: string): TypeError {
  return new TypeError(`<inputs>:${index + 1}: ${problem}`);
}
