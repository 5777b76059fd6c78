// What the tests and the benchmark share: fixtures, a web server, and Chromium.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, extname, join } from "node:path";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const PYTHON = process.env.SINNET_TEST_PYTHON ?? "python3";

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm" };

export function fixture(name) {
  return join(ROOT, "tests/fixtures", name);
}

let scratch;

/** A folder that is removed when the process ends. */
export function scratchFolder() {
  if (!scratch) {
    scratch = mkdtempSync(join(tmpdir(), "sinnet-"));
    process.on("exit", () => rmSync(scratch, { recursive: true }));
  }
  return mkdtempSync(join(scratch, "folder-"));
}

/** The content of each file in or below a folder, by its path after `prefix`. */
export function filesOf(folder, prefix = "") {
  const names = readdirSync(folder, { recursive: true }).filter((name) =>
    statSync(join(folder, name)).isFile(),
  );
  return new Map(names.map((name) => [prefix + name, readFileSync(join(folder, name))]));
}

/** The path of a new archive that has the folder at its top. */
export function zipOf(folder) {
  const archive = join(scratchFolder(), "model.zip");
  execFileSync(PYTHON, ["-m", "zipfile", "--create", archive, folder]);
  return archive;
}

/**
 * Serves a map from paths to their content on localhost. `intercept(request, response)` comes first, and
 * returns true if it has taken the request.
 */
export async function serve(files, intercept = () => false) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    if (intercept(request, response)) {
      return;
    }
    const path = decodeURIComponent(request.url.split("?")[0].slice(1));
    if (!files.has(path)) {
      response.writeHead(404).end();
      return;
    }
    response.setHeader("Content-Type", TYPES[extname(path)] ?? "application/octet-stream");
    response.setHeader("Access-Control-Allow-Origin", "*");
    response.end(files.get(path));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  return { url: `http://127.0.0.1:${server.address().port}/`, requests, close };
}

/** The Chromium that `CHROMIUM` names, or else the one on the path. */
export function launchChromium() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path));
  if (!executablePath) {
    throw new Error("Chromium is missing: install it, or put its path in CHROMIUM");
  }
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
