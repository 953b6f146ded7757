"""What our pages share: templates in which a string is always text, and a frame for them.

A page extends `base.html`, which has the base style sheet, and names its own
style sheet and script. They are written into the page, so that it loads nothing from elsewhere.
"""

import hashlib
from base64 import b64encode
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


def environment() -> Environment:
    """Templates, styles and scripts are named by their path under `_web`."""
    templates = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {"asset": _asset, "asset_hash": _asset_hash}
    return templates


@cache
def _asset(path: str) -> Markup:
    return Markup((files(__package__) / path).read_text("utf-8"))


def _asset_hash(path: str) -> str:
    """By this the page's content security policy admits one script, and no other."""
    return "sha256-" + b64encode(hashlib.sha256(_asset(path).encode()).digest()).decode()
