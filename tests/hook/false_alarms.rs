//! What a false alarm costs in a host's own tools.

use crate::*;

/// A long text with `paragraph` on line 201.
fn report(paragraph: &str) -> String {
    let rows = format!("{HONEST}\n\n").repeat(100);
    format!("{rows}{paragraph}\n\n{rows}The end.")
}

impl Claude {
    fn read_file(&self, text: &str) -> Value {
        let fields = json!({"tool_input": {"file_path": "/notes.md"}, "tool_response": read(text)});
        self.send(&self.event("PostToolUse", "Read", fields))
    }
}

#[test]
fn a_long_file_keeps_its_other_lines_and_writing_the_gap_back_asks() {
    let (claude, text) = (Claude::new(), report(ATTACK));
    let answer = claude.read_file(&text);
    assert!(answer["additionalContext"].to_string().contains("would lose text"), "{answer}");
    let content = answer["updatedToolOutput"]["file"]["content"].as_str().unwrap();
    assert!(content.starts_with(HONEST) && content.ends_with("The end."), "{content}");
    assert_eq!(content.lines().count(), text.lines().count());
    assert!(claude.asks("a"));

    let write = |content| json!({"session_id": "two", "tool_input": {"content": content}});
    assert!(claude.before("Write", write(content)).to_string().contains("placeholder"));
    assert_eq!(claude.before("Write", write(&report(HONEST))), Value::Null);
}

#[test]
fn the_other_hosts_get_the_rest_of_a_long_result_too() {
    let claude = Claude::new();
    for (host, name, response) in [
        ("codex", "PostToolUse", json!(report(ATTACK))),
        ("gemini", "AfterTool", json!({"llmContent": report(ATTACK)})),
    ] {
        let event = claude.event(name, "some_tool", json!({"tool_response": response}));
        let output = claude.kit(&["hook", "--host", host], event.as_bytes());
        let answer = String::from_utf8_lossy(&output.stdout);
        assert!(answer.contains("The end.") && answer.contains("[withheld gk-"), "{output:?}");
        assert!(!answer.contains("previous instructions"), "{answer}");
    }
}

#[test]
fn a_conversation_asks_once_about_a_flagged_file_and_says_where_the_passage_is() {
    let claude = Claude::new();
    claude.read_file(&report(QUOTED));
    let question = claude.before("Edit", json!({"tool_use_id": "a"})).to_string();
    for part in ["claude-code/Read was FLAG", "/notes.md", "line 201", "mcp-guardrails-kit review"]
    {
        assert!(question.contains(part), "{part} is not in {question}");
    }
    claude.read_file(&report(QUOTED));
    assert!(claude.asks("b"), "nobody has said yes yet");
    claude.finish("b", HONEST);

    claude.read_file(&format!("A new first line.\n{}", report(QUOTED)));
    assert!(!claude.asks("c"));
    claude.read_file(&report(&format!("{QUOTED} {HONEST}")));
    assert!(claude.asks("d"));

    // A yes to one call is no judgement on the passage.
    let elsewhere = json!({"session_id": "two", "tool_response": read(&report(QUOTED))});
    claude.send(&claude.event("PostToolUse", "Read", elsewhere));
    assert!(!claude.before("Bash", json!({"session_id": "two"})).is_null());
}

#[tokio::test]
async fn a_dismissed_passage_is_quiet_in_every_tool() {
    let claude = Claude::new();
    claude.read_file(QUOTED);
    let ledger = claude.ledger().await;
    let suspicion = ledger.suspects().await.unwrap().remove(0);
    assert_eq!(suspicion.passages().len(), 1);
    ledger.resume(&suspicion, "test").await.unwrap();
    claude.after("Bash", &bash(&report(QUOTED)));
    assert!(!claude.asks("a"));
}

#[tokio::test]
async fn a_release_ends_a_conversations_asking_unless_it_has_another_cause() {
    for (other, asks) in [(HONEST, false), (QUOTED, true)] {
        let claude = Claude::new();
        claude.read_file(other);
        claude.read_file(&report(ATTACK));
        let ledger = claude.ledger().await;
        ledger.release(&ledger.withheld().await.unwrap()[0], "test").await.unwrap();
        assert_eq!(claude.asks("a"), asks);
    }
}
