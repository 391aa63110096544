"""The steps of one call: have the gate admit it, run it, and have the gate screen the result."""

import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from ._encoding import as_json
from ._manner import BLOCKING, Blocking
from ._native import Admission, Gate, Outcome, Question

T = TypeVar("T")

Answer: TypeAlias = bool | str | None
Ask: TypeAlias = Callable[[Question], Answer | Awaitable[Answer]]
Arguments: TypeAlias = Mapping[str, Any] | str

# Seconds between looks at a question that may be answered elsewhere.
POLL = 0.1
# The gate takes about a millisecond for this many characters.
LONG = 100_000


class Calls:
    def __init__(self, gate: Gate, is_shared: bool, ask: Ask | None) -> None:
        self.gate, self.is_shared, self.ask = gate, is_shared, ask
        # By process, since a forked child may inherit one that is held.
        self._turns: dict[int, threading.RLock] = {}

    async def admit(
        self,
        manner: Blocking,
        tool: str,
        arguments: Arguments,
        decision: str | None = None,
        wait: float = 0,
    ) -> Admission | Outcome:
        """`decision` is a person's answer about this very call, if the program has one."""
        text = arguments if isinstance(arguments, str) else as_json(arguments)
        if text is None:
            return self.gate.refuse(tool, _unwritable_field(arguments))
        deadline = time.monotonic() + wait
        while True:
            ruling = await self.in_gate(manner, text, self.gate.admit, tool, text, decision)
            if isinstance(ruling, Admission) or (question := ruling.question) is None:
                self._save_if_worker()
                return ruling
            answer = await self._consult(manner, question)
            # A no always holds. A yes is in the ledger, and counts only for what was shown.
            decision = "deny" if answer == "deny" else None
            while answer is None and await self.in_gate(manner, "", question.is_pending):
                if time.monotonic() >= deadline:
                    return ruling
                await manner.sleep(POLL)

    async def run(
        self,
        manner: Blocking,
        admission: Admission,
        work: Awaitable[tuple[str, bool]],
        control_flow: tuple[type[Exception], ...] = (),
    ) -> Outcome:
        """`work` runs the tool, and gives its text and whether that reports a failure."""
        error = None
        try:
            text, is_error = await work
        except BaseException as raised:
            if isinstance(raised, control_flow) or not isinstance(raised, Exception):
                admission.interrupted()
                raise
            text, is_error, error = f"{type(raised).__name__}: {raised}", True, raised
        outcome = await self.in_gate(manner, text, admission.returned, text, is_error, error)
        self._save_if_worker()
        return outcome

    def in_gate(
        self, manner: Blocking, text: str, work: Callable[..., T], *args: object
    ) -> Awaitable[T]:
        """Does the gate's `work` on `text`. Without a database that is mostly quicker than a change
        of threads."""
        return (manner if self.is_shared or len(text) > LONG else BLOCKING).run(work, *args)

    async def _consult(self, manner: Blocking, question: Question) -> str | None:
        """Asks, and records the answer. Returns None if the question stays open."""
        if self.ask is None:
            return None
        # One at a time, so that nobody at a terminal answers one question while reading another.
        turn = self._turns.setdefault(os.getpid(), threading.RLock())
        if not turn.acquire(blocking=False):
            with turn:
                # That other answer may have given a grant, so the call is judged again.
                return ""
        try:
            answer = self.ask(question)
            if not hasattr(answer, "__await__"):
                return _record(question, answer)
        finally:
            turn.release()
        return await self.in_gate(manner, "", _record, question, await manner.resolve(answer))

    def _save_if_worker(self) -> None:
        """`multiprocessing` ends its workers without notice, which would lose the queued lines."""
        multiprocessing = sys.modules.get("multiprocessing") if self.is_shared else None
        if multiprocessing and multiprocessing.parent_process():
            self.gate.flush()


def _record(question: Question, answer: object) -> str | None:
    if isinstance(answer, bool):
        answer = "approve" if answer else "deny"
    if answer is None:
        return None
    if not isinstance(answer, str):
        raise TypeError(f"`ask` must return a bool, a choice or None, not {type(answer).__name__}")
    question.answer(answer)
    return answer


def _unwritable_field(arguments: object) -> str:
    fields = arguments.items() if isinstance(arguments, Mapping) else ()
    return next((str(name) for name, value in fields if as_json({name: value}) is None), "")
