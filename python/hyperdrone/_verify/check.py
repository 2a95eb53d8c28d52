"""The result of one check of `hyperdrone verify`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str
