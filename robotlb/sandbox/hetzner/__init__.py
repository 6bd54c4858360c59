"""A simulator of the parts of the Hetzner Cloud API that concern load balancers."""

from robotlb.sandbox.hetzner.cloud import Cloud
from robotlb.sandbox.hetzner.errors import ApiError
from robotlb.sandbox.hetzner.faults import Fault
from robotlb.sandbox.hetzner.messages import LoggedRequest, Reply
from robotlb.sandbox.hetzner.server import CloudServer
from robotlb.sandbox.hetzner.settings import Quirks

__all__ = ["ApiError", "Cloud", "CloudServer", "Fault", "LoggedRequest", "Quirks", "Reply"]
