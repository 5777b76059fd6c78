/** A model in a worker of its own. It takes one request at a time. */
export class BackgroundModel {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });

  /** Gives `{ hint, warnings }`. */
  load(source, onProgress) {
    return this.#ask({ source }, onProgress);
  }

  analyze(text) {
    return this.#ask({ text });
  }

  /** Stops any download, and frees the model's memory. An open request is never answered. */
  close() {
    this.#worker.terminate();
  }

  #ask(request, onProgress) {
    return new Promise((resolve, reject) => {
      this.#worker.onerror = (event) =>
        reject(new Error(event.message ?? "the worker's script did not load"));
      this.#worker.onmessage = ({ data }) => {
        if ("progress" in data) {
          onProgress(data.progress);
        } else if ("error" in data) {
          reject(new Error(data.error));
        } else {
          resolve(data.value);
        }
      };
      this.#worker.postMessage(request);
    });
  }
}
