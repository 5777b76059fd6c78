/** A folder or an archive on a web server. */

import type { Meter } from "../progress.js";
import type { Folder } from "./folder.js";

export function folderAt(url: URL): Folder {
  const folderPath = url.pathname.endsWith("/") ? url.pathname : `${url.pathname}/`;
  return {
    read(name, meter, signal) {
      // The query stays, since it may grant access.
      const fileUrl = new URL(url);
      fileUrl.pathname = folderPath + name.split("/").map(encodeURIComponent).join("/");
      return download(fileUrl, meter, signal);
    },
  };
}

/** The content of a file, or `null` if the server has no such file. */
export async function download(url: URL, meter: Meter, signal: AbortSignal): Promise<Uint8Array | null> {
  const name = shownUrl(url);
  const explain = (error: unknown): never => {
    signal.throwIfAborted();
    const advice = "check the address, the network, and that the server allows this origin (CORS)";
    throw new Error(`${name}: the download failed: ${advice}`, { cause: error });
  };

  // The browser must ask whether its copy is current, or it could mix the files of two versions of a model.
  const response = await fetch(url, { signal, cache: "no-cache" }).catch(explain);
  // The server of a single-page app answers every unknown path with its page. No model has such a file.
  const isPage = response.ok && response.headers.get("Content-Type")?.startsWith("text/html");
  if (response.status === 404 || isPage) {
    await response.body?.cancel();
    return null;
  }
  // Any other refusal may hide a file that changes the model's answers, so it does not count as missing.
  if (response.status !== 200) {
    await response.body?.cancel();
    const advice = ". If it does so for files that it lacks, serve the model as a zip archive";
    throw new Error(
      `${name}: the server answered ${response.status}${response.status === 403 ? advice : ""}`,
    );
  }

  const count = meter.startFile(name, Number(response.headers.get("Content-Length")) || 0);
  const reader = response.body!.getReader();
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  while (true) {
    const { done, value } = await reader.read().catch(explain);
    if (done) {
      return concatenate(chunks);
    }
    count(value.length);
    chunks.push(value);
  }
}

/** A URL as errors show it. Its query may hold a secret. */
export function shownUrl(url: URL): string {
  return url.origin + url.pathname;
}

function concatenate(chunks: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  let start = 0;
  for (const chunk of chunks) {
    whole.set(chunk, start);
    start += chunk.length;
  }
  return whole;
}
