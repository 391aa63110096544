//! What a model is told when its call needs a person who is not there.

use guardrails_gate::ledger::Approval;
use guardrails_gate::targets::Allowed;

/// How such directions begin.
pub const STOP: &str = "Do not try another way, and do not run any command for this yourself. Stop, \
    and tell the user";

/// How a person can answer. In an unattended run, the model's last words are all that they will read.
pub fn to_review(approval: &Approval) -> String {
    let allow =
        allow_command(approval).map(|command| format!(", or `{command}` to allow such calls"));
    format!(
        "{STOP} to run, in a terminal, `mcp-guardrails-kit review` to answer{}.",
        allow.unwrap_or_default()
    )
}

/// The command that would let this call, and others like it, run unasked. It is only for folders and
/// origins. A recipient or another value may be a stranger's, so it is left to `review`, which shows
/// where it came from. So is whatever a shell could misread.
fn allow_command(approval: &Approval) -> Option<String> {
    let offer =
        approval.offer.as_ref().filter(|it| !it.targets.is_empty() && approval.diff().is_none())?;
    let mut words = vec![word(&approval.server)?, "--agent".into(), word(&approval.agent)?];
    // A family has no option of its own.
    if offer.name == approval.tool {
        words.extend(["--tool".into(), word(&approval.tool)?]);
    }
    for target in &offer.targets {
        let option = match target {
            Allowed::Folder(_) => "--under",
            Allowed::Origin(_) => "--origin",
            _ => return None,
        };
        words.extend([option.into(), word(&target.phrase().1)?]);
    }
    Some(format!("mcp-guardrails-kit allow {}", words.join(" ")))
}

/// `text` as one word of sh, PowerShell and cmd alike, if it is plain enough to be that.
fn word(text: &str) -> Option<String> {
    let is_plain =
        |c: char| c.is_alphanumeric() || "~/.:_- ".contains(c) || cfg!(windows) && c == '\\';
    let is_safe = text.chars().all(is_plain) && !text.starts_with('-') && !text.ends_with('\\');
    let needs_quotes = text.is_empty() || text.contains([' ', '\\']);
    is_safe.then(|| if needs_quotes { format!("\"{text}\"") } else { text.into() })
}
