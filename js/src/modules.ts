/** The package's two WebAssembly modules. */

/** The tokenizers of pretrained encoders are large, so a second module has them. */
const MODULE_URLS = {
  // Bundlers find the files by these very expressions.
  "sinnet.wasm": () => new URL("./sinnet.wasm", import.meta.url),
  "sinnet-encoders.wasm": () => new URL("./sinnet-encoders.wasm", import.meta.url),
};

export type ModuleName = keyof typeof MODULE_URLS;

export type Compile = (url: string) => Promise<WebAssembly.Module>;

/** Compiles each module once. */
export class Modules {
  #compile: Compile;
  #byUrl = new Map<string, Promise<WebAssembly.Module>>();

  constructor(compile: Compile) {
    this.#compile = compile;
  }

  /** Without a `folder`, the module is beside this script. */
  get(name: ModuleName, folder?: string | URL): Promise<WebAssembly.Module> {
    const url = folder === undefined ? MODULE_URLS[name]().href : inFolder(String(folder), name);
    let module = this.#byUrl.get(url);
    if (!module) {
      module = this.#compile(url);
      // A failed download is tried again by the next call.
      module.catch(() => this.#byUrl.delete(url));
      this.#byUrl.set(url, module);
    }
    return module;
  }
}

function inFolder(folder: string, name: string): string {
  return folder.endsWith("/") ? folder + name : `${folder}/${name}`;
}
