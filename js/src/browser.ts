/** The package as browsers and their workers import it. */

import { loaderFor } from "./load.js";
import type { Load } from "./types.js";

export type * from "./types.js";

/** Opens a folder that Sinnet has trained, a spaCy pipeline or a Hugging Face encoder. */
export const load: Load = loaderFor({
  async compile(url) {
    const response = await fetch(url);
    if (!response.ok) {
      throw new Error(`${url}: the server answered ${response.status}. See the option "wasmFolder"`);
    }
    // Compiling while it arrives needs a content type that not every server sends.
    if (response.headers.get("Content-Type") === "application/wasm") {
      return WebAssembly.compileStreaming(response);
    }
    return WebAssembly.compile(await response.arrayBuffer());
  },
  async resolve(location) {
    return new URL(location, globalThis.document?.baseURI ?? globalThis.location?.href);
  },
});
