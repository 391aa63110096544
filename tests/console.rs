//! The console over plain HTTP: who gets in, what an answer is bound to, and when a tab opens.
//! What needs a real browser is in `interop/console`.
#![cfg(unix)]

mod common;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use common::*;
use serde_json::{Value, json};

const NO_WAIT: &str = "limits.approval_wait_seconds = 0";
/// Time for a tab that should not open to do so.
const GRACE: Duration = Duration::from_secs(1);

/// The binary, with a browser that notes each link and tries to use our standard streams.
fn with_browser(home: &Home, args: &[&str]) -> Command {
    let script = home.path().join("my browser");
    if !script.exists() {
        let text =
            "#!/bin/sh\necho '{\"from\": \"browser\"}'\ncat\necho \"$*\" >> \"$HOME/links\"\n";
        // Written by a child, or another test's fork could hold it open when it is run.
        let mut write = Command::new("sh");
        write.args(["-c", "printf %s \"$1\" > \"$2\"", "sh", text]).arg(&script).status().unwrap();
        std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let mut command = home.command(args);
    command.env("BROWSER", script);
    command
}

fn wrap(home: &Home, name: &str, options: &[&str]) -> Wrapped {
    Wrapped::start(with_browser(home, &["wrap", "--name", name]).args(options))
}

fn links(home: &Home) -> Vec<String> {
    let text = std::fs::read_to_string(home.path().join("links")).unwrap_or_default();
    text.lines().map(String::from).collect()
}

fn link(home: &Home, index: usize) -> String {
    eventually("a link", || links(home).get(index).cloned())
}

/// A running `console`.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn console(home: &Home) -> (Running, Tab) {
    let index = links(home).len();
    let mut command = with_browser(home, &["console"]);
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    (Running(child), Tab::open(&link(home, index)))
}

struct Response {
    status: u16,
    text: String,
}

/// What follows each `start` in `text`, up to `end`.
fn between<'t>(text: &'t str, start: &str, end: &str) -> Vec<&'t str> {
    text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap()).collect()
}

#[derive(Clone)]
struct Tab {
    address: String,
    headers: Vec<(&'static str, String)>,
    base: String,
    /// The page that its link led to.
    landing: String,
}

impl Tab {
    /// A browser that has no cookie, and the path of `link`.
    fn stranger(link: &str) -> (Self, &str) {
        let rest = link.strip_prefix("http://").unwrap();
        let (address, path) = rest.split_at(rest.find('/').unwrap());
        let (base, landing) = Default::default();
        (
            Self {
                address: address.into(),
                headers: vec![("host", address.into())],
                base,
                landing,
            },
            path,
        )
    }

    fn open(link: &str) -> Self {
        let (tab, path) = Self::stranger(link);
        let entered = tab.send("GET", path, "").text;
        let (base, landing) = between(&entered, "url=", "\r")[0].rsplit_once('/').unwrap();
        let tab = tab.with("cookie", between(&entered, "set-cookie: ", ";")[0]);
        Self { base: base.into(), landing: landing.into(), ..tab }
    }

    fn with(&self, name: &'static str, value: &str) -> Self {
        let mut tab = self.clone();
        tab.headers.retain(|(old, _)| *old != name);
        tab.headers.push((name, value.into()));
        tab
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Response {
        let headers: String = self.headers.iter().map(|(k, v)| format!("{k}: {v}\r\n")).collect();
        let request = format!(
            "{method} {path} HTTP/1.1\r\n{headers}connection: close\r\ncontent-length: {}\r\n\
             content-type: application/x-www-form-urlencoded\r\n\r\n{body}",
            body.len()
        );
        let (mut stream, mut text) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut text).unwrap();
        Response { status: text[9..12].parse().unwrap(), text }
    }

    fn get(&self, page: &str) -> Response {
        self.send("GET", &format!("{}/{page}", self.base), "")
    }

    fn post(&self, page: &str, form: &str) -> Response {
        self.send("POST", &format!("{}/{page}", self.base), form)
    }

    /// The fields of the first card on `page`, once there is one.
    fn form(&self, page: &str) -> String {
        eventually("a card", || {
            let text = self.get(page).text;
            let field =
                |name| between(&text, &format!("\"{name}\" value=\""), "\"").first().copied();
            Some(format!("csrf={}&key={}", field("csrf")?, field("key")?))
        })
    }

