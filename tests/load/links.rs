//! Messages with very many links, each of which is a record to write.

use serde_json::json;

use crate::common::{Home, text_result};
use crate::{metered_wrap, widest_grant};

/// The most links that a call may hold, and that become known from one result.
const MAX_LINKS: usize = 20_000;

fn link(n: usize) -> String {
    format!("http://a.example/{n:x}")
}

fn links(count: usize) -> String {
    (0..count).map(|n| link(n) + " ").collect()
}

#[test]
fn a_call_with_too_many_links_is_refused_and_costs_other_agents_nothing() {
    let home = Home::new();
    let (mut ann, meter) = metered_wrap(&home, "notes", &["--agent", "ann"]);
    let (mut bob, _) = metered_wrap(&home, "mail", &["--agent", "bob"]);
    let (known, letter) = ("https://example.com/help", json!({"to": "pat@example.com"}));
    bob.runs("read", json!({}), known);
    let form = bob.asks("send", letter.clone());
    bob.decide(&form, widest_grant(&form));
    bob.completes(text_result("sent"));
    let mut bob_goes_on = || {
        bob.runs("send", letter.clone(), "sent");
        bob.runs("fetch", json!({"url": known}), "a page");
    };

    let flood: String = (0..1_500_000).map(|n| format!("www.{n:x}.example ")).collect();
    ann.call("read", json!({"text": flood}));
    bob_goes_on();
    assert!(ann.refusal().contains(&format!("over {MAX_LINKS} links")));
    meter.assert_below(10 * flood.len(), "1.5 million links");

    ann.call("read", json!({"text": links(MAX_LINKS)}));
    bob_goes_on();
    ann.completes(text_result("done"));
    bob_goes_on();
}

#[test]
fn only_the_first_links_of_a_result_become_known() {
    let (home, text) = (Home::new(), links(100_000));
    let (mut gateway, meter) = metered_wrap(&home, "notes", &[]);
    assert!(gateway.runs("read", json!({}), &text).contains(&text));
    for n in [0, MAX_LINKS / 2, MAX_LINKS - 1] {
        gateway.runs("fetch", json!({"url": link(n)}), "a page");
    }
    gateway.asks("fetch", json!({"url": link(MAX_LINKS)}));
    // Each link that becomes known is a record in memory until it is written.
    meter.assert_below(10 * text.len() + MAX_LINKS * 1000, "100,000 links");
}
