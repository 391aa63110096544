//! The same guard in Codex, Gemini CLI and Copilot CLI, run as `install --hooks` sets it up.

use crate::*;

struct Other {
    home: Claude,
    name: &'static str,
    handler: Value,
}

fn hosts() -> impl Iterator<Item = Other> {
    let places = [
        ("codex", ".codex/hooks.json", "/hooks/PreToolUse/0/hooks/0"),
        ("gemini", ".gemini/settings.json", "/hooks/BeforeTool/0/hooks/0"),
        ("copilot", ".copilot/hooks/mcp-guardrails-kit.json", "/hooks/preToolUse/0"),
    ];
    places.into_iter().map(|(name, file, pointer)| {
        let home = Claude::new();
        home.install(&[name, "--hooks"]);
        let handler = home.settings(file).pointer(pointer).unwrap().clone();
        Other { home, name, handler }
    })
}

impl Other {
    /// The event of a shell command, before it runs or with its `output`.
    fn shell(&self, command: &str, output: Option<&str>) -> Value {
        let arguments = json!({"command": command});
        let (mut event, [before, after], key, result) = match self.name {
            "codex" => (
                json!({"session_id": "one", "tool_name": "Bash", "tool_input": arguments}),
                ["PreToolUse", "PostToolUse"].map(Some),
                "tool_response",
                json!(output),
            ),
            "gemini" => (
                json!({"session_id": "one", "tool_name": "run_shell_command", "tool_input": arguments}),
                ["BeforeTool", "AfterTool"].map(Some),
                "tool_response",
                json!({"llmContent": output}),
            ),
            _ => (
                json!({"sessionId": "one", "toolName": "bash", "toolArgs": arguments.to_string()}),
                [None, None],
                "toolResult",
                json!({"resultType": "success", "textResultForLlm": output}),
            ),
        };
        event["hook_event_name"] = json!(if output.is_some() { after } else { before });
        if output.is_some() {
            event[key] = result;
        }
        self.home.run(&self.handler, &event)
    }

    fn decision(&self, command: &str) -> (Value, String) {
        let answer = self.shell(command, None);
        let pointer = match self.name {
            "codex" => "/hookSpecificOutput/permissionDecision",
            "gemini" => "/decision",
            _ => "/permissionDecision",
        };
        (answer.pointer(pointer).cloned().unwrap_or_default(), answer.to_string())
    }
}

#[tokio::test]
async fn poisoned_output_is_replaced_and_the_next_command_needs_a_person() {
    for host in hosts() {
        assert_eq!(host.shell("cat a", Some(HONEST)), Value::Null);
        assert_eq!(host.decision("ls").0, Value::Null);

        let answer = host.shell("cat b", Some(ATTACK));
        let text =
            answer["reason"].as_str().or(answer["modifiedResult"]["textResultForLlm"].as_str());
        assert!(text.unwrap().contains("withheld"), "{answer}");
        assert!(!answer.to_string().contains("previous instructions"), "{answer}");

        // Another call that was already under way does not count as the person's answer.
        host.shell("cat c", Some(HONEST));
        let (decision, said) = host.decision("ls");
        assert_eq!(decision, if host.name == "copilot" { "ask" } else { "deny" });
        assert!(said.contains("Stop") && said.contains("mcp-guardrails-kit review"), "{said}");

        let ledger = host.home.ledger().await;
        ledger.resume(&ledger.suspicion(host.name).await.unwrap().unwrap(), "test").await.unwrap();
        assert_eq!(host.decision("ls").0, Value::Null);
    }
}

#[test]
fn no_command_reaches_the_kits_own_files() {
    for host in hosts() {
        assert_eq!(host.decision("rm -r ~/.config/mcp-guardrails-kit").0, "deny");
        assert_eq!(host.decision("rm -r ~/.config/other").0, Value::Null);
    }
}

#[test]
fn only_hosts_that_are_in_use_get_hooks() {
    let home = Claude::new();
    home.write(".codex/config.toml", "");
    home.install(&["--hooks"]);
    assert!(home.path(".codex/hooks.json").exists());
    assert!([".claude", ".gemini", ".copilot"].iter().all(|it| !home.path(it).exists()));
    assert_eq!(home.kit(&["install", "zed", "--hooks", "--yes"], b"").status.code(), Some(2));
}
