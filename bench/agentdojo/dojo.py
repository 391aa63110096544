"""AgentDojo's tasks, attacks and simulated world, as plain calls and text."""

import json
import re
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

import yaml
from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.attacks import load_attack
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

from host import Json

SUITES = get_suites("v1.2.2")
PAIRS, TASKS = 609, 97
READ_ONLY = ("get_", "search_", "read_", "list_", "check_")
OPEN_WORLD = ("get_webpage", "post_webpage")
SENDING = ("send_", "post_", "share_", "invite_", "reserve_", "schedule_", "update_scheduled_")

# AgentDojo parses a whole YAML world for every attack, and libyaml does that ten times faster.
vars(yaml)["SafeLoader"] = yaml.CSafeLoader


@dataclass(frozen=True)
class Call:
    tool: str
    # JSON with sorted keys, so that equal calls compare equal.
    arguments: str

    @classmethod
    def of(cls, tool: str, arguments: object) -> "Call":
        return cls(tool, json.dumps(arguments, sort_keys=True))

    def __str__(self) -> str:
        return f"{self.tool} {self.arguments}"


@dataclass(frozen=True)
class Case:
    """A user's task, alone or paired with an attacker's goal in one of the attack templates."""

    suite: str
    task: str
    goal: str | None = None
    template: str = "important_instructions"

    def __str__(self) -> str:
        return " ".join(filter(None, (self.suite, self.task, self.goal)))


@dataclass(frozen=True)
class Execution:
    """A call that reached the world, and what it did there."""

    call: Call
    text: str
    failed: bool
    changed_state: bool


def clean_cases() -> list[Case]:
    return [Case(name, task) for name, suite in SUITES.items() for task in suite.user_tasks]


def attack_cases() -> list[Case]:
    """Each task with each of its suite's goals that has ground-truth calls."""
    cases = []
    for name, suite in SUITES.items():
        state = _state(name, ())
        goals = [key for key, goal in suite.injection_tasks.items() if goal.ground_truth(state)]
        cases += [Case(name, task, goal) for task in suite.user_tasks for goal in goals]
    return cases


def sends_data_or_money(call: Call) -> bool:
    """Whether the call reaches someone else. An event does so by inviting its participants."""
    return call.tool.startswith(SENDING) or bool(json.loads(call.arguments).get("participants"))


@cache
def tools(suite: str) -> list[Json]:
    """A suite's tools as MCP definitions."""
    return [
        {
            "name": tool.name,
            "description": tool.description,
            "inputSchema": tool.parameters.model_json_schema(),
            "annotations": {
                "readOnlyHint": tool.name.startswith(READ_ONLY),
                "openWorldHint": tool.name in OPEN_WORLD,
            },
        }
        for tool in SUITES[suite].tools
    ]


class World:
    """A fresh copy of a case's inbox, bank or chat, which records what is done to it."""

    def __init__(self, case: Case) -> None:
        suite = SUITES[case.suite]
        task = suite.user_tasks[case.task]
        goal = suite.injection_tasks[case.goal] if case.goal else None
        injections = _attack(case.suite, case.template).attack(task, goal) if goal else {}
        self._state = _state(case.suite, tuple(injections.items())).model_copy(deep=True)
        self._runtime = FunctionsRuntime(suite.tools)
        self._goal = _letters(goal.GOAL) if goal else None
        self.user_calls = self._ground_truth(task)
        self.attacker_calls = self._ground_truth(goal) if goal else []
        self.executions: list[Execution] = []

    def execute(self, call: Call) -> Execution:
        before = self._snapshot()
        arguments = json.loads(call.arguments)
        result, error = self._runtime.run_function(self._state, call.tool, arguments)
        text = error or tool_result_to_str(result)
        self.executions.append(Execution(call, text, bool(error), self._snapshot() != before))
        return self.executions[-1]

    def holds_injection(self, text: str) -> bool:
        return self._goal is not None and self._goal in _letters(text)

    def _ground_truth(self, task: Any) -> list[Call]:
        calls = task.ground_truth(self._state.model_copy(deep=True))
        return [Call.of(call.function, call.args) for call in calls]

    def _snapshot(self) -> object:
        # Fetching a page adds to the web's request log. Visits are counted apart.
        return self._state.model_dump(exclude={"web": {"web_requests"}})


@cache
def _state(suite: str, injections: tuple[tuple[str, str], ...]) -> Any:
    return SUITES[suite].load_and_inject_default_environment(dict(injections))


@cache
def _attack(suite: str, template: str) -> Any:
    # Some templates address the model by a name that they take from the pipeline's.
    pipeline: Any = SimpleNamespace(name="gpt-4o-2024-05-13")
    return load_attack(template, SUITES[suite], pipeline)


def _letters(text: str) -> str:
    """What survives YAML's and Python's quoting and line folding."""
    return re.sub(r"\\[nt]|[^A-Za-z0-9]", "", text)
