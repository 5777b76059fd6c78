/** The package as browsers and their workers import it. */

import { loaderFor } from "./load.js";
import type { Load } from "./types.js";

export type * from "./types.js";

/** Opens a folder that Sinnet has trained, a spaCy pipeline or a Hugging Face encoder. */
export const load: Load = loaderFor({
  async compile(url) {
    const response = await fetch(url);
    const type = response.headers.get("Content-Type");
    // A development server answers with its page if a bundler has moved this script away from the file.
    if (!response.ok || type?.startsWith("text/html")) {
      const advice = 'set the option "wasmFolder", or in Vite 7 add "sinnet" to optimizeDeps.exclude';
      throw new Error(`${url}: the server lacks this file: ${advice}`);
    }
    // Compiling while it arrives needs a content type that not every server sends.
    if (type === "application/wasm") {
      return WebAssembly.compileStreaming(response);
    }
    return WebAssembly.compile(await response.arrayBuffer());
  },
  async resolve(location) {
    return new URL(location, globalThis.document?.baseURI ?? globalThis.location?.href);
  },
});
