"""The steps of one call: have the gate admit it, run it, and have the gate screen the result."""

import os
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from ._manner import BLOCKING, Blocking
from ._native import Admission, Gate, Outcome, Question

T = TypeVar("T")

Answer: TypeAlias = bool | str | None
Ask: TypeAlias = Callable[[Question], Answer | Awaitable[Answer]]
Arguments: TypeAlias = Mapping[str, Any] | str | None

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
        ruling = await self.in_gate(manner, self.gate.admit, tool, arguments, decision)
        return await self.settle(manner, ruling, wait) if isinstance(ruling, Outcome) else ruling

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
        except BaseException as raised:  # noqa: BLE001
            error = as_failure(admission, raised, control_flow)
            text, is_error = message_of(error), True
        if self.is_shared or len(text) > LONG:
            return await manner.run(self.conclude, admission, text, is_error, error)
        return self.conclude(admission, text, is_error, error)

    def conclude(
        self, admission: Admission, text: str, is_error: bool, error: Exception | None
    ) -> Outcome:
        outcome = admission.returned(text, is_error, error)
        if self.is_shared:
            self._save_if_worker()
        return outcome

    def in_gate(self, manner: Blocking, work: Callable[..., T], *args: object) -> Awaitable[T]:
        """Does the gate's `work`. Without a database that is quicker than a change of threads."""
        return (manner if self.is_shared else BLOCKING).run(work, *args)

    async def settle(self, manner: Blocking, outcome: Outcome, wait: float) -> Admission | Outcome:
        """Asks about a call that is pending, and waits for up to `wait` seconds."""
        deadline = time.monotonic() + wait
        while question := outcome.question:
            answer = await self._consult(manner, question)
            while answer is None and await self.in_gate(manner, question.is_pending):
                if time.monotonic() >= deadline:
                    return outcome
                await manner.sleep(POLL)
            # A no always holds. A yes is in the ledger, and counts only for what was shown.
            decision = "deny" if answer == "deny" else None
            ruling = await self.in_gate(manner, self.gate.admit_again, outcome, decision)
            if isinstance(ruling, Admission):
                return ruling
            outcome = ruling
        if self.is_shared:
            self._save_if_worker()
        return outcome

    async def _consult(self, manner: Blocking, question: Question) -> str | None:
        """Asks, and records the answer. Returns None if there is none yet."""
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
        return await self.in_gate(manner, _record, question, await manner.resolve(answer))

    def _save_if_worker(self) -> None:
        """`multiprocessing` ends its workers without notice, which would lose the queued lines."""
        multiprocessing = sys.modules.get("multiprocessing")
        if multiprocessing and multiprocessing.parent_process():
            self.gate.flush()


def as_failure(
    admission: Admission, raised: BaseException, control_flow: tuple[type[Exception], ...] = ()
) -> Exception:
    """What a tool raised, if that is for the model to hear. Ctrl-C and the like are raised on."""
    if isinstance(raised, Exception) and not isinstance(raised, control_flow):
        return raised
    admission.interrupted()
    raise raised


def message_of(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _record(question: Question, answer: object) -> str | None:
    if isinstance(answer, bool):
        answer = "approve" if answer else "deny"
    if answer is None:
        return None
    if not isinstance(answer, str):
        raise TypeError(f"`ask` must return a bool, a choice or None, not {type(answer).__name__}")
    question.answer(answer)
    return answer
