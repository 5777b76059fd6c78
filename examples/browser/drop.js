// Turning what is dropped on the page into a source for `load`.

/** Calls `open(name, source)` for each drop of files. `source` is a promise. */
export function acceptDrops(open) {
  // Text that is dragged into the text area is left to the browser.
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  const showTarget = (isShown) => document.body.classList.toggle("is-dropping", isShown);

  window.addEventListener("dragover", (event) => {
    if (hasFiles(event)) {
      event.preventDefault();
      showTarget(true);
    }
  });
  window.addEventListener("dragleave", () => showTarget(false));
  window.addEventListener("drop", (event) => {
    if (!hasFiles(event)) {
      return;
    }
    event.preventDefault();
    showTarget(false);
    // These can be read only during the event.
    const files = [...event.dataTransfer.files];
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    const hasFolder = entries.some((entry) => entry.isDirectory);
    const name = files.length === 1 ? files[0].name : "the dropped files";
    open(name, hasFolder ? collect(entries, new Map()) : files);
  });
}

/** Adds every file in or below `entries` to a map, by its path. No file is read yet. */
async function collect(entries, files) {
  for (const entry of entries) {
    if (entry.isFile) {
      files.set(entry.fullPath, await new Promise((resolve, reject) => entry.file(resolve, reject)));
    } else {
      await collect(await listFolder(entry), files);
    }
  }
  return files;
}

async function listFolder(folder) {
  const reader = folder.createReader();
  const entries = [];
  // Each call gives only some of them.
  while (true) {
    const more = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (more.length === 0) {
      return entries;
    }
    entries.push(...more);
  }
}
