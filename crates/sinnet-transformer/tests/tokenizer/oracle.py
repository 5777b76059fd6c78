"""Writes small tokenizers' folders, and what transformers makes of texts with each.

Usage: oracle.py OUTPUT_FOLDER [OTHER_MODEL_FOLDER...]. The results go to OUTPUT_FOLDER/expected.json.
"""

import base64
import json
import random
import struct
import sys
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

Files = dict[str, Any]

WORDS = "the The cat sat unbelievably Zürich café naïve don't e-mail 3.14 newword NewWord"
SCRIPTS = "東京 に行く 한국어 Привет مرحبا नमस्ते İß"
SIGNS = "ﬁ ① Ａ ▁ ## !!!!!!! ....... ------- Ġ 👩\u200d👩\u200d👧 🙂 e\u0301"
SPECIAL = "[CLS] [SEP] [MASK] [mask] [UNK] [PAD] <s> </s> <mask> <MASK> <unk> <pad> <e1> <E1>"
INVISIBLE = ["\0", "\x07", "\ufffd", "\ufeff", "\u200b", "\xad"]
PIECES = [*WORDS.split(), *SCRIPTS.split(), *SIGNS.split(), *SPECIAL.split(), *INVISIBLE, "x" * 120]
GAPS = [" ", " ", " ", " ", "", "", "  ", "\n", "\t", "\r\n", "\xa0", "\u3000", ", "]
ANGLED = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
SQUARE = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def random_text(rng: random.Random, length: int) -> str:
    return "".join(rng.choice(GAPS) + rng.choice(PIECES) for _ in range(length))[rng.randrange(2) :]


def cases() -> list[tuple[str, str | None, int]]:
    """Each is a text, perhaps a second one, and a limit."""
    rng = random.Random(0)
    long_texts = [
        random_text(rng, 600),
        "東京に行く" * 300,
        "x" * 3000 + " cat",
        " " * 3000 + "the cat",
        "the cat sat unbelie" + "\0" * 3000 + "vably",
        "the cat" + " " * 3000 + "<mask> sat",
    ]
    short_texts = ["", " ", *PIECES, *(random_text(rng, rng.randrange(12)) for _ in range(60))]
    found: list[tuple[str, str | None, int]] = [(text, None, 64) for text in short_texts]
    found += [(text, None, limit) for text in long_texts for limit in (3, 7, 64)]
    found += [("", "", 8), ("cat", "", 8), ("", "cat", 8)]
    for _ in range(60):
        first, second = (random_text(rng, rng.choice([1, 3, 10, 100])) for _ in range(2))
        found.append((first, second, rng.randrange(5, 40)))
    return found


def trained(model: Any, pre_tokenizer: Any, trainer: Any) -> dict[str, Any]:
    """The content of a `tokenizer.json` that knows most of the pieces."""
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator([WORDS, WORDS.lower(), SCRIPTS, "!. ,"] * 3, trainer)
    tokenizer.normalizer = normalizers.NFKC()
    template = "<s> $A </s> $B:1 </s>:1"
    ids = [("<s>", 0), ("</s>", 2)]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", template, ids)
    tokenizer.enable_truncation(5)
    tokenizer.enable_padding(length=9, pad_token="<pad>", pad_id=1)
    content: dict[str, Any] = json.loads(tokenizer.to_str())
    return content


def character_map() -> dict[str, str]:
    """A table in SentencePiece's format, whose one rule turns `T` into `t`."""
    trie = [0] * 512
    trie[0] = 256 << 10
    node = 256 ^ ord("T")
    trie[node] = ord("T") | 1 << 8 | 1 << 10
    trie[node ^ 1] = 1 << 31
    table = struct.pack("<513I", 4 * len(trie), *trie) + b"t\0"
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(table).decode()}


