// What is JavaScript's own in the answers. Python's tests compare them with the native ones.

import assert from "node:assert/strict";
import { test } from "node:test";

import { load } from "sinnet";

import { filesOf, fixture } from "./helpers.js";

const nlp = await load(fixture("format-1/pipeline"));

test("offsets suit `slice`, after emoji and after half of one", async () => {
  const text = "👍 Anna 𠮷 lives \ud83d in Paris";
  const [doc] = nlp.predict([text]);
  assert.equal(doc.text, text);
  assert.deepEqual(
    doc.tokens.map(({ start, end }) => text.slice(start, end)),
    text.split(" "),
  );
  assert.equal(doc.sents.at(-1).end, text.length);

  const recognizer = await load(fixture("encoders/entities"));
  const [entities] = recognizer.predict([text]);
  assert.ok(entities.length > 1);
  for (const entity of entities) {
    assert.ok(` ${text} `.includes(` ${entity.text} `), entity.text);
  }
});

test("a long list keeps its order, and an empty one is fine", () => {
  const texts = Array.from({ length: 300 }, (_, index) => "word ".repeat(index));
  const docs = nlp.predict(texts);
  assert.deepEqual(
    docs.map((doc) => doc.tokens.length),
    texts.map((_, index) => index),
  );
  assert.deepEqual(nlp.predict([]), []);
});

test("a bad input is named by its place, and the model goes on", async () => {
  const topics = await load(fixture("format-1/ngrams"));
  const shapes = await load(fixture("format-1/table"));
  assert.throws(() => nlp.predict("one text"), /expected an array/);
  assert.throws(() => nlp.predict(["a", ["b"]]), /<inputs>:2: this model takes only strings/);
  assert.throws(() => topics.predict(["a", null]), /<inputs>:2: expected a string/);
  assert.throws(() => topics.predict(new Array(1)), /<inputs>:1: expected a string/);
  assert.throws(() => topics.embed(["a"]), /only a pretrained encoder/);
  assert.throws(() => shapes.predict([{ x: Infinity, y: 1 }]), /<inputs>:1: column "x": .*finite/);
  assert.throws(() => shapes.predict([{ x: 1 }]), /"y"/);
  assert.deepEqual(topics.predict(["a late goal"]), ["sport"]);
  assert.deepEqual(
    shapes.predict([
      { x: 6, y: 4 },
      { x: 4n, y: 6n },
    ]),
    ["wide", "tall"],
  );
  assert.deepEqual(topics.predictProba([]), []);
});

test("a tagger takes texts and lists of words", async () => {
  const tagger = await load(fixture("format-1/tagger"), { kind: "tagger" });
  const [fromText, fromWords] = tagger.predict(["the dog sleeps", ["the", "dog", "sleeps"]]);
  assert.deepEqual(
    fromText.map(({ word }) => word),
    ["the", "dog", "sleeps"],
  );
  assert.deepEqual(fromWords, fromText);
  assert.throws(() => tagger.predictProba(["the dog"]), /no probabilities/);
});

test("an encoder's warnings arrive", async () => {
  const warnings = [];
  const files = filesOf(fixture("encoders/embedder"));
  const config = JSON.parse(files.get("config.json"));
  files.set("config.json", Buffer.from(JSON.stringify({ ...config, num_hidden_layers: 1 })));
  const embedder = await load(files, { onWarning: (warning) => warnings.push(warning) });
  embedder.embed(["card ".repeat(500), "card"]);
  embedder.embed(["card"]);
  assert.equal(warnings.length, 2);
  assert.match(warnings[0], /more blocks than the 1 of config\.json/);
  assert.match(warnings[1], /^1 text was cut/);
});

test("a tokenizer that crashes its library is an error, and spares other models", async () => {
  const files = filesOf(fixture("encoders/embedder"));
  const model = { type: "BPE", continuing_subword_prefix: "####", vocab: { a: 0, b: 1 }, merges: ["a b"] };
  files.set("tokenizer.json", Buffer.from(JSON.stringify({ model })));
  files.set("tokenizer_config.json", Buffer.from('{"tokenizer_class": "PreTrainedTokenizerFast"}'));
  await assert.rejects(load(files), /the model may be damaged: panicked/);
  assert.equal(nlp.predict(["Still here"])[0].tokens.length, 2);
});
