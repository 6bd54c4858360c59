"""What Hetzner offers: locations and balancer types. The prices are examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from robotlb.sandbox.hetzner.errors import invalid
from robotlb.sandbox.hetzner.fields import Fields

VSWITCH_ZONE = "eu-central"


@dataclass(frozen=True, slots=True)
class Location:
    id: int
    name: str
    zone: str
    city: str
    country: str
    latitude: float
    longitude: float


@dataclass(frozen=True, slots=True)
class BalancerType:
    id: int
    name: str
    max_services: int
    max_targets: int
    max_certificates: int
    max_connections: int
    monthly_price: float


LOCATIONS = {
    1: Location(1, "fsn1", "eu-central", "Falkenstein", "DE", 50.48, 12.37),
    2: Location(2, "nbg1", "eu-central", "Nuremberg", "DE", 49.45, 11.08),
    3: Location(3, "hel1", "eu-central", "Helsinki", "FI", 60.17, 24.94),
    4: Location(4, "ash", "us-east", "Ashburn, VA", "US", 39.05, -77.49),
    5: Location(5, "hil", "us-west", "Hillsboro, OR", "US", 45.54, -122.95),
    6: Location(6, "sin", "ap-southeast", "Singapore", "SG", 1.28, 103.83),
}
TYPES = {
    1: BalancerType(1, "lb11", 5, 25, 10, 10_000, 5.39),
    2: BalancerType(2, "lb21", 15, 75, 25, 20_000, 16.40),
    3: BalancerType(3, "lb31", 30, 150, 50, 40_000, 32.90),
}

_Entry = TypeVar("_Entry", Location, BalancerType)


def read_entry(body: Fields, field: str, entries: Mapping[int, _Entry]) -> _Entry:
    """Look up a field that holds a name or an ID."""
    body.require(body.has(field), field, "is required")
    wanted = str(body.values[field])
    for entry in entries.values():
        if wanted in (entry.name, str(entry.id)):
            return entry
    raise invalid(field, f"{wanted!r} does not exist")


def read_location(body: Fields) -> Location:
    body.require(
        body.has("location") != body.has("network_zone"),
        "location",
        "give either location or network_zone",
    )
    if body.has("location"):
        return read_entry(body, "location", LOCATIONS)
    zone = body.text("network_zone")
    for location in LOCATIONS.values():
        if location.zone == zone:
            return location
    raise invalid("network_zone", f"{zone!r} does not exist")
