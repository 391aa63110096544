//! The gate as an embedding program sees it.

use std::sync::{Arc, Mutex};

use guardrails_gate::ledger::Choice;
use guardrails_gate::{
    Call, Confirmed, Gateway, Outcome, Refusal, Registry, RegistryError, Tool, Unconfirmed,
    Untrusted,
};
use serde_json::{Value, json};

fn schema() -> Value {
    let size =
        json!({"type": "object", "properties": {"lines": {"type": "integer", "minimum": 1}}});
    json!({
        "properties": {"name": {"type": "string"}, "size": size},
        "required": ["name"],
        "additionalProperties": false,
    })
}

/// A gateway with `read` and `delete`, and the calls that really ran.
fn notes() -> (Gateway, Arc<Mutex<Vec<String>>>) {
    let ran = Arc::<Mutex<Vec<String>>>::default();
    let mut registry = Registry::default();
    for tool in [Tool::read_only("read", "", schema()), Tool::sensitive("delete", "", schema())] {
        let ran = ran.clone();
        let handler = move |permit: guardrails_gate::Permit| {
            ran.lock().unwrap().push(format!("{} {}", permit.tool(), permit.arguments()["name"]));
            async { Untrusted::text("done") }
        };
        registry.register(tool, handler).unwrap();
    }
    (Gateway::new("notes", registry), ran)
}

fn call(tool: &str, name: &str) -> Call {
    Call::new(tool, json!({"name": name}))
}

