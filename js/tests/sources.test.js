// Every kind of source gives the same model, and a bad one gives a message that names the cause.

import assert from "node:assert/strict";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";

import { load } from "sinnet";

import { filesOf, fixture, ROOT, scratchFolder, serve, zipOf } from "./helpers.js";

const TEXTS = ["Where is my card?", "Anna lives in Paris."];
const NGRAMS = fixture("format-1/ngrams");
const PIPELINE = fixture("format-1/pipeline");
const EMBEDDER = fixture("encoders/embedder");

function answersOf(model) {
  if (model.kind === "embedder") {
    return model.embed(TEXTS);
  }
  return model.kind === "classifier" ? model.predictProba(TEXTS) : model.predict(TEXTS);
}

async function served(t, files, intercept) {
  const server = await serve(files, intercept);
  t.after(server.close);
  return server;
}

for (const name of ["format-1/weighted", "format-1/encoder", "format-1/pipeline", "encoders/embedder"]) {
  test(`${name} is the same from every source`, async (t) => {
    const folder = fixture(name);
    const archive = readFileSync(zipOf(folder));
    const { url } = await served(t, new Map([...filesOf(folder, "my model/"), ["model.zip", archive]]));
    const chosenFiles = [...filesOf(folder, "top/")].map(([path, content]) => {
      return Object.assign(new File([content], path.split("/").at(-1)), { webkitRelativePath: path });
    });
    const fromWindows = [...filesOf(folder, "a/b/")].map(([path, content]) => {
      return [path.replaceAll("/", "\\"), content];
    });
    const sources = [
      pathToFileURL(folder),
      zipOf(folder),
      archive,
      new Blob([archive]),
      [new File([archive], "Model.ZIP")],
      chosenFiles,
      filesOf(folder),
      new Map(fromWindows),
      `${url}my model`,
      new URL("my%20model/", url),
      `${url}model.zip`,
    ];
    const expected = answersOf(await load(folder));
    for (const source of sources) {
      assert.deepEqual(answersOf(await load(source)), expected);
    }
  });
}

test("only the files that are needed are fetched, and with the URL's query", async (t) => {
  const { url, requests } = await served(t, filesOf(PIPELINE));
  const nlp = await load(`${url}?key=1`, { disable: ["parser"] });
  assert.deepEqual(nlp.components, ["tok2vec", "tagger", "ner"]);
  assert.ok(requests.includes("/ner/moves?key=1"));
  assert.deepEqual(
    requests.filter((path) => /checkpoint|conllu|parser/.test(path)),
    [],
  );
});

test("progress counts up to all bytes, even where the server compresses", async (t) => {
  const files = filesOf(NGRAMS);
  const { url } = await served(t, files, (request, response) => {
    response.setHeader("Content-Encoding", "gzip");
    response.end(gzipSync(files.get(request.url.slice(1))));
    return true;
  });
  const reports = [];
  await load(url, { onProgress: (progress) => reports.push(progress) });
  const size = ["config.cfg", "meta.json", "model.bin"].reduce(
    (sum, name) => sum + files.get(name).length,
    0,
  );
  assert.deepEqual(reports.at(-1), { loaded: size, total: size });
  assert.ok(reports.length >= 3 && reports.every(({ loaded, total }) => loaded <= total));
});

test("a single-page app's answer for a missing file is no file", async (t) => {
  const files = filesOf(EMBEDDER);
  const { url } = await served(t, files, (request, response) => {
    const isMissing = !files.has(request.url.slice(1));
    return isMissing && response.setHeader("Content-Type", "text/html; charset=utf-8").end("<!doctype html>");
  });
  assert.deepEqual(answersOf(await load(url)), answersOf(await load(EMBEDDER)));
});

test("an optional file that the server refuses or cuts short is an error", async (t) => {
  const failures = [
    [(response) => response.writeHead(403).end(), /answered 403.*zip archive/],
    [(response) => response.writeHead(500).end(), /answered 500/],
    [
      (response) => response.writeHead(200, { "Content-Length": 99 }).write("[", () => response.destroy()),
      /failed/,
    ],
  ];
  for (const [fail, message] of failures) {
    const { url } = await served(t, filesOf(EMBEDDER), (request, response) => {
      const fails = request.url.startsWith("/modules.json");
      if (fails) {
        fail(response);
      }
      return fails;
    });
    const error = await load(`${url}?secret`).catch((error) => error);
    assert.match(error.message, /modules\.json: /);
    assert.match(error.message, message);
    assert.doesNotMatch(error.message, /secret/);
  }
});

