"""The SDK in plain Python."""

import datetime
from dataclasses import dataclass

import pytest

from toolcell import InvalidArguments, ReadPath, WritePath, log, state, testing, tool


@dataclass
class Edit:
    path: WritePath
    text: str = ""


def test_paths_in_lists_and_fields_are_needs():
    @tool(each={"read": "{extra}"})
    def edit(edits: list[Edit], extra: list[str], base: ReadPath | None = None, top: ReadPath = "."):
        """Edit."""

    assert testing.describe(edit)["needs"] == [
        {"capability": "write", "target": "{edits.path}", "optional": True},
        {"capability": "read", "target": "{base}", "optional": True},
        {"capability": "read", "target": "{top}", "optional": False},
        {"capability": "read", "target": "{extra}", "each": True},
    ]


def test_a_union_takes_the_member_that_fits():
    @tool
    def kind(value: bool | int | datetime.date | str) -> str:
        """Name a type."""
        return type(value).__name__

    kinds = [testing.call(kind, value=value) for value in (True, 1, "2030-01-31", "soon")]
    assert kinds == ["bool", "int", "date", "str"]
    with pytest.raises(InvalidArguments, match="value: "):
        testing.call(kind, value=1.5)


def test_the_stand_in_keeps_state_and_logs():
    @tool(state="write")
    async def add(number: float) -> float:
        """Add."""
        state.set(state.get(0) + number)
        log.warn("added")
        return state.get()

    host = testing.new_host()
    assert [testing.call(add, number=2), testing.call(add, number=3)] == [2, 5]
    assert host.logs == [("warn", "added")] * 2
    with pytest.raises(ValueError, match="JSON"):
        testing.call(add, number=float("inf"))


def test_a_mistake_names_its_tool():
    def untyped(name):
        """Text."""

    def undescribed(name: str): ...

    def unknown(name: complex):
        """Text."""

    for function, told in [(untyped, "type hint"), (undescribed, "docstring"), (unknown, "no JSON Schema")]:
        with pytest.raises(TypeError, match=f"the tool {function.__name__}: .*{told}"):
            testing.describe(tool(function))
    with pytest.raises(TypeError, match="'raed' is not one of the needs"):
        tool(raed=".")
