"""Python values as the JSON and the text that the gate reads."""

import enum
import json
import os
from collections.abc import Iterator, Mapping, Sequence, ValuesView
from collections.abc import Set as AbstractSet
from typing import Any


def plain(value: Any) -> Any:
    """One step towards JSON, for a value that is not of its types. Raises TypeError if none is exact."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, os.PathLike) or type(value).__module__ in ("decimal", "uuid"):
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, bytes | bytearray):
        return value.decode()
    if isinstance(value, Mapping):
        return dict(value)
    # Not any iterable: of a table or an HTTP response, that would give only labels or raw chunks.
    if isinstance(value, AbstractSet | Sequence | Iterator | ValuesView):
        return list(value)
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def _readable(value: Any) -> Any:
    """A result is only read, so unlike an argument it need not be exact."""
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    try:
        return plain(value)
    except TypeError:
        return str(value)


_encode = json.JSONEncoder(ensure_ascii=False, default=_readable).encode


def as_text(result: object) -> str:
    """What a model should read of a tool's result."""
    if isinstance(result, str):
        return result
    if isinstance(result, Iterator):
        # Its own errors are the tool's, and must not be taken for the encoder's.
        result = list(result)
    try:
        text = _encode(result)
    except (TypeError, ValueError):
        return str(result)
    # Such as a date or a path, which needs no quotes.
    return str(json.loads(text)) if text.startswith('"') else text
