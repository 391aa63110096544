"""Times the installed package for `src/python.rs`: a job and its texts in, nanoseconds out."""

import asyncio
import functools
import importlib
import json
import subprocess
import sys
from collections.abc import Callable
from time import perf_counter_ns

from mcp_guardrails_kit import Gateway, scan

IMPORT = """
from time import perf_counter_ns
start = perf_counter_ns()
from mcp_guardrails_kit import Gateway, scan
print(perf_counter_ns() - start)
"""


def timed(work: Callable[[str], object], texts: list[str]) -> list[int]:
    times = []
    for text in texts:
        start = perf_counter_ns()
        work(text)
        times.append(perf_counter_ns() - start)
    return times


def invoke(texts: list[str], shared: bool = False) -> list[int]:
    gateway, results = Gateway("bench", shared=shared), iter(texts)

    @gateway.read_only
    def read(n: int, size: int) -> str:
        return next(results)

    def call(text: str) -> None:
        outcome = gateway.invoke("read", {"n": 1, "size": len(text)})
        assert outcome.ran and outcome.text

    return timed(call, texts)


async def ainvoke(texts: list[str]) -> list[int]:
    gateway, times = Gateway("bench"), []

    @gateway.read_only
    async def read(n: int, size: int) -> str:
        return texts[n]

    for n, text in enumerate(texts):
        start = perf_counter_ns()
        outcome = await gateway.ainvoke("read", {"n": n, "size": len(text)})
        assert outcome.ran and outcome.text
        times.append(perf_counter_ns() - start)
    return times


@functools.cache
def defender() -> Callable[[str], object]:
    package = importlib.import_module("stackone_defender")
    defense = package.create_prompt_defense(block_high_risk=True)
    defense.warmup_tier2()
    return lambda text: defense.defend_tool_result({"content": text}, "read")


JOBS: dict[str, Callable[[list[str]], list[int]]] = {
    "import": lambda runs: [
        int(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in runs
    ],
    "`invoke`": invoke,
    "`ainvoke`": lambda texts: asyncio.run(ainvoke(texts)),
    "`invoke`, shared state": lambda texts: invoke(texts, shared=True),
    "scan": lambda texts: timed(scan, texts),
    "Defender": lambda texts: timed(defender(), texts),
}

if __name__ == "__main__":
    for line in sys.stdin.buffer:
        job, texts = json.loads(line)
        print(json.dumps(JOBS[job](texts)), flush=True)
