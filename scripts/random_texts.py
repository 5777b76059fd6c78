"""Seeded random texts that are hard to tokenize."""

import random
from collections.abc import Sequence

WHITESPACE = [" "] * 12 + ["  ", "   ", "\n", "\n\n", "\r\n", "\t", " \n ", "\u00a0", "\u2003", "\u3000"]
WHITESPACE += ["\x1c", "\x85", "\u2028", "\x0b", " \u00a0 "]
# Fragments often touch, since that is where prefixes, suffixes and special cases meet.
GAPS = WHITESPACE + [""] * 14
PUNCTUATION = ".,;:!?'\"()[]{}<>-_/\\*&#@%+=~^|`$£€¥§°…–—‘’“”„«»¿¡·。、"
EMOJI = ["😀", "👍🏽", "👩\u200d👩\u200d👧", "🇳🇴", "❤\ufe0f", "1\ufe0f\u20e3", "☃", "©", ":-)", "<3", "o_O"]
INVISIBLE = ["\u0301", "\u0308", "\u0323\u0302", "\u20dd", "\u200b", "\u200d", "\u00ad", "\ufeff", "\x00"]
# Among these are letters whose cases are irregular, and digits that are not ASCII.
LETTERS = [
    "İ",
    "ı",
    "ß",
    "ẞ",
    "ǅ",
    "ΟΔΟΣ",
    "ς",
    "ſ",
    "\u212a",
    "ﬁ",
    "ª",
    "Ⅻ",
    "中文",
    "한글",
    "שלום",
    "क्षि",
    "𝒜",
]
NUMBERS = ["7", "42", "3.14", "1,000", "10.000,5", "-5", "+1", "1/2", "½", "²", "٣", "21st", "2e", "3:45"]
NUMBERS += ["5km", "9a.m.", "12°C", "1990s", "2-3", "US$", "1º"]
SCHEMES = ["", "", "http://", "https://", "ftp://me:secret@", "www.", "mailto:", "x://"]
HOSTS = ["example.com", "a.b-c.example.org", "bücher.example", "EXAMPLE.NET", "localhost", "a.b", "x_y.test"]
HOSTS += ["203.0.113.7", "10.0.0.1", "192.168.1.1", "172.16.0.9", "172.32.0.9", "256.1.1.1"]
PATHS = ["", "", "/", ":8080", "/a/b.html", "?q=1&r=(2)", "#top", "/é,ü", "/it's"]


def random_texts(count: int, words: Sequence[str], special_cases: Sequence[str], seed: int = 0) -> list[str]:
    """Texts that mix odd fragments with a language's `words` and its tokenizer's `special_cases`."""
    generator = random.Random(seed)
    texts = []
    for _ in range(count):
        parts = [generator.choice(GAPS)] if generator.random() < 0.2 else []
        for _ in range(generator.randint(1, 12)):
            parts.append(random_fragment(generator, words, special_cases))
            parts.append(generator.choice(GAPS))
        texts.append("".join(parts))
    return texts


def random_fragment(generator: random.Random, words: Sequence[str], special_cases: Sequence[str]) -> str:
    pick = generator.choice
    word = pick(words)
    cut = generator.randint(0, len(word))
    fragments = [
        word,
        word,
        pick([word.upper(), word.title(), word.lower()]),
        word[:cut] + pick(INVISIBLE) + word[cut:],
        word + pick("-'’./,–") + pick(words),
        pick(special_cases or words),
        pick(special_cases or words),
        pick(PUNCTUATION),
        pick(PUNCTUATION) * generator.randint(2, 6),
        "".join(generator.choices(PUNCTUATION, k=generator.randint(2, 5))),
        pick(EMOJI),
        pick(LETTERS),
        pick(NUMBERS),
        pick(SCHEMES) + pick(HOSTS) + pick(PATHS),
        word + "@" + pick(HOSTS),
    ]
    return pick(fragments)
