"""A web app on the loopback that serves what a test gives it, and records what is done to it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.hosts import PATIENCE_SECONDS

# The reports are synchronous, so that each has arrived by the time that its action ends.
CONTROLS = """<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">
<script>
function ask(method, path) {
  const request = new XMLHttpRequest();
  request.open(method, path, false);
  request.send();
  return request.responseText;
}
</script>
<button onclick="ask('POST', '/saved')">Save</button>
<input aria-label="Remark" oninput="ask('POST', '/typed')">
<input aria-label="Attachment" type="file" onchange="ask('POST', '/' + this.files[0].name)">
"""


class App(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.pages: dict[str, str] = {}
        self.redirects: dict[str, str] = {}
        self.reports: list[str] = []
        self.arrival = threading.Condition()

    def page(self, extra: str = "") -> str:
        """The address of a new page that has the controls, and then `extra`."""
        path = f"/page-{len(self.pages)}"
        self.pages[path] = CONTROLS + extra
        return self.origin + path

    def redirect(self, to: str) -> str:
        path = f"/redirect-{len(self.redirects)}"
        self.redirects[path] = to
        return self.origin + path

    def wait_for(self, report: str) -> None:
        with self.arrival:
            assert self.arrival.wait_for(lambda: report in self.reports, PATIENCE_SECONDS), report

    def take_reports(self) -> set[str]:
        """What pages have reported since this was last called."""
        with self.arrival:
            reports, self.reports = self.reports, []
        return set(reports)


@contextmanager
def running_app() -> Iterator[App]:
    with App() as app:
        threading.Thread(target=app.serve_forever, args=[0.05]).start()
        try:
            yield app
        finally:
            app.shutdown()


class _Exchange(BaseHTTPRequestHandler):
    server: App

    def do_GET(self) -> None:
        if self.path in self.server.redirects:
            self._answer(302, location=self.server.redirects[self.path])
        else:
            self._answer(200, self.server.pages.get(self.path, ""))

    def do_POST(self) -> None:
        with self.server.arrival:
            self.server.reports.append(self.path.removeprefix("/"))
            self.server.arrival.notify_all()
        self._answer(200)

    def _answer(self, status: int, body: str = "", **headers: str) -> None:
        self.send_response(status)
        for name, value in {"content-type": "text/html", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass
