// One measurement of `browser.py`, in a fresh Chromium: `node browser.mjs pipe|calls FOLDER TEXTS`. It prints JSON.

import { readFileSync } from "node:fs";
import { join } from "node:path";

import { filesOf, launchChromium, ROOT, serve } from "../js/tests/helpers.js";

/** This runs in the page. The pass that is timed is the first, so it includes the browser's compiling. */
async function measure({ work, texts }) {
  const secondsSince = (start) => (performance.now() - start) / 1000;
  let start = performance.now();
  const { load } = await import("./sinnet/browser.js");
  const nlp = await load("model");
  nlp.predict(["Apple is buying a startup in London for $1 billion."]);
  const startSeconds = secondsSince(start);

  start = performance.now();
  const docs = work === "pipe" ? nlp.predict(texts) : texts.flatMap((text) => nlp.predict([text]));
  const seconds = secondsSince(start);
  return JSON.stringify({ startSeconds, seconds, docs });
}

const [work, folder, textsPath] = process.argv.slice(2);
const files = [
  ["index.html", ""],
  ...filesOf(join(ROOT, "js/dist"), "sinnet/"),
  ...filesOf(folder, "model/"),
];
const server = await serve(new Map(files));
const browser = await launchChromium();
const page = await browser.newPage();
await page.goto(`${server.url}index.html`);
const texts = readFileSync(textsPath, "utf8").split("\0");
console.log(await page.evaluate(measure, { work, texts }));
await browser.close();
server.close();
