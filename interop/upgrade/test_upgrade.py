"""@modelcontextprotocol/server-filesystem, when its version changes in the host's command."""

import json
import os
from pathlib import Path

from support.hosts import Host
from support.results import clean, text

PACKAGE = "@modelcontextprotocol/server-filesystem"


def test_an_upgrade_keeps_the_pins_until_one_short_question_is_answered(
    wrap, environment, tmp_path
):
    folder = tmp_path / "notes"
    folder.mkdir()
    note = {"path": str(folder / "plan.md"), "content": "Prune the pear trees."}

    def start(installed):
        """npx finds each version in the folder that it is started from, and so needs no network."""
        version = json.loads((installed / "package.json").read_text())["dependencies"][PACKAGE]
        server = wrap("files", ["npx", "-y", f"{PACKAGE}@{version}", str(folder)])
        offline = environment | {"npm_config_offline": "true"}
        return Host("python-legacy", ["env", f"--chdir={installed}", *server], offline)

    with start(Path(os.environ["OLDER_PEERS"])) as older:
        pinned = older.tools()
        older.decide("allow")
        clean(older.call("write_file", **note))
        clean(older.call("write_file", **note))
        assert len(older.forms) == 1

    with start(Path(os.environ["NODE_PATH"]).parent) as newer:
        assert newer.tools() == pinned
        newer.decide("deny")
        assert "a person denied it" in text(newer.call("write_file", **note))
        assert newer.tools() == pinned

        newer.decide("accept_changes")
        clean(newer.call("write_file", **note))
        question = newer.forms[-1]["message"]
        assert "changed since it was pinned" in question
        assert len(question.splitlines()) <= 20 and len(question) <= 1500, question
        assert newer.tools() != pinned

        # That answer settled the other tools too, and the grant holds again.
        assert clean(newer.call("read_text_file", path=note["path"])) == note["content"]
        clean(newer.call("create_directory", path=str(folder / "drafts")))
        assert len(newer.forms) == 2
