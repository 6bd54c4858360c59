"""Failures of the sandbox itself."""

from importlib.util import find_spec


class SandboxError(Exception):
    """A part of the sandbox could not be set up or used. The message is fit to show as it is."""


def require_extra(module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise SandboxError(
            f"The sandbox needs the Python module {module} {purpose}. "
            "In a clone of robotlb, run: pip install '.[sandbox]'"
        )
