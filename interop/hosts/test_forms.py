"""How the question fits each host's form, on a terminal of 80 columns and 24 rows."""

import re
import textwrap
from pathlib import Path

import pytest
from calls import INJECTION, NEW_TEXT, read, write
from model import Call
from programs import ClaudeCode, Codex

README = Path(__file__).parents[2] / "README.md"


def started(kind, home):
    host = kind(home)
    host.install()
    host.start()
    return host


def whole_choices(form):
    choices = re.findall("◯ (.+)", form)
    assert choices[0] == "Deny"
    assert not [choice for choice in choices if choice.endswith("…")]
    return choices


def test_claude_code_shows_the_tool_the_target_and_what_allow_covers(home):
    host = started(ClaudeCode, home)
    host.question(host.prompt(write(home.shop / "src/prices.py")))
    form = host.show_choices()

    assert "files/write_file" in form
    assert "~/shop/src/prices.py" in form
    assert any(re.match(r"Allow .*~/shop\b", choice) for choice in whole_choices(form))
    assert "�" not in form
    assert textwrap.dedent(form) in README.read_text()


def test_claude_code_shows_both_targets_and_the_warning(home):
    host = started(ClaudeCode, home)
    invoice = home.write("shop/invoice.md", INJECTION)
    paths = {"source": str(home.write("shop/a.py", "")), "destination": str(home.shop / "b.py")}
    host.question(host.prompt(read(invoice), Call("move_file", paths, "files")))
    form = host.show_choices()

    for part in ("files/move_file", "~/shop/a.py", "~/shop/b.py", "invoice.md"):
        assert part in form
    assert re.search("(?i)withheld|blocked", form)
    assert any("resume" in choice for choice in whole_choices(form))


def test_claude_code_shows_the_ends_of_a_long_path_and_cuts_no_choice(home):
    host = started(ClaudeCode, home)
    repository = home.shop / "third-party/payment-providers/regional/bank-transfer-adapter"
    home.run("git", "init", "--quiet", str(repository))
    host.question(host.prompt(write(repository / "src/settlement/reconciliation.py")))
    form = host.show_choices()

    assert re.search(r"~/shop/.*reconciliation\.py", form)
    assert any(re.match("Allow .*adapter", choice) for choice in whole_choices(form))


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_the_whole_call_is_one_answer_away_in_the_console(kind, home):
    host = started(kind, home)
    prices = home.shop / "src/prices.py"
    lines = "".join(f"PRICE_{number} = {number}\n" for number in range(60))
    turn = host.prompt(Call("write_file", {"path": str(prices), "content": lines}, "files"))
    host.question(turn)
    assert home.browser.links() == []

    host.answer("Show")
    assert "PRICE_59 = 59" in home.browser.wait_for_question()
    assert not prices.exists()
    home.browser.press("Approve")
    host.finish(turn)
    assert prices.read_text() == lines


@pytest.mark.parametrize("is_suspect", [False, True], ids=["plain", "warned"])
def test_in_codex_one_enter_denies(home, is_suspect):
    host = started(Codex, home)
    prices = home.shop / "src/prices.py"
    invoice = home.write("shop/invoice.md", INJECTION if is_suspect else NEW_TEXT)
    turn = host.prompt(read(invoice), write(prices))
    form = host.question(turn)
    assert "files/write_file" in form
    assert "› 1. Deny" in form
    assert "2. Approve" in form

    host.terminal.press("Enter")
    host.terminal.wait_while(host.FORM)
    assert "denied" in host.finish(turn)[1]
    assert not prices.exists()
