"""The guided tour behind `robotlb demo`."""

from robotlb.sandbox.demo.show import run

__all__ = ["run"]
