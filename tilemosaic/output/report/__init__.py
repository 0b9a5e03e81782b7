"""One self-contained HTML page that shows a mosaic and says how far to trust it."""

from tilemosaic.output.report.page import report

__all__ = ["report"]
