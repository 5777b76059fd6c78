"""What training takes from spaCy: a language's tokenizer, and documents.

Only the tokenizer imports spaCy. A program that passes documents has imported it already.
"""

import sys
from typing import Any

_RULE_TOKENIZER = "spacy.Tokenizer.v1"


def tokenizer_rules(language: str) -> bytes | None:
    """The file `tokenizer` of a blank pipeline, or `None` if spaCy is not installed."""
    try:
        import spacy
    except ModuleNotFoundError as error:
        # A spaCy that is installed but broken must not give way to other rules.
        if error.name != "spacy":
            raise
        return None

    try:
        defaults = spacy.util.get_lang_class(language).default_config
    except ImportError:
        raise ValueError(f"spaCy cannot load a language {language!r}: correct nlp.lang") from None
    tokenizer = defaults["nlp"]["tokenizer"]["@tokenizers"]
    if tokenizer != _RULE_TOKENIZER:
        raise ValueError(
            f"spaCy splits {language!r} with {tokenizer}, which Sinnet cannot run. "
            'For Sinnet\'s own rules, set @tokenizers = "sinnet.Tokenizer.v1" in [nlp.tokenizer]'
        )
    blank: Any = spacy.blank(language)
    rules: bytes = blank.tokenizer.to_bytes(exclude=["vocab"])
    return rules


def _is_instance(value: Any, module_name: str, class_name: str) -> bool:
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, getattr(module, class_name))


def is_docbin(data: Any) -> bool:
    return _is_instance(data, "spacy.tokens", "DocBin")


def is_document(item: Any) -> bool:
    """Whether it is a `Doc`, or an `Example`, which holds one."""
    return _is_instance(item, "spacy.tokens", "Doc") or _is_instance(item, "spacy.training", "Example")


def has_documents(data: Any) -> bool:
    """Whether it is a `DocBin`, or a list that begins with a document."""
    return is_docbin(data) or (isinstance(data, list) and bool(data) and is_document(data[0]))


def to_docbin_file(data: Any, name: str) -> bytes:
    """The content of a `.spacy` file for data that `has_documents`. Errors call the data `name`."""
    docbin = data
    if not is_docbin(data):
        docbin = sys.modules["spacy.tokens"].DocBin()
        for number, item in enumerate(data, 1):
            if not is_document(item):
                expected = "a spaCy Doc or Example, like the inputs before it"
                raise TypeError(f"{name}:{number}: expected {expected}, got {type(item).__name__}")
            docbin.add(getattr(item, "reference", item))
    content: bytes = docbin.to_bytes()
    return content
