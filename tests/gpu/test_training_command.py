"""`--device cuda`, with each example's config."""

import json
import random
import subprocess
import sys
from pathlib import Path

import loopback_torchrun
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
WORDS = {"NOUN": ["cat", "Dog", "fish"], "VERB": ["sees", "ate"], "DET": ["a", "The"]}
CODE = """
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


def train(config, data, output, *options, **others):
    """The loss of each epoch."""
    settings = ["--paths.train", data, "--paths.dev", data, "--training.max_epochs", 2]
    printed("train", config, "--output", output, *settings, *options, **others)
    return [json.loads(line)["loss"] for line in (output / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "config", ["tagger", "tagger_bilstm", "text_classifier", "text_ngrams", "table_classifier", "table_regressor"]
)
def test_an_example_trains_and_predicts_as_on_the_cpu(config, other_gpu, tmp_path):
    data, device = write_data(tmp_path, config), ["--device", f"cuda:{other_gpu.device_id}"]
    config, model = EXAMPLES / f"{config}.cfg", tmp_path / "gpu"
    losses = train(config, data, model, *device)
    assert losses == pytest.approx(train(config, data, tmp_path / "cpu"), rel=1e-3) and len(losses) == 2
    on_gpu, on_cpu = (json.loads(printed("evaluate", model, data, "--json", *each)) for each in [device, []])
    numbers = [name for name, value in on_cpu.items() if isinstance(value, float) and "second" not in name]
    assert numbers and all(on_gpu[name] == pytest.approx(on_cpu[name], rel=1e-4) for name in numbers)
    on_gpu, on_cpu = (printed("predict", model, data, *each).splitlines() for each in [device, []])
    assert len(on_gpu) == len(on_cpu)
    printed("export", model, "--output", tmp_path / "model.onnx", *device)


def test_a_wrong_number_is_an_error(tmp_path):
    result = sinnet("train", EXAMPLES / "digits.cfg", "--output", tmp_path, "--device", "cuda:99")
    assert result.returncode == 2 and "there is no device cuda:99" in result.stderr
