// The package as npm would publish it: its size, its types, and the manual's examples.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

import { fixture, PYTHON, ROOT, scratchFolder } from "./helpers.js";

const project = scratchFolder();
const run = (program, ...args) => execFileSync(program, args, { cwd: project, encoding: "utf8" });
writeFileSync(join(project, "package.json"), '{"type": "module"}');
run("npm", "install", "--offline", run("npm", "pack", "--silent", join(ROOT, "js")).trim());

function typeErrors(code) {
  writeFileSync(join(project, "program.ts"), code);
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "program.ts"];
  const tsc = spawnSync(join(ROOT, "js/node_modules/.bin/tsc"), options, { cwd: project, encoding: "utf8" });
  assert.equal(tsc.status === 0, tsc.stdout === "", tsc.stderr);
  return tsc.stdout;
}

test("the module for pipelines is a download of at most 1.5 MB", () => {
  const size = gzipSync(readFileSync(join(project, "node_modules/sinnet/dist/sinnet.wasm"))).length;
  assert.ok(size <= 1.5e6, `${size} bytes`);
});

test("the package has the crates' version", () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, "js/package.json"), "utf8"));
  assert.ok(readFileSync(join(ROOT, "Cargo.toml"), "utf8").includes(`\nversion = "${version}"\n`));
});

test("the manual's examples have the right types, and run", () => {
  const findPipeline =
    "import importlib.util as u; print(u.find_spec('en_core_web_sm').submodule_search_locations[0])";
  const models = {
    en_core_web_sm: run(PYTHON, "-c", findPipeline).trim(),
    model: fixture("format-1/ngrams"),
    "all-MiniLM-L6-v2": fixture("encoders/embedder"),
  };
  for (const [name, folder] of Object.entries(models)) {
    cpSync(folder, join(project, name), { recursive: true });
  }
  const pages = ["README.md", "docs/javascript.md", "js/README.md"];
  const text = pages.map((page) => readFileSync(join(ROOT, page), "utf8")).join("");
  const examples = [...text.matchAll(/^```js\n(.*?)^```/gms)].map((match) => match[1]);
  assert.ok(examples.length >= 3);
  for (const example of examples) {
    assert.equal(typeErrors(example), "");
    writeFileSync(join(project, "program.js"), example);
    const printed = run("node", "program.js");
    // A comment after a `console.log` is what it prints.
    for (const [, expected] of example.matchAll(/^console\.log\(.*\); \/\/ (.*)$/gm)) {
      assert.ok(printed.includes(expected), printed);
    }
  }
});

test("the types know what each kind lacks", () => {
  const code = 'import { load } from "sinnet"; (await load("a", { kind: "pipeline" })).embed(["a"]);';
  assert.match(typeErrors(code), /'embed' does not exist on type 'Pipeline'/);
});
