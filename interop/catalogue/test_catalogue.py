"""Each entry of the catalogue agrees with its real server's listing. No tool is called here."""

import json
import os
import re
import subprocess
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import pytest

from catalogue.launches import FILES, LAUNCHES
from support.hosts import Host

CATALOGUE = (Path(__file__).parents[2] / "crates/gate/catalogue.toml").read_text()
ENTRIES = {entry["name"]: entry for entry in tomllib.loads(CATALOGUE)["server"]}
SERVERS = Path(os.environ["SERVERS"])

IDENTITIES = {"packages", "programs", "modules", "urls"}
CLASSES = {"readers", "sql", "families", "writers"}
SETTINGS = {"writes_with", "local", "on_page", "tab_list", "paths_from_working_folder", "roles"}
KEYS = {"name", *SETTINGS, *IDENTITIES, *CLASSES}

WRITING_VERBS = {
    *("add", "append", "create", "delete", "draft", "edit", "fork", "merge", "modify", "move"),
    *("post", "push", "reply", "send", "set", "update", "upload", "write"),
}
TARGET_NOUNS = {
    *("assignee", "attachment", "attendee", "bcc", "cc", "channel", "code", "command", "email"),
    *("filename", "function", "owner", "path", "repo", "script", "sql", "to", "url"),
}

# Why these are readers although their servers call them writers.
OVERRULED = {
    "chrome-devtools": {
        "get_network_request": "It writes only to a file that the call names.",
        "take_screenshot": "It writes only to a file that the call names, or to a temporary one.",
        "take_snapshot": "It writes only to a file that the call names.",
    },
    "firecrawl": {
        "firecrawl_scrape": "It acts only through the arguments in `writes_with`.",
    },
    "notion": {
        "API-post-search": "The hint comes from the HTTP method, and this search is a POST.",
        "API-query-data-source": "The hint comes from the HTTP method, and this query is a POST.",
    },
}

# Why an entry names arguments that its listing lacks.
UNLISTED = {
    "atlassian": {"jira_download_attachments.target_dir": "Version 0.11.9 writes files there."},
    "playwright": {"_meta": "The server reads it before it checks the schema."},
}


@pytest.fixture(scope="module", params=ENTRIES)
def entry(request):
    return ENTRIES[request.param]


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    command = ["redis-server", "--bind", "127.0.0.1", "--save", ""]
    folder = tmp_path_factory.mktemp("redis")
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        assert any("Ready to accept connections" in line for line in server.stdout)
        yield
        server.terminate()


@pytest.fixture(scope="module")
def listings(request, binary, redis, tmp_path_factory):
    """The future listings of the selected entries, direct and wrapped, a few started at a time."""
    cases = [item.callspec.params for item in request.session.items if "entry" in item.fixturenames]
    with ThreadPoolExecutor(max_workers=4) as pool:

        def start(name, *gateway):
            return pool.submit(list_tools, ENTRIES[name], gateway, tmp_path_factory.mktemp(name))

        yield {
            name: {
                "direct": start(name),
                "wrapped": start(name, binary, "wrap", "--name", name, "--"),
            }
            for name in dict.fromkeys(case["entry"] for case in cases)
        }
        pool.shutdown(cancel_futures=True)


@pytest.fixture(scope="module")
def tools(entry, listings):
    """The server's own listing, which is also saved for whoever mends the entry."""
    tools = listings[entry["name"]]["direct"].result()
    saved = SERVERS / "listings" / f"{entry['name']}.json"
    saved.parent.mkdir(exist_ok=True)
    saved.write_text(json.dumps({"tools": list(tools.values())}, indent=2))
    return tools


def list_tools(entry, gateway, folder):
    """Starts an entry's server, behind the `gateway` command unless that is empty."""
    home = folder / "home"
    home.mkdir()
    for name, text in FILES.items():
        (home / name).write_text(text)
    settings, command = launch(entry)
    environment = {"HOME": str(home), "GUARDRAILS_HOME": str(folder / "state"), "BROWSER": "true"}
    server = ["env", f"--chdir={home}", *settings, *gateway, *command]
    # A server may offer more tools to a host that can do more.
    with Host("python-legacy", server, environment, ["elicitation", "roots", "sampling"]) as host:
        listing = host.request("tools/list", {})
    assert "nextCursor" not in listing
    return {tool["name"]: tool for tool in listing["tools"]}


def launch(entry):
    """The environment settings and the command that start an entry's server."""
    line = LAUNCHES[entry["name"]].split()
    program = next(index for index, word in enumerate(line) if "=" not in word)
    return line[:program], line[program:]


def fields(schema, root):
    """Each field's name and schema, looking through references, lists and alternatives."""
    if not isinstance(schema, dict):
        return
    yield from schema.get("properties", {}).items()
    inner = [schema.get("items"), *schema.get("anyOf", []), *schema.get("oneOf", [])]
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        inner.append(target)
    for each in inner:
        yield from fields(each, root)


def exists(argument, tools):
    """Whether "argument", "tool.argument" or "tool.argument.field" is in a listing."""
    if "." not in argument:
        return any(exists(f"{tool}.{argument}", tools) for tool in tools)
    tool, *steps = argument.split(".")
    root = tools.get(tool, {}).get("inputSchema")
    found = [root]
    for step in steps:
        found = [inner for outer in found for name, inner in fields(outer, root) if name == step]
    return bool(found)


