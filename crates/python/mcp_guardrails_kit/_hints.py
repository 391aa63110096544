"""Turns a type hint into a JSON Schema, and into the way from JSON back to that type."""

import dataclasses
import enum
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple

JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


class Shape(NamedTuple):
    schema: dict[str, Any]
    # It gets only values that the gate has checked against the schema.
    convert: Callable[[Any], Any] = lambda value: value


FROM_STRINGS = {
    date: Shape({"type": "string", "format": "date"}, date.fromisoformat),
    # Python 3.10 does not know the Z.
    datetime: Shape(
        {"type": "string", "format": "date-time"},
        lambda text: datetime.fromisoformat(text.replace("Z", "+00:00")),
    ),
    Path: Shape({"type": "string"}, Path),
}


class Shapes:
    """The shapes of one function's parameters, whose schemas share their `definitions`."""

    def __init__(self, names: dict[str, Any]) -> None:
        """`names` is where hints that are written as strings are looked up."""
        self._names = names
        self.definitions: dict[str, Any] = {}
        self._open_classes: set[type] = set()

    def of(self, hint: Any) -> Shape:
        # At each level, since Python 3.10 leaves the string in `list["Item"]` as it is.
        holder = types.SimpleNamespace(__annotations__={"hint": hint})
        hint = typing.get_type_hints(holder, self._names, include_extras=True)["hint"]
        origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
        if hint in (Any, object):
            return Shape({})
        if origin is typing.Annotated and all(isinstance(note, str) for note in parts[1:]):
            return described(self.of(parts[0]), " ".join(parts[1:]))
        if origin is typing.Literal and all(type(part) in JSON_TYPES for part in parts):
            return Shape(_one_of(parts))
        if origin in (typing.Union, types.UnionType):
            return _either([self.of(part) for part in parts])
        if origin in (list, Sequence):
            item = self.of(parts[0] if parts else Any)
            schema = {"type": "array", "items": item.schema}
            return Shape(schema, lambda items: [item.convert(it) for it in items])
        if origin in (dict, Mapping) and (not parts or parts[0] is str):
            item = self.of(parts[1] if parts else Any)
            schema = {"type": "object", "additionalProperties": item.schema}
            return Shape(schema, lambda items: {k: item.convert(v) for k, v in items.items()})
        if origin is hint and isinstance(hint, type) and (shape := self._of_class(hint)):
            return shape
        return self._from_pydantic(hint)

    def _of_class(self, hint: type) -> Shape | None:
        if hint in JSON_TYPES:
            schema = {"type": JSON_TYPES[hint]}
            if hint in (int, float):
                # JSON does not tell 1 from 1.0.
                return Shape(schema, _integer if hint is int else float)
            return Shape(schema)
        if issubclass(hint, enum.Enum):
            return Shape(_one_of([member.value for member in hint]), hint)
        if hint in self._open_classes:
            return None
        if dataclasses.is_dataclass(hint):
            fields = [field for field in dataclasses.fields(hint) if field.init]
            required = [it.name for it in fields if it.default is it.default_factory]
            return self._of_record(hint, [field.name for field in fields], required)
        if hasattr(hint, "__required_keys__"):
            return self._of_record(hint, list(hint.__annotations__), sorted(hint.__required_keys__))
        return FROM_STRINGS.get(hint)

    def _of_record(self, record: type, names: list[str], required: list[str]) -> Shape:
        hints = typing.get_type_hints(record, include_extras=True)
        self._open_classes.add(record)
        fields = {name: self.of(_without_requirement(hints[name])) for name in names}
        self._open_classes.remove(record)
        return Shape(
            object_schema(fields, required),
            lambda given: record(**{k: fields[k].convert(v) for k, v in given.items()}),
        )

    def _from_pydantic(self, hint: Any) -> Shape:
        """Its models and constraints, and the many other types that it knows."""
        try:
            import pydantic
        except ImportError:
            raise TypeError(f"{hint!r} needs the package pydantic") from None
        adapter, prefix = pydantic.TypeAdapter(hint), f"{len(self.definitions)}."
        schema = adapter.json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
        self.definitions |= {prefix + name: it for name, it in schema.pop("$defs", {}).items()}
        return Shape(schema, adapter.validate_python)


def described(shape: Shape, description: str | None) -> Shape:
    schema = {**shape.schema, "description": description} if description else shape.schema
    return Shape(schema, shape.convert)


def object_schema(fields: dict[str, Shape], required: list[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: shape.schema for name, shape in fields.items()},
        "required": required,
        "additionalProperties": False,
    }


def _integer(number: float) -> int:
    if isinstance(number, float) and not (number.is_integer() and abs(number) < 2**53):
        raise ValueError("the number is not exactly an integer")
    return int(number)


def _one_of(values: Sequence[object]) -> dict[str, Any]:
    kinds = {JSON_TYPES.get(type(value)) for value in values}
    typed = {"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}
    return {**typed, "enum": list(values)}


def _either(members: list[Shape]) -> Shape:
    def convert(value: Any) -> Any:
        kind = JSON_TYPES[type(value)]
        for kinds in ([kind], ["integer", "number"] if type(value) in (int, float) else [], [None]):
            for member in members:
                if member.schema.get("type") in kinds:
                    try:
                        return member.convert(value)
                    except (TypeError, ValueError, LookupError):
                        continue
        raise ValueError("it fits no member of its union")

    return Shape({"anyOf": [member.schema for member in members]}, convert)


def _without_requirement(hint: Any) -> Any:
    """Leaves out a TypedDict's `Required` or `NotRequired`, which Python 3.10 lacks."""
    is_marked = getattr(typing.get_origin(hint), "_name", "") in ("Required", "NotRequired")
    return typing.get_args(hint)[0] if is_marked else hint
