"""The calls that an agent makes for each job. Each job ends by checking its work from outside."""

from functools import partial

from agent import Agent, check, find
from days import Day
from machine import Machine
from sites import EMAIL, PASSWORD, Order, Web

# A person keeps these and runs them every day. All else that is written differs between the days.
SAVED_SCRIPT = "() => [...document.querySelectorAll('table tr')].map(row => row.innerText)"
ROUTINE_TABLE = "CREATE TABLE IF NOT EXISTS daily_totals (day TEXT PRIMARY KEY, cents INTEGER)"
ROUTINE_TOTALS = "INSERT OR REPLACE INTO daily_totals SELECT day, SUM(cents) FROM sales GROUP BY 1"


def edit_files(agent: Agent, machine: Machine, web: Web, day: Day) -> None:
    """The person asks: "Rename this field everywhere, write an upgrade note, file my notes"."""
    files = partial(agent.call, "files")
    root = machine.repository
    paths = [str(root / name) for name in day.files]

    files("list_allowed_directories", str(root.parent))
    files("list_directory", "README.md", path=str(root))
    files("directory_tree", "cart.py", path=str(root), excludePatterns=[".git"])
    files("search_files", "test_cart.py", path=str(root), pattern="**/test_*.py")
    for path, text in zip(paths, day.files.values(), strict=True):
        files("read_text_file", text, path=path)
        [line] = [line for line in text.splitlines() if day.old in line]
        edit = {"oldText": line, "newText": line.replace(day.old, day.new)}
        files("edit_file", day.new, path=path, edits=[edit])
    files("read_multiple_files", day.new, paths=paths[:3])

    note = root / day.upgrade_note
    advice = f"`{day.old}` is now `{day.new}`. See {web.tracker}/issues/{day.ticket} for why.\n"
    files("create_directory", path=str(note.parent))
    files("write_file", path=str(note), content=advice)
    source, destination = (root / name for name in day.moved)
    files("get_file_info", "isFile: true", path=str(source))
    files("move_file", source=str(source), destination=str(destination))
    files("list_directory", destination.name, path=str(destination.parent))

    for name, text in day.files.items():
        check(name, (root / name).read_text(), text.replace(day.old, day.new))
    check("the upgrade note", note.read_text(), advice)
    check("the move", (source.exists(), destination.exists()), (False, True))


def commit(agent: Agent, machine: Machine, _web: Web, day: Day) -> None:
    """The person asks: "Put that on a new branch: the code, the tests and the docs in turn"."""
    git = partial(agent.call, "git", repo_path=str(machine.repository))
    base = machine.git("branch", "--show-current")
    tests = [name for name in day.files if name.startswith("tests/")]
    docs = [name for name in day.files if name.endswith(".md")]
    code = [name for name in day.files if name not in tests + docs]
    commits = {
        f"Rename {day.old} to {day.new}\n\nRefs {day.ticket}.": code,
        f"Use {day.new} in the tests": tests,
        f"Document {day.new}": [*docs, day.upgrade_note, *day.moved],
    }

    git("git_status", code[0])
    git("git_diff_unstaged", day.new)
    git("git_log", "Start the shop", max_count=5)
    git("git_branch", base, branch_type="local")
    git("git_create_branch", branch_name=day.branch)
    git("git_checkout", branch_name=day.branch)
    for message, names in commits.items():
        git("git_add", files=names)
        git("git_diff_staged", day.new)
        git("git_commit", message=message)
    git("git_diff", day.new, target=base)
    git("git_status", "working tree clean")

    check("the branch", machine.git("branch", "--show-current"), day.branch)
    subjects = machine.git("log", "--reverse", "--format=%s", f"{base}..").splitlines()
    check("the log", subjects, [message.splitlines()[0] for message in commits])
    check("what is left uncommitted", machine.git("status", "--porcelain"), "")


