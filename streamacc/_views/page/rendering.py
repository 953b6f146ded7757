"""The pages' templates, in which a string is always text, and the words that they may use.

A page extends `base.html`, which has the base style sheet, and names its own
style sheet and script. They are written into the page, so that it loads nothing from elsewhere.
"""

import hashlib
from base64 import b64encode
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from streamacc._views import conditions, grids, thresholds, verdicts, wording


def render(template: str, **context: object) -> str:
    return _TEMPLATES.get_template(template).render(context)


@cache
def _asset(path: str) -> Markup:
    return Markup((files(__package__) / "templates" / path).read_text("utf-8"))


def _asset_hash(path: str) -> str:
    """By this the page's content security policy admits one script, and no other."""
    return "sha256-" + b64encode(hashlib.sha256(_asset(path).encode()).digest()).decode()


def anchor(name: str) -> str:
    """An element's id that is the same for the same name, wherever the name ranks."""
    return hashlib.blake2b(name.encode(), digest_size=8).hexdigest()


def _link(**query: str | None) -> str:
    return "?" + urlencode({key: value for key, value in query.items() if value})


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {"anchor": anchor, "capitalised": wording.capitalised}
_TEMPLATES.globals |= {"asset": _asset, "asset_hash": _asset_hash, "link": _link}
_TEMPLATES.globals |= {"words": wording, "grids": grids, "conditions": conditions}
_TEMPLATES.globals |= {"verdicts": verdicts, "thresholds": thresholds}
