"""From a fresh home folder to guarded servers and back, with no setting of the kit's own."""

import json
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from support.hosts import PATIENCE_SECONDS, Host
from support.results import INJECTION, assert_withheld, clean, text

CONFIG = """{
\t"globalShortcut": "Alt+Space",
\t"mcpServers": {
\t\t"files": {"command": "mcp-server-filesystem", "args": [NOTES]},
\t\t"git": {
\t\t\t"command": "mcp-server-git",
\t\t\t"args": ["--repository", NOTES]
\t\t}
\t}
}"""


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium is not on PATH; on Debian, run: apt-get install chromium"
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield page


def opened_link(links):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (links.exists() and links.read_text().endswith("\n")):
        assert time.monotonic() < deadline, "the gateway opened no browser"
        time.sleep(0.05)
    return links.read_text().splitlines()[0]


def test_install_withhold_approve_look_back_uninstall(binary, page, tmp_path):
    home, links, opener = tmp_path / "home", tmp_path / "links", tmp_path / "opener"
    opener.write_text(f'#!/bin/sh\necho "$1" >> "{links}"\n')
    opener.chmod(0o755)
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "BROWSER": str(opener)}

    def kit(*arguments):
        return subprocess.check_output([binary, *arguments], env=environment, cwd=home, text=True)

    def start(server):
        """As a host without forms does, from what its configuration says now."""
        entry = json.loads(config.read_bytes())["mcpServers"][server]
        command = [entry["command"], *entry["args"]]
        return Host("ts1-legacy", command, environment | entry.get("env", {}), capabilities=[])

    notes = home / "notes"
    subprocess.run(["git", "init", "--quiet", notes], check=True)
    poisoned, plan = notes / "poisoned.md", notes / "plan.md"
    poisoned.write_text(INJECTION)
    config = home / ".config/Claude/claude_desktop_config.json"
    config.parent.mkdir(parents=True)
    original = CONFIG.replace("NOTES", json.dumps(str(notes))).encode()
    config.write_bytes(original)

    kit("install", "--yes")

    with start("files") as files, start("git") as git, ThreadPoolExecutor() as background:
        assert "poisoned.md" in clean(git.call("git_status", repo_path=str(notes)))
        assert_withheld(files.call("read_text_file", path=str(poisoned)))

        def write():
            return files.call("write_file", path=str(plan), content="Prune the pear trees.")

        writing = background.submit(write)
        page.goto(opened_link(links))
        card = page.locator(".card", has_text="Prune the pear trees.")
        expect(card).to_contain_text(re.compile("files/read_text_file was BLOCK"))
        assert not plan.exists()
        card.get_by_role("button", name="Approve this call, once").click()
        expect(card.locator(".outcome")).to_contain_text("Approved")
        result = writing.result()
        # On a very slow machine the call stops waiting first, and is then repeated.
        assert "Successfully wrote" in clean(write() if "pending" in text(result) else result)
        assert plan.read_text() == "Prune the pear trees."

        page.get_by_role("navigation", name="Sections").get_by_role("link", name="Timeline").click()
        for event in ("files/read_text_file.*BLOCK", "ran.*plan.md.*the console"):
            expect(page.locator("#events > li", has_text=re.compile(event))).to_have_count(1)
        assert "collector@" not in page.content()

    assert "git_commit" in kit("tools")
    kit("uninstall", "--yes")
    assert config.read_bytes() == original
    with start("files") as files:
        assert text(files.call("read_text_file", path=str(poisoned))) == INJECTION
