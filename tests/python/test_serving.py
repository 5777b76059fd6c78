"""The manual's recipes serve exported models without Sinnet, with the command's own probabilities."""

import csv
import json
import random
import runpy
import shutil
import subprocess
import sys

import pytest
from manual import WITHOUT_SINNET, write_serving_module

# `predict --top` prints four decimals, and the two runtimes round their sums differently.
TOLERANCE = 0.5e-4 + 1e-5

AWKWARD_TEXTS = [
    "",
    " \t\n ",
    "Caf\u00e9 cr\u00e8me, na\u00efve",
    "Cafe\u0301 cre\u0300me, nai\u0308ve",
    "ΟΔΟΣ ΣΟΦΟΣ. Σ ΑΣ'Α",
    "İstanbul'da ILIK ıspanak, STRAẞE ǅ",
    "我的包裹在哪里？東京へ go",
    "मेरा पार्सल कहाँ है? क़ीमत ४२",
    "พัสดุ 한국어 \u1112\u1161\u11ab مَرْحَبًا",
    "👍🏽 love it ❤\ufe0f 👨\u200d👩\u200d👧 𠀀𠀁 𝐁𝐨𝐥𝐝",
    "bell\x07 nul\x00 file\x1csep\x1f next\x85line\u2028no\u00a0break\u200bzero\ufeff",
    'x² ½ Ⅷ snake_case $3.50 don\'t \\t "quoted" =\u0338',
    "the the the the parcel parcel",
    "a" * 3000,
    " ".join(f"where is parcel {number}?" for number in range(500)),
]
UNSEEN_TEXTS = ["zzzqqq", "Where is my PARCEL?", "Привет, мир", "\u0301", "ΟΔΟΣ café 包裹 पार्सल 👍"]

SERVE = """
import json, sys
import serving

recipe = getattr(serving, sys.argv[1])("model.onnx")
inputs = json.load(sys.stdin)
assert recipe([]) == []
json.dump([recipe(inputs), [recipe([one])[0] for one in inputs]], sys.stdout)
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, input=None):
    line = [sys.executable, *map(str, arguments)]
    return subprocess.run(line, input=input, stdout=subprocess.PIPE, check=True, encoding="utf-8").stdout


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def train_and_export(config, rows, *options):
    """Returns the model's `meta.json`."""
    with open("train.jsonl", "w") as file:
        file.write(json_lines(rows))
    run("-m", "sinnet", "train", config, "--output", "model", "--paths.train", "train.jsonl", *options)
    assert "checked with" in run("-m", "sinnet", "export", "model", "--output", "model.onnx")
    with open("model/meta.json", encoding="utf-8") as file:
        return json.load(file)


def predict(rows, *options):
    output = run("-m", "sinnet", "predict", "model", *options, input=json_lines(rows))
    return [json.loads(line) for line in output.split("\n")[:-1]]


def serve(recipe, inputs):
    """The recipe's answers for the inputs in one batch, and one at a time. Only the ONNX file is left."""
    shutil.rmtree("model")
    write_serving_module()
    return json.loads(run("-c", WITHOUT_SINNET + SERVE, recipe, input=json.dumps(inputs)))


def assert_serves_as_the_command(recipe, inputs, rows, labels):
    columns = ["label"] + [f"label_{rank}" for rank in range(2, len(labels) + 1)]
    predicted = predict(rows, "--top", len(labels))
    expected = [{row[column]: row[f"{column}_score"] for column in columns} for row in predicted]
    # A model that ignores its input, or is always certain, would hide a wrong recipe.
    assert len({row["label_score"] for row in predicted}) > len(rows) / 2

    for answers in serve(recipe, inputs):
        for answer, probabilities, row in zip(answers, expected, rows, strict=True):
            assert dict(answer) == pytest.approx(probabilities, abs=TOLERANCE), row
            assert probabilities[answer[0][0]] == max(probabilities.values())


@pytest.fixture
def messages(root):
    """With the awkward texts among them, so that the model has weights for their n-grams."""
    with open(root / "examples/messages.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return rows + [
        {"text": text, "label": row["label"]} for text, row in zip(AWKWARD_TEXTS, rows, strict=False)
    ]


def assert_serves_texts(recipe, meta):
    texts = AWKWARD_TEXTS + UNSEEN_TEXTS
    assert_serves_as_the_command(recipe, texts, [{"text": text} for text in texts], meta["labels"])


