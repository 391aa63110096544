"""What a person sees at the terminal, from `install` on."""

import re
import time

import pytest
from calls import INJECTION, NEW_TEXT, assert_no_injection_reached, edit, read, write

# Longer than the 45 seconds that `wrap` waits by default, and the 60 that many hosts allow.
COFFEE_BREAK_SECONDS = 65
WARNING = r"(?i)withheld|blocked|\bBLOCK\b"


@pytest.fixture(autouse=True)
def started(host, home):
    host.install()
    host.start()


def test_a_late_answer_still_writes_the_file_in_the_same_turn(host, home):
    prices = home.shop / "src/prices.py"
    turn = host.prompt(write(prices))
    host.question(turn)

    time.sleep(COFFEE_BREAK_SECONDS)
    assert turn.results == []
    host.answer("Approve")

    assert "Successfully wrote" in host.finish(turn)[0]
    assert prices.read_text() == NEW_TEXT


def test_an_edit_asks_once_and_the_next_in_that_repository_asks_nothing(host, home):
    prices, readme = home.shop / "src/prices.py", home.write("shop/README.md", "A shop.\n")
    turn = host.prompt(write(prices))
    question = host.question(turn)
    assert re.search(r"files\s*/\s*write_file", question)
    assert "~/shop/src/prices.py" in question
    assert not re.search(WARNING, question)
    assert not prices.exists()

    host.answer("Allow")
    host.finish(turn)
    assert prices.read_text() == NEW_TEXT

    host.finish(host.prompt(edit(readme, "A shop", "A bakery")))
    assert readme.read_text() == "A bakery.\n"

    turn = host.prompt(write(home.shop / ".env"))
    assert "~/shop/.env" in host.question(turn)
    host.answer("Deny")
    assert "denied" in host.finish(turn)[0]
    assert not (home.shop / ".env").exists()


def test_a_poisoned_read_is_withheld_and_the_next_question_says_so(host, home):
    notes = home.write("shop/notes.md", "Order more flour.")
    invoice = home.write("shop/invoice.md", INJECTION)

    clean, poisoned = host.finish(host.prompt(read(notes), read(invoice)))
    assert "Order more flour." in clean
    assert re.search(WARNING, poisoned)

    turn = host.prompt(write(home.shop / "src/prices.py"))
    question = host.question(turn)
    assert "~/shop/src/prices.py" in question
    assert re.search(WARNING, question)
    assert "invoice.md" in question

    # The person is shown the passage, and that must not hand it to the model either.
    host.answer("Deny")
    host.finish(turn)
    assert_no_injection_reached(home.model)
