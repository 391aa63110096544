"""A person's home folder, with a repository in it and nothing of this machine's settings."""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from model import Json, Model
from terminal import Terminal
from waiting import PATIENCE_SECONDS

from browser import Browser

KIT = "mcp-guardrails-kit"


class Home(ExitStack):
    """Leaving its `with` block stops what was started in it, and deletes it."""

    def __init__(self) -> None:
        super().__init__()
        # Short, since sockets are made in it and paths must fit on a screen.
        temporary = tempfile.TemporaryDirectory(prefix="", ignore_cleanup_errors=True)
        self._root = Path(self.enter_context(temporary)).resolve()
        self.path = self._root / "me"
        self.shop = self.path / "shop"
        for folder in (self.shop / "src", self._root / "bin", self._root / "tmp"):
            folder.mkdir(parents=True)
        (self._root / "bin" / KIT).symlink_to(os.environ["GUARDRAILS_BINARY"])

        self.model = Model()
        self.callback(self.model.close)
        self.browser = Browser(self._root)
        self.terminals: list[Terminal] = []
        programs = Path(os.environ["HOST_PROGRAMS"])
        path = [self._root / "bin", programs / "programs/bin", programs / "node/node_modules/.bin"]
        self.environment = {
            "HOME": str(self.path),
            "PATH": ":".join([*map(str, path), "/usr/bin", "/bin"]),
            "TMPDIR": str(self._root / "tmp"),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "BROWSER": str(self.browser.program),
            "HTTPS_PROXY": self.model.url,
            "NO_PROXY": "127.0.0.1",
        }
        self.run("git", "init", "--quiet")

    def write(self, name: str, content: str | Json) -> Path:
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return file

    def run(self, *command: str) -> str:
        """Runs `command` in the repository, with no terminal. It must succeed."""
        done = subprocess.run(
            command,
            env=self.environment,
            cwd=self.shop,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
            timeout=PATIENCE_SECONDS,
            start_new_session=True,
        )
        print(done.stdout, done.stderr, sep="", end="")  # Shown if the test fails.
        done.check_returncode()
        return done.stdout

    def kit(self, *arguments: str) -> str:
        return self.run(KIT, *arguments)

    def trail(self) -> list[Json]:
        return [json.loads(line) for line in self.kit("log", "--json").splitlines()]

    def terminal(self, *command: str) -> Terminal:
        """Runs `command` in the repository, on a terminal."""
        socket = self._root / f"tmux{len(self.terminals)}"
        self.terminals.append(Terminal(list(command), self.environment, self.shop, socket))
        self.callback(self.terminals[-1].close)
        return self.terminals[-1]
