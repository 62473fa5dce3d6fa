"""Turns what a tool returns or stores into JSON."""

import dataclasses
import datetime
import decimal
import enum
import json
import os
import uuid
from typing import Any


class InvalidArguments(Exception):
    """Fails the call as `invalid-arguments`. Any other exception fails it as `failed`."""


@dataclasses.dataclass(frozen=True)
class Image:
    """A result that is a picture. To mix pictures and text, return a list of both."""

    data: bytes
    mime_type: str


def _simpler(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike | uuid.UUID | decimal.Decimal):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, Image):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"JSON cannot hold a value of the type {type(value).__name__}")


_encoder = json.JSONEncoder(default=_simpler, allow_nan=False)


def to_json(value: object) -> str:
    return _encoder.encode(value)
