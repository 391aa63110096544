"""Opens the console's links and presses its buttons, over HTTP as a browser would."""

import html
import re
import urllib.request
from pathlib import Path
from urllib.parse import urlencode, urljoin

from waiting import PATIENCE_SECONDS, eventually


class Browser:
    def __init__(self, folder: Path) -> None:
        self.program, self._links = folder / "browser", folder / "links"
        self.program.write_text('#!/bin/sh\necho "$1" >> "$(dirname "$0")/links"\n')
        self.program.chmod(0o755)
        self._links.touch()
        self._opened = 0
        self._page: str | None = None
        self._http = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )

    def links(self) -> list[str]:
        return re.findall(r"(.+)\n", self._links.read_text())

    def _cards(self) -> list[str]:
        for link in self.links()[self._opened :]:
            self._opened += 1
            with self._http.open(link, timeout=PATIENCE_SECONDS) as entrance:
                self._page = urljoin(link, entrance.headers["refresh"].partition("url=")[2])
        if self._page is None:
            return []
        with self._http.open(self._page, timeout=PATIENCE_SECONDS) as page:
            return re.findall(r'<form class="card".*?</form>', page.read().decode(), re.DOTALL)

    def question(self) -> str | None:
        """The text of the calls that wait on the newest page."""
        return html.unescape(re.sub(r"(<[^>]*>)+", "\n", "".join(self._cards()))) or None

    def wait_for_question(self) -> str:
        return eventually("a question in the browser", self.question)

    def press(self, label: str) -> None:
        """Presses the first button whose label begins with `label`, on the only card."""
        [card] = self._cards()
        form = dict(re.findall(r'name="(csrf|key)" value="([^"]*)"', card))
        form["choice"] = re.findall(rf'name="choice" value="([^"]*)"[^>]*>{label}', card)[0]
        body = urlencode({name: html.unescape(value) for name, value in form.items()})
        assert self._page
        self._http.open(self._page, body.encode(), timeout=PATIENCE_SECONDS).close()