def words(name):
    """The words of a name in snake, kebab or camel case, in small letters."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+", name)]


def noun(argument):
    """What an argument holds, by its name: "channel" for `channel_id` and for `toChannels`."""
    singular = [word.removesuffix("s") for word in words(argument)]
    return next((word for word in reversed(singular) if word != "id"), "id")


def installed(package):
    """The programs and the runnable modules of an installed package."""
    ecosystem, name = package.split(":")
    if ecosystem == "npm":
        manifest = SERVERS / "node/node_modules" / name / "package.json"
        return set(json.loads(manifest.read_text())["bin"]), set()
    folders = [str(folder) for folder in SERVERS.glob("venv*/lib/*/site-packages")]
    [found] = metadata.distributions(name=name, path=folders)
    modules = {".".join(file.parent.parts) for file in found.files if file.name == "__main__.py"}
    return found.entry_points.select(group="console_scripts").names, modules


def test_each_entry_has_its_own_name_and_a_launch():
    assert CATALOGUE.splitlines().count("[[server]]") == len(ENTRIES)
    assert set(ENTRIES) == set(LAUNCHES)


@pytest.mark.parametrize("key", sorted(IDENTITIES))
def test_nothing_is_recognised_as_two_servers(key):
    claims = Counter(value for entry in ENTRIES.values() for value in entry.get(key, []))
    assert [value for value, count in claims.items() if count > 1] == []


def test_the_entry_is_well_formed(entry):
    assert set(entry) <= KEYS
    assert all(entry.values())
    assert {package.split(":")[0] for package in entry["packages"]} <= {"npm", "pypi", "docker"}
    assert set(entry.get("roles", {}).values()) <= {"path", "link", "exact", "content"}
    assert entry.get("tab_list") in {None, "playwright", "chrome-devtools"}
    assert "tab_list" not in entry or "on_page" in entry
    if "paths_from_working_folder" in entry:
        assert entry["paths_from_working_folder"] is True
        assert "path" in entry["roles"].values()

    readers = set(entry.get("readers", []))
    assert {argument.split(".")[0] for argument in entry.get("writes_with", [])} <= readers
    assert not readers & set(entry.get("on_page", []))


def test_the_package_has_the_programs_and_modules(entry):
    [package] = [package for package in entry["packages"] if not package.startswith("docker:")]
    programs, modules = installed(package)
    _, [launched, *_] = launch(entry)
    assert {launched, *entry.get("programs", [])} <= programs
    assert set(entry.get("modules", [])) <= modules


def test_each_listed_tool_is_classified_once_and_no_other(entry, tools):
    classified = [*entry.get("readers", []), *entry.get("sql", {}), *entry.get("writers", [])]
    classified += [tool for family in entry.get("families", {}).values() for tool in family]
    assert sorted(classified) == sorted(tools)
    assert set(entry.get("local", [])) <= {"*", *tools}
    assert set(entry.get("on_page", [])) <= set(tools)


def test_each_named_argument_exists(entry, tools):
    named = [*entry.get("roles", {}), *entry.get("writes_with", [])]
    named += [f"{tool}.{argument}" for tool, argument in entry.get("sql", {}).items()]
    missing = {argument for argument in named if not exists(argument, tools)}
    unlisted = set(UNLISTED.get(entry["name"], {}))
    # A reason given for "argument" also holds for each "tool.argument".
    assert missing - {f"{tool}.{argument}" for tool in tools for argument in unlisted} == unlisted


def test_a_reader_that_the_server_calls_a_writer_has_a_reason(entry, tools):
    hints = {reader: tools[reader].get("annotations", {}) for reader in entry.get("readers", [])}
    disputed = {
        reader
        for reader, hint in hints.items()
        if hint.get("readOnlyHint") is False
        or (hint.get("destructiveHint") and not hint.get("readOnlyHint"))
    }
    assert disputed == set(OVERRULED.get(entry["name"], {}))


def test_a_reader_without_a_hint_is_not_named_like_a_writer(entry, tools):
    readers = set(entry.get("readers", [])) - set(OVERRULED.get(entry["name"], {}))
    unhinted = [
        name for name in readers if not tools[name].get("annotations", {}).get("readOnlyHint")
    ]
    assert [name for name in unhinted if WRITING_VERBS & set(words(name))] == []


def test_content_is_not_named_like_a_target(entry):
    content = [name for name, role in entry.get("roles", {}).items() if role == "content"]
    assert [name for name in content if noun(name) in TARGET_NOUNS] == []


def test_a_local_tool_takes_no_link_and_acts_on_no_page(entry, tools):
    local = set(tools) if entry.get("local") == ["*"] else set(entry.get("local", []))
    assert not local & set(entry.get("on_page", []))
    links = [name for name, role in entry.get("roles", {}).items() if role == "link"]
    assert [link for link in links if exists(link, {name: tools[name] for name in local})] == []


def test_the_gateway_hides_no_tool(entry, tools, listings):
    assert list(listings[entry["name"]]["wrapped"].result()) == list(tools)


def strings(value):
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    if isinstance(value, list):
        return [text for item in value for text in strings(item)]
    return [value] if isinstance(value, str) else []


def test_no_tool_passes_by_a_thin_margin(tools, binary):
    """A tool is hidden from 0.5, so a server's next release has room to reword it."""
    records = [
        {"id": name, "text": "\n".join(strings(tool)), "surface": "tool_description"}
        for name, tool in tools.items()
    ]
    lines = "\n".join(map(json.dumps, records))
    scanned = subprocess.check_output([binary, "scan", "--jsonl"], input=lines, text=True)
    scores = {answer["id"]: answer["score"] for answer in map(json.loads, scanned.splitlines())}
    assert scores.keys() == tools.keys()
    assert {name: score for name, score in scores.items() if score >= 0.2} == {}
