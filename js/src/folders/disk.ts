/** A folder on the disk. Only Node imports this. */

import { readdir, readFile, stat } from "node:fs/promises";
import { existsSync } from "node:fs";
import { join } from "node:path";

import { BEING_SAVED, COMMITTED, findRoot, type Folder } from "./folder.js";

export async function folderOnDisk(path: string): Promise<Folder> {
  const root = join(path, findRoot(await listTwoLevels(path)));
  // Every save of a model replaces this file.
  const timeOfSave = async () => (await statIfFound(join(root, "meta.json")))?.mtimeMs;
  const firstTimeOfSave = await timeOfSave();
  return {
    async read(name, meter, signal) {
      // The names come from the model's own files, and Windows has more ways to leave a folder.
      if (/[\\:]/.test(name)) {
        throw new Error(`${name}: expected a path inside the model's folder`);
      }
      const file = join(root, name);
      const status = await statIfFound(file);
      if (!status?.isFile()) {
        return null;
      }
      const count = meter.startFile(name, status.size);
      const bytes = await readFile(file, { signal });
      count(bytes.length);
      return bytes;
    },
    async checkIsUnchanged() {
      if (existsSync(join(root, COMMITTED)) || (await timeOfSave()) !== firstTimeOfSave) {
        throw new Error(BEING_SAVED);
      }
    },
  };
}

/** The installed package of a spaCy pipeline has the pipeline in a subfolder. */
async function listTwoLevels(folder: string): Promise<string[]> {
  const paths = [];
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    paths.push(entry.name);
    if (entry.isDirectory()) {
      // A subfolder that cannot be read holds no model for this user.
      const names = await readdir(join(folder, entry.name)).catch(() => []);
      paths.push(...names.map((name) => `${entry.name}/${name}`));
    }
  }
  return paths;
}

export async function statIfFound(path: string) {
  try {
    return await stat(path);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") {
      return null;
    }
    throw error;
  }
}