@pytest.mark.parametrize(
    "options", [[], ["--task.char_ngrams", "null", "--task.ngrams", "3"], ["--task.char_ngrams", "[1, 2]"]]
)
def test_a_text_classifier(root, messages, options):
    meta = train_and_export(root / "examples/text_classifier.cfg", messages, *options)
    with open("model/metrics.jsonl") as file:
        chosen = [epoch for epoch in map(json.loads, file) if epoch.get("chosen")]
    assert abs(chosen[-1]["other_scores"]["temperature"] - 1) > 0.01
    assert_serves_texts("text_classifier", meta)


def test_a_text_classifier_with_several_labels(root, messages):
    for row in messages:
        row["label"] = [row["label"], "question"] if "?" in row["text"] else [row["label"]]
    meta = train_and_export(root / "examples/text_classifier.cfg", messages)
    assert meta["multi_label"]
    assert_serves_texts("text_classifier", meta)


def test_a_text_classifier_that_went_on_with_a_new_label(root, messages):
    config = root / "examples/text_classifier.cfg"
    train_and_export(config, [row for row in messages[:200] if row["label"] != "account"])
    shutil.move("model", "old")
    meta = train_and_export(config, messages[100:], "--from", "old")
    assert meta["labels"][-1] == "account"
    assert_serves_texts("text_classifier", meta)


@pytest.mark.parametrize(
    "config, options", [("text_cnn", []), ("text_ngrams", ["--task.features", '["lower", "suffix"]'])]
)
def test_a_classifier_of_hashed_words(root, messages, config, options):
    meta = train_and_export(root / f"examples/{config}.cfg", messages, "--training.max_epochs", 2, *options)
    assert_serves_texts("hashed_text_classifier", meta)


def orders(messages):
    """Rows with an id, numbers with and without gaps, categories and a text."""
    draw = random.Random(0)
    rows = []
    for number, message in enumerate(messages):
        price = round(draw.uniform(1, 90), 2)
        row = {
            "id": number,
            "price": draw.choice([price, price, price, None, "NA", -999]),
            "items": draw.randint(1, 9),
            "days": draw.choice([draw.randint(1, 30), "?"]),
            "city": draw.choice(["Z\u00fcrich", "Oslo", "OSLO", "Bern", ""]),
            "note": message["text"],
            "size": draw.choice(["1", "2", "XL"]),
        }
        # Calibration would flatten the probabilities of a model that has learnt nothing.
        row["label"] = ["few", "some", "many"][(row["items"] + draw.randint(0, 2)) // 4]
        if draw.random() < 0.8:
            row["channel"] = draw.choice(["web", "app"])
        rows.append(row)
    return rows


def awkward_orders():
    usual = {"price": 20.5, "items": 2, "days": 3, "city": "Bern", "note": "my parcel", "size": "XL"}
    changes = [{"note": text} for text in [*AWKWARD_TEXTS, None, "N/A", "?"]]
    changes += [{"price": cell} for cell in [None, "", "NaN", -999, " 7.5 ", "1e2"]]
    changes += [{"city": cell} for cell in ["Zu\u0308rich", "Oslo", "OSLO", "oslo", " BERN ", "Paris", None]]
    changes += [{"size": cell} for cell in [1, 2.0, "+1", "xl", "3"]]
    changes += [{"items": None}, {"days": "?"}, {"channel": "app"}, {"channel": "web"}]
    return [usual | change for change in changes]


@pytest.mark.parametrize("standardize", ["true", "false"])
def test_a_table_classifier(root, messages, standardize):
    options = ["--task.standardize", standardize, "--task.missing", '["-999"]', "--training.max_epochs", 10]
    meta = train_and_export(root / "examples/table_classifier.cfg", orders(messages), *options)
    flags = {feature["column"]: feature.get("flags_gaps", False) for feature in meta["features"]}
    assert flags == {"days": True, "items": False, "price": True}
    are_texts = {feature["column"]: "tfidf" in feature for feature in meta["word_features"]}
    assert are_texts == {"channel": False, "city": False, "note": True, "size": False}
    rows = awkward_orders()
    assert_serves_as_the_command("table_model", rows, rows, meta["labels"])


def test_a_table_regressor(root, messages):
    rows = [row | {"target": 100 + 10 * row["items"]} for row in orders(messages)]
    options = ["--task.exclude", '["label"]', "--task.missing", '["-999"]', "--training.max_epochs", 5]
    train_and_export(root / "examples/table_regressor.cfg", rows, *options)
    rows = awkward_orders()
    expected = [row["target"] for row in predict(rows)]
    assert len(set(expected)) > len(rows) / 2
    for answers in serve("table_model", rows):
        assert answers == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ValueError, match="not finite"):
        runpy.run_path("serving.py")["table_model"]("model.onnx")([rows[0] | {"price": "inf"}])