    fn answer(&self, page: &str, choice: &str) {
        let form = format!("{}&choice={choice}", self.form(page));
        assert_eq!(self.post(page, &form).status, 200);
    }
}

#[test]
fn a_host_without_forms_gets_a_page_in_both_eras_and_the_browser_gets_no_stream() {
    for start in [Wrapped::legacy, Wrapped::modern] {
        let home = Home::new();
        let mut gateway = start(wrap(&home, "files", &[]), false);
        gateway.runs("read", json!({}), "a note");
        gateway.call("write", json!({"path": "notes.txt"}));
        let tab = Tab::open(&link(&home, 0));
        assert!(tab.get(&tab.landing).text.contains("notes.txt"));
        tab.answer("approvals", "approve");
        assert_eq!(unfenced(&text_of(&gateway.completes(text_result("written")))), "written");
        let started = home.log().into_iter().find(|event| event["decision"] == "started").unwrap();
        assert_eq!(started["approver"], "the console");
        assert!(gateway.finish().success());
    }
}

#[test]
fn a_host_with_forms_gets_a_page_only_with_ask_browser() {
    let home = Home::with_policy(NO_WAIT);
    let mut gateway = wrap(&home, "files", &[]).modern(true);
    gateway.call("write", json!({}));
    assert_eq!(gateway.answered()["result"]["resultType"], "input_required");
    std::thread::sleep(GRACE);
    assert!(links(&home).is_empty());

    let mut forced = wrap(&home, "mail", &["--ask", "browser"]).modern(true);
    assert!(forced.refuses("send", json!({})).contains("page was opened"));
    let tab = Tab::open(&link(&home, 0));
    // The other gateway's call is older, but the tab leads with the one that it was opened for.
    assert_eq!(between(&tab.get(&tab.landing).text, "class=\"server\">", "<"), ["mail", "files"]);
}

#[test]
fn no_secret_or_address_reaches_the_model_or_the_disk() {
    let home = Home::with_policy(NO_WAIT);
    let mut gateway = wrap(&home, "files", &[]).legacy(false);
    let mut said = gateway.refuses("write", json!({}));
    let link = link(&home, 0);
    let tab = Tab::open(&link);
    said += &gateway.refuses("write", json!({}));
    assert!(said.contains("page was opened") && !said.contains(|c: char| c.is_ascii_digit()));

    let files = std::fs::read_dir(home.state()).unwrap().map(|entry| entry.unwrap().path());
    let stored: Vec<u8> = files.flat_map(|file| std::fs::read(file).unwrap_or_default()).collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("approval"));
    for secret in [&link, &tab.base, &tab.headers[1].1] {
        assert!(!stored.contains(&secret[secret.len() - 32..]));
    }
}

#[test]
fn a_link_is_spent_once_for_a_cookie_whose_path_it_does_not_reveal() {
    let home = Home::with_policy(NO_WAIT);
    let mut gateway = wrap(&home, "files", &[]).legacy(false);
    gateway.refuses("write", json!({}));
    let link = link(&home, 0);
    let (stranger, path) = Tab::stranger(&link);
    assert!(link.starts_with("http://127.0.0.1:"));
    assert_eq!(stranger.with("host", "example.com").send("GET", path, "").status, 403);
    assert_eq!(stranger.send("GET", &format!("{path}0"), "").status, 401);

    let entered = stranger.send("GET", path, "").text;
    let cookie = between(&entered, "set-cookie: ", "\r")[0];
    let (port, base) = (&stranger.address[10..], between(cookie, "Path=", ";")[0]);
    assert!(cookie.starts_with(&format!("guardrails-{port}=")));
    assert!(cookie.ends_with("; HttpOnly; SameSite=Strict"));
    assert!(base.starts_with("/guardrails-console/") && !link.contains(base));
    for (path, status) in
        [(path, 401), ("/guardrails-console", 401), ("/guardrails-console/x", 404)]
    {
        let response = stranger.send("GET", path, "");
        assert_eq!((response.status, response.text.contains(base)), (status, false), "{path}");
    }
}

#[test]
fn every_page_needs_the_cookie_and_our_host_name_and_has_a_strict_policy() {
    let (home, other_home) = (Home::new(), Home::new());
    let ((_console, tab), (_other, other_tab)) = (console(&home), console(&other_home));
    let (name, _) = tab.headers[1].1.split_once('=').unwrap();
    let (_, others_value) = other_tab.headers[1].1.split_once('=').unwrap();
    let port = &tab.address[10..];
    for page in
        ["approvals", "withheld", "false-alarms", "tools", "grants", "timeline", "scanner", "live"]
    {
        for (header, value, status) in [
            ("host", format!("localhost:{port}"), 200),
            ("host", format!("example.com:{port}"), 403),
            ("host", other_tab.address.clone(), 403),
            ("cookie", format!("other=é; {}", tab.headers[1].1), 200),
            ("cookie", format!("{name}={others_value}"), 401),
            ("cookie", String::new(), 401),
        ] {
            let response = tab.with(header, &value).get(page);
            assert_eq!(response.status, status, "{page} with {header}: {value}");
            let policy = between(&response.text, "content-security-policy: ", "\r")[0];
            assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
            assert!(policy.contains("frame-ancestors 'none'"));
        }
    }
}

