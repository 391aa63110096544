//! Says in the log what was not relayed, without letting a server flood the log.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Mutex;

use crate::lock;

/// How many reports of one kind are written before they thin out.
const ALWAYS_WRITTEN: u64 = 8;

/// Logs that something was dropped. Each kind is counted apart, so that a flood of one cannot hide
/// another, and after the first few it is written only when its count has doubled.
///
/// `detail` must hold no free text of the server's, which could be a secret or a terminal's escape.
pub fn report(kind: &'static str, detail: impl Display) {
    static COUNTS: Mutex<BTreeMap<&str, u64>> = Mutex::new(BTreeMap::new());
    let count = *lock(&COUNTS).entry(kind).and_modify(|count| *count += 1).or_insert(1);
    if count <= ALWAYS_WRITTEN || count.is_power_of_two() {
        tracing::warn!(count, "dropped {kind}: {detail}");
    }
}

/// Logs a reply that nothing waits for.
pub fn reply(id: Option<u64>) {
    match id {
        Some(id) => report("a late or unasked reply", format_args!("request {id} is not open")),
        None => report("a reply that names no request", "its id is missing, null or no number"),
    }
}