#[tokio::test]
async fn a_sensitive_tool_has_no_effect_until_confirmed() {
    let (gateway, ran) = notes();
    assert!(matches!(gateway.invoke(call("read", "a"), &Unconfirmed).await, Outcome::Ran(_)));
    assert!(matches!(
        gateway.invoke(call("delete", "a"), &Unconfirmed).await,
        Outcome::Pending { .. }
    ));
    assert_eq!(*ran.lock().unwrap(), [r#"read "a""#]);
    assert!(matches!(gateway.invoke(call("delete", "a"), &Confirmed).await, Outcome::Ran(_)));
    assert_eq!(*ran.lock().unwrap(), [r#"read "a""#, r#"delete "a""#]);
}

#[tokio::test]
async fn a_later_answer_covers_that_call_once() {
    let (gateway, ran) = notes();
    let Outcome::Pending { approval, .. } = gateway.invoke(call("delete", "a"), &Unconfirmed).await
    else {
        panic!("not pending");
    };
    assert!(gateway.ledger().answer(&approval, Choice::Approve, "me").await.unwrap());
    assert!(!gateway.ledger().answer(&approval, Choice::Deny, "late").await.unwrap());
    for name in ["b", "a", "a"] {
        let _ = gateway.invoke(call("delete", name), &Unconfirmed).await;
    }
    assert_eq!(*ran.lock().unwrap(), [r#"delete "a""#]);
    // The same call is pending again, and the old question cannot answer the new one.
    assert!(!gateway.ledger().answer(&approval, Choice::Approve, "me").await.unwrap());
}

#[tokio::test]
async fn a_grant_covers_the_same_targets_again() {
    let (gateway, ran) = notes();
    let Outcome::Pending { approval, .. } = gateway.invoke(call("delete", "a"), &Unconfirmed).await
    else {
        panic!("not pending");
    };
    assert_eq!(approval.describe(Choice::Allow), "Allow delete with name a (30 days)");
    assert!(gateway.ledger().answer(&approval, Choice::Allow, "me").await.unwrap());
    for name in ["a", "b", "a"] {
        let _ = gateway.invoke(call("delete", name), &Unconfirmed).await;
    }
    assert_eq!(*ran.lock().unwrap(), [r#"delete "a""#; 2]);
}

#[tokio::test]
async fn a_question_put_ahead_runs_nothing_and_leaves_its_answer_for_the_call() {
    let (gateway, ran) = notes();
    assert!(gateway.question(&call("read", "a")).await.is_none());
    let delete = call("delete", "a");
    let approval = gateway.question(&delete).await.unwrap();
    assert!(gateway.ledger().answer(&approval, Choice::Approve, "me").await.unwrap());
    assert!(gateway.question(&delete).await.is_none());
    assert!(ran.lock().unwrap().is_empty());
    assert!(matches!(gateway.invoke(delete, &Unconfirmed).await, Outcome::Ran(_)));
}

#[tokio::test]
async fn declining_a_call_ends_its_question_and_any_unused_yes() {
    let (gateway, ran) = notes();
    let delete = call("delete", "a");
    for earlier in [None, Some(Choice::Approve)] {
        let approval = gateway.question(&delete).await.unwrap();
        if let Some(choice) = earlier {
            assert!(gateway.ledger().answer(&approval, choice, "another").await.unwrap());
        }
        assert!(matches!(
            gateway.decline(&delete, "me").await,
            Outcome::Refused(Refusal::Declined)
        ));
        assert!(gateway.ledger().pending().await.unwrap().is_empty());
        let again = gateway.invoke(delete.clone(), &Unconfirmed).await;
        assert!(matches!(again, Outcome::Pending { .. }));
    }
    assert!(ran.lock().unwrap().is_empty());
}

#[tokio::test]
async fn bad_arguments_are_refused_by_field_without_their_values() {
    let (gateway, ran) = notes();
    for (arguments, field) in [
        (json!({}), "\"name\""),
        (json!({"name": ["stranger's text"]}), "`name`"),
        (json!({"name": "a", "size": {"lines": 0}}), "`size.lines`"),
        (json!({"name": "a", "colour": "stranger's text"}), "`colour`"),
        (json!("stranger's text"), "not an object"),
    ] {
        let text = gateway.invoke(Call::new("delete", arguments), &Confirmed).await.text();
        assert!(text.contains(field) && !text.contains("stranger"), "{text}");
    }
    assert!(ran.lock().unwrap().is_empty());
    let good = Call::new("delete", json!({"name": "a", "size": {"lines": 1}}));
    assert!(matches!(gateway.invoke(good, &Confirmed).await, Outcome::Ran(_)));
}

#[tokio::test]
async fn an_unknown_tool_is_refused_even_if_confirmed() {
    let outcome = notes().0.invoke(call("Delete", "a"), &Confirmed).await;
    assert!(matches!(outcome, Outcome::Refused(Refusal::UnknownTool)));
}

#[test]
fn a_repeated_name_or_a_bad_schema_cannot_be_registered() {
    let mut registry = Registry::default();
    let mut add = |name, schema| {
        registry.register(Tool::read_only(name, "", schema), |_| async { Untrusted::text("") })
    };
    assert!(add("a", schema()).is_ok());
    assert!(matches!(add("a", schema()), Err(RegistryError::Duplicate(_))));
    assert!(matches!(add("b", json!({"type": "text"})), Err(RegistryError::Schema { .. })));
}

#[tokio::test]
async fn waiting_approvals_are_bounded() {
    let (gateway, _) = notes();
    for n in 0..guardrails_gate::ledger::MAX_PENDING {
        let outcome = gateway.invoke(call("delete", &n.to_string()), &Unconfirmed).await;
        assert!(matches!(outcome, Outcome::Pending { .. }));
    }
    let outcome = gateway.invoke(call("delete", "more"), &Unconfirmed).await;
    assert!(matches!(outcome, Outcome::Refused(Refusal::TooManyPending(_))));
    assert!(matches!(gateway.invoke(call("read", "a"), &Unconfirmed).await, Outcome::Ran(_)));
}

#[tokio::test]
async fn only_a_call_that_ran_and_asked_for_input_has_a_next_round() {
    let mut registry = Registry::default();
    let asks = |_| async { Untrusted::result(json!({"resultType": "input_required"})) };
    registry.register(Tool::sensitive("delete", "", schema()), asks).unwrap();
    let gateway = Gateway::new("notes", registry);
    let handle = gateway.invoke(call("delete", "a"), &Confirmed).await.into_reply().unwrap();
    let handle = handle["requestState"].as_str().unwrap();
    for (name, runs) in [("b", false), ("a", true), ("a", false)] {
        let mut next = call("delete", name);
        gateway.resume(&mut next, handle).await.unwrap();
        assert_eq!(matches!(gateway.invoke(next, &Unconfirmed).await, Outcome::Ran(_)), runs);
    }
}
