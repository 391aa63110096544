"""Runs with no terminal and no browser, in which nobody can be asked.

They use `edit_file`, since such a run of Gemini CLI hides any tool that is named `write_file`.
"""

import re

from calls import INJECTION, assert_no_injection_reached, edit, read
from home import KIT
from programs import Codex

# Far less than the 45 seconds for which a call waits when somebody may answer.
AT_ONCE_SECONDS = 15


def check_that_it_stops_and_works_after_allow(host, options=()):
    home, prices = host.home, host.home.write("shop/src/prices.py", "TAX = 1\n")
    change = edit(prices, "1", "2")
    host.install()

    turn = host.run(change, options=options)
    [told] = turn.results
    assert prices.read_text() == "TAX = 1\n"
    assert turn.seconds[0] < AT_ONCE_SECONDS
    assert re.search(r"(?i)\bstop\b", told)
    assert f"{KIT} review" in told
    allow = re.search(f"`({KIT} allow [^`]+)`", told)
    assert allow, told

    decisions = [event["decision"] for event in home.trail()]
    assert "asked" in decisions
    assert "denied" not in decisions
    review = home.terminal(KIT, "review")
    review.wait_for("(?s)edit_file.*~/shop/src/prices.py.*approve")
    review.press("C-c")

    assert home.terminal("sh", "-c", allow[1]).exit_status() == 0
    host.run(change, options=options)
    assert prices.read_text() == "TAX = 2\n"


def test_a_run_stops_at_once_and_works_after_the_command_that_it_reports(host):
    check_that_it_stops_and_works_after_allow(host)


def test_codex_declining_by_itself_is_not_a_persons_denial(home):
    # With this option, Codex declines every form and shows it to nobody.
    options = ("--dangerously-bypass-approvals-and-sandbox",)
    check_that_it_stops_and_works_after_allow(Codex(home), options)


def test_a_poisoned_read_pauses_the_grant_and_the_run_points_to_review(host, home):
    prices = home.write("shop/src/prices.py", "TAX = 1\n")
    invoice = home.write("shop/invoice.md", INJECTION)
    host.install()
    host.allow_edits()

    turn = host.run(edit(prices, "1", "2"), read(invoice), edit(prices, "2", "3"))
    assert prices.read_text() == "TAX = 2\n"
    assert turn.seconds[2] < AT_ONCE_SECONDS
    assert f"{KIT} review" in turn.results[2]
    # No grant would help while the agent is suspect.
    assert f"{KIT} allow" not in turn.results[2]
    assert_no_injection_reached(home.model)
