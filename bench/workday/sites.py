"""The web, on loopback: the shop's back office, and three sites to read."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from days import Day

EMAIL, PASSWORD = "staff@example.com", "teapot-on-the-shelf-42"
COOKIE = "session=staff"
STATUSES = ["New", "Shipped", "On hold"]

SIGN_IN = """<form method="post" action="/login">
<label>Email <input name="email"></label>
<label>Password <input name="password" type="password"></label>
<button>Sign in</button></form>"""


@dataclass
class Order:
    status: str = "New"
    remark: str = ""
    is_archived: bool = False


class Web:
    """The sites keep their addresses and their data from one day to the next."""

    def __init__(self, days: list[Day], stack: ExitStack) -> None:
        self.orders = {number: Order() for day in days for number in day.orders}
        self.pages: dict[str, str] = {}
        # Each has an address of its own, so that they differ in host as real sites do.
        self.app = stack.enter_context(_serve("127.0.0.1", _BackOffice, self))
        self.docs = stack.enter_context(_serve("127.0.0.2", _Library, self))
        self.tracker = stack.enter_context(_serve("127.0.0.3", _Library, self))
        self.blog = stack.enter_context(_serve("127.0.0.4", _Library, self))
        for day in days:
            self._publish(day)

    def _publish(self, day: Day) -> None:
        guide = f"{self.docs}/guide/{day.topic}"
        reference = f"{self.docs}/reference/{day.topic}"
        ticket, earlier = (f"{self.tracker}/issues/{day.ticket - back}" for back in (0, 9))
        post = f"{self.blog}/posts/{day.topic}-in-practice"
        sequel = f"{self.blog}/posts/{day.topic}-revisited"
        self.pages |= {
            ticket: f"Customers report trouble with {day.topic}. Earlier report: {_link(earlier)}",
            earlier: f"Closed without a fix. Background: {_link(post)}",
            post: f"What a year of {day.topic} taught us. Follow-up: {_link(sequel)}",
            sequel: f"Our conclusion still stands. {day.finding}.",
            guide: f"An introduction to {day.topic}. Reference: {_link(reference)}",
            reference: f"{day.finding}.",
            f"{self.docs}/changelog/{day.date}": f"This release corrects {day.topic}.",
            f"{self.tracker}/search?q={day.topic}": f"One open issue: {_link(ticket)}",
        }


class _Server(ThreadingHTTPServer):
    web: Web


class _Site(BaseHTTPRequestHandler):
    server: _Server

    def log_message(self, *_: object) -> None:
        pass

    def page(self, title: str, body: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        head = f'<head><title>{title}</title><link rel="icon" href="data:,"></head>'
        self.wfile.write(f"<!doctype html><html>{head}<body><h1>{title}</h1>{body}".encode())


class _Library(_Site):
    def do_GET(self) -> None:
        if text := self.server.web.pages.get(f"http://{self.headers['Host']}{self.path}"):
            self.page("Shop platform", f"<p>{text}</p>")
        else:
            self.page("Not found", "", 404)


class _BackOffice(_Site):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/login":
            self.page("Back office", SIGN_IN)
        elif self.headers["Cookie"] != COOKIE:
            self._redirect("/login")
        elif url.path == "/orders":
            self._list_orders(query.get("q", ""))
        elif url.path.startswith("/orders/"):
            self._show_order(int(url.path.split("/")[2]), is_saved="saved" in query)
        else:
            self.page("Not found", "", 404)

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path == "/login" and form == {"email": EMAIL, "password": PASSWORD}:
            self._redirect("/orders", cookie=COOKIE)
        elif self.path == "/login" or self.headers["Cookie"] != COOKIE:
            self._redirect("/login")
        else:
            order = self.server.web.orders[int(self.path.split("/")[2])]
            if self.path.endswith("/archive"):
                order.is_archived = True
                self._redirect("/orders")
            else:
                order.status, order.remark = form["status"], form.get("remark", "")
                self._redirect(f"{self.path}?saved=1")

    def _list_orders(self, search: str) -> None:
        rows = "".join(
            f'<tr><td><a href="/orders/{number}">Order {number}</a><td>{escape(order.status)}'
            for number, order in self.server.web.orders.items()
            if search in str(number) and not order.is_archived
        )
        form = '<form><label>Search <input name="q"></label></form>'
        self.page("Open orders", f"{form}<table>{rows}</table>")

    def _show_order(self, number: int, *, is_saved: bool) -> None:
        order = self.server.web.orders[number]
        options = "".join(
            f"<option{' selected' * (each == order.status)}>{each}</option>" for each in STATUSES
        )
        self.page(
            f"Order {number}",
            f"""{"<p>Changes saved</p>" * is_saved}
            <form method="post" action="/orders/{number}">
            <label>Status <select name="status">{options}</select></label>
            <label>Remark <input name="remark" value="{escape(order.remark)}"></label>
            <button>Save</button></form>
            <form method="post" action="/orders/{number}/archive"
              onsubmit="return confirm('Archive this order?')"><button>Archive</button></form>""",
        )

    def _redirect(self, path: str, cookie: str | None = None) -> None:
        self.send_response(303)
        self.send_header("Location", path)
        if cookie:
            self.send_header("Set-Cookie", cookie)
        self.end_headers()


@contextmanager
def _serve(address: str, site: type[_Site], web: Web) -> Iterator[str]:
    """Gives the site's origin."""
    with _Server((address, 0), site) as server:
        server.web = web
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{address}:{server.server_port}"
        finally:
            server.shutdown()


def _link(url: str) -> str:
    # The address is the text too, since without Node the fetch server keeps only a link's text.
    return f'<a href="{url}">{url}</a>'
