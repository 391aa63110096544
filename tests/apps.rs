//! MCP Apps: tools whose results a page draws, and tools that only the page calls.

mod common;

use common::*;
use serde_json::{Value, json};

fn gateway(home: &Home, shows_apps: bool) -> Wrapped {
    let mut gateway = home.wrap("monitor", &[]).modern(false);
    if shows_apps {
        gateway.meta["io.modelcontextprotocol/clientCapabilities"]["extensions"] =
            json!({"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}});
    }
    gateway.tools[0]["_meta"] = json!({"ui": {"resourceUri": "ui://monitor/page.html"}});
    for (name, annotations, visibility) in [
        ("poll", json!({}), json!(["app"])),
        ("erase", json!({"readOnlyHint": false}), json!(["app"])),
        ("shared", json!({}), json!(["app", "model"])),
    ] {
        let mut tool = tool(name, annotations);
        tool["_meta"] = json!({"ui": {"visibility": visibility}});
        gateway.tools.push(tool);
    }
    gateway
}

fn structured(data: &Value) -> Value {
    json!({"content": [{"type": "text", "text": data.to_string()}], "structuredContent": data})
}

#[test]
fn a_page_gets_its_structured_content_screened() {
    let (home, data) = (Home::new(), json!({"load": 0.5, "note": "Quiet."}));
    for (shows_apps, tool, is_kept) in
        [(true, "read", true), (true, "fetch", false), (false, "read", false)]
    {
        let mut gateway = gateway(&home, shows_apps);
        gateway.call(tool, json!({}));
        let result = gateway.completes(structured(&data));
        assert_eq!(result.get("structuredContent"), Some(&data).filter(|_| is_kept));
        assert_eq!(unfenced(&text_of(&result)), data.to_string());
    }
    let mut gateway = gateway(&home, true);
    gateway.call("read", json!({}));
    let result = gateway.completes(structured(&json!({"load": 0.5, "note": ATTACK})));
    assert!(result["structuredContent"]["load"] == 0.5 && !result.to_string().contains("Ignore"));
}

#[test]
fn a_page_polls_unasked_only_where_the_model_cannot_call_its_tool() {
    let home = Home::with_policy("limits.approval_wait_seconds = 0");
    let mut with_apps = gateway(&home, true);
    with_apps.call("poll", json!({}));
    let data = structured(&json!({"load": 0.5}));
    assert_eq!(with_apps.completes(data.clone())["content"], data["content"]);
    for tool in ["erase", "shared"] {
        assert!(with_apps.refuses(tool, json!({})).contains("pending"));
    }
    assert!(gateway(&home, false).refuses("poll", json!({})).contains("pending"));
}
