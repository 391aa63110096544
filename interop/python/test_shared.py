"""With the shared state, the command's own `review`, `console`, `allow` and `log` take part."""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pexpect
import pytest
from playwright.sync_api import expect, sync_playwright
from samples import ANN, EVE, INJECTION, fenced

from mcp_guardrails_kit import Gateway, StateError

PATIENCE = 60


def on_terminal(command, *arguments):
    return pexpect.spawn(command, list(arguments), encoding="utf-8", timeout=PATIENCE)


def test_review_approves_a_call_and_releases_a_text(mail, sent, command):
    gateway = mail(shared=True, agent="support")
    assert "review" in gateway.invoke("echo", {"text": INJECTION}).text
    assert "`mcp-guardrails-kit review`" in gateway.invoke("send", ANN).text
    review = on_terminal(command, "review")
    for shown, answer in [("allow mail/send", "approve"), ("Keep it blocked", "release")]:
        review.expect(shown)
        review.sendline(answer)
    review.expect(pexpect.EOF)
    assert [gateway.invoke("send", it).ran for it in (EVE, ANN)] == [False, True]
    assert INJECTION in fenced(gateway.invoke("echo", {"text": INJECTION}).text)
    lines = subprocess.check_output([command, "log", "--json", "--target", ANN["to"]]).splitlines()
    last = json.loads(lines[-1])
    assert (last["agent"], last["decision"]) == ("support", "ran") and "review" in last["approver"]


def test_the_console_answers_calls_that_wait(mail, sent, command, tmp_path):
    opener = tmp_path / "opener"
    opener.write_text(f'#!/bin/sh\necho "$1" > "{tmp_path}/link"\n')
    opener.chmod(0o755)
    os.mkfifo(tmp_path / "link")
    gateway, environment = mail(shared=True), os.environ | {"BROWSER": str(opener)}
    console = subprocess.Popen([command, "console"], env=environment, stdin=subprocess.DEVNULL)
    expect.set_options(timeout=PATIENCE * 1000)
    try:
        with sync_playwright() as playwright, ThreadPoolExecutor() as background:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto((tmp_path / "link").read_text())
            for arguments, button in [(EVE, "Deny"), (ANN, "Allow send to ann@example.com")]:
                waiting = background.submit(gateway.invoke, "send", arguments, wait=PATIENCE)
                card = page.locator(".card", has_text=arguments["to"])
                card.get_by_role("button", name=button).click()
                assert waiting.result().question is None
            assert gateway.invoke("send", ANN | {"body": "More"}).ran
            page.get_by_role("link", name="Timeline").first.click()
            expect(page.locator("#events > li", has_text=re.compile("mail/send"))).to_have_count(3)
    finally:
        console.terminate()
        console.wait()
    assert sent == [ANN["to"]] * 2


def test_the_allow_command_grants_to_its_agent_alone_and_status_lists_it(mail, command):
    gateway, other = mail(shared=True), mail(shared=True, agent="other")
    said = on_terminal(
        command, "allow", "mail", "--tool", "send", "--value", "to=ann@example.com"
    ).read()
    assert "Allowed mail: send to ann@example.com" in said and "check the name" not in said
    assert gateway.invoke("send", ANN).ran and not other.invoke("send", ANN).ran
    assert (len(gateway.pending()), len(other.pending()), other.grants()) == (0, 1, [])
    assert "send to ann@example.com" in subprocess.check_output([command, "tools"], text=True)
    assert "mail" in subprocess.check_output([command, "status"], text=True)


def test_a_damaged_database_is_an_error_and_is_left_alone(home):
    database = home / "guardrails-state.db"
    database.write_text("Not a database. " * 100)
    with pytest.raises(StateError, match="guardrails-state.db"):
        Gateway("mail", shared=True)
    assert database.read_text() == "Not a database. " * 100


def test_without_its_records_a_call_is_refused_and_the_cause_is_logged(mail, sent, home, caplog):
    gateway = mail(shared=True)
    assert gateway.invoke("send", ANN, confirmed=True).ran
    (home / "guardrails-state.db-wal").unlink()
    assert "could not read or write its records" in gateway.invoke("send", EVE, confirmed=True).text
    assert sent == [ANN["to"]]
    assert any(it.name == "mcp_guardrails_kit" and "removed" in it.message for it in caplog.records)
