"""The status page, and the same view as a file. Neither loads anything from elsewhere."""

from streamacc._web.page.document import render_report, render_status

__all__ = ["render_report", "render_status"]
