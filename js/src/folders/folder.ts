/** What every source of a model's files has in common. */

import type { Meter } from "../progress.js";

export interface Folder {
  /** The content of a file such as `ner/model`, or `null` if there is no such file. */
  read(name: string, meter: Meter, signal: AbortSignal): Promise<Uint8Array | null>;
  /** Fails if the files that were read may not belong together. */
  checkIsUnchanged?(): Promise<void>;
}

/** Every model has one of these at its top. */
const CONFIGS = ["config.cfg", "config.json"];

/** The subfolder in which a training run keeps new files while it moves them into place. */
export const COMMITTED = ".sinnet-committed";

export const BEING_SAVED =
  "a training run is saving to this folder, or was killed while it did. " +
  "Try again, or repeat its command with --resume";

export function isArchiveName(name: string): boolean {
  return /\.(zip|whl)$/i.test(name);
}

/** The subfolder of these paths that holds the model: an empty string, or one that ends with a slash. */
export function findRoot(paths: readonly string[]): string {
  let roots = new Set<string>();
  let leastDepth = Infinity;
  for (const path of paths) {
    const parts = path.split("/");
    const name = parts.at(-1)!;
    if (!CONFIGS.includes(name) || parts.length > leastDepth) {
      continue;
    }
    if (parts.length < leastDepth) {
      leastDepth = parts.length;
      roots = new Set();
    }
    roots.add(path.slice(0, -name.length));
  }

  const [root = "", other] = roots;
  if (other !== undefined) {
    throw new Error(`there are several models here, such as ${root} and ${other}: choose one`);
  }
  if (paths.some((path) => path.startsWith(root + COMMITTED))) {
    throw new Error(BEING_SAVED);
  }
  return root;
}