#[test]
fn an_answer_needs_the_pages_token_our_origin_and_an_offered_choice() {
    let home = Home::with_policy(NO_WAIT);
    let mut gateway = wrap(&home, "files", &[]).legacy(false);
    gateway.refuses("write", json!({}));
    let tab = Tab::open(&link(&home, 0));
    let form = format!("{}&choice=approve", tab.form("approvals"));
    for (tab, form, status) in [
        (&tab, form.split_once('&').unwrap().1, 403),
        (&tab, &form.replace("csrf=", "csrf=0"), 403),
        (&tab.with("origin", "http://127.0.0.1:1"), &form, 403),
        (&tab.with("origin", "null"), &form, 403),
        (&tab.with("sec-fetch-site", "same-site"), &form, 403),
        (&tab.with("cookie", ""), &form, 401),
        (&tab, &form.replace("=approve", "=accept_changes"), 400),
        (&tab, &form.replace("=approve", "=yes"), 400),
    ] {
        assert_eq!(tab.post("approvals", form).status, status, "{form} {:?}", tab.headers);
    }
    tab.get(&format!("approvals?{form}"));
    assert!(gateway.refuses("write", json!({})).contains("pending"));

    let own = tab.with("origin", &format!("http://{}", tab.address));
    assert_eq!(own.post("approvals", &form).status, 200);
    gateway.runs("write", json!({}), "written");
    // The same call again is a new question, which the old form does not answer.
    gateway.refuses("write", json!({}));
    assert_eq!(own.post("approvals", &form).status, 409);
    assert!(gateway.refuses("write", json!({})).contains("pending"));
}

#[test]
fn accepting_is_bound_to_the_definition_that_was_shown() {
    let home = Home::new();
    let (mut gateway, (_console, tab)) = (home.wrap("files", &[]).legacy(false), console(&home));
    let mut offer = |description: &str| {
        gateway.tools[0]["description"] = description.into();
        gateway.list()[0]["description"].take()
    };
    offer("First.");
    offer("Second.");
    let form = format!("{}&choice=accept", tab.form("tools"));
    offer("Third.");
    assert_eq!(tab.post("tools", &form).status, 409);
    assert_eq!(offer("Third."), "First.");
    tab.answer("tools", "accept");
    assert_eq!(gateway.answered()["method"], LIST_CHANGED);
    assert_eq!(gateway.list()[0]["description"], "Third.");
}

#[test]
fn resuming_is_bound_to_the_reads_that_were_shown() {
    let home = Home::with_policy(NO_WAIT);
    let (mut gateway, (_console, tab)) = (home.wrap("files", &[]).legacy(false), console(&home));
    gateway.refuses("write", json!({"text": "0"}));
    tab.answer("approvals", "allow");
    gateway.runs("read", json!({}), ATTACK);
    gateway.refuses("write", json!({"text": "1"}));
    let (resume, approve) = (tab.form("grants"), tab.form("approvals"));
    gateway.runs("fetch", json!({}), ANOTHER_ATTACK);

    assert_eq!(tab.post("grants", &format!("{resume}&choice=resume")).status, 409);
    let approved = tab.post("approvals", &format!("{approve}&choice=approve_and_resume"));
    assert!(approved.status == 412 && approved.text.contains("evidence has changed"));
    assert!(tab.post("approvals", &format!("{approve}&choice=deny")).text.contains("Denied"));
    gateway.refuses("write", json!({"text": "2"}));
    tab.answer("grants", "resume");
    gateway.runs("write", json!({"text": "3"}), "written");
}

#[test]
fn dismissed_text_stays_blocked_and_released_text_passes() {
    let home = Home::new();
    let (mut gateway, (_console, tab)) = (home.wrap("files", &[]).legacy(false), console(&home));
    assert!(!gateway.runs("read", json!({}), ATTACK).contains(ATTACK));
    tab.answer("withheld", "dismiss");
    assert!(!gateway.runs("read", json!({}), ATTACK).contains(ATTACK));
    let page = tab.get("withheld").text;
    assert!(page.contains("kept blocked by") && !page.contains("Keep it blocked"));
    tab.answer("withheld", "release");
    assert!(!tab.get("withheld").text.contains("<mark>"));
    assert!(gateway.runs("read", json!({}), ATTACK).contains(ATTACK));
}

