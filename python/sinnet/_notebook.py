"""How a model shows itself in a notebook."""

import html
from collections.abc import Sequence


def card(title: str, outline: str, facts: Sequence[str] = ()) -> str:
    """HTML with a title, a line for each fact, and the table of layers.

    Its text has the page's own colour and its border is grey, so it suits light and dark themes.
    """
    lines = "".join(f"<div>{html.escape(fact)}</div>" for fact in facts)
    return (
        '<div style="border: 1px solid #8888; border-radius: 6px; padding: 0.6em 0.9em">'
        f"<div><strong>{html.escape(title)}</strong></div>{lines}"
        '<pre style="margin: 0.6em 0 0; overflow-x: auto; white-space: pre; line-height: 1.2; '
        f'color: inherit; background: none">{html.escape(outline)}</pre></div>'
    )