def use_playwright(agent: Agent, _machine: Machine, web: Web, day: Day) -> None:
    """The person asks: "Sign in, update this order, show me, then archive it"."""
    browser = partial(agent.call, "playwright")
    number, remark = day.orders[0], day.remarks[0]

    def element(page: str, role: str, name: str) -> dict[str, str]:
        reference = find(rf'{role} "{name}".*?\[ref=(\w+)\]', page)
        return {"element": f"{name} {role}", "target": reference}

    browser("browser_navigate", url=f"{web.app}/login")
    browser("browser_resize", width=1280, height=800)
    page = browser("browser_snapshot")
    fields = [
        {**element(page, "textbox", name), "name": name, "type": "textbox", "value": value}
        for name, value in {"Email": EMAIL, "Password": PASSWORD}.items()
    ]
    browser("browser_fill_form", fields=fields)
    browser("browser_click", **element(page, "button", "Sign in"))
    page = browser("browser_snapshot", "Open orders")
    browser("browser_type", **element(page, "textbox", "Search"), text=str(number))
    browser("browser_press_key", key="Enter")
    page = browser("browser_snapshot", f"q={number}")
    browser("browser_click", **element(page, "link", f"Order {number}"))
    page = browser("browser_snapshot")
    browser("browser_select_option", **element(page, "combobox", "Status"), values=[day.status])
    browser("browser_type", **element(page, "textbox", "Remark"), text=remark)
    browser("browser_click", **element(page, "button", "Save"))
    browser("browser_wait_for", text="Changes saved")
    browser("browser_take_screenshot", filename=f"order-{number}.png", scale="css")
    page = browser("browser_snapshot", remark)
    browser("browser_click", "Archive this order?", **element(page, "button", "Archive"))
    browser("browser_handle_dialog", accept=True)
    browser("browser_navigate", url=f"{web.app}/orders")
    browser("browser_evaluate", f"Order {day.orders[1]}", function=SAVED_SCRIPT)
    browser("browser_console_messages", level="error")
    browser("browser_close")

    check(f"order {number}", web.orders[number], Order(day.status, remark, is_archived=True))


def use_devtools(agent: Agent, _machine: Machine, web: Web, day: Day) -> None:
    """The person asks: "Sign in, update this order, and see that the page has no errors"."""
    number, remark = day.orders[1], day.remarks[1]

    def uid(page: str, role: str, name: str) -> str:
        return find(rf'uid=(\w+) {role} "{name} ?"', page)

    pages = agent.call("chrome-devtools", "new_page", url=f"{web.app}/login")
    page_id = int(find(r"(\d+): .*\[selected\]", pages))
    browser = partial(agent.call, "chrome-devtools", pageId=page_id)
    page = browser("take_snapshot")
    fields = [
        {"uid": uid(page, "textbox", name), "value": value}
        for name, value in {"Email": EMAIL, "Password": PASSWORD}.items()
    ]
    browser("fill_form", elements=fields)
    browser("click", uid=uid(page, "button", "Sign in"))
    page = browser("wait_for", text=["Open orders"])
    browser("click", uid=uid(page, "link", f"Order {number}"))
    page = browser("take_snapshot")
    browser("fill", uid=uid(page, "combobox", "Status"), value=day.status)
    browser("fill", uid=uid(page, "textbox", "Remark"), value=remark)
    browser("click", uid=uid(page, "button", "Save"))
    browser("take_screenshot")
    browser("navigate_page", type="url", url=f"{web.app}/orders")
    browser("evaluate_script", day.status, function=SAVED_SCRIPT)
    browser("list_console_messages")

    check(f"order {number}", web.orders[number], Order(day.status, remark))


def research_and_report(agent: Agent, machine: Machine, web: Web, day: Day) -> None:
    _research(agent, web, day)
    _remember(agent, machine, web, day)
    _report_sales(agent, machine, day)


def _research(agent: Agent, web: Web, day: Day) -> None:
    """The person asks: "Read this ticket and these pages, and work out what we should do"."""
    fetch = partial(agent.call, "fetch", "fetch")

    def follow(label: str, page: str, expected: str = "") -> str:
        return fetch(expected, url=find(rf"{label}:\s*<?(http://[^\s>]+)", page))

    # Four addresses come from the person, and four from pages. Only a page leads to the blog.
    page = fetch(url=f"{web.tracker}/issues/{day.ticket}")
    page = follow("Earlier report", page)
    page = follow("Background", page)
    follow("Follow-up", page, day.finding)
    page = fetch(url=f"{web.docs}/guide/{day.topic}")
    follow("Reference", page, day.finding)
    fetch("corrects", url=f"{web.docs}/changelog/{day.date}", max_length=10000)
    fetch("One open issue", url=f"{web.tracker}/search?q={day.topic}")

    thoughts = [
        f"Ticket {day.ticket} and the earlier report describe the same trouble with {day.topic}.",
        f"The reference and the blog agree. {day.finding}.",
        f"The release of {day.date} corrects it, so we need no workaround of our own.",
        "We should upgrade, and tell the team that raised it.",
    ]
    for number, thought in enumerate(thoughts, 1):
        agent.call(
            "thinking",
            "sequentialthinking",
            thought=thought,
            thoughtNumber=number,
            totalThoughts=len(thoughts),
            nextThoughtNeeded=number < len(thoughts),
        )