def folders() -> dict[str, Files]:
    options: dict[str, Any] = {"vocab_size": 330, "show_progress": False}
    word_trainer = trainers.WordPieceTrainer(special_tokens=ANGLED + SQUARE, **options)
    words = trained(models.WordPiece(unk_token="[UNK]"), pre_tokenizers.BertPreTokenizer(), word_trainer)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    pair_trainer = trainers.BpeTrainer(special_tokens=ANGLED, initial_alphabet=alphabet, **options)
    pairs = trained(models.BPE(), pre_tokenizers.ByteLevel(), pair_trainer)
    unigram_trainer = trainers.UnigramTrainer(special_tokens=ANGLED, unk_token="<unk>", **options)
    unigram = trained(models.Unigram(), pre_tokenizers.Metaspace(), unigram_trainer)
    unigram["normalizer"] = {"type": "Sequence", "normalizers": [character_map(), {"type": "NFKC"}]}

    vocab = words["model"]["vocab"]
    word_list = {"vocab.txt": "".join(word + "\n" for word in sorted(vocab, key=vocab.get))}
    merges = [" ".join(merge) for merge in pairs["model"]["merges"]]
    merge_list = {"vocab.json": pairs["model"]["vocab"], "merges.txt": "\n".join(["#version: 0.2", *merges])}
    older_pairs = {**pairs, "model": {**pairs["model"], "merges": merges}}
    del older_pairs["model"]["type"]
    mask = {"content": "<mask>", "lstrip": True, "rstrip": True, "normalized": True}
    added = {str(len(vocab)): {"content": "NewWord", "single_word": True}, "4": {**mask, "special": True}}
    older_added = {
        "added_tokens.json": {"newword": len(vocab)},
        "special_tokens_map.json": {"mask_token": mask, "additional_special_tokens": ["<e1>"]},
    }

    def folder(model_type: str, files: Files, **settings: Any) -> Files:
        return {"config.json": {"model_type": model_type}, "tokenizer_config.json": settings, **files}

    generic = "PreTrainedTokenizerFast"
    with_types = ["input_ids", "token_type_ids", "attention_mask"]
    return {
        "bert": folder("bert", word_list),
        "bert_cased": folder("bert", word_list, do_lower_case=False, tokenize_chinese_chars=False),
        "bert_accents": folder("bert", {"tokenizer.json": words}, strip_accents=False, max_len=77),
        "bert_added": folder("bert", word_list, added_tokens_decoder=added, extra_special_tokens=["<e1>"]),
        "bert_older_added": folder("bert", word_list | older_added, model_max_length=10**30),
        "bert_split": folder("bert", word_list, split_special_tokens=True, model_max_length=12),
        "distilbert": folder("distilbert", word_list, entity_token="<E1>"),
        "distilbert_named": folder("distilbert", word_list, tokenizer_class="DistilBertTokenizer"),
        "mpnet": folder("mpnet", word_list),
        "mpnet_file": folder("mpnet", {"tokenizer.json": words}, tokenizer_class="MPNetTokenizerFast"),
        "roberta": folder("roberta", {"tokenizer.json": pairs}),
        "roberta_older": folder("roberta", {"tokenizer.json": older_pairs}, trim_offsets=False),
        "roberta_merges": folder(
            "roberta", merge_list, add_prefix_space=True, mask_token={**mask, "__type": "AddedToken"}
        ),
        "xlm_roberta": folder("xlm-roberta", {"tokenizer.json": unigram}),
        "bert_with_unigram": folder(
            "bert", {"tokenizer.json": unigram}, tokenizer_class="XLMRobertaTokenizer", add_prefix_space=False
        ),
        "generic_unigram": folder("bert", {"tokenizer.json": unigram}, tokenizer_class=generic),
        "generic_pairs": folder("roberta", {"tokenizer.json": pairs}, tokenizer_class="TokenizersBackend"),
        "generic_words": folder(
            "bert", {"tokenizer.json": words}, tokenizer_class=generic, model_input_names=with_types
        ),
    }


def results(folder: Path) -> dict[str, Any]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    rows = []
    for text, pair, limit in cases():
        # In a batch, an empty second text still makes a pair.
        texts = [[text]] if pair is None else [[text], [pair]]
        cut = tokenizer(*texts, truncation=True, max_length=limit)
        ids = cut["input_ids"][0]
        whole = tokenizer([text], add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        split = zip(whole["input_ids"][0], whole["offset_mapping"][0], whole.word_ids(0), strict=True)
        row = {"text": text, "pair": pair, "limit": limit, "ids": ids, "split": list(split)}
        row["type_ids"] = cut.get("token_type_ids", [[0] * len(ids)])[0]
        row["is_cut"] = len(tokenizer(*texts, verbose=False)["input_ids"][0]) > limit
        rows.append(row)
    return {
        "folder": str(folder),
        "limit": tokenizer.model_max_length if tokenizer.model_max_length < 10**9 else None,
        "size": len(tokenizer),
        "unknown_id": tokenizer.unk_token_id,
        "special_ids": tokenizer("")["input_ids"],
        "cases": rows,
    }


def main() -> None:
    output, *others = map(Path, sys.argv[1:])
    for name, files in folders().items():
        (output / name).mkdir()
        for file, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (output / name / file).write_text(text, encoding="utf-8")
    expected = [results(folder) for folder in [*sorted(output.iterdir()), *others]]
    (output / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main()
