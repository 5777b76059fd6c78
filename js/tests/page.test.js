// The page in examples/browser, in Chromium, as `scripts/demo` serves it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { after, test } from "node:test";

import { filesOf, fixture, launchChromium, PYTHON, ROOT, serve, zipOf } from "./helpers.js";

const server = spawn(PYTHON, [join(ROOT, "scripts/serve_demo.py"), "--port", "0"], {
  stdio: ["ignore", "pipe", "inherit"],
});
after(() => server.kill());
const [announcement] = await Promise.race([once(server.stdout, "data"), once(server, "exit")]);
const [url] = String(announcement).match(/http:\S+/);
const browser = await launchChromium();
after(() => browser.close());

/** The page with its first model ready. An error in its scripts fails the test. */
async function openPage(t, options) {
  const page = await browser.newPage(options);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  t.after(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  // The other tests may be keeping the cores busy.
  page.setDefaultTimeout(120_000);
  await page.goto(url);
  await page.getByText("en_core_web_sm is ready.").waitFor();
  return page;
}

/** Replaces the text, and waits until `selector` shows its last word. */
async function type(page, text, selector = ".entities") {
  await page.getByLabel("Text").clear();
  await page.getByLabel("Text").pressSequentially(text);
  await page.locator(selector, { hasText: text.split(/\s/).at(-1) }).waitFor();
}

test("typing shows entities and the tree, from a worker", async (t) => {
  const page = await openPage(t);
  await type(page, "Angela Merkel visited Paris in 2019 again");
  assert.deepEqual(await page.locator("mark").allTextContents(), [
    "Angela MerkelPERSON",
    "ParisGPE",
    "2019DATE",
  ]);
  assert.match(await page.locator(".tree").getAttribute("aria-label"), /Merkel: nsubj of visited/);
  assert.equal(await page.locator(".tree .arc").count(), 6);
  assert.equal(page.workers().length, 1);
});

test("typed text stays text", async (t) => {
  const page = await openPage(t);
  const text = '<img src=x onerror="document.title=1"> &amp; <b>London</b> </svg> end';
  await type(page, text);
  const withoutLabels = await page.locator(".marked").evaluate((paragraph) => {
    paragraph.querySelectorAll("small").forEach((label) => label.remove());
    return paragraph.textContent;
  });
  assert.equal(withoutLabels, text);
  assert.equal(await page.locator("#results img, #results b").count(), 0);
});

test("a classifier from a folder shows its labels with their probabilities", async (t) => {
  const page = await openPage(t);
  await page.getByLabel("Text").fill("a late goal");
  await page.locator("#folder").setInputFiles(fixture("format-1/ngrams"));
  await page.locator(".labels").waitFor();
  assert.equal(await page.locator(".labels .name").first().textContent(), "sport");
  const percents = (await page.locator(".labels .value").allTextContents()).map(parseFloat);
  assert.ok(Math.abs(percents.reduce((sum, percent) => sum + percent) - 100) < 0.2, `${percents}`);

  await page.getByLabel("Model", { exact: true }).selectOption("en_core_web_sm");
  await page.locator(".trees").waitFor();
});

test("a folder and an archive can be dropped", async (t) => {
  const page = await openPage(t);
  const session = await page.context().newCDPSession(page);
  const drop = async (path) => {
    const data = { items: [], files: [path], dragOperationsMask: 1 };
    for (const type of ["dragEnter", "dragOver", "drop"]) {
      await session.send("Input.dispatchDragEvent", { type, x: 200, y: 20, data });
    }
  };
  await drop(fixture("encoders/embedder"));
  await page.getByText("embedder is ready.").waitFor();
  await page.getByLabel("Text").fill("my card\nParis\nmy card");
  await page.locator(".similarities li", { hasText: "1.000" }).waitFor();
  assert.deepEqual(await page.locator(".similarities .name").allTextContents(), ["my card", "Paris"]);

  await drop(zipOf(fixture("format-1/tagger")));
  await page.getByText("model.zip is ready.").waitFor();
  await type(page, "the dog sleeps", ".tags");
  assert.equal(await page.locator(".tags mark").count(), 3);
});

test("loading shows progress, and a bad model gives a message and leaves the old one", async (t) => {
  const page = await openPage(t);
  let sendRest;
  const models = await serve(filesOf(fixture("format-1/ngrams")), (request, response) => {
    const isWeights = request.url === "/model.bin";
    if (isWeights) {
      response.writeHead(200, { "Access-Control-Allow-Origin": "*", "Content-Length": 4e6 });
      response.write(Buffer.alloc(2e6));
      sendRest = () => response.end(Buffer.alloc(2e6));
    }
    return isWeights;
  });
  t.after(models.close);
  await page.locator("summary").click();
  await page.getByLabel("The URL").fill(models.url);
  await page.keyboard.press("Enter");
  await page.waitForFunction(() => Math.abs(document.querySelector("progress").position - 0.5) < 0.01);
  assert.ok(await page.getByRole("progressbar").isVisible());

  sendRest();
  await page
    .getByRole("alert")
    .getByText(/^Cannot load .*: model\.bin: /)
    .waitFor();
  assert.ok(await page.getByRole("progressbar").isHidden());
  await type(page, "It still knows Berlin");
});

test("a model that has changed on its server is not taken from the browser's cache", async (t) => {
  const page = await openPage(t);
  const files = filesOf(fixture("format-1/ngrams"));
  const models = await serve(files, (_, response) => {
    response.setHeader("Cache-Control", "max-age=3600");
    return false;
  });
  t.after(models.close);
  await page.locator("summary").click();
  await page.getByLabel("The URL").fill(models.url);
  await page.keyboard.press("Enter");
  await page.locator(".labels", { hasText: "sport" }).waitFor();

  files.set("meta.json", String(files.get("meta.json")).replace("sport", "sports news"));
  await page.keyboard.press("Enter");
  await page.locator(".labels", { hasText: "sports news" }).waitFor();
  assert.equal(await page.locator("option").count(), 2);
});

test("it fits a phone, and the keyboard reaches everything", async (t) => {
  const page = await openPage(t, { viewport: { width: 360, height: 700 } });
  // Playwright does not wait for this to take effect, so it cannot stand right before the key that it answers.
  page.on("filechooser", (chooser) => chooser.setFiles(zipOf(fixture("format-1/table"))));
  await page.locator(".tree").waitFor();
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);

  const reached = [];
  for (let count = 0; count < 6; count++) {
    await page.keyboard.press("Tab");
    reached.push(await page.evaluate(() => document.activeElement.id || document.activeElement.localName));
  }
  assert.deepEqual(reached, ["model", "open-folder", "open-archive", "summary", "text", "div"]);
  await page.keyboard.press("ArrowRight");
  await page.waitForFunction(() => document.activeElement.scrollLeft > 0);

  await page.locator("#open-archive").focus();
  await page.keyboard.press("Enter");
  await page.getByText("reads a row of a table").waitFor();
  await page.getByLabel("Text").fill('{"x": 6, "y": 4}');
  await page.locator(".labels li:first-child", { hasText: "wide" }).waitFor();
});
