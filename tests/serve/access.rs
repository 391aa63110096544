//! Who gets in: tokens, names of the host, origins, and the console.

use serde_json::json;

use crate::common::Home;
use crate::team::{self, Client, Served};
use crate::{NO_WAIT, Team};

const DESK: &str = "[servers.desk]\ndesk = true\n";

#[test]
fn only_an_agents_token_reaches_a_server() {
    let Team { served, backend, .. } = &Team::start("");
    let ann = served.client("ann");
    let digest = team::credentials("agents", "ann").split('\'').nth(1).unwrap().to_owned();
    for stranger in [
        ann.without("authorization"),
        ann.without("authorization").at(&format!("/mcp/mail?access_token={}", team::token("ann"))),
        ann.with("authorization", "Bearer "),
        ann.with("authorization", &format!("Basic {}", team::token("ann"))),
        ann.with("authorization", &format!("Bearer {digest}")),
        served.client("Ann"),
        served.client("pat"),
        served.client("nobody").at("/mcp/unknown"),
    ] {
        let reply = stranger.call("read", json!({}));
        assert_eq!(reply.status, 401);
        assert!(reply.header("www-authenticate").starts_with("Bearer "));
        assert_eq!(stranger.initialize("test", false).status, 401);
    }
    assert_eq!(backend.started(), 0);
    assert_eq!(ann.at("/mcp/unknown").status(), 404);
    assert_eq!(ann.with("authorization", &format!("bearer {}", team::token("ann"))).status(), 200);
}

#[test]
fn with_no_credentials_it_starts_and_says_how_to_make_a_token_that_then_works() {
    let home = Home::new();
    let list = |served: &Served, token: &str| {
        Client::new(&served.url, token).at("/mcp/desk").request("tools/list", json!({}))
    };
    let served = Served::start(&mut team::command(&home, DESK));
    served.logged("mcp-guardrails-kit token NAME");
    let refusal = list(&served, "anything");
    assert_eq!(refusal.status, 401);
    assert!(refusal.text().contains("mcp-guardrails-kit token NAME"));

    let made = home.run(&["token", "build.bot@example.com"]);
    let [lines, said] = [made.stdout, made.stderr].map(|text| String::from_utf8(text).unwrap());
    let token = said.lines().last().unwrap();
    assert!(!lines.contains(token));
    let again = home.run(&["token", "build.bot@example.com"]);
    let [more, said] = [again.stdout, again.stderr].map(|text| String::from_utf8(text).unwrap());
    assert_ne!(lines, more);
    let served = Served::start(&mut team::command(&home, &format!("{DESK}{lines}{more}")));
    for token in [token, said.lines().last().unwrap()] {
        assert_eq!(list(&served, token).message()["result"]["tools"].as_array().unwrap().len(), 5);
    }
}

#[test]
fn an_agent_can_be_limited_to_some_servers() {
    let limited = team::credentials("agents", "cy") + "servers = ['desk']\n";
    let team = Team::start(&format!("{DESK}{limited}"));
    let cy = team.served.client("cy");
    assert_eq!(cy.status(), 403);
    assert_eq!(cy.at("/mcp/desk").request("tools/list", json!({})).status, 200);
}

#[test]
fn no_auth_is_for_loopback_only() {
    let home = Home::new();
    team::command(&home, DESK);
    // The policy is missing, so that nothing listens there even if the check is gone.
    let open = ["serve", "--policy", "missing.toml", "--no-auth", "--listen", "0.0.0.0:0"];
    assert!(String::from_utf8_lossy(&home.run(&open).stderr).contains("loopback only"));
    let proxied = format!("serve.public_url = 'https://mcp.example.com'\n{DESK}");
    let output = team::command(&home, &proxied).arg("--no-auth").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("loopback only"));
}

#[test]
fn no_auth_opens_the_servers_and_not_the_console() {
    let Team { served, backend, .. } =
        &Team::start_with(NO_WAIT, |serve| _ = serve.arg("--no-auth"));
    let anyone = served.client("ann").without("authorization");
    assert_eq!(anyone.status(), 200);
    assert_eq!(anyone.with("host", "rebound.example.com").status(), 403);
    assert!(anyone.refuses("write", json!({"n": 1})).contains("pending"));

    let pat = served.approver("pat").unwrap();
    let form = pat.form();
    let stranger = pat.0.without("cookie");
    assert_eq!(stranger.send("GET", "").status, 401);
    assert_eq!(stranger.send("POST", form.clone()).status, 401);
    // Nor can the agent have a tool come back as a host that answers its own forms.
    let own = json!({"url": format!("{}/mcp/mail", served.url)});
    assert!(anyone.refuses("read", own).contains("gateway"));
    assert!(anyone.refuses("write", json!({"n": 1})).contains("pending"));
    assert_eq!(backend.runs(&json!({"n": 1})), 0);

    assert!(pat.submit(&form));
    anyone.runs("write", json!({"n": 1}));
}

