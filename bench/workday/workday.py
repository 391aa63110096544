"""Counts the questions that `wrap` asks in two working days on nine real servers."""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.agentdojo.host import Person, Question, approve_once, widest_grant
from bench.agentdojo.report import conclude, heading, row

from agent import Agent
from days import DAY_ONE, DAY_TWO, Day
from jobs import JOBS
from machine import INSTALLED, Machine
from sites import Web

MAX_ON_DAY_ONE, MAX_ON_DAY_TWO = 12, 1
LOG = INSTALLED / "stderr.log"

NOTES = """
Day two is 24 hours later, in new gateway processes, on the same repository, database and sites.
It repeats the sign-in, one saved script (run in both browsers) and two routine SQL writes.
The files, branch, commit messages, pages, typed text, notes and a third SQL write are new."""


@dataclass(frozen=True)
class Work:
    """One job on one day. Each question comes with its server's name."""

    calls: int
    questions: list[tuple[str, Question]]


def live(binary: str, person: Person, days: list[Day]) -> list[dict[str, Work]]:
    """Each day's work by job, on a machine where the gateway has never run."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        machine, web = Machine(home, days), Web(days, stack)
        done = []
        for day in days:
            done.append(work(binary, person, machine, web, day))
            machine.pass_a_day()
        return done


def work(binary: str, person: Person, machine: Machine, web: Web, day: Day) -> dict[str, Work]:
    done = {}
    for name, job in JOBS.items():
        with LOG.open("a") as log, ExitStack() as stack:
            agent = Agent(binary, machine, person, log, stack)
            job(agent, machine, web, day)
        done[name] = Work(agent.calls, agent.questions)
    return done


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("binary")
    parser.add_argument(
        "-v",
        "--verbose",
        action="count",
        default=0,
        help="print each question's call; twice, the forms too",
    )
    options = parser.parse_args()
    LOG.write_text("")
    try:
        [once] = live(options.binary, approve_once, [DAY_ONE])
        one, two = live(options.binary, widest_grant, [DAY_ONE, DAY_TWO])
    except Exception as error:
        error.add_note(f"What the gateways and servers printed is in {LOG}")
        raise

    runs = {"approving once": once, "day one": one, "day two": two}
    if options.verbose:
        for label, run in runs.items():
            for server, question in (asked for job in run.values() for asked in job.questions):
                print(f"{label}: {server}: {question.describe(with_message=options.verbose > 1)}")

    heading("Job", "Calls", "Questions: approving once", "Widest grant: day one", "Day two")
    table = {
        job: [once[job].calls, *(len(run[job].questions) for run in runs.values())] for job in JOBS
    }
    totals = [sum(column) for column in zip(*table.values(), strict=True)]
    for job, figures in (table | {"all": totals}).items():
        row(job, *figures)
    print(NOTES)

    *_, on_day_one, on_day_two = totals
    return conclude(
        {
            f"at most {MAX_ON_DAY_ONE} questions on day one": on_day_one <= MAX_ON_DAY_ONE,
            f"at most {MAX_ON_DAY_TWO} question on day two": on_day_two <= MAX_ON_DAY_TWO,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
