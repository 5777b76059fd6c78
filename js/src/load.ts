/** From a source to a model, in a browser or in Node. */

import { Engine } from "./engine.js";
import { isArchiveName, type Folder } from "./folders/folder.js";
import { bytesOf, folderOfArchive, folderOfContents, isContent, sizeOf } from "./folders/listed.js";
import { download, folderAt, shownUrl } from "./folders/web.js";
import { LoadedModel, type Description } from "./model.js";
import { Modules, type Compile, type ModuleName } from "./modules.js";
import { Meter } from "./progress.js";
import type { Content, Load, LoadOptions, Model, Source } from "./types.js";

/** What differs between browsers and Node. */
export interface Platform {
  /** Compiles the WebAssembly module that is at a URL. */
  compile: Compile;
  /** What a string or a URL stands for: a place on a server, a folder on the disk, or an archive there. */
  resolve(location: string | URL): Promise<URL | Folder | Blob>;
}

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
  const modules = new Modules(platform.compile);

  async function load(source: Source, options: LoadOptions = {}): Promise<Model> {
    checkOptions(options);
    // Every model starts in this module, so it is fetched while an archive is.
    void modules.get("sinnet.wasm", options.wasmFolder);
    const loading = new Loading(platform, modules, options);
    try {
      return await loading.load(await loading.open(source));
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
  #platform: Platform;
  #modules: Modules;
  #options: LoadOptions;
  #meter: Meter;
  #stopper = new AbortController();
  #signal: AbortSignal;

  constructor(platform: Platform, modules: Modules, options: LoadOptions) {
    this.#platform = platform;
    this.#modules = modules;
    this.#options = options;
    this.#meter = new Meter(options.onProgress);
    const own = this.#stopper.signal;
    this.#signal = options.signal ? AbortSignal.any([own, options.signal]) : own;
  }

  /** When one file has failed, the others are of no use. */
  stopDownloads(): void {
    this.#stopper.abort();
  }

  async open(source: Source): Promise<Folder> {
    if (typeof source === "string" || source instanceof URL) {
      return this.#openLocation(source);
    }
    if (isContent(source)) {
      return this.#openArchive(source);
    }
    if (source instanceof Map) {
      return folderOfContents(source);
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

  async #openLocation(location: string | URL): Promise<Folder> {
    const found = await this.#platform.resolve(location);
    if (found instanceof URL) {
      return this.#openUrl(found);
    }
    return found instanceof Blob ? this.#openArchive(found) : found;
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
    return Engine.start(await this.#modules.get(moduleName, this.#options.wasmFolder), onWarning);
  }
}
