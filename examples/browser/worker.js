// Loads one model and runs it, so that the page never waits for either.

import { load } from "./sinnet/browser.js";

let model;
/** The model's warnings since the last answer. */
const warnings = [];

self.onmessage = async ({ data }) => {
  try {
    const value = "source" in data ? await loadModel(data.source) : analyze(data.text);
    self.postMessage({ value: { ...value, warnings: warnings.splice(0) } });
  } catch (error) {
    self.postMessage({ error: error.message });
  }
};

async function loadModel(source) {
  model = await load(source, {
    onProgress: (progress) => self.postMessage({ progress }),
    onWarning: (warning) => warnings.push(warning),
  });
  return { hint: hint() };
}

function hint() {
  if (model.takesRows) {
    return 'This model reads a row of a table. Type one as JSON, such as {"size": 3, "color": "red"}.';
  }
  if (model.kind === "embedder") {
    return "Type a text on each line. The others are ranked by their similarity to the first.";
  }
  return model.kind === "scorer" ? "For a pair of texts, type one on each of two lines." : "";
}

function analyze(text) {
  const start = performance.now();
  const findings = text.trim() === "" ? {} : find(text);
  return { text, ...findings, milliseconds: performance.now() - start };
}

/** What the model finds, in the forms that `views/results.js` shows. */
function find(text) {
  switch (model.kind) {
    case "pipeline": {
      const [doc] = model.predict([text]);
      const labels = doc.cats && Object.entries(doc.cats);
      const hasTree = doc.tokens.some((token) => token.dep !== undefined);
      const hasTags = !hasTree && doc.tokens.some((token) => token.tag ?? token.pos);
      const tags = hasTags && doc.tokens.map((token) => ({ word: token.text, tag: token.tag ?? token.pos }));
      return { labels, entities: doc.ents, spanGroups: doc.spans, tags, parsed: hasTree && doc };
    }
    case "token_classifier":
      return { entities: model.predict([text])[0] };
    case "tagger":
      return { tags: model.predict([text])[0] };
    case "embedder":
      return { similarities: similarities(linesOf(text)) };
    case "scorer": {
      const lines = linesOf(text);
      const input = !model.takesRows && lines.length === 2 ? lines : inputOf(text);
      return { numbers: model.predict([input]).flat() };
    }
    default: {
      const [probabilities] = model.predictProba([inputOf(text)]);
      return { labels: model.labels.map((label, index) => [label, probabilities[index]]) };
    }
  }
}

function inputOf(text) {
  if (!model.takesRows) {
    return text;
  }
  try {
    return JSON.parse(text);
  } catch {
    throw new Error("That is not yet a row in JSON.");
  }
}

function linesOf(text) {
  return text.split("\n").filter((line) => line.trim() !== "");
}

/** Each line but the first, with the cosine of its vector and the first's. */
function similarities(lines) {
  const [first, ...others] = model.embed(lines);
  const dot = (a, b) => a.reduce((sum, value, index) => sum + value * b[index], 0);
  const cosine = (a, b) => dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
  return others.map((vector, index) => [lines[index + 1], cosine(first, vector)]);
}
