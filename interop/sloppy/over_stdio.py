"""Sloppy stdio servers. `python over_stdio.py CASE` runs one."""

import json
import sys
from collections.abc import Callable

from notes import (
    ALL,
    GREETING,
    LOG,
    NOBODY,
    PYTHON,
    TYPESCRIPT,
    Json,
    encode,
    failure,
    notification,
    reply_to,
)

# Given a request and the correct reply, gives the line to write.
Sloppiness = Callable[[Json, Json], object]
CALL, LIST = "tools/call", "tools/list"


def only(method: str, sloppiness: Sloppiness) -> Sloppiness:
    return lambda asked, reply: sloppiness(asked, reply) if asked["method"] == method else reply


def with_id(spelling: Callable[[int], object]) -> Sloppiness:
    def respell(_: Json, reply: Json) -> Json:
        return reply | {"id": spelling(reply["id"])} if isinstance(reply["id"], int) else reply

    return respell


def with_fields(**fields: object) -> Sloppiness:
    return lambda _, reply: fields | reply


def with_result(method: str, **fields: object) -> Sloppiness:
    return only(method, lambda _, reply: reply | {"result": reply["result"] | fields})


def between(before: bytes, after: bytes = b"") -> Sloppiness:
    return lambda _, reply: before + encode(reply) + after


def in_text(raw: bytes) -> Sloppiness:
    return only(CALL, lambda _, reply: encode(reply).replace(b"morning", b"morning" + raw))


def instead_of_result(message: object) -> Sloppiness:
    return only(CALL, lambda *_: message)


def progress(spelling: Callable[[int], object]) -> Sloppiness:
    def report(asked: Json, _: Json) -> Json:
        token = spelling(asked["params"]["_meta"]["progressToken"])
        method = "notifications/progress"
        return notification(method, progressToken=token, progress=1, message=GREETING)

    return only(CALL, report)


def later_pages(sloppiness: Sloppiness) -> Sloppiness:
    """The last page has an empty cursor, and `sloppiness` answers whoever follows it."""

    def page(asked: Json, reply: Json) -> object:
        is_first = "cursor" not in asked.get("params", {})
        return (with_result(LIST, nextCursor="") if is_first else sloppiness)(asked, reply)

    return page


def next_offset(asked: Json, reply: Json) -> Json:
    return reply | {"result": {"tools": [], "nextCursor": asked["params"]["cursor"] + "1"}}


def nested(depth: int) -> object:
    return json.loads("[" * depth + "]" * depth)


NOT_TS2 = ALL - {"ts2"}
CASES: dict[str, tuple[frozenset[str], Sloppiness]] = {
    "correct": (ALL, with_fields()),
    "id as a string": (ALL, with_id(str)),
    "id as a padded string": (ALL, with_id(lambda id: f" 0{id}")),
    "id as a float": (TYPESCRIPT, with_id(float)),
    "id as a float in a string": (TYPESCRIPT, with_id(lambda id: f"{id}.0")),
    "no jsonrpc": (NOBODY, lambda _, reply: {k: v for k, v in reply.items() if k != "jsonrpc"}),
    "unknown field": (PYTHON, with_fields(took=3)),
    "unused fields are null": (PYTHON, with_fields(method=None, params=None, error=None)),
    "error is false": (PYTHON, with_fields(error=False)),
    "error is empty": (PYTHON, with_fields(error={})),
    "error beside a null result": (
        PYTHON,
        only(CALL, lambda asked, _: failure(asked["id"]) | {"result": None}),
    ),
    "error with a null id": (NOBODY, instead_of_result(failure(None))),
    "errors for notifications": (ALL, between(encode(failure(None, "What?")) + b"\n")),
    "result is a string": (NOBODY, only(CALL, lambda _, reply: reply | {"result": GREETING})),
    "resultType of its own": (ALL, with_result(CALL, resultType="success")),
    "null optional fields": (PYTHON, with_result(CALL, structuredContent=None, _meta=None)),
    "replies twice": (ALL, lambda _, reply: encode(reply) + b"\n" + encode(reply)),
    "batch": (NOBODY, lambda _, reply: [reply]),
    "logs between messages": (ALL, between(b'Ready\n\n\xff\n{"level": "info", "id": 1}\n')),
    "log prefix": (NOBODY, between(b"[info] ")),
    "CRLF and blanks": (ALL, between(b" \t", b" \r")),
    "byte order mark": (NOBODY, between(b"\xef\xbb\xbf")),
    "invalid UTF-8": (ALL, in_text(b" caf\xe9")),
    "half a surrogate pair": (TYPESCRIPT, in_text(rb" \ud83d")),
    "raw tab in a string": (NOBODY, in_text(b"\t")),
    "NaN and Infinity": (PYTHON, with_result(CALL, stats=[*map(float, ("nan", "inf", "-inf"))])),
    "deep nesting": (ALL, with_result(CALL, tree=nested(190))),
    "version 2024-10-07": (TYPESCRIPT, with_result("initialize", protocolVersion="2024-10-07")),
    "unknown version": (NOBODY, with_result("initialize", protocolVersion="1.0")),
    "exits on the probe": (TYPESCRIPT, only("server/discover", lambda *_: sys.exit(1))),
    "null cursor": (PYTHON, with_result(LIST, nextCursor=None)),
    "empty cursor on every page": (ALL, with_result(LIST, nextCursor="")),
    "empty cursor is refused": (NOT_TS2, later_pages(lambda a, _: failure(a["id"], "Bad cursor"))),
    "endless empty pages": (NOT_TS2, later_pages(next_offset)),
    "progress token as a string": (ALL, progress(str)),
    "progress token as a float": (TYPESCRIPT, progress(float)),
    "notification with a null id": (PYTHON, instead_of_result(LOG | {"id": None})),
    "channel": (
        TYPESCRIPT,
        instead_of_result(notification("notifications/claude/channel", content=GREETING)),
    ),
    "vendor's notification": (TYPESCRIPT, instead_of_result(notification("x/event", a=GREETING))),
}

if __name__ == "__main__":
    _, sloppiness = CASES[sys.argv[1]]
    for message in map(json.loads, sys.stdin):
        if "id" in message and "method" in message:
            sys.stdout.buffer.write(encode(sloppiness(message, reply_to(message))) + b"\n")
            sys.stdout.buffer.flush()
