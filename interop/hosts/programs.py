"""How to set up each host with no account, give it a prompt, and answer its questions."""

import json
import re
import time
from abc import ABC, abstractmethod
from typing import Literal

from home import KIT, Home
from model import Call, Json, Step, Turn
from terminal import Terminal
from waiting import eventually

Asker = Literal["the kit", "the host", "nobody"]
Rule = Literal["ask", "deny"]


class Host(ABC):
    """A host in `home`, which has the filesystem server as `files`."""

    name: str
    program: str
    unattended: str
    # What its screen has while it awaits a prompt, asks for itself, and shows a server's form.
    READY: str
    OWN_QUESTION: str
    FORM: str
    # The options with which an unattended run may use the shell.
    ALLOW_SHELL: tuple[str, ...]

    terminal: Terminal

    def __init__(self, home: Home) -> None:
        self.home = home
        self.server: Json = {"command": "mcp-server-filesystem", "args": [str(home.shop)]}
        self.configure()

    @abstractmethod
    def configure(self) -> None: ...

    @abstractmethod
    def add_rule(self, rule: Rule, tool: str) -> None:
        """Adds the user's own rule for a tool of `files`. It must come before `install`."""

    @abstractmethod
    def add_server_to_repository(self) -> None:
        """Gives the repository its own, unwrapped `files`, which the user has agreed to start."""

    @abstractmethod
    def shell(self, command: str) -> Call:
        """A call of the host's own shell tool."""

    @abstractmethod
    def answer(self, label: str) -> None:
        """Answers the kit's question with the first choice that begins with `label`."""

    def install(self, *options: str) -> None:
        """Runs `install`, and does what that leaves to the person."""
        self.home.kit("install", "--yes", *options)

    def allow_edits(self) -> None:
        allow = ("allow", "files", "--under", str(self.home.shop))
        assert self.home.terminal(KIT, *allow).exit_status() == 0

    def run(self, *steps: Step, options: tuple[str, ...] = ()) -> Turn:
        """A whole run, with no terminal and no browser."""
        turn = self.home.model.plan(*steps)
        command = (self.program, self.unattended, turn.prompt, *options)
        output = self.home.run("env", "-u", "BROWSER", *command)
        assert turn.is_over, output
        return turn

    def start(self, *options: str) -> None:
        """Starts the host on a terminal, and waits until it offers the model the server's tools."""
        self.terminal = self.home.terminal(self.program, *options)
        self.terminal.wait_for(self.READY)

        def has_tools() -> bool:
            turn = self.prompt()
            self.finish(turn)
            return any(tool.startswith("mcp_") for tool in turn.tools)

        eventually("the server's tools", has_tools)

    def prompt(self, *steps: Step) -> Turn:
        turn = self.home.model.plan(*steps)
        self.terminal.type(turn.prompt)
        self.terminal.wait_for(turn.prompt)
        self.terminal.press("Enter")
        return turn

    def asker(self, turn: Turn) -> Asker:
        """Waits until somebody asks the person a question, or `turn` ends."""

        def asker() -> Asker | None:
            screen = self.terminal.screen()
            if re.search(self.OWN_QUESTION, screen):
                return "the host"
            if self._kit_asks(screen):
                return "the kit"
            return "nobody" if turn.last_words in screen else None

        return eventually("a question, or the end of the turn", asker)

    def finish(self, turn: Turn) -> list[str]:
        """The results of `turn`, which must end with no further question."""
        asker = self.asker(turn)
        assert asker == "nobody", f"{asker} asks a question"
        self.terminal.wait_for(self.READY)
        return turn.results

    def finish_accepting(self, turn: Turn) -> list[str]:
        """The same, but the host may ask its own questions, and the answer is yes."""
        while self.asker(turn) == "the host":
            self.accept_own_question()
        return self.finish(turn)

    def question(self, turn: Turn) -> str:
        """What the person sees of the kit's question, which must be the next one that is asked."""
        asker = self.asker(turn)
        assert asker == "the kit", f"{asker} asks a question; the model got {turn.results}"
        return self._read_question()

    def accept_own_question(self) -> None:
        self.terminal.wait_for(self.OWN_QUESTION)
        results = self.home.model.turns[-1].results

        def is_taken() -> bool:
            # The next question may take this one's place between two looks at the screen.
            is_gone = not re.search(self.OWN_QUESTION, self.terminal.screen())
            return is_gone or self.home.model.turns[-1].results != results

        # Claude Code ignores a key that comes too soon after its question.
        time.sleep(1.5)
        self.terminal.press("Enter")
        eventually("the host to take the answer", is_taken)

    def _kit_asks(self, screen: str) -> bool:
        return bool(re.search(self.FORM, screen))

    def _read_question(self) -> str:
        return self.terminal.wait_for(self.FORM)[0]

    def _move_to(self, cursor: str, label: str) -> None:
        """Goes down a list, in which the pattern `cursor` comes before the current choice."""
        while not (choice := self.terminal.wait_for(f"{cursor}(.+)")[1]).startswith(label):
            self.terminal.press("Down")
            self.terminal.wait_while(f"{cursor}{re.escape(choice)}$")


