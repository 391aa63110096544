"""Between Python values and the text that the gate reads."""

import enum
import json
import math
from collections.abc import Iterator, Mapping, Sequence, ValuesView
from collections.abc import Set as AbstractSet
from typing import Any


def _plain(value: Any) -> Any:
    """One step towards JSON, for a value that `json` does not know."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    # Not any iterable: of a table or an HTTP response, that would give only labels or raw chunks.
    if isinstance(value, AbstractSet | Sequence | Iterator | ValuesView):
        return list(value)
    return str(value)


def _float(digits: str) -> float:
    value, is_zero = float(digits), not digits.lower().partition("e")[0].strip("-0.")
    if math.isinf(value) or (value == 0) != is_zero:
        raise ValueError("a float cannot hold the number")
    return value


from_json = json.JSONDecoder(parse_float=_float).decode
_strict = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain).encode
_lenient = json.JSONEncoder(ensure_ascii=False, default=_plain).encode


def as_json(value: object) -> str | None:
    """None if JSON cannot hold it exactly, as with NaN or half of a surrogate pair."""
    try:
        text = _strict(value)
        text.encode()
    except (TypeError, ValueError, RecursionError):
        return None
    return text


def as_text(result: object) -> str:
    """What a model should read of a tool's result."""
    if isinstance(result, str):
        return result
    if isinstance(result, Iterator):
        # Its own errors are the tool's, and must not be taken for the encoder's.
        result = list(result)
    try:
        text = _lenient(result)
    except (TypeError, ValueError):
        return str(result)
    # Such as a date or a path, which needs no quotes.
    return str(json.loads(text)) if text.startswith('"') else text
