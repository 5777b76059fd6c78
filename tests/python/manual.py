"""The code blocks of the manual, for the tests that run them."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# A program that starts with this cannot import Sinnet.
WITHOUT_SINNET = "import sys; sys.modules['sinnet'] = None\n"


def blocks(page, section=None):
    """The language and the code of each fenced block of a page, or of one of its sections."""
    text = (ROOT / page).read_text(encoding="utf-8")
    if section is not None:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def write_serving_module(block_count=None):
    """Copies the recipes, or the first few, to `serving.py`, as the manual tells its reader to."""
    recipes = blocks("docs/deploying.md", "Serving without Sinnet")[:block_count]
    Path("serving.py").write_text("\n\n".join(code for _, code in recipes), encoding="utf-8")
