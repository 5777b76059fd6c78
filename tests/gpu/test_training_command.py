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


def sinnet(*arguments, launcher=()):
    command = [sys.executable, *launcher, "-m", "sinnet", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def printed(*arguments, **options):
    result = sinnet(*arguments, **options)
    assert result.returncode == 0 and "GPU double" not in result.stderr, result.stderr
    return result.stdout


def write_data(folder, config):
    tags = [random.choices(list(WORDS), k=random.randint(1, 6)) for _ in range(20)]
    sentences = [[(random.choice(WORDS[tag]), tag) for tag in each] for each in tags]
    if config.startswith("tagger"):
        line = "{}\t{}\t_\t{}" + "\t_" * 6 + "\n"
        blocks = ["".join(line.format(at, *pair) for at, pair in enumerate(each, 1)) for each in sentences]
        name, lines = "data.conllu", [*blocks, ""]
    elif config.startswith("text"):
        rows = [f"{' '.join(word for word, _ in each)},{each[0][1]}" for each in sentences]
        name, lines = "data.csv", ["text,label", *rows]
    else:
        rows = [f"{random.random()},{len(each)},{len(each) % 3}" for each in sentences]
        name, lines = "data.csv", [f"a,b,{'target' if 'regressor' in config else 'label'}", *rows]
    (folder / name).write_text("\n".join(lines))
    return folder / name


def train(config, data, output, *options, epochs=2, **others):
    """The loss of each epoch."""
    settings = ["--paths.train", data, "--paths.dev", data, "--training.max_epochs", epochs]
    printed("train", config, "--output", output, *settings, *options, **others)
    return [json.loads(line)["loss"] for line in (output / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "config",
    ["tagger", "tagger_bilstm", "text_classifier", "text_ngrams", "table_classifier", "table_regressor"],
)
def test_an_example_trains_and_predicts_as_on_the_cpu(config, other_gpu, tmp_path):
    data, model = write_data(tmp_path, config), tmp_path / "gpu"
    device, small = (
        ["--device", f"cuda:{other_gpu.device_id}"],
        [] if "ngrams" in config else ["--network.width", 8],
    )
    config = EXAMPLES / f"{config}.cfg"
    losses = train(config, data, model, *device, *small)
    assert (
        losses == pytest.approx(train(config, data, tmp_path / "cpu", *small), rel=1e-3) and len(losses) == 2
    )
    on_gpu, on_cpu = (re.split(r"[,\s]", printed("predict", model, data, *each)) for each in [device, []])
    for ours, expected in zip(on_gpu, on_cpu, strict=True):
        assert ours == expected or float(ours) == pytest.approx(float(expected), abs=1e-3)


def test_a_run_is_resumed_on_any_device_and_exported_from_a_gpu(tmp_path):
    data, model = write_data(tmp_path, "table"), tmp_path / "model"
    train(TABLE, data, model, "--device", "cuda")
    train(TABLE, data, model, "--resume", epochs=3)
    losses = train(TABLE, data, model, "--resume", "--device", "cuda", epochs=4)
    assert losses == pytest.approx(train(TABLE, data, tmp_path / "cpu", epochs=4), rel=1e-3)
    for device in ["cuda", "cpu"]:
        printed("export", model, "--output", tmp_path / f"{device}.onnx", "--device", device)
    assert (tmp_path / "cuda.onnx").read_bytes() == (tmp_path / "cpu.onnx").read_bytes()


def test_workers_train_layers_in_python_and_pytorch_as_on_the_cpu(other_gpu, tmp_path):
    data, config, code = write_data(tmp_path, "table"), tmp_path / "own.cfg", tmp_path / "own.py"
    # Each worker would draw its own masks.
    config.write_text(
        TABLE.read_text()
        .replace("dropout = 0.2", "")
        .replace("[model.*.output]", '[model.*.own]\n@layers = "mixed.v1"\n[model.*.output]')
    )
    code.write_text(("import gpu_double" if "gpu_double" in sys.modules else "") + CODE)
    launcher = [loopback_torchrun.__file__, "--nproc-per-node", str(min(other_gpu.device_id + 1, 2))]
    losses = train(config, data, tmp_path / "gpu", "--code", code, "--device", "cuda", launcher=launcher)
    assert losses == pytest.approx(train(config, data, tmp_path / "cpu", "--code", code), rel=1e-3)


def test_a_wrong_number_is_an_error(tmp_path):
    result = sinnet("train", EXAMPLES / "digits.cfg", "--output", tmp_path, "--device", "cuda:99")
    assert result.returncode == 2 and "there is no device cuda:99" in result.stderr
