/** From a source to a model, in a browser or in Node. */

import { Engine } from "./engine.js";
import { isArchiveName, type Folder } from "./folders/folder.js";
import { bytesOf, folderOfArchive, folderOfContents, isContent, sizeOf } from "./folders/listed.js";
import { download, folderAt, shownUrl } from "./folders/web.js";
import { LoadedModel, type Description } from "./model.js";
import { Meter } from "./progress.js";
import type { Content, Load, LoadOptions, Model, Source } from "./types.js";

/** What differs between browsers and Node. */
export interface Platform {
  /** Compiles the WebAssembly module that is at this URL. */
  compile(url: string): Promise<WebAssembly.Module>;
  /** The URL that this stands for, or what is at this path. */
  resolve(location: string | URL): Promise<URL | Folder | Content>;
}

/** The tokenizers of pretrained encoders are large, so a second module has them. */
const MODULE_URLS = {
  // Bundlers find the files by these very expressions.
  "sinnet.wasm": () => new URL("./sinnet.wasm", import.meta.url),
  "sinnet-encoders.wasm": () => new URL("./sinnet-encoders.wasm", import.meta.url),
};

type ModuleName = keyof typeof MODULE_URLS;

const OPTION_NAMES = [
  "kind",
  "enable",
  "disable",
  "exclude",
  "onProgress",
  "onWarning",
  "signal",
  "wasmFolder",
];

export function loaderFor(platform: Platform): Load {
  const modules = new Map<string, Promise<WebAssembly.Module>>();

  function compileOnce(name: ModuleName, folder: string | URL | undefined): Promise<WebAssembly.Module> {
    const url = folder === undefined ? MODULE_URLS[name]().href : `${folder}`.replace(/\/?$/, `/${name}`);
    if (!modules.has(url)) {
      const module = platform.compile(url);
      // A failed download is tried again by the next call.
      module.catch(() => modules.delete(url));
      modules.set(url, module);
    }
    return modules.get(url)!;
  }

  async function load(source: Source, options: LoadOptions = {}): Promise<Model> {
    checkOptions(options);
    const moduleOf = (name: ModuleName) => compileOnce(name, options.wasmFolder);
    // It arrives while an archive does.
    void moduleOf("sinnet.wasm");
    const loading = new Loading(moduleOf, options);
    try {
      const isLocation = typeof source === "string" || source instanceof URL;
      const folder = await loading.open(isLocation ? await platform.resolve(source) : source);
      return await loading.load(folder);
    } finally {
      loading.stopDownloads();
    }
  }

  return load as Load;
}

function checkOptions(options: LoadOptions): void {
  for (const name of Object.keys(options)) {
    if (!OPTION_NAMES.includes(name)) {
      throw new TypeError(`unknown option "${name}": expected one of ${OPTION_NAMES.join(", ")}`);
    }
  }
  for (const names of [options.enable, options.disable, options.exclude]) {
    if (names !== undefined && !Array.isArray(names)) {
      throw new TypeError("enable, disable and exclude take arrays of names");
    }
  }
}

/** One call of `load`. */
class Loading {
  #moduleOf: (name: ModuleName) => Promise<WebAssembly.Module>;
  #options: LoadOptions;
  #meter: Meter;
  #stopper = new AbortController();
  #signal: AbortSignal;

  constructor(moduleOf: (name: ModuleName) => Promise<WebAssembly.Module>, options: LoadOptions) {
    this.#moduleOf = moduleOf;
    this.#options = options;
    this.#meter = new Meter(options.onProgress);
    const own = this.#stopper.signal;
    this.#signal = options.signal ? AbortSignal.any([own, options.signal]) : own;
  }

  /** When one file has failed, the others are of no use. */
  stopDownloads(): void {
    this.#stopper.abort();
  }

  async open(source: Exclude<Source, string> | Folder): Promise<Folder> {
    if (source instanceof URL) {
      return this.#openUrl(source);
    }
    if (isContent(source)) {
      return this.#openArchive(source);
    }
    if (source instanceof Map) {
      return folderOfContents(source);
    }
    if (typeof source === "object" && source !== null && "read" in source) {
      return source;
    }
    const files: unknown[] = Array.from((source as Iterable<File>) ?? []);
    if (files.length === 0 || !files.every((file) => file instanceof File)) {
      throw new TypeError(
        "expected a URL, an archive, a list of files, or a Map from paths to their content",
      );
    }
    const [first] = files;
    if (files.length === 1 && isArchiveName(first!.name)) {
      return this.#openArchive(first!);
    }
    return folderOfContents(files.map((file) => [file.webkitRelativePath || file.name, file]));
  }

  async #openUrl(url: URL): Promise<Folder> {
    if (!isArchiveName(url.pathname)) {
      return folderAt(url);
    }
    const archive = await download(url, this.#meter, this.#signal);
    if (!archive) {
      throw new Error(`${shownUrl(url)}: the server has no such archive`);
    }
    // The download was the progress. What is unpacked only counts against the limit.
    this.#meter = new Meter();
    return this.#openArchive(archive);
  }

  async #openArchive(archive: Content): Promise<Folder> {
    // This refuses a huge file before it is read.
    new Meter().startFile("the archive", sizeOf(archive));
    return folderOfArchive(await bytesOf(archive), await this.#startEngine("sinnet.wasm"));
  }

  async load(folder: Folder): Promise<Model> {
    const engine = await this.#engineWithFiles(folder, "sinnet.wasm");
    await folder.checkIsUnchanged?.();
    const description = engine.json<Description>({ load: this.#selection() });
    const { kind } = this.#options;
    if (kind !== undefined && kind !== description.kind) {
      throw new Error(`expected a model of the kind "${kind}", got "${description.kind}"`);
    }
    return new LoadedModel(engine, description) as Model;
  }

  /** Starts an engine, and gives it the files that it asks for until it asks for no more. */
  async #engineWithFiles(folder: Folder, moduleName: ModuleName): Promise<Engine> {
    const engine = await this.#startEngine(moduleName);
    const addFile = async (name: string) => {
      const content = await folder.read(name, this.#meter, this.#signal);
      this.#signal.throwIfAborted();
      if (content) {
        engine.json({ addFile: name }, content);
      }
    };
    while (true) {
      // The small files that come first show this, so little is read twice.
      if (moduleName === "sinnet.wasm" && engine.json<boolean>("needsEncoders")) {
        return this.#engineWithFiles(folder, "sinnet-encoders.wasm");
      }
      const names = engine.json<string[]>({ nextFiles: this.#selection() });
      if (names.length === 0) {
        return engine;
      }
      await Promise.all(names.map(addFile));
    }
  }

  #selection() {
    const { enable = [], disable = [], exclude = [] } = this.#options;
    return { enable, disable: [...disable, ...exclude] };
  }

  async #startEngine(moduleName: ModuleName): Promise<Engine> {
    const onWarning = this.#options.onWarning ?? ((message) => console.warn(`sinnet: ${message}`));
    return Engine.start(await this.#moduleOf(moduleName), onWarning);
  }
}
