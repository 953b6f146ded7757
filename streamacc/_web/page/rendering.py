"""The templates of the status page and the report, with the words that they may use."""

import hashlib
from urllib.parse import urlencode

from streamacc._views import columns, segments, standing, wording
from streamacc._web.templating import environment


def render(template: str, **context: object) -> str:
    return _TEMPLATES.get_template(f"page/templates/{template}").render(context)


def _anchor(name: str) -> str:
    """An element's id that is the same for the same name, wherever the name ranks."""
    return hashlib.blake2b(name.encode(), digest_size=8).hexdigest()


def _link(**query: str | None) -> str:
    return "?" + urlencode({key: value for key, value in query.items() if value})


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


_TEMPLATES = environment()
_TEMPLATES.filters |= {"anchor": _anchor, "capitalised": _capitalised}
_TEMPLATES.globals |= {
    "link": _link,
    "words": wording,
    "columns": columns,
    "segments": segments,
    "STANDINGS": standing.STANDINGS,
    "is_degraded": standing.is_degraded,
}
