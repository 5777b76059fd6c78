// One measurement of `browser.py`, in a fresh Chromium: `node browser.mjs FOLDER TEXTS`. It prints JSON.

import { readFileSync } from "node:fs";
import { join } from "node:path";

import { filesOf, launchChromium, ROOT, serve } from "../js/tests/helpers.js";

/** This runs in the page. The pass that is timed is the first, so it includes the browser's compiling. */
async function measure(texts) {
  const secondsSince = (start) => (performance.now() - start) / 1000;
  let start = performance.now();
  const { load } = await import("./sinnet/browser.js");
  const nlp = await load("model");
  nlp.predict(["Apple is buying a startup in London for $1 billion."]);
  const startSeconds = secondsSince(start);

  start = performance.now();
  const docs = nlp.predict(texts);
  const listSeconds = secondsSince(start);

  start = performance.now();
  for (const text of texts) {
    nlp.predict([text]);
  }
  return JSON.stringify({ startSeconds, listSeconds, callsSeconds: secondsSince(start), docs });
}

const [folder, textsPath] = process.argv.slice(2);
const files = [
  ["index.html", ""],
  ...filesOf(join(ROOT, "js/dist"), "sinnet/"),
  ...filesOf(folder, "model/"),
];
const server = await serve(new Map(files));
const browser = await launchChromium();
const page = await browser.newPage();
await page.goto(`${server.url}index.html`);
console.log(await page.evaluate(measure, readFileSync(textsPath, "utf8").split("\0")));
await browser.close();
server.close();
