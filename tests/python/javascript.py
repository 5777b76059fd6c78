"""Calling the npm package in Node. `scripts/build-npm` must have built it."""

import itertools
import json
import subprocess

import pytest
from manual import ROOT


def call(folder, method, inputs):
    """The model's `kind` and `labels`, with the `answers` of one call and the `warnings` so far."""
    command = ["node", ROOT / "js/tests/call.js", folder, method]
    run = subprocess.run(command, input=json.dumps(inputs), capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def assert_native_documents(folder, docs):
    """The pipeline in `folder` gives these native documents, but for at most one near-tie."""
    result = call(folder, "predict", [doc.text for doc in docs])
    differing = []
    for doc, actual in zip(docs, result["answers"], strict=True):
        expected = _as_in_javascript(doc.to_json())
        assert actual.pop("cats", {}) == pytest.approx(expected.pop("cats", {}), abs=1e-4)
        if actual != expected:
            differing.append(doc.text)
    assert len(differing) <= 1, differing


def _as_in_javascript(doc):
    text = doc["text"]
    groups = [doc["tokens"], doc.get("ents", []), doc.get("sents", []), *doc.get("spans", {}).values()]
    for span in itertools.chain(*groups):
        span["text"] = text[span["start"] : span["end"]]
        for key in ["start", "end"]:
            span[key] = len(text[: span[key]].encode("utf-16-le")) // 2
    return doc
