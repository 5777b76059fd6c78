/** The package as Node imports it. */

import { openAsBlob } from "node:fs";
import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";

import { folderOnDisk, statIfFound } from "./folders/disk.js";
import { loaderFor } from "./load.js";
import type { Load } from "./types.js";

export type * from "./types.js";

/** Opens a folder that Sinnet has trained, a spaCy pipeline or a Hugging Face encoder. */
export const load: Load = loaderFor({
  async compile(url) {
    return WebAssembly.compile(await readFile(toPath(url)));
  },
  async resolve(location) {
    if (/^https?:\/\//i.test(String(location))) {
      return new URL(location);
    }
    const path = toPath(location);
    const status = await statIfFound(path);
    if (!status) {
      throw new Error(`${path}: there is no folder or archive of this name`);
    }
    return status.isDirectory() ? folderOnDisk(path) : openAsBlob(path);
  },
});

function toPath(location: string | URL): string {
  return String(location).startsWith("file:") ? fileURLToPath(location) : String(location);
}
