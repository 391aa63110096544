//! A click lands on the origin of the page that the browser is on. The tests in `interop` do the same
//! with real browsers.

use super::*;

const SHOP: &str = "https://shop.example.com";

/// Makes a call while the browser is on `page`. Returns the form if it asks.
fn act(gateway: &mut Wrapped, page: &str, tool: &str, arguments: Value) -> Option<Value> {
    gateway.call(tool, arguments);
    settle(gateway, page)
}

fn settle(gateway: &mut Wrapped, page: &str) -> Option<Value> {
    loop {
        match gateway.next() {
            Next::Server(call) if call["params"]["name"] == "browser_tabs" => {
                let tabs = format!("### Result\n- 0: (current) [Shop]({page})");
                gateway.server.reply(&call, text_result(&tabs));
            }
            Next::Server(call) => gateway.server.reply(&call, text_result("done")),
            Next::Host(form) if form["method"] == "elicitation/create" => return Some(form),
            Next::Host(response) => {
                assert_eq!(unfenced(&text_of(&response["result"])), "done");
                return None;
            }
        }
    }
}

fn click() -> Value {
    json!({"element": "Buy", "target": "e1"})
}

fn granted_shop() -> (Home, Wrapped) {
    let home = Home::new();
    let mut gateway =
        home.wrap_launched("browser", &["npx", "@playwright/mcp@latest"]).legacy(true);
    let tools = ["navigate", "click", "type", "tabs", "evaluate"].map(|it| format!("browser_{it}"));
    gateway.tools = unannotated(&tools.each_ref().map(String::as_str));
    let sentence = allow(&mut gateway, "browser_navigate", json!({"url": format!("{SHOP}/")}));
    assert_eq!(sentence, format!("browsing on {SHOP}"));
    (home, gateway)
}

#[test]
fn a_click_asks_once_a_redirect_has_left_the_allowed_origin() {
    let (_home, mut gateway) = granted_shop();
    let cart = format!("{SHOP}/cart");
    assert_eq!(act(&mut gateway, &cart, "browser_click", click()), None);
    assert_eq!(
        act(&mut gateway, &cart, "browser_type", json!({"target": "e2", "text": "Ann"})),
        None
    );

    let form = act(&mut gateway, "https://example.net/", "browser_click", click()).unwrap();
    assert_eq!(offer(&form), Some("browsing on https://example.net"));
    for unknown in ["file:///etc/passwd", "about:blank", &format!("{cart})](https://example.net/")]
    {
        let form = act(&mut gateway, unknown, "browser_click", click()).unwrap();
        assert_eq!(choices(&form), json!(["deny", "approve"]), "{unknown}");
        gateway.decide(&form, "deny");
        gateway.refusal();
    }
}

#[test]
fn an_origin_covers_no_file_script_or_data_link() {
    let (_home, mut gateway) = granted_shop();
    gateway.runs("browser_navigate", json!({"url": format!("{SHOP}/orders?page=2")}), "page");
    for url in ["file:///etc/passwd", "javascript:alert(1)", "data:text/html,hello"] {
        gateway.asks("browser_navigate", json!({"url": url}));
    }
}

#[test]
fn an_approval_is_for_the_page_that_the_question_showed() {
    let (_home, mut gateway) = granted_shop();
    for (page_then, runs) in [("https://example.net/b", true), ("https://example.org/", false)] {
        let form = act(&mut gateway, "https://example.net/a", "browser_click", click()).unwrap();
        gateway.decide(&form, "approve");
        assert_eq!(settle(&mut gateway, page_then).is_none(), runs);
    }
}

#[test]
fn a_script_is_exact_and_tied_to_its_page() {
    let (_home, mut gateway) = granted_shop();
    let script = |code: &str| json!({"function": format!("() => {code}")});
    let form = act(&mut gateway, SHOP, "browser_evaluate", script("document.title")).unwrap();
    gateway.decide(&form, "allow");
    assert_eq!(settle(&mut gateway, SHOP), None);
    for (page, code, runs) in [
        (SHOP, "document.title", true),
        (SHOP, "document.cookie", false),
        ("https://example.net", "document.title", false),
    ] {
        assert_eq!(act(&mut gateway, page, "browser_evaluate", script(code)).is_none(), runs);
    }
}
