"""A plan or a layout as one web page, with nothing to fetch."""

from fleetfit.report.html.page import layout_page, plan_page

__all__ = ["layout_page", "plan_page"]
