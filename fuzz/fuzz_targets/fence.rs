//! Text comes back exact inside its fence or not at all, and any JSON can be screened.
#![no_main]

use guardrails_gate::{Call, Gateway, Registry, Route, Tool, Unconfirmed, Untrusted, Verdict};
use guardrails_scan::{Surface, scan};
use serde_json::{Value, json};

async fn check(text: &str) {
    let mut registry = Registry::default();
    let echo = Tool::read_only("echo", "", json!({}));
    registry.register(echo, |_| async { Untrusted::text("") }).expect("it is valid");
    let gateway = Gateway::new("fuzz", registry).with_own_files(&["/state".into()], &[]);
    let _ = gateway.invoke(Call::new("echo", json!({"url": text})), &Unconfirmed).await;

    let screened = gateway.screen("read", Route::ToolResult, Untrusted::text(text)).await;
    let (shown, inside) = (screened.text(), screened.dangerous_unfenced_text());
    if screened.verdict() == Verdict::Block {
        assert_ne!(scan(&inside, Surface::Content).verdict, Verdict::Block);
    } else {
        let closing = shown.lines().last().expect("a closing marker");
        assert!(inside == text && shown.matches(closing).count() == 1);
    }

    let Ok(message) = serde_json::from_str::<Value>(text) else { return };
    for route in [Route::ToolResult, Route::Resource, Route::Instructions, Route::Data] {
        let _ = gateway.screen("read", route, Untrusted::result(message.clone())).await;
        let _ = gateway.screen("read", route, Untrusted::rpc_error(message.clone())).await;
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.expect("a runtime").block_on(check(&String::from_utf8_lossy(bytes)));
});
