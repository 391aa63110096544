"""Sloppy Streamable HTTP servers. The path `/CASE/CLIENT` chooses one, with a state of its own."""

import gzip
import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue
from urllib.parse import unquote

from notes import ALL, LOG, NOBODY, PYTHON, TYPESCRIPT, Json, encode, failure, reply_to

JSON, EVENTS = "application/json", "text/event-stream"
CALL, NOTIFICATION = "tools/call", "notification"


def event(message: object) -> bytes:
    return b"data: " + encode(message) + b"\n\n"


class Exchange(BaseHTTPRequestHandler):
    """One HTTP request. What a case does not answer is answered correctly."""

    server: "Server"

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        message = json.loads(self.rfile.read(length) or b"{}")
        self.reply: Json = reply_to(message) if "id" in message else {}
        # The method of a request, NOTIFICATION, or the HTTP verb.
        self.kind = message["method"] if self.reply else NOTIFICATION if message else self.command
        self.extra = {"mcp-session-id": "one"} if self.kind == "initialize" else {}
        self.is_answered = False
        _, case, client = self.path.split("/")[:3]
        self.unprompted = self.server.unprompted[case, client]
        # The client may hang up at any time.
        with suppress(ConnectionError):
            CASES[unquote(case)][1](self)
            if self.is_answered:
                return
            if self.kind == "GET":
                self.stream_unprompted(EVENTS)
            else:
                self.answer(200 if self.reply else 202, JSON, self.reply or b"")

    do_GET = do_DELETE = do_POST

    def answer(self, status: int, content_type: str, body: object = b"", **headers: str) -> None:
        self.is_answered = True
        self.send_response(status)
        for name, value in ({"content-type": content_type} | self.extra | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(encode(body))

    def stream_unprompted(self, content_type: str) -> None:
        self.answer(200, content_type)
        self.wfile.write(event(self.unprompted.get()))
        self.rfile.read()

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.unprompted: dict[tuple[str, str], SimpleQueue[Json]] = defaultdict(SimpleQueue)


Sloppiness = Callable[[Exchange], object]


def only(kind: str, sloppiness: Sloppiness) -> Sloppiness:
    return lambda it: sloppiness(it) if it.kind == kind else None


def body(make: Callable[[Json], object], content_type: str = JSON, status: int = 200) -> Sloppiness:
    """Answers the call with what `make` makes of the correct reply."""
    return only(CALL, lambda it: it.answer(status, content_type, make(it.reply)))


def events(make: Callable[[Json], bytes]) -> Sloppiness:
    return body(make, EVENTS)


def compressed(content_type: str, make: Callable[[Json], bytes]) -> Sloppiness:
    def answer(it: Exchange) -> None:
        it.answer(200, content_type, gzip.compress(make(it.reply)), content_encoding="gzip")

    return only(CALL, answer)


def silent(reply: Json) -> Json:
    return reply | {"result": {"content": []}}


def replies_elsewhere(it: Exchange) -> None:
    if it.kind == CALL:
        it.unprompted.put(it.reply)
        it.answer(202, JSON)


def logs_unprompted(answer_get: Sloppiness) -> Sloppiness:
    def answer(it: Exchange) -> None:
        if it.kind == CALL:
            it.unprompted.put(LOG)
            it.reply = silent(it.reply)
        elif it.kind == "GET":
            answer_get(it)

    return answer


def adds_a_slash(it: Exchange) -> None:
    if not it.path.endswith("/"):
        it.answer(301 if it.kind == "GET" else 307, JSON, location=it.path + "/")


def changes_the_session_id(it: Exchange) -> None:
    if it.kind == "tools/list":
        it.extra["mcp-session-id"] = "two"
    elif it.kind == CALL and it.headers["mcp-session-id"] != "two":
        it.answer(400, JSON)


def needs_its_cookie(it: Exchange) -> None:
    if it.kind == "initialize":
        it.extra["set-cookie"] = "replica=b; Path=/; HttpOnly"
    elif it.headers["cookie"] != "replica=b":
        it.answer(404, JSON)


def never_closes(it: Exchange) -> None:
    it.answer(200, EVENTS, event(it.reply))
    it.rfile.read()


CASES: dict[str, tuple[frozenset[str], Sloppiness]] = {
    "correct": (ALL, lambda it: None),
    "id as a string": (ALL, body(lambda reply: reply | {"id": str(reply["id"])})),
    "wrong id in a body": (NOBODY, body(lambda reply: reply | {"id": 99})),
    "wrong id in a stream": (PYTHON, events(lambda reply: event(reply | {"id": 99}))),
    "error with a null id": (PYTHON, body(lambda _: failure(None))),
    "error with status 400": (ALL, body(lambda _: failure(None), status=400)),
    "error with status 500": (ALL, body(lambda reply: failure(reply["id"]), status=500)),
    "result with status 201": (ALL, body(encode, status=201)),
    "content type in capitals": (ALL, body(encode, "Application/JSON; charset=UTF-8")),
    "JSON as plain text": (NOBODY, body(encode, "text/plain")),
    "events as JSON": (NOBODY, body(event)),
    "batch": (TYPESCRIPT, body(lambda reply: [silent(reply), LOG])),
    "invalid UTF-8": (ALL, events(lambda reply: event(reply).replace(b"ning", b"ning\xe9"))),
    "gzip unasked": (ALL, compressed(JSON, encode)),
    "gzip unasked on a stream": (ALL, compressed(EVENTS, event)),
    "comments and CR": (ALL, events(lambda reply: b": hi\r\rdata:" + encode(reply) + b"\r\r\n")),
    "other events": (ALL, events(lambda reply: b"event: ping\ndata: {}\n\n" + event(reply))),
    "junk event": (TYPESCRIPT, events(lambda reply: event(b"working") + event(reply))),
    "unfinished last event": (NOBODY, events(lambda reply: event(reply)[:-1])),
    "stream never closes": (ALL, only(CALL, never_closes)),
    "message after the reply": (TYPESCRIPT, events(lambda r: event(silent(r)) + event(LOG))),
    "reply on the GET stream": (TYPESCRIPT, replies_elsewhere),
    "GET stream as plain text": (
        TYPESCRIPT,
        logs_unprompted(lambda it: it.stream_unprompted("text/plain")),
    ),
    "GET is redirected": (ALL, logs_unprompted(adds_a_slash)),
    "GET gets a page": (ALL, only("GET", lambda it: it.answer(200, "text/html", b"<p>Hi</p>"))),
    "GET gets 404": (ALL, only("GET", lambda it: it.answer(404, JSON))),
    "notifications get 200": (ALL, only(NOTIFICATION, lambda it: it.answer(200, JSON, {}))),
    "notifications get 404": (PYTHON, only(NOTIFICATION, lambda it: it.answer(404, JSON))),
    "probe gets 500": (ALL - {"ts2"}, only("server/discover", lambda it: it.answer(500, JSON))),
    "session id changes": (frozenset({"ts1"}), changes_the_session_id),
    "sticky cookie": (PYTHON, needs_its_cookie),
}
