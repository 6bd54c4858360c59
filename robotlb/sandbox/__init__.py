"""A local control plane and a Hetzner simulator, for the demo, tests and benchmark."""

from robotlb.sandbox.errors import SandboxError
from robotlb.sandbox.sandbox import Sandbox

__all__ = ["Sandbox", "SandboxError"]