#[test]
fn an_approver_answers_in_the_console_where_an_agents_token_is_no_use() {
    let Team { served, backend, home } = &Team::start("");
    assert!(served.approver("ann").is_none());
    let ann = served.client("ann");
    assert_eq!(ann.at("/guardrails-console/approvals").send("GET", "").status, 401);

    let waiting = std::thread::spawn(move || ann.runs("write", json!({"say": "written"})));
    let pat = served.approver("pat").unwrap();
    let form = pat.form();
    assert!(backend.received("tools/call").is_empty());
    assert!(pat.submit(&form));
    assert_eq!(waiting.join().unwrap(), "written");
    let started = home.log().into_iter().find(|event| event["decision"] == "started").unwrap();
    assert_eq!((&started["agent"], &started["approver"]), (&json!("ann"), &json!("pat")));
}

#[test]
fn host_and_origin_must_be_the_gateways_or_in_the_policy() {
    let team = Team::start(
        "[serve]\npublic_url = 'https://mcp.example.com'\nallowed_hosts = ['Gateway.Internal']
        allowed_origins = ['https://app.example.com']\n",
    );
    let (ann, own) = (team.served.client("ann"), team.served.url.as_str());
    for (header, value, status) in [
        ("host", "localhost:1", 200),
        ("host", "[::1]", 200),
        ("host", "MCP.example.com", 200),
        ("host", "gateway.internal:8080", 200),
        ("host", "mcp.example.com.example.net", 403),
        ("host", "localhost.example.net", 403),
        ("host", "example.net@localhost", 403),
        ("host", "192.0.2.1", 403),
        ("origin", own, 200),
        ("origin", "https://mcp.example.com", 200),
        ("origin", "https://app.example.com", 200),
        ("origin", "http://app.example.com", 403),
        ("origin", "https://app.example.com:444", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(ann.with(header, value).status(), status, "{header}: {value}");
    }

    let page = ann.with("origin", "https://app.example.com");
    let preflight =
        page.without("authorization").with("access-control-request-headers", "mcp-name");
    let allowed = preflight.send("OPTIONS", "");
    assert_eq!(allowed.header("access-control-allow-origin"), "https://app.example.com");
    assert_eq!(allowed.header("access-control-allow-headers"), "mcp-name");
    assert_eq!(preflight.with("origin", "https://example.net").send("OPTIONS", "").status, 403);
    assert!(
        page.initialize("test", false).header("access-control-expose-headers").contains("session")
    );
    assert_eq!(page.at("/guardrails-console/approvals").send("GET", "").status, 403);
    let proxied = ann.with("host", "mcp.example.com").at("/guardrails-console/approvals");
    assert_eq!(proxied.send("GET", "").status, 401);
}

#[test]
fn a_fault_in_the_policy_stops_it_with_the_cause() {
    let home = Home::new();
    let ann = team::credentials("agents", "ann");
    let jwt = "[jwt]\nissuer = 'i'\naudience = 'a'\n";
    let nothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    for (policy, cause) in [
        (String::new(), "names no server"),
        ("[servers.a]".into(), "[servers.a]: give exactly one of"),
        ("[servers.a]\ndesk = true\ncommand = ['x']".into(), "give exactly one of"),
        ("[servers.a]\ncommand = []".into(), "`command` is empty"),
        ("[servers.'a/b']\ndesk = true".into(), "cannot be a name"),
        (
            "[servers.a]\ncommand = ['x']\nenv.K = '${UNSET}'".into(),
            "env.K: the environment variable UNSET",
        ),
        ("[servers.a]\ncommand = ['x']\nenv.K = '${'".into(), "not followed by a variable's name"),
        ("[servers.a]\ncommand = ['x']\nheaders.K = 'v'".into(), "`headers` is for"),
        (format!("{DESK}tickets = 'missing.jsonl'"), "cannot read the ticket file"),
        (format!("database_url = '${{UNSET}}'\n{DESK}"), "database_url: the environment variable"),
        (format!("limits.sessions = 0\n{DESK}"), "team.toml:1:"),
        (format!("serve.public_url = 'https://example.com/mcp'\n{DESK}"), "with no path"),
        (format!("serve.allowed_hosts = ['example.com:80']\n{DESK}"), "is not a host"),
        (format!("{DESK}[agents.a]\ntoken_sha256 = ['grk_secret']"), "64 hex digits"),
        (format!("{DESK}[agents.a]\ntoken_sha256 = 'grk_secret'"), "token_sha256 = [\"DIGEST\"]"),
        (format!("{DESK}[agents.a]\ntoken_sha256 = ['{nothing}']"), "an empty token"),
        (format!("{DESK}[[agents.a.credentials]]\nsha256 = 'grk_secret'"), "64 hex digits"),
        (format!("{DESK}[[agents.a.credentials]]\nservers = []"), "a heading [agents.NAME]"),
        (format!("{DESK}[agents.a]\ntoken = 'grk_secret'"), "did you mean `token_sha256`"),
        (format!("{DESK}{}", ann.replace(".ann", ".'jwt:ann'")), "cannot be a name"),
        (format!("{DESK}{ann}{}", ann.replace("agents", "approvers")), "have the same token"),
        (format!("{DESK}{ann}servers = ['dusk']"), "no such server"),
        (format!("{DESK}{jwt}jwks_url = 'http://id.example.com/keys'"), "must be an https:// URL"),
        (format!("{DESK}{jwt}jwks_url = 'http://127.0.0.1:1'\nalgorithms = ['HS256']"), "RS256"),
    ] {
        let output = team::command(&home, &policy).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{policy}");
        assert!(said.contains(cause) && !said.contains("grk_secret"), "{policy}\n{said}");
    }
}
