"""A person's machine: a scratch home folder with a repository, a database and nine servers."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from days import Day

HERE = Path(__file__).resolve().parent
INSTALLED = HERE.parents[1] / "target/bench/workday"
VERSIONS = json.loads((HERE / "package.json").read_text())["dependencies"]

DAY_MS = 24 * 60 * 60 * 1000
# The expiry of a record that has no end.
NEVER_MS = 253402207200000

SHOP_DATA = """
CREATE TABLE products (sku TEXT PRIMARY KEY, name TEXT, stock INTEGER);
INSERT INTO products VALUES ('MUG-1', 'Mug', 40), ('POT-2', 'Teapot', 7), ('CUP-3', 'Cup', 12);
CREATE TABLE sales (day TEXT, sku TEXT, cents INTEGER);
"""


class Machine:
    def __init__(self, home: Path, days: list[Day]) -> None:
        self.home = home
        self.repository = home / "projects/shop"
        self.database = home / "data/shop.db"
        self.memory = home / "data/memory.jsonl"
        self._environment = {"HOME": str(home), "PATH": os.environ["PATH"], "BROWSER": "true"}
        # npx looks for packages in the folders above it, and so starts the pinned ones offline.
        (home / "node_modules").symlink_to(INSTALLED / "node/node_modules")
        self._make_repository(days)
        self.database.parent.mkdir()
        with closing(sqlite3.connect(self.database)) as database:
            database.executescript(SHOP_DATA)

    def entry(self, server: str) -> tuple[list[str], dict[str, str]]:
        """A server's command and environment, as they would stand in a host's configuration."""
        programs = INSTALLED / "venv/bin"
        browser = ["--headless", "--isolated", "--executable-path", HERE / "offline-chromium"]
        private = ["--no-usage-statistics", "--no-performance-crux"]
        commands: dict[str, list[object]] = {
            "files": [*_npx("@modelcontextprotocol/server-filesystem"), self.home / "projects"],
            "git": [programs / "mcp-server-git"],
            "playwright": [*_npx("@playwright/mcp"), *browser],
            "chrome-devtools": [*_npx("chrome-devtools-mcp"), *browser, *private],
            "fetch": [programs / "mcp-server-fetch", "--allow-private-ips"],
            "memory": [*_npx("@modelcontextprotocol/server-memory")],
            "sqlite": [INSTALLED / "sqlite/bin/mcp-server-sqlite", "--db-path", self.database],
            "thinking": [*_npx("@modelcontextprotocol/server-sequential-thinking")],
            "time": [programs / "mcp-server-time"],
        }
        variables = {
            "chrome-devtools": {"CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS": "1"},
            # If this server finds Node, it downloads unpinned packages during its first call.
            "fetch": {"PATH": str(programs)},
            "memory": {"MEMORY_FILE_PATH": str(self.memory)},
        }
        offline = {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
        environment = self._environment | offline | variables.get(server, {})
        return [str(word) for word in commands[server]], environment

    def git(self, *arguments: str) -> str:
        command = ["git", *arguments]
        return subprocess.check_output(
            command, cwd=self.repository, env=self._environment, text=True
        ).strip()

    def sql(self, statement: str, *values: object) -> list[tuple[object, ...]]:
        with closing(sqlite3.connect(self.database)) as database, database:
            return database.execute(statement, values).fetchall()

    def pass_a_day(self) -> None:
        """Brings all that the gateway has stored a day nearer to its end."""
        [state] = self.home.rglob("guardrails-state.db")
        with closing(sqlite3.connect(state)) as database, database:
            ageing = "UPDATE records SET expires = expires - ? WHERE expires < ?"
            database.execute(ageing, (DAY_MS, NEVER_MS))

    def _make_repository(self, days: list[Day]) -> None:
        files = {name: text for day in days for name, text in day.files.items()}
        files |= {day.moved[0]: "Rough notes, to be tidied.\n" for day in days}
        files[".gitignore"] = ".playwright-mcp/\n*.png\n"
        for name, text in files.items():
            path = self.repository / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.git("init", "--initial-branch=main")
        self.git("config", "user.name", "Developer")
        self.git("config", "user.email", "developer@example.com")
        self.git("add", ".")
        self.git("commit", "--message=Start the shop")


def _npx(package: str) -> list[str]:
    return ["npx", "-y", f"{package}@{VERSIONS[package]}"]
