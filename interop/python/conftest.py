import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from mcp_guardrails_kit import Gateway


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keeps every test away from the user's own state and policy."""
    folder = tmp_path / "state"
    folder.mkdir()
    monkeypatch.setenv("GUARDRAILS_HOME", str(folder))
    return folder


@pytest.fixture
def command():
    """The native command that the same wheel installed."""
    return str(Path(sys.executable).parent / "mcp-guardrails-kit")


@pytest.fixture
def policy(tmp_path):
    def write(text):
        file = tmp_path / "policy.toml"
        file.write_text(textwrap.dedent(text), encoding="utf-8")
        return file

    return write


@pytest.fixture
def sent():
    return []


@pytest.fixture
def mail(sent):
    """Makes a gateway with a tool of each kind."""

    def make(**options):
        gateway = Gateway("mail", **options)

        @gateway.read_only(open_world=False)
        def echo(text: str) -> str:
            return text

        @gateway.read_only
        def fetch(url: str) -> str:
            return "See https://docs.example.com/next for more."

        @gateway.sensitive
        def send(to: str, body: str = "Hello") -> str:
            sent.append(to)
            return "Sent."

        return gateway

    return make


@pytest.fixture
def program(tmp_path):
    """Starts Python on a script."""

    def start(source, *arguments):
        file = tmp_path / "program.py"
        file.write_text(textwrap.dedent(source))
        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        return subprocess.Popen([sys.executable, "-u", file, *arguments], text=True, **pipes)

    return start