class ClaudeCode(Host):
    name, program, unattended = "claude-code", "claude", "-p"
    READY = r"^❯\s*\n─+\n(?!.*esc to interrupt)"
    OWN_QUESTION = r"Do you want to "
    FORM = r" *MCP server .* requests your input(?s:.*)Accept +Decline"
    ALLOW_SHELL = ("--allowedTools", "Bash")

    def configure(self) -> None:
        self.home.environment |= {
            "ANTHROPIC_BASE_URL": self.home.model.url,
            "ANTHROPIC_AUTH_TOKEN": "none",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            # Or the model would have to search for a server's tools before it is offered them.
            "ENABLE_TOOL_SEARCH": "false",
        }
        state = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "projects": {str(self.home.shop): {"hasTrustDialogAccepted": True}},
            "mcpServers": {"files": self.server},
        }
        self.home.write(".claude.json", state)
        # In auto mode a second model would answer the host's own questions, out of our sight.
        self.home.write(".claude/settings.json", {"permissions": {"defaultMode": "default"}})

    def add_rule(self, rule: Rule, tool: str) -> None:
        permissions = {"defaultMode": "default", rule: [f"mcp__files__{tool}"]}
        self.home.write(".claude/settings.json", {"permissions": permissions})

    def add_server_to_repository(self) -> None:
        self.home.write("shop/.mcp.json", {"mcpServers": {"files": self.server}})
        self.home.write("shop/.claude/settings.local.json", {"enabledMcpjsonServers": ["files"]})

    def shell(self, command: str) -> Call:
        return Call("Bash", {"command": command})

    def show_choices(self) -> str:
        """The form, with its list of choices open."""
        if "◯" not in self.terminal.screen():
            self.terminal.press("Right")
        self.terminal.wait_for("◯")
        return self._read_question()

    def answer(self, label: str) -> None:
        self.show_choices()
        self._move_to("❯ ◯ ", label)
        self.terminal.press("Space")
        self.terminal.wait_while("◯")
        self.terminal.press("Enter")
        self.terminal.wait_for("❯ Accept")
        self.terminal.press("Enter")
        self.terminal.wait_while("❯ Accept")


class Codex(Host):
    name, program, unattended = "codex", "codex", "exec"
    READY = r"\A(?!(?s:.*)esc to interrupt)(?s:.*)\? for shortcuts"
    OWN_QUESTION = r"Allow the \S+ MCP server to run|Would you like to run"
    FORM = r"Field 1/1 \(1 required(?s:.*)enter to submit"
    ALLOW_SHELL = ("--sandbox", "danger-full-access")

    def configure(self) -> None:
        self.home.environment["SCRIPTED_KEY"] = "none"
        settings = f"""\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
disable_paste_burst = true  # Or an Enter that closely follows the prompt would be part of it.
analytics.enabled = false
features = {{ plugins = false, apps = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{self.home.model.url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[projects."{self.home.shop}"]
trust_level = "trusted"

"""
        self.home.write(".codex/config.toml", settings + self._entry())

    def install(self, *options: str) -> None:
        super().install(*options)
        self.terminal = self.home.terminal(self.program)
        self.terminal.wait_for("Hooks need review")
        self._move_to(r"› \d\. ", "Trust all")
        self.terminal.press("Enter")
        settings = self.home.path / ".codex/config.toml"
        eventually("Codex to note its trust", lambda: "trusted_hash" in settings.read_text())
        self.terminal.wait_for(self.READY)
        self.terminal.press("C-d")

    def _entry(self) -> str:
        keys = (f"{key} = {json.dumps(value)}\n" for key, value in self.server.items())
        return "[mcp_servers.files]\n" + "".join(keys)

    def add_rule(self, rule: Rule, tool: str) -> None:
        keys = {
            "ask": f'tools.{tool}.approval_mode = "prompt"',
            "deny": f'disabled_tools = ["{tool}"]',
        }
        with (self.home.path / ".codex/config.toml").open("a") as settings:
            print(keys[rule], file=settings)

    def add_server_to_repository(self) -> None:
        self.home.write("shop/.codex/config.toml", self._entry())

    def shell(self, command: str) -> Call:
        return Call("exec_command", {"cmd": command, "login": False})

    def answer(self, label: str) -> None:
        self._move_to(r"› \d\. ", label)
        self.terminal.press("Enter")
        self.terminal.wait_while(rf"› \d\. {label}")


class Gemini(Host):
    """It has no forms, so the kit asks in the browser."""

    name, program, unattended = "gemini", "gemini", "-p"
    READY = r"\A(?!(?s:.*)esc to cancel)(?s:.*)Type your message"
    OWN_QUESTION = r"Allow execution of"
    ALLOW_SHELL = ("--yolo",)

    def configure(self) -> None:
        self.home.environment |= {
            "GOOGLE_GEMINI_BASE_URL": self.home.model.url,
            "GEMINI_API_KEY": "none",
        }
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            # Or it would first ask one model which other to use.
            "model": {"name": "gemini-2.5-pro"},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "mcpServers": {"files": self.server},
        }
        self.home.write(".gemini/settings.json", settings)
        self.home.write(".gemini/trustedFolders.json", {str(self.home.shop): "TRUST_FOLDER"})

    def add_rule(self, rule: Rule, tool: str) -> None:
        decision = {"ask": "ask_user", "deny": "deny"}[rule]
        keys = f'mcpName = "files"\ntoolName = "{tool}"\ndecision = "{decision}"\npriority = 100\n'
        self.home.write(".gemini/policies/mine.toml", f"[[rule]]\n{keys}")

    def add_server_to_repository(self) -> None:
        self.home.write("shop/.gemini/settings.json", {"mcpServers": {"files": self.server}})

    def shell(self, command: str) -> Call:
        return Call("run_shell_command", {"command": command})

    def answer(self, label: str) -> None:
        self.home.browser.press(label)

    def _kit_asks(self, screen: str) -> bool:
        return self.home.browser.question() is not None

    def _read_question(self) -> str:
        return self.home.browser.wait_for_question()


HOSTS = (ClaudeCode, Codex, Gemini)
