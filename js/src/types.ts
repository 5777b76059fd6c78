/** The models that `load` gives, and their answers. Offsets count as JavaScript's strings do. */

/** A stretch of a text: `text.slice(start, end)`. */
export interface Span {
  text: string;
  start: number;
  end: number;
}

export interface Entity extends Span {
  label: string;
}

/** A token has those of the optional keys that the pipeline's components give. */
export interface Token extends Span {
  /** Its position in the document's `tokens`. */
  id: number;
  tag?: string;
  pos?: string;
  morph?: string;
  lemma?: string;
  dep?: string;
  /** The `id` of the token that it depends on. A root has its own. */
  head?: number;
}

/** What spaCy's `Doc.to_json` gives, with the text of each token and span. */
export interface Doc {
  text: string;
  tokens: Token[];
  ents?: Entity[];
  sents?: Span[];
  /** The probability of each category. */
  cats?: Record<string, number>;
  /** A span categorizer's groups. */
  spans?: Record<string, Entity[]>;
}

export interface TaggedWord {
  word: string;
  tag: string;
}

/** A row of a table, by column. `null`, `undefined` and `NaN` are empty cells. */
export type Row = Readonly<Record<string, string | number | bigint | boolean | null | undefined>>;

/** A text, a pair of texts for an encoder that reads two, or a row for a model of a table. */
export type Input = string | readonly [string, string] | Row;

/** A spaCy pipeline. */
export interface Pipeline {
  readonly kind: "pipeline";
  /** The names of the components that run. */
  readonly components: readonly string[];
  predict(texts: readonly string[]): Doc[];
}

interface Labelled {
  /** The labels, in the order of the probabilities. */
  readonly labels: readonly string[];
  /** Whether its inputs are rows of a table, and not texts. */
  readonly takesRows: boolean;
  /** For each input, the probability of each label. */
  predictProba(inputs: readonly Input[]): Float32Array[];
}

export interface Classifier extends Labelled {
  readonly kind: "classifier";
  /** The likeliest label of each input. */
  predict(inputs: readonly Input[]): string[];
}

export interface MultiLabelClassifier extends Labelled {
  readonly kind: "multi_label_classifier";
  /** The labels that apply to each input. */
  predict(inputs: readonly Input[]): string[][];
}

/** A regression, or a cross-encoder that ranks pairs of texts. */
export interface Scorer {
  readonly kind: "scorer";
  /** Whether its inputs are rows of a table, and not texts. */
  readonly takesRows: boolean;
  /** The number of each input, or its numbers if the model gives several. */
  predict(inputs: readonly Input[]): number[] | number[][];
}

/** A tagger that Sinnet has trained. */
export interface Tagger {
  readonly kind: "tagger";
  readonly labels: readonly string[];
  /** The tagged words of each sentence, which is a text or a list of words. */
  predict(sentences: readonly (string | readonly string[])[]): TaggedWord[][];
}

/** A pretrained encoder that finds entities. */
export interface TokenClassifier {
  readonly kind: "token_classifier";
  readonly labels: readonly string[];
  /** The entities of each text. A `score` is the mean probability of an entity's tags. */
  predict(texts: readonly string[]): (Entity & { score: number })[][];
}

/** A pretrained encoder that gives a vector for each text. */
export interface Embedder {
  readonly kind: "embedder";
  embed(texts: readonly string[]): Float32Array[];
}

/** Any model. Its memory is freed when nothing refers to it any more. */
export type Model =
  Pipeline | Classifier | MultiLabelClassifier | Scorer | Tagger | TokenClassifier | Embedder;

export type Kind = Model["kind"];

/** The bytes of a file. */
export type Content = Blob | Uint8Array | ArrayBuffer;

/**
 * Where a model is:
 *
 * - the URL of a folder, or of an archive whose name ends in `.zip` or `.whl`;
 * - in Node, the path of a folder or an archive;
 * - the content of an archive;
 * - the files of an `<input type="file">`, which are those of a folder or one archive;
 * - a map from paths to their content.
 */
export type Source = string | URL | Content | Iterable<File> | ReadonlyMap<string, Content>;

/** How many bytes have been read. `total` grows when one file names others. */
export interface Progress {
  loaded: number;
  total: number;
}

export interface LoadOptions<K extends Kind = Kind> {
  /** The kind that you expect. It gives the result its type, and any other is an error. */
  kind?: K;
  /** The only components of a pipeline that run. */
  enable?: readonly string[];
  /** Components of a pipeline that do not run. Their files are not fetched. */
  disable?: readonly string[];
  /** The same as `disable` here, under the name that the engine's messages use. */
  exclude?: readonly string[];
  onProgress?: (progress: Progress) => void;
  /** Gets the model's warnings, such as that a text was cut. The default is `console.warn`. */
  onWarning?: (message: string) => void;
  /** Stops the loading. */
  signal?: AbortSignal;
  /** Where the package's `.wasm` files are, if not beside its scripts: a URL, or in Node a path. */
  wasmFolder?: string | URL;
}

/** Opens a folder that Sinnet has trained, a spaCy pipeline or a Hugging Face encoder. */
export type Load = <K extends Kind = Kind>(
  source: Source,
  options?: LoadOptions<K>,
) => Promise<Extract<Model, { kind: K }>>;
