"""The status page, and the report on files. Neither loads anything from elsewhere."""

from streamacc._web.page.report import render_report
from streamacc._web.page.status import render_status

__all__ = ["render_report", "render_status"]