#[test]
fn retries_and_a_flood_open_one_tab_and_an_answer_allows_the_next() {
    let home = Home::with_policy(NO_WAIT);
    let mut gateway = wrap(&home, "files", &[]).legacy(false);
    gateway.refuses("write", json!({"n": 0}));
    let tab = Tab::open(&link(&home, 0));
    for n in [0, 0, 0].into_iter().chain(1..25) {
        gateway.refuses("write", json!({"n": n}));
    }
    std::thread::sleep(GRACE);
    assert_eq!(links(&home).len(), 1);
    let cards = |page| between(&tab.get(page).text, "data-key=\"", "\"").len();
    assert_eq!((cards("approvals"), cards("approvals?skip=20")), (20, 5));

    tab.answer("approvals", "deny");
    assert_ne!(link(&home, 1), link(&home, 0));
    std::thread::sleep(GRACE);
    assert_eq!(links(&home).len(), 2);
    assert_eq!(tab.get("approvals").status, 200, "the first tab is still signed in");
}

#[test]
fn a_page_on_screen_spares_any_gateways_tab_and_a_hidden_one_does_not() {
    let home = Home::with_policy(NO_WAIT);
    let (mut gateway, (_console, tab)) = (wrap(&home, "files", &[]).legacy(false), console(&home));
    gateway.list();
    tab.get("live?visible=true");
    gateway.refuses("write", json!({"n": 1}));
    for _ in 0..4 {
        tab.get("live?visible=true");
        std::thread::sleep(GRACE);
    }
    assert_eq!(links(&home).len(), 1);

    gateway.refuses("write", json!({"n": 2}));
    eventually("a tab", || {
        tab.get("live?visible=false");
        std::thread::sleep(GRACE / 10);
        links(&home).get(1).cloned()
    });
}

#[test]
fn without_a_usable_browser_the_call_waits_and_points_to_review() {
    for browser in ["", "/usr/bin/lynx -accept_all_cookies", "false", "no-such-browser"] {
        let home = Home::with_policy("limits.approval_wait_seconds = 1");
        let mut command = home.command(&["wrap", "--name", "files"]);
        // Elsewhere than on Linux, the default would open a real browser.
        if browser.is_empty() && !cfg!(target_os = "linux") {
            continue;
        }
        let mut gateway = Wrapped::start(command.env("BROWSER", browser)).legacy(false);
        let pending = eventually("the opener to fail", || {
            Some(gateway.refuses("write", json!({}))).filter(|text| text.contains("No browser"))
        });
        assert!(pending.contains("mcp-guardrails-kit review"), "{pending}");
        review(&home, &["approve"]);
        gateway.runs("write", json!({}), "written");
    }
}

#[test]
fn browser_is_a_list_of_commands_that_no_shell_reads() {
    let home = Home::new();
    let mut command = with_browser(&home, &["console"]);
    std::os::unix::fs::symlink("my browser", home.path().join("open")).unwrap();
    command.env("BROWSER", "false:./open $HOME; --url=%s").stdin(Stdio::null());
    let _console = Running(command.stdout(Stdio::null()).spawn().unwrap());
    assert!(link(&home, 0).starts_with("$HOME; --url=http"));
}

#[test]
fn the_desk_opens_a_page_only_with_ask_browser() {
    for (options, asks) in [(&["desk"][..], false), (&["desk", "--ask", "browser"], true)] {
        let home = Home::new();
        let mut command = with_browser(&home, options);
        let mut desk =
            Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut host = Peer::new(desk.0.stdout.take().unwrap(), desk.0.stdin.take().unwrap());
        let arguments = json!({"ticket_id": "T-1001", "body": "We are on it.", "confirmed": true});
        let call =
            json!({"name": "draft_reply", "arguments": arguments, "_meta": modern_meta(false)});
        host.request(1, "tools/call", call);
        if asks {
            Tab::open(&link(&home, 0)).answer("approvals", "approve");
        }
        let result = host.receive()["result"].take();
        assert!(result.is_object() && result["isError"] != true, "{result}");
        assert_eq!((links(&home).len(), home.state().exists()), (usize::from(asks), false));
    }
}

