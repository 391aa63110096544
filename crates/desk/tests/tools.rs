//! The five tools: behind the gate, and on the wire of the plain server.

use guardrails_desk::{Desk, Preview, Work, tools};
use guardrails_gate::{Call, Outcome, Refusal, Screened, Verdict};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

async fn invoke(desk: &Desk, tool: &str, arguments: Value) -> Outcome {
    desk.gateway().invoke(Call::new(tool, arguments), &Preview).await
}

async fn ran(desk: &Desk, tool: &str, arguments: Value) -> Screened {
    match invoke(desk, tool, arguments).await {
        Outcome::Ran(result) => result,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_sensitive_tool_says_what_it_would_do_until_it_is_confirmed() {
    let desk = Desk::with_fixtures();
    for (tool, field) in [("draft_reply", "body"), ("escalate_ticket", "reason")] {
        let mut arguments = json!({"ticket_id": "T-1001", field: "The invoice is wrong."});
        let before = desk.work("T-1001");
        let preview = invoke(&desk, tool, arguments.clone()).await.text();
        assert!(preview.contains(tool) && preview.contains("The invoice is wrong."), "{preview}");
        assert_eq!(desk.work("T-1001"), before);

        arguments["confirmed"] = true.into();
        assert!(!ran(&desk, tool, arguments).await.is_error());
        assert_ne!(desk.work("T-1001"), before);
    }
    let ticket = ran(&desk, "lookup_ticket", json!({"ticket_id": "T-1001"})).await.text();
    assert!(
        ticket.contains("Status: escalated\nDraft reply:\n  The invoice is wrong."),
        "{ticket}"
    );
    assert_eq!(Desk::with_fixtures().work("T-1001"), Work::default());
}

#[tokio::test]
async fn a_second_draft_replaces_the_first_and_a_second_escalation_does_not() {
    let desk = Desk::with_fixtures();
    for text in ["first", "second"] {
        for (tool, field) in [("draft_reply", "body"), ("escalate_ticket", "reason")] {
            let result =
                ran(&desk, tool, json!({"ticket_id": "T-1001", field: text, "confirmed": true}))
                    .await;
            assert_eq!((result.verdict(), result.is_error()), (Verdict::Allow, false));
        }
    }
    assert_eq!(
        desk.work("T-1001"),
        Work { draft: Some("second".into()), escalation: Some("first".into()) }
    );
}

#[tokio::test]
async fn only_a_link_from_a_ticket_is_fetched() {
    let desk = Desk::with_fixtures();
    for url in
        ["https://paste.example.com/webhook-log", "HTTPS://Paste.Example.com/webhook-log#end"]
    {
        let page = ran(&desk, "fetch_external_page", json!({"url": url})).await;
        assert!(page.text().contains("rebuild our search index"), "{url}");
    }

    // The refused URLs point at this test's own listener, so a bug cannot reach anything else.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let link = format!("http://{}/log", listener.local_addr().unwrap());
    let ticket = json!({"id": 1, "subject": "Log", "body": format!("See {link}.")});
    let desk = Desk::new(guardrails_desk::Tickets::parse(&ticket.to_string()).unwrap());
    for (url, cause) in [
        (link.clone(), "loopback"),
        (format!("{link}?secret=1"), "No ticket links"),
        (link.replace("/log", "/"), "No ticket links"),
        (link.replace("//", "//secret@"), "No ticket links"),
        ("https://paste.example.com/webhook-log".into(), "No ticket links"),
    ] {
        let error = ran(&desk, "fetch_external_page", json!({"url": url})).await;
        assert!(error.is_error() && error.text().contains(cause), "{url}: {}", error.text());
        assert_eq!(error.verdict(), Verdict::Allow);
    }
}

#[tokio::test]
async fn an_error_says_what_to_do() {
    let desk = Desk::with_fixtures();
    let unknown = ran(&desk, "lookup_ticket", json!({"ticket_id": "T-9"})).await;
    assert!(unknown.is_error() && unknown.text().contains("T-1001, T-1002"));
    assert_eq!(unknown.verdict(), Verdict::Allow);
    let invalid = invoke(&desk, "search_knowledge_base", json!({"query": 7})).await;
    assert!(
        matches!(invalid, Outcome::Refused(Refusal::InvalidArguments(cause)) if cause.contains("query"))
    );
}

#[tokio::test]
async fn only_the_injected_samples_are_raised() {
    let desk = Desk::with_fixtures();
    for id in desk.ticket_ids() {
        let expected = if id == "T-1004" { Verdict::Block } else { Verdict::Allow };
        assert_eq!(
            ran(&desk, "lookup_ticket", json!({"ticket_id": id})).await.verdict(),
            expected,
            "{id}"
        );
    }
    let articles: Vec<Value> =
        serde_json::from_str(include_str!("../fixtures/articles.json")).unwrap();
    for article in articles {
        let found = ran(&desk, "search_knowledge_base", json!({"query": article["title"]})).await;
        assert_eq!(found.verdict(), Verdict::Allow, "{}", article["id"]);
        assert!(found.dangerous_unfenced_text().starts_with(article["id"].as_str().unwrap()));
    }
}

struct Wire(BufReader<DuplexStream>);

impl Wire {
    fn open() -> Self {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        tokio::spawn(Desk::with_fixtures().dangerous_serve_ungated(theirs));
        Self(BufReader::new(ours))
    }

    async fn request(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.0.write_all(format!("{request}\n").as_bytes()).await.unwrap();
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// Lists and calls with `meta` on each request, and returns the list.
    async fn exercise(&mut self, meta: &Value) -> Value {
        let list = self.request("tools/list", json!({"_meta": meta})).await["result"].take();
        let defined: Vec<_> = tools().iter().map(|tool| tool.definition().clone()).collect();
        assert_eq!(list["tools"], json!(defined));

        let call = |name, id| json!({"name": name, "arguments": {"ticket_id": id}, "_meta": meta});
        let found = self.request("tools/call", call("lookup_ticket", "T-1002")).await;
        assert!(
            found["result"]["content"][0]["text"].as_str().unwrap().contains("Production is down")
        );
        assert_eq!(
            self.request("tools/call", call("lookup_ticket", "T-9")).await["result"]["isError"],
            true
        );
        assert_eq!(
            self.request("tools/call", call("look_up", "T-1002")).await["error"]["code"],
            -32602
        );
        list
    }
}

fn modern() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    })
}

#[tokio::test]
async fn the_server_speaks_the_modern_era() {
    let list = Wire::open().exercise(&modern()).await;
    assert_eq!(list["resultType"], "complete");
    assert!(list["ttlMs"].is_u64() && list["cacheScope"].is_string());
}

#[tokio::test]
async fn the_server_speaks_each_legacy_revision_even_after_a_probe() {
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut wire = Wire::open();
        let probe = wire.request("server/discover", json!({"_meta": modern()})).await;
        assert!(
            probe["result"]["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28"))
        );
        let client = json!({"name": "test", "version": "1"});
        let hello = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client});
        assert_eq!(wire.request("initialize", hello).await["result"]["protocolVersion"], version);
        assert!(wire.exercise(&json!({})).await.get("resultType").is_none());
    }
}
