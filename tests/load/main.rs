//! Large and numerous inputs cost memory in proportion to the job, and one agent's cost the others
//! nothing. What they cost in time is measured by `bench/speed`.
#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../team/mod.rs"]
mod team;

mod links;
mod messages;
mod serve;

use std::process::Child;

use common::{Home, Wrapped};
use serde_json::Value;

const MIB: usize = 1 << 20;
/// A gateway whose memory runs away then fails its test, and not the machine.
const CAP: u64 = 1 << 30;

/// Watches the memory of a gateway's process, which it holds under [`CAP`].
struct Meter {
    process: u32,
    at_start: usize,
}

impl Meter {
    fn on(gateway: &Child) -> Self {
        let process = gateway.id();
        rlimit::prlimit(process as i32, rlimit::Resource::DATA, Some((CAP, CAP)), None).unwrap();
        Self { process, at_start: peak_bytes(process) }
    }

    /// Asserts that the peak of its resident memory has risen by less than `bytes`.
    #[track_caller]
    fn assert_below(&self, bytes: usize, what: &str) {
        let growth = peak_bytes(self.process).saturating_sub(self.at_start);
        assert!(growth < bytes, "{what} took {} MiB, not under {}", growth / MIB, bytes / MIB);
    }
}

fn peak_bytes(process: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let (_, rest) = status.split_once("VmHWM:").expect("the gateway is running");
    rest.split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10
}

/// A `wrap` for a host with forms. It has made one call, so that its code is already in memory.
fn metered_wrap(home: &Home, name: &str, options: &[&str]) -> (Wrapped, Meter) {
    let mut gateway = home.wrap(name, options).legacy(true);
    gateway.runs("read", serde_json::json!({}), "ready");
    let meter = Meter::on(&gateway.process);
    (gateway, meter)
}

/// About `bytes` of harmless text.
fn prose(bytes: usize) -> String {
    let sentence = "The parcel left our depot on Monday, and should arrive soon. ";
    sentence.repeat(bytes / sentence.len())
}

/// The last of a form's choices that allows more calls like this one.
fn widest_grant(form: &Value) -> &str {
    let choices = form["params"]["requestedSchema"]["properties"]["decision"]["enum"].as_array();
    let mut choices = choices.unwrap().iter().filter_map(Value::as_str);
    choices.rfind(|choice| choice.starts_with("allow")).expect("a grant is offered")
}
