// For Python's tests, which have the native answers: `node call.js FOLDER METHOD < inputs.json`.

import { readFileSync } from "node:fs";

import { load } from "sinnet";

const [folder, method] = process.argv.slice(2);
const warnings = [];
const model = await load(folder, { onWarning: (warning) => warnings.push(warning) });
const answers = model[method](JSON.parse(readFileSync(0, "utf8")));
const plain = answers.map((answer) => (answer instanceof Float32Array ? [...answer] : answer));
console.log(JSON.stringify({ kind: model.kind, labels: model.labels, answers: plain, warnings }));
