"""An agent's connections for one job, each through a gateway process of its own."""

import re
import subprocess
from contextlib import ExitStack
from typing import IO

from bench.agentdojo.host import Host, Person, Question, text_of

from machine import Machine


class JobFailed(Exception):
    """A call did not do its work, so the count of questions would mean nothing."""


class Agent:
    def __init__(
        self, binary: str, machine: Machine, person: Person, log: IO[str], stack: ExitStack
    ) -> None:
        self.calls = 0
        self.questions: list[tuple[str, Question]] = []
        self._binary = binary
        self._machine = machine
        self._person = person
        self._log = log
        self._stack = stack
        self._hosts: dict[str, Host] = {}

    def call(self, server: str, tool: str, expected: str = "", /, **arguments: object) -> str:
        """The result's text, which must be no error and must hold `expected`."""
        if server not in self._hosts:
            self._hosts[server] = self._connect(server)
        host = self._hosts[server]
        earlier = len(host.questions)
        result = host.call(tool, arguments, self._person)
        self.calls += 1
        self.questions += [(server, question) for question in host.questions[earlier:]]
        text = text_of(result)
        if result.get("isError") or expected not in text:
            raise JobFailed(f"{server}: {tool} {arguments} should give {expected!r}, not:\n{text}")
        return text

    def _connect(self, server: str) -> Host:
        command, environment = self._machine.entry(server)
        process = self._stack.enter_context(
            subprocess.Popen(
                [self._binary, "wrap", "--name", server, "--", *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                cwd=self._machine.repository,
                env=environment,
            )
        )
        assert process.stdin and process.stdout
        host = Host(process.stdin, process.stdout)
        host.start()
        return host


def find(pattern: str, text: str) -> str:
    """What an agent would pick out of a result: the pattern's group."""
    match = re.search(pattern, text)
    if not match:
        raise JobFailed(f"expected {pattern} in:\n{text}")
    return match[1]


def check(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise JobFailed(f"{what} is {actual!r}, not {expected!r}")
