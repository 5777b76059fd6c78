"""`--device cuda`, with each example's config."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import loopback_torchrun
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
TABLE = EXAMPLES / "table_classifier.cfg"
PIPELINES = ["ner", "ner_encoder", "parser"]
WORDS = {"NOUN": ["cat", "Dog", "fish"], "VERB": ["sees", "ate"], "DET": ["a", "The"]}
CODE = f"""
import sys
sys.path.append({str(EXAMPLES.parent / "tests/python")!r})
import torch
from helpers import Scale
from sinnet.api import Linear, PyTorchWrapper, chain, registry

@registry.layers("mixed.v1")
def mixed():
    torch.manual_seed(0)
    return chain(Linear(4), Scale(), PyTorchWrapper(torch.nn.Linear(4, 64)))
"""


def run_sinnet(*arguments, launcher=()):
    command = [sys.executable, *launcher, "-m", "sinnet", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def printed(*arguments, launcher=()):
    """What a command prints. It must succeed, without a fault in the double."""
    result = run_sinnet(*arguments, launcher=launcher)
    assert result.returncode == 0, result.stderr
    assert "GPU double" not in result.stderr, result.stderr
    return result.stdout


def random_sentences():
    """Each sentence is a list of words with their tags."""
    sentences = []
    for _ in range(20):
        tags = random.choices(list(WORDS), k=random.randint(1, 6))
        sentences.append([(random.choice(WORDS[tag]), tag) for tag in tags])
    return sentences


def write_treebank(path):
    lines = []
    for sentence in random_sentences():
        for number, (word, tag) in enumerate(sentence, 1):
            lines.append(f"{number}\t{word}\t_\t{tag}" + "\t_" * 6)
        lines.append("")
    path.write_text("\n".join(lines) + "\n")


def write_texts(path):
    """A text's label is the tag of its first word."""
    lines = ["text,label"]
    for sentence in random_sentences():
        words, tags = zip(*sentence, strict=True)
        lines.append(f"{' '.join(words)},{tags[0]}")
    path.write_text("\n".join(lines))


def write_table(path, last_column):
    lines = [f"a,b,{last_column}"]
    for _ in range(20):
        number = random.randint(1, 6)
        lines.append(f"{random.random()},{number},{number % 3}")
    path.write_text("\n".join(lines))


def write_data(folder, example):
    """Writes a small data set for the example of this name, and returns its path."""
    if example.startswith("tagger"):
        path = folder / "data.conllu"
        write_treebank(path)
    elif example.startswith("text"):
        path = folder / "data.csv"
        write_texts(path)
    else:
        path = folder / "data.csv"
        write_table(path, "target" if "regressor" in example else "label")
    return path


def train(config, data, output, *options, epochs=2, launcher=()):
    """Trains, and returns the loss of each epoch."""
    settings = ["--paths.train", data, "--paths.dev", data, "--training.max_epochs", epochs]
    printed("train", config, "--output", output, *settings, *options, launcher=launcher)
    return [json.loads(line)["loss"] for line in (output / "metrics.jsonl").read_text().splitlines()]


def predicted_fields(model, data, *options):
    return re.split(r"[,\s]", printed("predict", model, data, *options))


@pytest.mark.parametrize(
    "example",
    sorted(config.stem for config in EXAMPLES.glob("*.cfg") if config.stem not in ["digits", *PIPELINES]),
)
def test_an_example_trains_and_predicts_as_on_the_cpu(example, other_gpu, tmp_path):
    config = EXAMPLES / f"{example}.cfg"
    data = write_data(tmp_path, example)
    model = tmp_path / "gpu"
    device = ["--device", f"cuda:{other_gpu.device_id}"]
    narrow = ["--network.width", 8] if "[network]" in config.read_text() else []
    if example.endswith("encoder"):
        narrow = ["--task.encoder", EXAMPLES.parent / "tests/fixtures/encoders/embedder"]

    losses = train(config, data, model, *device, *narrow)
    assert len(losses) == 2
    assert losses == pytest.approx(train(config, data, tmp_path / "cpu", *narrow), rel=1e-3)

    on_gpu = predicted_fields(model, data, *device)
    on_cpu = predicted_fields(model, data)
    for ours, expected in zip(on_gpu, on_cpu, strict=True):
        assert ours == expected or float(ours) == pytest.approx(float(expected), abs=1e-3)


@pytest.mark.parametrize("example", PIPELINES)
def test_a_pipeline_is_refused(example, tmp_path):
    options = ["--output", tmp_path, "--paths.train", EXAMPLES / "orders.jsonl", "--device", "cuda"]
    result = run_sinnet("train", EXAMPLES / f"{example}.cfg", *options)
    assert result.returncode == 2
    assert "a spaCy pipeline trains only on the CPU" in result.stderr


def test_a_run_is_resumed_on_any_device_and_exported_from_a_gpu(tmp_path):
    data = write_data(tmp_path, "table")
    model = tmp_path / "model"
    train(TABLE, data, model, "--device", "cuda")
    train(TABLE, data, model, "--resume", epochs=3)
    losses = train(TABLE, data, model, "--resume", "--device", "cuda", epochs=4)
    assert losses == pytest.approx(train(TABLE, data, tmp_path / "cpu", epochs=4), rel=1e-3)
    for device in ["cuda", "cpu"]:
        printed("export", model, "--output", tmp_path / f"{device}.onnx", "--device", device)
    assert (tmp_path / "cuda.onnx").read_bytes() == (tmp_path / "cpu.onnx").read_bytes()


def test_workers_train_layers_in_python_and_pytorch_as_on_the_cpu(other_gpu, tmp_path):
    data = write_data(tmp_path, "table")
    config = tmp_path / "own.cfg"
    code = tmp_path / "own.py"
    # Dropout is left out, since each worker would draw its own masks.
    config.write_text(
        TABLE.read_text()
        .replace("dropout = 0.2", "")
        .replace("[model.*.output]", '[model.*.own]\n@layers = "mixed.v1"\n[model.*.output]')
    )
    code.write_text(("import gpu_double" if "gpu_double" in sys.modules else "") + CODE)
    workers = 2 if other_gpu.device_id > 0 else 1
    launcher = [loopback_torchrun.__file__, "--nproc-per-node", str(workers)]
    losses = train(config, data, tmp_path / "gpu", "--code", code, "--device", "cuda", launcher=launcher)
    assert losses == pytest.approx(train(config, data, tmp_path / "cpu", "--code", code), rel=1e-3)


def test_a_wrong_number_is_an_error(tmp_path):
    result = run_sinnet("train", EXAMPLES / "digits.cfg", "--output", tmp_path, "--device", "cuda:99")
    assert result.returncode == 2
    assert "there is no device cuda:99" in result.stderr
