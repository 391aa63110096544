"""A program on a terminal of the classic size, which tmux lets us read and type on."""

import re
import subprocess
from pathlib import Path

from waiting import eventually

COLUMNS, ROWS = 80, 24


class Terminal:
    def __init__(
        self, command: list[str], environment: dict[str, str], folder: Path, socket: Path
    ) -> None:
        self._environment, self._socket = environment, socket
        size = ["-x", str(COLUMNS), "-y", str(ROWS)]
        # The hosts adapt to tmux when they can tell that they are in it.
        command = ["env", "-i", *(f"{k}={v}" for k, v in environment.items()), *command]
        self._tmux(
            *("set", "-g", "remain-on-exit", "on", ";"),
            *("set", "-g", "status", "off", ";"),
            *("new-session", "-d", *size, "-c", str(folder), *command),
        )

    def _tmux(self, *arguments: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(self._socket), *arguments]
        return subprocess.check_output(command, env=self._environment, text=True)

    def screen(self) -> str:
        """The rows that are in view."""
        return self._tmux("capture-pane", "-p")

    def _find(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.screen(), re.MULTILINE)

    def wait_for(self, pattern: str) -> re.Match[str]:
        """Waits for the same match twice in a row, since a screen may be caught half drawn."""
        seen: list[str | None] = [None]

        def steady() -> re.Match[str] | None:
            match = self._find(pattern)
            seen.append(match[0] if match else None)
            return match if seen[-1] == seen[-2] else None

        return eventually(f"{pattern!r} on screen", steady)

    def wait_while(self, pattern: str) -> None:
        eventually(f"{pattern!r} to leave the screen", lambda: not self._find(pattern))

    def type(self, text: str) -> None:
        self._tmux("send-keys", "-l", "--", text)

    def press(self, *keys: str) -> None:
        self._tmux("send-keys", *keys)

    def exit_status(self) -> int:
        """Waits for the program to end."""
        status = ("display-message", "-p", "#{pane_dead_status}")
        return int(eventually("the program to end", lambda: self._tmux(*status).strip()))

    def close(self) -> None:
        self._tmux("kill-server")
