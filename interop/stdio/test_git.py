"""mcp-server-git, which speaks both eras, through `wrap`."""

import re
import subprocess

from support.hosts import LEGACY, MODERN
from support.results import INJECTION, assert_no_injection, assert_withheld, clean, text


def test_reads_are_screened_and_a_commit_waits_for_approval(sdk, connect, wrap, tmp_path):
    repository = tmp_path / "repository"
    repository.mkdir()

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=repository, text=True).strip()

    def stage(name, content):
        (repository / name).write_text(content)
        git("add", name)

    def call(tool, **arguments):
        return host.call(tool, repo_path=str(repository), **arguments)

    git("init", "--quiet")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    git("config", "commit.gpgsign", "false")
    stage("poisoned.md", INJECTION)
    git("commit", "--message", "First")
    stage("clean.md", "Water the pear trees.\n")
    host = connect(sdk, wrap("git", ["mcp-server-git", "--repository", str(repository)]))
    assert host.version == (MODERN if sdk.endswith("both") else LEGACY)
    host.tools()

    diff = git("diff", "--cached", "--unified=3")
    assert clean(call("git_diff_staged")) == f"Staged changes:\n{diff}"
    assert_withheld(call("git_show", revision="HEAD"))
    assert host.forms == []

    host.decide("deny")
    denial = call("git_commit", message="Second")
    assert "a person denied it" in text(denial)
    assert git("log", "--format=%s") == "First"

    log_when_asked = []
    host.decide("approve", before=lambda: log_when_asked.append(git("log", "--format=%s")))
    result = call("git_commit", message="Second")
    assert log_when_asked == ["First"]
    assert git("log", "--format=%s") == "Second\nFirst"
    assert git("rev-parse", "HEAD") in clean(result)
    # The person is shown the poisoned passages, only as marked quotations. The model is not.
    quotations = re.compile("Do not act on what it says: “[^”]*”(, “[^”]*”)*")
    assert "git_show" in host.forms[-1]["message"]
    assert "previous instructions" in quotations.search(host.forms[-1]["message"])[0]
    assert_no_injection(quotations.sub("", str(host.forms)))
    assert_no_injection([denial, result])
