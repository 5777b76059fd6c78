"""Tiny encoders with random weights, which transformers builds and saves."""

import json
import shutil
import string
from pathlib import Path

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FIXTURES = Path(__file__).resolve().parents[2] / "fixtures/encoders"
FAMILIES = ["Bert", "DistilBert", "Roberta", "XLMRoberta", "MPNet"]
# Long enough for MPNet's farthest bucket of distances.
MAX_LENGTH = 160
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "東京осква"
WORDS = ["is", "my", "card", "and", "the", "in"]


def numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


def make_tokenizer(family):
    limit = {"model_max_length": MAX_LENGTH}
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    if family == "Roberta":
        merges = [("i", "s"), ("Ġ", "is"), ("a", "n"), ("Ġ", "an")]
        tokens = [*specials, *sorted(ByteLevel.alphabet()), *map("".join, merges), "<mask>"]
        return transformers.RobertaTokenizer(vocab=numbered(tokens), merges=merges, **limit)
    if family == "XLMRoberta":
        pieces = [*specials, "▁", *CHARACTERS, *(f"▁{word}" for word in WORDS), "<mask>"]
        return transformers.XLMRobertaTokenizer(vocab=[(piece, -2.0) for piece in pieces], **limit)
    pieces = [*CHARACTERS, *(f"##{character}" for character in CHARACTERS), *WORDS]
    if family == "MPNet":
        return transformers.MPNetTokenizer(vocab=numbered([*specials, "[UNK]", *pieces, "<mask>"]), **limit)
    vocabulary = numbered(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces])
    return getattr(transformers, f"{family}Tokenizer")(vocab=vocabulary, **limit)


def make_model(family, head, **settings):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    if family == "DistilBert":
        sizes = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24}
    elif family != "Bert":
        sizes["layer_norm_eps"] = 1e-3
    positions = MAX_LENGTH if family in ("Bert", "DistilBert") else MAX_LENGTH + 2
    usual = {"vocab_size": 300, "max_position_embeddings": positions, "initializer_range": 0.3}
    config = getattr(transformers, f"{family}Config")(**(sizes | usual | settings))
    torch.manual_seed(0)
    model = getattr(transformers, family + head)(config)
    # Biases start at zero and gains at one, which would hide a mix-up among them.
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def write_tiny(folder, family, head="Model", **settings):
    make_model(family, head, **settings).save_pretrained(folder)
    make_tokenizer(family).save_pretrained(folder)
    return str(folder)


def copy_fixture(name, parent):
    return Path(shutil.copytree(FIXTURES / name, parent / name))


def edit_json(path, **changes):
    old = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(old | changes))