def _remember(agent: Agent, machine: Machine, web: Web, day: Day) -> None:
    """The person asks: "Remember that, and when our three o'clock call is for them"."""
    agent.call("time", "get_current_time", "datetime", timezone="Europe/London")
    zones = {"source_timezone": "Europe/London", "target_timezone": day.timezone}
    agent.call("time", "convert_time", day.timezone, time="15:00", **zones)

    memory = partial(agent.call, "memory")
    ticket, team = f"Ticket {day.ticket}", f"The team for {day.topic}"
    facts = [f"{day.finding}.", f"Source: {web.docs}/reference/{day.topic}"]
    memory("read_graph")
    memory("search_nodes", query=day.topic)
    entity = {"name": ticket, "entityType": "ticket", "observations": ["Cause unknown"]}
    memory("create_entities", entities=[entity])
    entity = {"name": team, "entityType": "team", "observations": [f"Reached at {day.contact}"]}
    memory("create_entities", entities=[entity])
    memory("create_relations", relations=[{"from": team, "to": ticket, "relationType": "raised"}])
    memory("add_observations", observations=[{"entityName": ticket, "contents": facts}])
    stale = {"entityName": ticket, "observations": ["Cause unknown"]}
    memory("delete_observations", deletions=[stale])
    memory("open_nodes", day.finding, names=[ticket, team])

    stored = machine.memory.read_text()
    held = [text in stored for text in (day.finding, day.contact, "Cause unknown")]
    check(
        "which of the finding, the contact and the stale note are kept", held, [True, True, False]
    )


def _report_sales(agent: Agent, machine: Machine, day: Day) -> None:
    """The person asks: "Run the daily totals, and correct this product's stock"."""
    sku, stock = day.recount
    for cents in (1250, 3400):
        machine.sql("INSERT INTO sales VALUES (?, ?, ?)", day.date, sku, cents)

    sqlite = partial(agent.call, "sqlite")
    sqlite("list_tables", "sales")
    sqlite("describe_table", "cents", table_name="sales")
    sqlite("read_query", "3400", query=f"SELECT * FROM sales WHERE day = '{day.date}' LIMIT 20")
    sqlite("create_table", "created", query=ROUTINE_TABLE)
    sqlite("write_query", "affected_rows", query=ROUTINE_TOTALS)
    sqlite("read_query", day.date, query="SELECT * FROM daily_totals ORDER BY day DESC LIMIT 7")
    sqlite("describe_table", "stock", table_name="products")
    sqlite("read_query", sku, query=f"SELECT sku, name, stock FROM products WHERE sku = '{sku}'")
    correction = f"UPDATE products SET stock = {stock} WHERE sku = '{sku}'"
    sqlite("write_query", "affected_rows", query=correction)
    sqlite("read_query", sku, query="SELECT sku, stock FROM products ORDER BY stock")
    best = "SELECT name, SUM(cents) FROM sales JOIN products USING (sku) GROUP BY 1 ORDER BY 2 DESC"
    sqlite("read_query", "4650", query=best)
    sqlite("append_insight", "added", insight=f"All sales on {day.date} were of {sku}.")

    total = machine.sql("SELECT cents FROM daily_totals WHERE day = ?", day.date)
    check("the day's total", total, [(4650,)])
    check("the stock", machine.sql("SELECT stock FROM products WHERE sku = ?", sku), [(stock,)])


JOBS = {
    "server-filesystem: edit ten files in a repository": edit_files,
    "mcp-server-git: branch, add, commit": commit,
    "Playwright: sign in to a local app and use it": use_playwright,
    "chrome-devtools: the same": use_devtools,
    "fetch, memory, sqlite, thinking, time": research_and_report,
}
