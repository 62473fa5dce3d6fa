"""Turns a type hint into a JSON Schema, and into a function that makes a value of that type out of JSON."""

import collections.abc
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import types
import typing
import uuid
from collections.abc import Callable
from typing import Any

from ._needs import Binds
from ._values import to_json

Schema = dict[str, Any]
Decoder = Callable[[Any], Any]


class Shape(typing.NamedTuple):
    schema: Schema
    #: Raises a ValueError for a value that does not fit, by which a union finds its member.
    decode: Decoder
    #: The paths and URLs in it: each one's capability, the fields on the way, and whether it may be absent.
    bound: tuple[tuple[str, tuple[str, ...], bool], ...] = ()


class Member(typing.NamedTuple):
    """A parameter, or a field of a record."""

    name: str
    hint: Any
    is_required: bool
    default: Any = dataclasses.MISSING
    description: str = ""


def _typed(name: str, kinds: tuple[type, ...], convert: Decoder = lambda it: it, **more: Any) -> Shape:
    def decode(value: Any) -> Any:
        if type(value) not in kinds:
            raise ValueError(f"expected a value of the type {name}")
        return convert(value)

    return Shape({"type": name, **more}, decode)


def _whole(number: float) -> int:
    if number != int(number):
        raise ValueError("expected a whole number")
    return int(number)


def _exact(text: str) -> decimal.Decimal:
    try:
        return decimal.Decimal(text)
    except decimal.InvalidOperation:
        raise ValueError(f"{text!r} is not a number") from None


_SIMPLE: dict[Any, Shape] = {
    Any: Shape({}, lambda it: it),
    object: Shape({}, lambda it: it),
    None: _typed("null", (type(None),)),
    type(None): _typed("null", (type(None),)),
    bool: _typed("boolean", (bool,)),
    int: _typed("integer", (int, float), _whole),
    float: _typed("number", (int, float), float),
    str: _typed("string", (str,)),
    pathlib.Path: _typed("string", (str,), pathlib.Path),
    uuid.UUID: _typed("string", (str,), uuid.UUID, format="uuid"),
    decimal.Decimal: _typed("string", (str,), _exact),
    datetime.date: _typed("string", (str,), datetime.date.fromisoformat, format="date"),
    # JSON Schema's formats for these demand a time zone, which a Python value need not have.
    datetime.time: _typed("string", (str,), datetime.time.fromisoformat, examples=["14:30:00"]),
    datetime.datetime: _typed(
        "string",
        (str,),
        lambda text: datetime.datetime.fromisoformat(text.replace("Z", "+00:00")),
        examples=["2030-01-31T14:30:00Z"],
    ),
}
_LISTS: dict[Any, Decoder] = {
    list: list,
    set: set,
    frozenset: frozenset,
    tuple: tuple,
    collections.abc.Sequence: list,
}


def _optional(*shapes: Shape) -> tuple[tuple[str, tuple[str, ...], bool], ...]:
    return tuple((capability, path, True) for shape in shapes for capability, path, _ in shape.bound)


def _choice(options: list[Any]) -> Shape:
    values = json.loads(to_json(options))
    kinds = {_SIMPLE[type(value)].schema["type"] for value in values}

    def decode(value: Any) -> Any:
        for option, written in zip(options, values, strict=True):
            if written == value and isinstance(written, bool) == isinstance(value, bool):
                return option
        raise ValueError(f"expected one of {values}")

    return Shape({**({"type": kinds.pop()} if len(kinds) == 1 else {}), "enum": values}, decode)


def _union(members: list[Shape]) -> Shape:
    def decode(value: Any) -> Any:
        problems = []
        for member in members:
            try:
                return member.decode(value)
            except ValueError as problem:
                problems.append(str(problem))
        raise ValueError(", or ".join(dict.fromkeys(problems)))

    return Shape({"anyOf": [member.schema for member in members]}, decode, _optional(*members))


def _named(name: str, shape: Shape, value: Any) -> Any:
    try:
        return shape.decode(value)
    except ValueError as problem:
        raise ValueError(f"{name}: {problem}") from None


