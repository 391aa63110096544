"""The same few actions on each browser server. Each returns a call, for a test to make."""

import re
from abc import ABC, abstractmethod
from pathlib import Path

from support.hosts import Host, Json
from support.results import clean

Call = tuple[str, Json]

_OPTIONS = [
    "--headless",
    "--isolated",
    "--executable-path",
    str(Path(__file__).parent / "chromium"),
]


class Browser(ABC):
    package: str
    options: tuple[str, ...]
    # Finds an element's reference in a snapshot, once NAME is replaced.
    _reference: str

    def __init__(self, host: Host) -> None:
        self.host = host

    def find(self, name: str) -> str:
        tool, arguments = self.snapshot()
        snapshot = clean(self.host.call(tool, **arguments))
        found = re.search(self._reference.replace("NAME", name), snapshot)
        assert found, snapshot
        return found[1]

    @abstractmethod
    def snapshot(self) -> Call: ...

    @abstractmethod
    def navigate(self, url: str) -> Call: ...

    @abstractmethod
    def click(self, name: str) -> Call: ...

    @abstractmethod
    def type(self, name: str, text: str) -> Call: ...

    @abstractmethod
    def evaluate(self, function: str) -> Call: ...

    @abstractmethod
    def upload(self, file: Path) -> Call: ...

    @abstractmethod
    def accept_dialog(self) -> Call: ...

    @abstractmethod
    def open_tab(self, url: str) -> Call: ...

    @abstractmethod
    def select_tab(self, number: int) -> Call: ...

    @abstractmethod
    def close_second_tab(self) -> Call: ...


class Playwright(Browser):
    package = "@playwright/mcp"
    # By default it waits half a second after each action.
    options = (*_OPTIONS, "--timeout-settle", "0")
    _reference = r'"NAME".*?\[ref=(\w+)\]'

    def snapshot(self) -> Call:
        return "browser_snapshot", {}

    def navigate(self, url: str) -> Call:
        return "browser_navigate", {"url": url}

    def click(self, name: str) -> Call:
        return "browser_click", {"target": self.find(name)}

    def type(self, name: str, text: str) -> Call:
        return "browser_type", {"target": self.find(name), "text": text}

    def evaluate(self, function: str) -> Call:
        return "browser_evaluate", {"function": function}

    def upload(self, file: Path) -> Call:
        # This server uploads only into a file chooser that is open, and then takes no snapshot.
        self.host.call("browser_click", target="input[type=file]")
        return "browser_file_upload", {"paths": [str(file)]}

    def accept_dialog(self) -> Call:
        return "browser_handle_dialog", {"accept": True}

    def open_tab(self, url: str) -> Call:
        return "browser_tabs", {"action": "new", "url": url}

    def select_tab(self, number: int) -> Call:
        return "browser_tabs", {"action": "select", "index": number - 1}

    def close_second_tab(self) -> Call:
        return "browser_tabs", {"action": "close", "index": 1}


class ChromeDevtools(Browser):
    package = "chrome-devtools-mcp"
    options = (*_OPTIONS, "--no-usage-statistics", "--no-performance-crux")
    _reference = r'uid=(\w+) \w+ "NAME"'
    _page = 1

    def snapshot(self) -> Call:
        return "take_snapshot", {"pageId": self._page}

    def navigate(self, url: str) -> Call:
        return "navigate_page", {"pageId": self._page, "type": "url", "url": url}

    def click(self, name: str) -> Call:
        return "click", {"pageId": self._page, "uid": self.find(name)}

    def type(self, name: str, text: str) -> Call:
        return "fill", {"pageId": self._page, "uid": self.find(name), "value": text}

    def evaluate(self, function: str) -> Call:
        return "evaluate_script", {"pageId": self._page, "function": function}

    def upload(self, file: Path) -> Call:
        uid = self.find("Attachment")
        return "upload_file", {"pageId": self._page, "uid": uid, "filePaths": [str(file)]}

    def accept_dialog(self) -> Call:
        return "handle_dialog", {"pageId": self._page, "action": "accept"}

    def open_tab(self, url: str) -> Call:
        self._page = 2
        return "new_page", {"url": url}

    def select_tab(self, number: int) -> Call:
        # The other tab is selected on purpose, since only a call's own `pageId` must count.
        self._page = number
        return "select_page", {"pageId": 1 if number == 2 else 2}

    def close_second_tab(self) -> Call:
        self._page = 1
        return "close_page", {"pageId": 2}
