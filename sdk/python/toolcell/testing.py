"""Runs tools in plain Python, as the host would: from JSON arguments to a JSON result."""

import json
from collections.abc import Callable
from typing import Any

from . import _context
from ._context import StandIn
from ._tool import Definition

__all__ = ["StandIn", "call", "describe", "new_host"]


def new_host() -> StandIn:
    """Starts afresh, and gives the stand-in that records `state`, `logs` and progress `reports`."""
    _context.host = host = StandIn()
    return host


def describe(tool: Callable[..., Any]) -> dict[str, Any]:
    """The tool's name, description, schemas and needs."""
    return Definition(tool).listing


def call(tool: Callable[..., Any], /, **arguments: Any) -> Any:
    """Text comes back as a string, and images as a list of parts."""
    kind, text = Definition(tool).call(arguments)
    return text if kind == "text" else json.loads(text)
