"""Marks steps and phases for `ddptrace record`, and gives `ddptrace report` to Python."""

from ddptrace._marks import phase, step
from ddptrace._program import Error
from ddptrace._report import Report, report

__all__ = ["Error", "Report", "phase", "report", "step"]
