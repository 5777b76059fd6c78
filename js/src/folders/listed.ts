/** Folders whose files are all known: those that a user has chosen, and archives. */

import type { Engine } from "../engine.js";
import type { Content } from "../types.js";
import { findRoot, type Folder } from "./folder.js";

interface Entry {
  size: number;
  read(): Promise<Uint8Array>;
}

export function folderOfContents(contents: Iterable<[string, Content]>): Folder {
  const entries: [string, Entry][] = [];
  for (const [path, content] of contents) {
    if (!isContent(content)) {
      throw new TypeError(`${path}: expected a Blob, a Uint8Array or an ArrayBuffer`);
    }
    entries.push([path, { size: sizeOf(content), read: () => bytesOf(content) }]);
  }
  return folderOfEntries(entries);
}

/** `engine` unpacks it. It should be one of its own, so that the archive's memory is freed afterwards. */
export function folderOfArchive(archive: Uint8Array, engine: Engine): Folder {
  const entries: [string, Entry][] = [];
  for (const [path, size] of engine.json<[string, number][]>("openArchive", archive)) {
    entries.push([path, { size, read: async () => engine.bytes({ extract: path }) }]);
  }
  return folderOfEntries(entries);
}

function folderOfEntries(listed: [string, Entry][]): Folder {
  const entries = new Map<string, Entry>();
  for (const [written, entry] of listed) {
    // Some programs on Windows write backslashes into archives, and macOS decomposes accents.
    const path = written.replaceAll("\\", "/").normalize();
    if (entries.has(path)) {
      throw new Error(`${path}: there are two files of this name`);
    }
    entries.set(path, entry);
  }
  const root = findRoot([...entries.keys()]);
  return {
    async read(name, meter) {
      const entry = entries.get(root + name.normalize());
      if (!entry) {
        return null;
      }
      const count = meter.startFile(name, entry.size);
      const bytes = await entry.read();
      count(bytes.length);
      return bytes;
    },
  };
}

export function isContent(value: unknown): value is Content {
  return value instanceof Blob || value instanceof Uint8Array || value instanceof ArrayBuffer;
}

export function sizeOf(content: Content): number {
  return content instanceof Blob ? content.size : content.byteLength;
}

export async function bytesOf(content: Content): Promise<Uint8Array> {
  if (content instanceof Uint8Array) {
    return content;
  }
  return new Uint8Array(content instanceof Blob ? await content.arrayBuffer() : content);
}
