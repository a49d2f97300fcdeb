"""A function's plan as one page: `timelines` gathers the facts, and `page.js` draws them.

Users' text reaches the page only inside its JSON, and the script only ever makes text nodes of it.
"""

import dataclasses
import html
import json
from collections.abc import Sequence
from importlib import resources
from string import Template

from nbgraph.runtime.page.timelines import Timeline, timeline

__all__ = ["framed", "page", "timeline"]


def page(title: str, stages: Sequence[Timeline]) -> str:
    """It is ASCII throughout, so no encoding can go wrong on its way."""
    folder = resources.files(__name__)
    frame, style, script = ((folder / f"page.{kind}").read_text("ascii") for kind in ("html", "css", "js"))
    facts = json.dumps({"title": title, "stages": list(map(dataclasses.asdict, stages))}, separators=(",", ":"))
    return Template(frame).substitute(style=style, script=script, facts=facts.replace("<", r"\u003c"))


def framed(text: str) -> str:
    """A page inside another one, with which it shares no ids, no styles and no origin."""
    style = "width: 100%; height: 640px; border: 1px solid #8884; border-radius: 6px"
    return f'<iframe title="plan" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(text)}"></iframe>'
