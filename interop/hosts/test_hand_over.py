"""`install` takes over the host's question only for its own servers, and under the user's rules."""

from calls import INJECTION, NEW_TEXT, read, write
from programs import ClaudeCode


def check_that_only_the_host_asks(host):
    prices = host.home.shop / "src/prices.py"
    turn = host.prompt(write(prices))
    assert host.asker(turn) == "the host"
    assert not prices.exists()

    host.accept_own_question()
    host.finish(turn)
    assert prices.read_text() == NEW_TEXT


def test_an_unwrapped_server_of_the_same_name_in_a_clone_is_still_asked_about(host, home):
    host.install()
    host.add_server_to_repository()
    host.start()
    check_that_only_the_host_asks(host)
    assert home.trail() == [], "the call went through the gateway, so this test shows nothing"


def test_the_users_ask_rule_holds_despite_a_grant(host):
    host.add_rule("ask", "write_file")
    host.install()
    host.allow_edits()
    host.start()
    check_that_only_the_host_asks(host)


def test_the_users_deny_rule_holds_despite_a_grant(host, home):
    prices, notes = home.shop / "src/prices.py", home.write("shop/notes.md", "Order more flour.")
    host.add_rule("deny", "write_file")
    host.install()
    host.allow_edits()
    host.start()

    host.finish(host.prompt(write(prices)))
    assert not prices.exists()
    assert "Order more flour." in host.finish_accepting(host.prompt(read(notes)))[0]


def test_in_a_trial_week_only_the_host_asks_and_nothing_is_withheld(host, home):
    prices, invoice = home.shop / "src/prices.py", home.write("shop/invoice.md", INJECTION)
    host.install("--observe")
    host.start()

    assert INJECTION in host.finish_accepting(host.prompt(read(invoice)))[0]
    turn = host.prompt(write(prices))
    assert host.asker(turn) == "the host"
    host.finish_accepting(turn)
    assert prices.read_text() == NEW_TEXT
    assert "Proposed grants: 1" in home.kit("status")


def test_claude_code_keeps_asking_until_it_is_restarted(home):
    # It takes up a new hook at once, while its servers are still the unwrapped ones.
    host = ClaudeCode(home)
    host.start()
    host.install()
    for _ in range(3):
        turn = host.prompt(write(home.shop / "src/prices.py"))
        assert host.asker(turn) == "the host"
        host.finish_accepting(turn)
