"""Reads one Service's annotations: the port's own value, then the Service's, then the default."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar, cast

from robotlb.core.annotations import PREFIX, Annotation
from robotlb.core.cluster import Port, ServiceSpec
from robotlb.core.policy import Policy

T = TypeVar("T")


def port_suffixes(port: Port) -> list[str]:
    """The number comes first, and so wins over the name."""
    return [str(port.port), *filter(None, [port.name])]


@dataclass(frozen=True)
class Reader:
    annotations: dict[str, str]
    policy: Policy
    port: Port | None = None

    @classmethod
    def of(cls, spec: ServiceSpec, policy: Policy) -> Reader:
        """An empty annotation means unset, and the letter case of its name does not matter."""
        ordered = sorted(spec.annotations, key=lambda pair: pair[0].islower())
        ours = {
            key.lower(): text for key, text in ordered if key.startswith(PREFIX) and text.strip()
        }
        return cls(ours, policy)

    def for_port(self, port: Port) -> Reader:
        return Reader(self.annotations, self.policy, port)

    def source(self, annotation: Annotation[Any]) -> str | None:
        """The key that sets it, if any does."""
        suffixes = port_suffixes(self.port) if self.port and annotation.per_port else []
        keys = [*(f"{annotation.key}.{suffix}" for suffix in suffixes), annotation.key]
        return next((key for key in keys if key in self.annotations), None)

    def given(self, annotation: Annotation[T]) -> T | None:
        """The annotated value alone. Raises BadValueError."""
        key = self.source(annotation)
        return annotation.kind.parse(key, self.annotations[key]) if key else None

    def get(self, annotation: Annotation[T]) -> T | None:
        value = self.given(annotation)
        if value is not None:
            return value
        if annotation.flag:
            return cast("T | None", getattr(self.policy, annotation.flag))
        return annotation.default

    def __getitem__(self, annotation: Annotation[T]) -> T:
        """For annotations that always have a default."""
        value = self.get(annotation)
        assert value is not None, annotation.name
        return value

    def stated(self, annotation: Annotation[Any]) -> str:
        """The key and value as the user wrote them, for messages."""
        key = self.source(annotation)
        return (
            f"{key} is {self.annotations[key].strip()!r}" if key else f"{annotation.key} is unset"
        )
