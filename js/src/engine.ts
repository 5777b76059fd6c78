/** One instance of the WebAssembly module. `crates/sinnet-wasm/src/boundary.rs` is the other side. */

interface Exports {
  memory: WebAssembly.Memory;
  start(): void;
  reserve_input(length: number): number;
  answer_input(contentLength: number): void;
}

/** What a message from the module is. */
enum Channel {
  Json = 0,
  Bytes = 1,
  Warning = 2,
  Error = 3,
}

interface Message {
  channel: Channel;
  bytes: Uint8Array<ArrayBuffer>;
}

const OUT_OF_MEMORY = "out of memory: WebAssembly has at most 4 GB, and a phone gives far less";

const encoder = new TextEncoder();
const decoder = new TextDecoder();

export class Engine {
  #exports!: Exports;
  #onWarning: (message: string) => void;
  /** What the module has sent during the present call. */
  #messages: Message[] = [];
  /** Why it has crashed, if it has. Its memory may then be in any state. */
  #crash: Error | null = null;

  private constructor(onWarning: (message: string) => void) {
    this.#onWarning = onWarning;
  }

  static async start(module: WebAssembly.Module, onWarning: (message: string) => void): Promise<Engine> {
    const engine = new Engine(onWarning);
    const host = {
      receive(channel: Channel, start: number, length: number) {
        engine.#messages.push({ channel, bytes: engine.#view(start, length).slice() });
      },
      fill_random(start: number, length: number) {
        crypto.getRandomValues(engine.#view(start, length));
      },
    };
    const instance = await WebAssembly.instantiate(module, { host });
    engine.#exports = instance.exports as unknown as Exports;
    engine.#exports.start();
    return engine;
  }

  /** The answer to a request that gives JSON. `content` is a file that goes with it. */
  json<T>(request: unknown, content?: Uint8Array): T {
    return JSON.parse(decoder.decode(this.bytes(request, content))) as T;
  }

  /** The answer to a request that gives bytes. */
  bytes(request: unknown, content: Uint8Array = new Uint8Array()): Uint8Array<ArrayBuffer> {
    if (this.#crash) {
      throw new Error("this model has crashed: load it again", { cause: this.#crash });
    }
    const messages = this.#call(encoder.encode(JSON.stringify(request)), content);
    for (const { channel, bytes } of messages) {
      if (channel === Channel.Warning) {
        this.#onWarning(decoder.decode(bytes));
      }
    }
    const reply = messages.find(({ channel }) => channel !== Channel.Warning)!;
    if (reply.channel === Channel.Error) {
      throw new Error(decoder.decode(reply.bytes));
    }
    return reply.bytes;
  }

  #call(request: Uint8Array, content: Uint8Array): Message[] {
    const length = content.length + request.length;
    const start = this.#exports.reserve_input(length);
    if (start === 0) {
      throw new Error(OUT_OF_MEMORY);
    }
    const input = this.#view(start, length);
    input.set(content);
    input.set(request, content.length);

    try {
      this.#exports.answer_input(content.length);
    } catch (trap) {
      // A panic has sent its message. A failed allocation sends none.
      const panic = this.#messages.find(({ channel }) => channel === Channel.Error);
      const reason = panic ? `the model may be damaged: ${decoder.decode(panic.bytes)}` : OUT_OF_MEMORY;
      this.#crash = new Error(reason, { cause: trap });
      throw this.#crash;
    }
    return this.#messages.splice(0);
  }

  /** A part of the module's memory. It is valid only until the memory grows. */
  #view(start: number, length: number): Uint8Array<ArrayBuffer> {
    // Addresses above 2 GB arrive as negative numbers.
    return new Uint8Array(this.#exports.memory.buffer, start >>> 0, length >>> 0);
  }
}
