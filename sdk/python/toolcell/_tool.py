"""`@tool`, and the description and the calls of what it marks."""

import base64
import dataclasses
import inspect
import json
import re
import typing
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, overload

from ._needs import Needs, Secret, listed
from ._shapes import Member, Shapes
from ._values import Image, InvalidArguments, to_json

Function = TypeVar("Function", bound=Callable[..., Any])

_LONG_NUMBER = re.compile(r"\d{19}")
_ARGUMENTS = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+.*\n?|\n)*)", re.MULTILINE)


def _read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description without its `Args:` section, and what that says of each parameter."""
    section = _ARGUMENTS.search(text)
    if not section:
        return text, {}
    entries = re.split(r"^(\w+)(?: *\(.*?\))?:", inspect.cleandoc("\n" + section[1]), flags=re.MULTILINE)
    words = {name: " ".join(said.split()) for name, said in zip(entries[1::2], entries[2::2], strict=True)}
    return text.replace(section[0], "").strip(), words


def _holds_images(hint: Any) -> bool:
    return hint is Image or any(map(_holds_images, typing.get_args(hint)))


class Definition:
    """A tool, with its types worked out."""

    def __init__(self, function: Callable[..., Any]) -> None:
        name, needs, largest_result = function.toolcell_marks  # type: ignore[attr-defined]
        self.function = function
        self.name: str = name or function.__name__
        try:
            self.listing = {"name": self.name, "largest_result": largest_result, **self._describe(needs)}
        except (TypeError, NameError) as problem:
            raise TypeError(f"the tool {self.name}: {problem}") from None

    def _describe(self, declared: list[dict[str, Any]]) -> dict[str, Any]:
        description, said = _read_docstring(inspect.getdoc(self.function) or "")
        if not description:
            raise TypeError("it needs a docstring, which is what a model reads")
        hints = typing.get_type_hints(self.function, include_extras=True)
        members = []
        for name, parameter in inspect.signature(self.function).parameters.items():
            is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if name not in hints or not is_named:
                raise TypeError(f"`{name}` has to be a named parameter with a type hint")
            is_required = parameter.default is parameter.empty
            default = dataclasses.MISSING if is_required else parameter.default
            members.append(Member(name, hints[name], is_required, default, said.pop(name, "")))
        if said:
            raise TypeError(f"its docstring describes `{next(iter(said))}`, which is not a parameter")
        inputs, outputs = Shapes(), Shapes()
        self._arguments = inputs.record(members, dict)
        needs = []
        for capability, path, is_optional in self._arguments.bound:
            if len(path) > 2:
                raise TypeError(f"{'.'.join(path)} lies too deep to bind a call; make it an argument's field")
            needs.append(
                {"capability": capability, "target": f"{{{'.'.join(path)}}}", "optional": is_optional}
            )
        returned = hints.get("return", Any)
        self._has_schema = returned not in (Any, str) and not _holds_images(returned)
        return {
            "description": description,
            "input_schema": inputs.standalone(self._arguments),
            "output_schema": outputs.standalone(outputs.of(returned)) if self._has_schema else None,
            "needs": needs + declared,
        }

    def call(self, arguments: dict[str, Any]) -> tuple[Literal["text", "json", "content"], str]:
        try:
            decoded = self._arguments.decode(arguments)
        except ValueError as problem:
            raise InvalidArguments(str(problem)) from None
        result = self.function(**decoded)
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
        if type(result) is str and not self._has_schema:
            return "text", result
        parts = result if isinstance(result, list | tuple) else [result]
        if any(isinstance(part, Image) for part in parts):
            return "content", to_json([_content(part) for part in parts])
        text = to_json(result)
        if _LONG_NUMBER.search(text):
            json.loads(text, parse_int=_check_exact)
        return "json", text


def _check_exact(digits: str) -> None:
    if not -(2**63) <= int(digits) < 2**64:
        raise ValueError("the result has an integer past 64 bits, which would lose digits; return it as text")


def _content(part: object) -> dict[str, str]:
    if isinstance(part, Image):
        return {"type": "image", "data": base64.b64encode(part.data).decode(), "mimeType": part.mime_type}
    return {"type": "text", "text": part if isinstance(part, str) else to_json(part)}


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    name: str | None = None,
    read: str | Sequence[str] | None = None,
    write: str | Sequence[str] | None = None,
    http: str | Sequence[str] | None = None,
    env: str | Sequence[str] | None = None,
    secret: Secret | Sequence[Secret] | Literal["*"] | None = None,
    state: Literal["read", "write"] | None = None,
    optional: Needs | None = None,
    each: Needs | None = None,
    largest_result: int | None = None,
) -> Callable[[Function], Function]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    optional: Needs | None = None,
    each: Needs | None = None,
    largest_result: int | None = None,
    **needs: Any,
) -> Any:
    """Makes a function a tool. Its type hints give the schemas, and its docstring the descriptions.

    A call is denied before it runs when nothing of a need is granted, unless that need is `optional`. `each`
    is for lists of paths, some of which may be refused.
    """
    required = listed(typing.cast(Needs, needs))
    declared = [*required, *listed(optional or {}, optional=True), *listed(each or {}, each=True)]

    def mark(function: Any) -> Any:
        # Its hints are read later, since they may name what is defined further down.
        function.toolcell_marks = (name, declared, largest_result)
        return function

    return mark if function is None else mark(function)
