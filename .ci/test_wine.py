"""A Windows binary's first minutes, under Wine. `.ci/wine` builds it and starts this."""

import getpass
import json
import os
import shutil
import subprocess
import sys
import threading
import time
import unittest
from contextlib import contextmanager
from pathlib import Path

PATIENCE_SECONDS = 60
DRIVE = Path(os.environ["WINEPREFIX"]) / "drive_c"
PROFILE = DRIVE / "users" / getpass.getuser()
APPS = PROFILE / "AppData/Roaming"
STATE = APPS / "mcp-guardrails-kit"
PROGRAMS = DRIVE / "Program Files/Guardrails Kit"
KIT = PROGRAMS / "mcp-guardrails-kit.exe"


def on_windows(path):
    return "C:\\" + str(path.relative_to(DRIVE)).replace("/", "\\")


def kit(*arguments):
    command = ["wine", on_windows(KIT), *arguments]
    return subprocess.check_output(
        command, stdin=subprocess.DEVNULL, cwd=PROGRAMS, text=True, timeout=PATIENCE_SECONDS
    )


class Host:
    """A host with forms, which answers each with `decision`."""

    def __init__(self, process):
        self.process, self.decision, self.forms, self.last_id = process, "deny", 0, 0
        client = {"name": "test", "version": "1"}
        hello = {"capabilities": {"elicitation": {}}, "clientInfo": client}
        self.request("initialize", protocolVersion="2025-11-25", **hello)
        self.send(method="notifications/initialized")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def request(self, method, **params):
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)
        for message in map(json.loads, self.process.stdout):
            if message.get("method") == "elicitation/create":
                self.forms += 1
                answer = {"action": "accept", "content": {"decision": self.decision}}
                self.send(id=message["id"], result=answer)
            elif "method" not in message:
                return json.dumps(message["result"])
        raise AssertionError(f"no answer to {method}")

    def call(self, name, **arguments):
        return self.request("tools/call", name=name, arguments=arguments)


@contextmanager
def started(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["wine", *command], cwd=PROFILE, text=True, **pipes) as process:
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.daemon = True
        watchdog.start()
        yield Host(process)
    watchdog.cancel()


def running():
    return subprocess.check_output(["wine", "wmic", "process", "get", "name"], encoding="utf-16")


class Windows(unittest.TestCase):
    def setUp(self):
        for folder in [STATE, PROGRAMS, APPS / "Claude", APPS / "Code", PROFILE / ".cursor"]:
            shutil.rmtree(folder, ignore_errors=True)
        PROGRAMS.mkdir()
        # The desk stands in for a server, behind a batch file as `npx` is.
        for copy in [KIT, PROGRAMS / "tickets.exe"]:
            shutil.copy(sys.argv[1], copy)
        (PROGRAMS / "server.cmd").write_bytes(b'@"%~dp0tickets.exe" %*\r\n')
        self.server = [on_windows(PROGRAMS / "server"), "desk", "--ask", "auto"]

    def test_triage_halts_at_the_poisoned_ticket(self):
        reports = map(json.loads, kit("triage", "--json", "T-1001", "T-1004").splitlines())
        self.assertEqual([report["halted_at"] for report in reports], [None, "ticket"])

    def test_wrap_asks_records_and_ends_its_server(self):
        with started(on_windows(KIT), "wrap", "--name", "it", "--", *self.server) as host:
            self.assertIn("escalate_ticket", host.request("tools/list"))
            self.assertIn("tickets.exe", running())
            draft = {"ticket_id": "T-1001", "body": "Your invoice is on its way."}
            for host.decision in ["deny", "approve"]:
                host.call("draft_reply", **draft, confirmed=True)
                ticket = host.call("lookup_ticket", ticket_id="T-1001")
                self.assertEqual(draft["body"] in ticket, host.decision == "approve")
        self.assertEqual(host.process.returncode, 0)
        self.assertNotIn("tickets.exe", running())
        self.assertTrue((STATE / "guardrails-state.db").is_file())
        events = map(json.loads, kit("log", "--json").splitlines())
        decisions = {event["decision"] for event in events if event.get("server") == "it"}
        self.assertLessEqual({"asked", "denied", "approved", "ran"}, decisions)

    def test_a_killed_wrap_leaves_no_server(self):
        # This server goes on after its input has ended.
        script = b'@"%~dp0tickets.exe" desk\r\n@cscript //nologo "%~dp0wait.js"\r\n'
        # Wine 8 has no WScript.Sleep.
        wait = "var end = new Date().getTime() + 20000; while (new Date().getTime() < end) {}"
        (PROGRAMS / "wait.js").write_text(wait)
        (PROGRAMS / "server.cmd").write_bytes(script)
        with started(on_windows(KIT), "wrap", "--", self.server[0]) as host:
            self.assertIn("cmd.exe", running())
            host.process.kill()
        deadline = time.monotonic() + 10
        while "cmd.exe" in running():
            self.assertLess(time.monotonic(), deadline, "the server is still running")

    def test_install_wraps_entries_that_start_and_uninstall_restores_them(self):
        entry = {"command": self.server[0], "args": self.server[1:]}
        files = {
            APPS / "Claude/claude_desktop_config.json": "mcpServers",
            APPS / "Code/User/mcp.json": "servers",
            PROFILE / ".cursor/mcp.json": "mcpServers",
        }
        originals = {}
        for file, key in files.items():
            text = json.dumps({key: {"it": entry}}, indent=2).replace("\n", "\r\n")
            originals[file] = text.encode("utf-8-sig")
            file.parent.mkdir(parents=True)
            file.write_bytes(originals[file])

        printed = kit("install", "--yes")
        for file, key in files.items():
            self.assertIn(f"Changed {on_windows(file)} (backup: {on_windows(STATE)}", printed)
            wrapped = json.loads(file.read_bytes())[key]["it"]
            self.assertEqual(wrapped["command"], on_windows(KIT))
            with started(wrapped["command"], *wrapped["args"]) as host:
                self.assertIn("escalate_ticket", host.request("tools/list"))
        rows = json.loads(kit("tools", "--json"))["hosts"]
        self.assertEqual([row["status"] for row in rows], ["guarded"] * 3)
        self.assertIn("Nothing to change", kit("install", "--yes"))

        kit("uninstall", "--yes")
        self.assertEqual({file: file.read_bytes() for file in files}, originals)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
