//! What one message costs, whatever its shape.

use serde_json::{Value, json};

use crate::common::{Home, Next, Wrapped, eventually, text_result, tool};
use crate::{MIB, Meter, metered_wrap, prose};

/// The most keys and values that a message may have.
const MAX_ITEMS: usize = 500_000;
/// What each of them may cost beyond its text.
const BYTES_PER_ITEM: usize = 450;
/// Values that are short as text and large once parsed, with the keys and values in each.
const SMALL_VALUES: [(&str, usize); 2] = [("[[[[0]]]]", 5), (r#"{"a":{"a":0}}"#, 5)];

/// An object that holds a list of `count` copies of `value`. The tests keep it as text, since it
/// would cost them as much to parse as it costs the gateway.
fn list_of(value: &str, count: usize) -> String {
    format!(r#"{{"a":[{}{value}]}}"#, format!("{value},").repeat(count - 1))
}

fn call_with(gateway: &mut Wrapped, arguments: &str) {
    let params = format!(r#"{{"name":"read","arguments":{arguments}}}"#);
    let call = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    gateway.host.send_line(call);
}

/// Makes a call, and has the server answer with `structured`. Returns the host's line.
fn result_with(gateway: &mut Wrapped, structured: &str) -> String {
    gateway.call("read", json!({}));
    let id = gateway.forwarded()["id"].take();
    let result = format!(r#"{{"content":[],"structuredContent":{structured}}}"#);
    gateway.server.send_line(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#));
    gateway.host.receive_line()
}

#[test]
fn a_message_of_too_many_values_is_refused_unparsed_in_either_direction() {
    let (home, many) = (Home::new(), list_of("[0]", 8_000_000));
    let (mut gateway, meter) = metered_wrap(&home, "notes", &[]);
    let limit = format!("limit of {MAX_ITEMS} keys and values");
    call_with(&mut gateway, &many);
    let refusal = gateway.answered();
    assert!(refusal["id"] == 1 && refusal["error"].to_string().contains(&limit), "{refusal}");
    assert!(result_with(&mut gateway, &many).contains(&limit));
    meter.assert_below(3 * many.len(), "refusing 32 MB each way");
    gateway.runs("read", json!({}), "The next call works.");
}

#[test]
fn each_value_below_that_limit_has_a_fixed_cost_in_either_direction() {
    for (value, items) in SMALL_VALUES {
        let (home, list) = (Home::new(), list_of(value, (MAX_ITEMS - 100) / items));
        let (mut gateway, meter) = metered_wrap(&home, "notes", &[]);
        assert!(result_with(&mut gateway, &list).len() > list.len());
        call_with(&mut gateway, &list);
        assert!(gateway.server.receive_line().contains(&list));
        meter.assert_below(MAX_ITEMS * BYTES_PER_ITEM, value);
    }
}

#[test]
fn text_takes_under_ten_times_its_size_in_either_direction() {
    // Punctuation inside a string is no key or value, so no limit refuses it.
    let texts = [
        ("prose", prose(2 * MIB)),
        ("JSON as text", list_of("[0]", MIB / 2)),
        ("line breaks", "a\n".repeat(MIB)),
        ("escapes", "%41&amp;\\u0041 ".repeat(MIB / 8)),
        ("links", "www.a ".repeat(MIB / 3)),
        ("base64", "VGhlIHBhcmNlbCBsZWZ0IG91ciBkZXBvdC4g".repeat(MIB / 18)),
    ];
    for (what, text) in texts {
        let home = Home::new();
        let (mut gateway, meter) = metered_wrap(&home, "notes", &[]);
        gateway.runs("read", json!({}), &text);
        gateway.runs("read", json!({"text": text}), "done");
        meter.assert_below(10 * json!(text).to_string().len(), what);
    }
}

#[test]
fn the_form_for_a_call_does_not_grow_with_its_depth() {
    let words = Value::from(vec!["parcel"; 55_000]);
    let deep = (0..120).fold(words, |inner, _| json!({"a": inner}));
    let (home, size) = (Home::new(), deep.to_string().len());
    let (mut gateway, meter) = metered_wrap(&home, "notes", &[]);
    let form = gateway.asks("write", deep);
    let question = form["params"]["message"].as_str().unwrap();
    assert_eq!(question.matches("parcel").count(), 55_000);
    assert!(question.len() < 2 * size, "the question has {} bytes", question.len());
    gateway.decide(&form, "approve");
    gateway.completes(text_result("done"));
    meter.assert_below(10 * size + 55_000 * BYTES_PER_ITEM, "a deep call");
}

#[test]
fn a_long_list_of_tools_is_fetched_twice_at_most() {
    const PAGES: usize = 40;
    let page = |request: &Value| {
        let number = request["params"]["cursor"].as_str().map_or(0, |it| it.parse().unwrap());
        let tools = (0..50).map(|n| tool(&format!("read_{number}_{n}"), json!({})));
        let mut page = json!({"tools": Vec::from_iter(tools)});
        if number + 1 < PAGES {
            page["nextCursor"] = (number + 1).to_string().into();
        }
        page
    };
    let home = Home::new();
    let mut gateway = home.wrap("notes", &[]).legacy(false);
    let (meter, mut fetched, mut params) = (Meter::on(&gateway.process), 0, json!({}));
    for _ in 0..PAGES {
        gateway.request("tools/list", params);
        let shown = loop {
            let next = eventually("a message", || {
                let request = gateway.server.try_receive().map(Next::Server);
                request.or_else(|| gateway.host.try_receive().map(Next::Host))
            });
            match next {
                Next::Server(request) => gateway.server.reply(&request, page(&request)),
                Next::Host(mut response) => break response["result"].take(),
            }
            fetched += 1;
        };
        assert_eq!(shown["tools"].as_array().unwrap().len(), 50);
        params = json!({"cursor": shown["nextCursor"]});
    }
    // Once for the host, and once for the gateway to pin the whole list.
    assert_eq!(fetched, 2 * PAGES);
    meter.assert_below(32 * MIB, "2,000 tools");
}
