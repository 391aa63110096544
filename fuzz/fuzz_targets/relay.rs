//! A line that starts with `>` is the host's, and any other the server's. Whatever they say, the
//! relay writes only JSON, and forwards no call of a sensitive tool without an approving answer.
#![no_main]

use std::time::Duration;

use guardrails_gate::Gateway;
use guardrails_gate::policy::{ServerPolicy, Tier, ToolPolicy};
use guardrails_relay::{Asking, Upstream, stdio};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex, split};

const LIMIT: usize = 1024;

async fn converse(script: &[u8]) {
    let ((mut host, toward_host), (mut server, toward_server)) = (duplex(1 << 20), duplex(1 << 20));
    let write = ToolPolicy { tier: Some(Tier::Sensitive), ..ToolPolicy::default() };
    let policy =
        ServerPolicy { tools: [("write".into(), write)].into(), ..ServerPolicy::default() };
    let gateway = Gateway::in_front_of("fuzz", "", Upstream).with_policy(policy);
    let ((input, output), (from_server, to_server)) = (split(toward_host), split(toward_server));
    let relay = tokio::spawn(stdio::serve(
        (Box::new(input), Box::new(output)),
        (gateway, Asking::default()),
        stdio::connect(from_server, to_server, LIMIT),
        LIMIT,
        std::future::pending(),
    ));
    let mut may_approve = false;
    for line in script.split_inclusive(|&byte| byte == b'\n') {
        let side = if line[0] == b'>' { &mut host } else { &mut server };
        let answer: Value = serde_json::from_slice(&line[1..]).unwrap_or_default();
        let answer = answer.to_string();
        may_approve |= line[0] == b'>' && answer.contains("\"decision\":\"a");
        let _ = side.write_all(&line[1..]).await;
        // The clock is paused, so this only lets every task go as far as it can.
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let _ = (host.shutdown().await, server.shutdown().await);
    relay.await.expect("the relay ends");

    for (mut side, is_server) in [(host, false), (server, true)] {
        let mut written = String::new();
        side.read_to_string(&mut written).await.expect("UTF-8");
        for line in written.lines() {
            let message: Value = serde_json::from_str(line).expect("JSON");
            let is_write =
                message["method"] == "tools/call" && message["params"]["name"] == "write";
            assert!(!(is_server && is_write) || may_approve, "{line}");
        }
    }
}

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build();
    runtime.expect("a runtime").block_on(converse(script));
});