test("a model that is too large is refused before it is read", async (t) => {
  const { url } = await served(t, filesOf(NGRAMS), (request, response) => {
    const isHuge = request.url === "/model.bin";
    if (isHuge) {
      response.writeHead(200, { "Content-Length": 5e9 }).flushHeaders();
    }
    return isHuge;
  });
  await assert.rejects(load(url), /model\.bin: .*at most 1\.5 GB/);
});

test("a signal stops a download that hangs", async (t) => {
  const stopper = new AbortController();
  const { url } = await served(t, new Map(), () => {
    stopper.abort();
    return true;
  });
  await assert.rejects(load(url, { signal: stopper.signal }), { name: "AbortError" });
});

test("a source that holds no single model says so", async (t) => {
  const { url } = await served(t, new Map());
  const archive = readFileSync(zipOf(NGRAMS));
  const flipped = Buffer.from(archive);
  flipped[archive.indexOf("model.bin") + 500] ^= 1;
  const halfSaved = join(scratchFolder(), "model");
  cpSync(NGRAMS, halfSaved, { recursive: true });
  mkdirSync(join(halfSaved, ".sinnet-committed"));
  const cases = [
    [url, /there is no model here/],
    [`${url}a.zip`, /no such archive/],
    [scratchFolder(), /there is no model here/],
    [join(NGRAMS, "missing"), /no folder or archive of this name/],
    [fixture("format-1"), /several models here, such as columns\/ and encoder\//],
    [join(NGRAMS, "model.bin"), /not a zip archive/],
    [archive.subarray(0, 2000), /not a zip archive, or it is cut short/],
    [flipped, /model\.bin: the archive is damaged/],
    [halfSaved, /a training run is saving/],
    [[new File([], "config.json"), new File([], "config.json")], /two files of this name/],
    [{ "config.cfg": new Uint8Array() }, /expected a URL, an archive/],
    [Readable.from([archive]), /expected a URL, an archive/],
    [undefined, /expected a URL, an archive/],
  ];
  for (const [source, message] of cases) {
    await assert.rejects(load(source), message);
  }
});

test("a file that is missing or cut short is named", async () => {
  const cases = [
    [NGRAMS, ["meta.json", "model.bin"]],
    [PIPELINE, ["meta.json", "tokenizer", "vocab/vectors", "ner/moves", "parser/model", "tagger/cfg"]],
    [EMBEDDER, ["model.safetensors", "1_Pooling/config.json"]],
  ];
  for (const [folder, names] of cases) {
    for (const name of names) {
      const files = filesOf(folder);
      const namesIt = (error) => error.message.includes(name) && !error.cause;
      files.set(name, files.get(name).subarray(0, 30));
      await assert.rejects(load(files), namesIt, `${name}, cut short`);
      files.delete(name);
      await assert.rejects(load(files), namesIt, `${name}, missing`);
    }
  }
});

test("a model's files cannot name one outside its folder", async () => {
  const folder = join(scratchFolder(), "model");
  cpSync(PIPELINE, folder, { recursive: true });
  const config = readFileSync(join(folder, "config.cfg"), "utf8");
  writeFileSync(join(folder, "config.cfg"), config.replace(/pipeline = \[/, 'pipeline = ["../other",'));
  await assert.rejects(load(folder), /not that of a subfolder/);
});

test("options are checked", async () => {
  await assert.rejects(load(NGRAMS, { kind: "pipeline" }), /expected .*"pipeline", got "classifier"/);
  await assert.rejects(load(NGRAMS, { disable: ["ner"] }), /only for spaCy's pipelines/);
  await assert.rejects(load(PIPELINE, { disable: ["nerr"] }), /nerr/);
  await assert.rejects(load(PIPELINE, { disable: "ner" }), /arrays of names/);
  await assert.rejects(load(PIPELINE, { disabled: ["ner"] }), /unknown option "disabled"/);
  assert.deepEqual((await load(PIPELINE, { exclude: ["ner", "parser"] })).components, ["tok2vec", "tagger"]);
});

test("only an encoder needs the larger module", async () => {
  const wasmFolder = scratchFolder();
  cpSync(join(ROOT, "js/dist/sinnet.wasm"), join(wasmFolder, "sinnet.wasm"));
  assert.equal((await load(PIPELINE, { wasmFolder })).kind, "pipeline");
  assert.equal((await load(NGRAMS, { wasmFolder })).kind, "classifier");
  await assert.rejects(load(EMBEDDER, { wasmFolder }), /sinnet-encoders\.wasm/);
});
