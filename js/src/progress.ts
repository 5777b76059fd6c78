import type { Progress } from "./types.js";

/** While a model loads, memory holds both its files and its weights, in at most 4 GB. */
const MAX_BYTES = 1.5e9;

/** Counts the bytes of all files that are being read, and refuses too many. */
export class Meter {
  #loaded = 0;
  #total = 0;
  #onProgress: ((progress: Progress) => void) | undefined;

  constructor(onProgress?: (progress: Progress) => void) {
    this.#onProgress = onProgress;
  }

  /** Starts on a file that is expected to have `size` bytes. The result counts those that arrive. */
  startFile(name: string, size: number): (byteCount: number) => void {
    let remaining = size;
    this.#expect(name, size);
    return (byteCount) => {
      // A server may state no size, or that of the compressed file.
      this.#expect(name, Math.max(0, byteCount - remaining));
      remaining = Math.max(0, remaining - byteCount);
      this.#loaded += byteCount;
      this.#onProgress?.({ loaded: this.#loaded, total: this.#total });
    };
  }

  #expect(name: string, byteCount: number): void {
    this.#total += byteCount;
    if (this.#total > MAX_BYTES) {
      throw new Error(`${name}: a model's files may take at most ${MAX_BYTES / 1e9} GB in WebAssembly`);
    }
  }
}
