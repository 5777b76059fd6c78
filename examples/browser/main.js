// The page's controls: choosing a model, and analyzing the text as it is typed.

import { BackgroundModel } from "./background.js";
import { acceptDrops } from "./drop.js";
import { resultCards } from "./views/results.js";

const byId = (id) => document.getElementById(id);

/** The model in use, as `{ model, name, option, isBusy }`. It stays until another has loaded. */
let current = null;
/** The model that is loading, if any. */
let loading = null;
/** The source of each entry in the list of models. */
const sources = new Map();

/** `source` may be a promise. `option` is its entry in the list, if it has one yet. */
async function openModel(name, source, option) {
  loading?.close();
  const model = new BackgroundModel();
  loading = model;
  byId("model-error").textContent = "";
  byId("status").textContent = `Loading ${name}…`;
  byId("progress").removeAttribute("value");
  byId("progress").hidden = false;

  let notes = [];
  try {
    const { hint, warnings } = await model.load(await source, showProgress);
    option ??= addOption(name, source);
    current?.model.close();
    current = { model, name, option, isBusy: false };
    byId("hint").textContent = hint;
    notes = warnings;
    analyzeText();
  } catch (error) {
    model.close();
    byId("model-error").textContent = `Cannot load ${name}: ${error.message}`;
  }
  if (loading === model) {
    loading = null;
    byId("progress").hidden = true;
    // An entry that has failed stays selected, so that the arrow keys can pass it.
    byId("model").selectedIndex = (option ?? current?.option)?.index ?? -1;
    byId("status").textContent = current ? [`${current.name} is ready.`, ...notes].join(" ") : "";
  }
}

function showProgress({ loaded, total }) {
  // The first small files would fill the bar before the size of the others is known.
  if (total > 1e6) {
    Object.assign(byId("progress"), { max: total, value: loaded });
  }
}

function addOption(name, source) {
  let option = [...byId("model").options].find(({ text }) => text === name);
  if (!option) {
    option = new Option(name);
    byId("model").add(option);
  }
  sources.set(option, source);
  return option;
}

/** What is typed while the model works is analyzed next, in one go. */
async function analyzeText() {
  // Another model may become the current one meanwhile.
  const active = current;
  if (!active || active.isBusy) {
    return;
  }
  active.isBusy = true;
  let text;
  while (text !== byId("text").value) {
    text = byId("text").value;
    try {
      showResult(await active.model.analyze(text));
    } catch (error) {
      showResult({ text, warnings: [error.message] });
    }
  }
  active.isBusy = false;
}

function showResult(result) {
  const cards = resultCards(result);
  byId("results").replaceChildren(...cards);
  byId("text-error").textContent = result.warnings.join(" ");
  byId("timing").textContent = cards.length > 0 ? `Analyzed in ${result.milliseconds.toFixed(1)} ms.` : "";
}

function openChosenOption() {
  const [option] = byId("model").selectedOptions;
  openModel(option.text, sources.get(option), option);
}

function openChosenFiles({ target: input }) {
  const files = [...input.files];
  // Otherwise choosing the same files again would do nothing.
  input.value = "";
  if (files.length === 0) {
    return;
  }
  // A file's path within its folder does not survive the way to the worker in every browser.
  const paths = files.map((file) => file.webkitRelativePath);
  if (paths[0]) {
    openModel(paths[0].split("/")[0], new Map(paths.map((path, index) => [path, files[index]])));
  } else {
    openModel(files[0].name, files[0]);
  }
}

function openUrl(event) {
  event.preventDefault();
  const url = new URL(byId("url").value);
  openModel(url.host + url.pathname, url.href);
}

/** `models.json` lists the folders in `models/`. */
async function offerModels() {
  const response = await fetch("models.json");
  const names = response.ok ? await response.json() : [];
  for (const name of names) {
    addOption(name, new URL(`models/${encodeURIComponent(name)}`, document.baseURI).href);
  }
  if (names.length > 0 && !loading && !current) {
    openChosenOption();
  }
}

byId("model").addEventListener("change", openChosenOption);
byId("open-folder").addEventListener("click", () => byId("folder").click());
byId("open-archive").addEventListener("click", () => byId("archive").click());
byId("folder").addEventListener("change", openChosenFiles);
byId("archive").addEventListener("change", openChosenFiles);
byId("url-form").addEventListener("submit", openUrl);
byId("text").addEventListener("input", analyzeText);
acceptDrops(openModel);
offerModels();