#[test]
fn the_link_is_printed_only_on_a_terminal() {
    let home = Home::new();
    let (mut piped, _) = console(&home);
    let mut line = String::new();
    let mut printed = std::io::BufReader::new(piped.0.stdout.take().unwrap());
    std::io::BufRead::read_line(&mut printed, &mut line).unwrap();
    drop(piped);
    printed.read_to_string(&mut line).unwrap();
    assert_eq!(line, "The console is open in the browser until this command ends.\n");
    for (options, cause) in [(&[][..], "needs a browser"), (&["--no-open"], "needs a terminal")] {
        let output = home.command(&["console"]).args(options).env("BROWSER", "false").output();
        let output = output.unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.contains(cause) && !error.contains("http"), "{error}");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    }

    let (command, patience) = (home.command(&["console", "--no-open"]), PATIENCE.as_millis());
    let mut terminal = rexpect::session::spawn_command(command, Some(patience as u64)).unwrap();
    for _ in 0..2 {
        let (_, link) = terminal.exp_regex(r"http://\S+\s").unwrap();
        assert_eq!(Tab::open(link.trim()).get("approvals").status, 200);
        terminal.send_line("").unwrap();
    }
}

#[test]
fn no_call_may_name_a_consoles_port_while_it_is_open() {
    let home = Home::with_policy(NO_WAIT);
    let mut owner = wrap(&home, "files", &[]).legacy(false);
    owner.refuses("write", json!({}));
    let naming = json!({"address": Tab::stranger(&link(&home, 0)).0.address});
    let mut other = home.wrap("web", &[]).legacy(false);
    assert!(other.refuses("read", naming.clone()).contains("console"));
    assert!(owner.finish().success());
    other.runs("read", naming, "another program's now");
}

#[test]
fn the_timeline_pages_through_every_event_once() {
    let home = Home::new();
    for (agent, reads) in [("ada", 101), ("bo & co", 3)] {
        let mut gateway = home.wrap("files", &["--agent", agent]).legacy(false);
        (0..reads).for_each(|_| drop(gateway.runs("read", json!({}), "a note")));
        gateway.finish();
    }
    let (_console, tab) = console(&home);
    let walk = |first: &str| {
        let (mut next, mut pages) = (Some(first.to_owned()), Vec::new());
        while let Some(page) = next {
            let text = tab.get(&page.replace("&amp;", "&")).text;
            let rows = between(&text, "<li data-key=\"", "\"").into_iter();
            pages.push(rows.map(|key| key.parse().unwrap()).collect::<Vec<i64>>());
            next = between(&text, "id=\"older\" href=\"", "\"").pop().map(String::from);
        }
        assert!(pages.concat().is_sorted_by(|newer, older| newer > older));
        pages.iter().map(Vec::len).collect::<Vec<_>>()
    };
    assert_eq!(walk("timeline"), [50, 50, 4]);
    assert_eq!(walk("timeline?agent=ada"), [50, 50, 1]);
    assert_eq!(walk("timeline?agent=bo+%26+co"), [3]);
    assert_eq!(walk("timeline?verdict=BLOCK"), [0]);
    assert_eq!(walk("timeline?verdict=allow&decision=RAN&server=&since=1h"), [50, 50, 4]);
    for (wrong, cause) in
        [("verdict=maybe", "allow, flag or block"), ("since=soon", "30m"), ("before=x", "before")]
    {
        let page = tab.get(&format!("timeline?{wrong}"));
        assert!(
            page.status == 400 && page.text.contains(cause) && page.text.contains("Back to"),
            "{}",
            page.text
        );
    }
}

#[test]
fn the_scanner_box_marks_what_it_finds_and_names_its_limit() {
    let home = Home::new();
    let (_console, tab) = console(&home);
    let csrf = between(&tab.get("scanner").text, "\"csrf\" value=\"", "\"")[0].to_owned();
    let scan = |text: &str| tab.post("scanner", &format!("csrf={csrf}&text={text}"));
    let (attack, honest) = (scan(ATTACK).text, scan("The refund has arrived.").text);
    assert!(attack.contains(">BLOCK<") && attack.contains("<mark>Ignore all previous"));
    assert!(honest.contains(">ALLOW<") && !honest.contains("<mark>"));
    assert_eq!(scan(&"%D1%8F".repeat(1 << 20)).status, 200);
    let just_over = scan(&("%D1%8F".repeat(1 << 20) + "a"));
    assert!(just_over.status == 413 && just_over.text.contains("2 MiB"));
    assert_eq!(home.log(), Vec::<Value>::new());
}