class Shapes:
    """Makes the shapes of one schema. Models follow references badly, so only a recursive type gets one."""

    def __init__(self) -> None:
        self.definitions: Schema = {}
        self._unfinished: dict[Any, list[Shape]] = {}

    def standalone(self, shape: Shape) -> Schema:
        return {**shape.schema, **({"$defs": self.definitions} if self.definitions else {})}

    def of(self, hint: Any) -> Shape:
        origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin is typing.Annotated:
            return self._annotated(self.of(parts[0]), parts[1:])
        if origin is typing.Literal:
            return _choice(list(parts))
        if origin in (typing.Union, types.UnionType):
            # A float would take a large integer too, and lose its last digits.
            return _union([self.of(part) for part in sorted(parts, key=lambda part: part is float)])
        if origin is tuple and parts and parts[-1] is not ...:
            return self._tuple([self.of(part) for part in parts])
        if origin in _LISTS:
            item = self.of(parts[0] if parts else Any)
            shape = _typed(
                "array", (list,), lambda it: _LISTS[origin](map(item.decode, it)), items=item.schema
            )
            return shape._replace(bound=_optional(item))
        if origin in (dict, collections.abc.Mapping) and (not parts or parts[0] is str):
            return self._mapping(self.of(parts[1] if parts else Any))
        if hint in _SIMPLE:
            return _SIMPLE[hint]
        if isinstance(hint, enum.EnumMeta):
            return _choice(list(hint))
        if dataclasses.is_dataclass(hint) or typing.is_typeddict(hint):
            return self._class(hint)
        # `Required[…]`, `NotRequired[…]`, `type X = …` and `NewType` each only wrap another type.
        if getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly"):
            return self.of(parts[0])
        if inner := getattr(hint, "__value__", None) or getattr(hint, "__supertype__", None):
            return self.of(inner)
        raise TypeError(f"{hint!r} has no JSON Schema; use a dataclass, a TypedDict or a plain type")

    def _annotated(self, shape: Shape, notes: tuple[Any, ...]) -> Shape:
        for note in notes:
            if isinstance(note, Binds):
                shape = shape._replace(bound=((note.capability, (), False),))
            elif isinstance(note, str):
                shape = shape._replace(schema={**shape.schema, "description": note})
        return shape

    def _tuple(self, items: list[Shape]) -> Shape:
        def decode(values: list[Any]) -> tuple[Any, ...]:
            return tuple(item.decode(value) for item, value in zip(items, values, strict=True))

        if any(item.bound for item in items):
            raise TypeError("a path or a URL in a tuple cannot bind a call; use a list or a dataclass")
        count, schemas = len(items), [item.schema for item in items]
        return _typed("array", (list,), decode, prefixItems=schemas, minItems=count, maxItems=count)

    def _mapping(self, item: Shape) -> Shape:
        def decode(values: dict[str, Any]) -> dict[str, Any]:
            return {key: _named(key, item, value) for key, value in values.items()}

        if item.bound:
            raise TypeError("a path or a URL in a dict cannot bind a call; use a list or a dataclass")
        return _typed("object", (dict,), decode, additionalProperties=item.schema)

    def _class(self, kind: Any) -> Shape:
        if kind in self._unfinished:
            finished = self._unfinished[kind]
            self.definitions[kind.__name__] = {}
            return Shape({"$ref": f"#/$defs/{kind.__name__}"}, lambda value: finished[0].decode(value))
        self._unfinished[kind] = []
        hints = typing.get_type_hints(kind, include_extras=True)
        if typing.is_typeddict(kind):
            members = [Member(name, hint, _is_required(kind, name, hint)) for name, hint in hints.items()]
        else:
            members = [
                Member(it.name, hints[it.name], it.default is it.default_factory, it.default)
                for it in dataclasses.fields(kind)
            ]
        shape = self.record(members, kind)
        self._unfinished.pop(kind).append(shape)
        if kind.__name__ in self.definitions:
            self.definitions[kind.__name__] = shape.schema
        return shape

    def record(self, members: list[Member], make: Callable[..., Any]) -> Shape:
        shapes = {member.name: self.of(member.hint) for member in members}
        required = [member.name for member in members if member.is_required]
        properties = {name: dict(shape.schema) for name, shape in shapes.items()}
        bound = []
        for member in members:
            if member.description:
                properties[member.name]["description"] = member.description
            has_default = member.default is not dataclasses.MISSING and member.default is not None
            if has_default:
                properties[member.name]["default"] = json.loads(to_json(member.default))
            for capability, path, is_optional in shapes[member.name].bound:
                may_be_absent = is_optional or not (member.is_required or has_default)
                bound.append((capability, (member.name, *path), may_be_absent))

        def decode(given: dict[str, Any]) -> Any:
            if not set(required) <= given.keys() <= shapes.keys():
                raise ValueError(f"expected the fields {', '.join(shapes)}")
            return make(**{name: _named(name, shapes[name], value) for name, value in given.items()})

        keys = {"properties": properties, "required": required, "additionalProperties": False}
        return _typed("object", (dict,), decode, **keys)._replace(bound=tuple(bound))


def _is_required(kind: Any, name: str, hint: Any) -> bool:
    # `__required_keys__` is wrong about a hint that was written as a string.
    marked = getattr(typing.get_origin(hint), "_name", None)
    return marked == "Required" or (marked != "NotRequired" and name in kind.__required_keys__)
