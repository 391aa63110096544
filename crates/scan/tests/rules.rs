//! Runs the examples that stand beside each rule.

use guardrails_scan::training::model_inputs;
use guardrails_scan::{Surface, Verdict, scan};

/// Whether the rule with this `header` matches `text`, and has the effect that the header states.
fn catches(header: &[&str], text: &str) -> bool {
    let &[name, category, in_content, in_description] = header else { panic!("{header:?}") };
    let levels = [(Surface::Content, in_content), (Surface::ToolDescription, in_description)];
    levels.into_iter().all(|(surface, level)| {
        let report = scan(text, surface);
        let is_named = report.categories.iter().any(|found| found.label() == category);
        let has_effect = match level {
            "block" => is_named && report.verdict == Verdict::Block,
            "flag" => is_named,
            // A hint sets no verdict, but it names the attack if the model raises it.
            _ => is_named || report.verdict == Verdict::Allow,
        };
        has_effect && model_inputs(text, surface).iter().any(|input| input.rules.contains(&name))
    })
}

#[test]
fn each_rule_catches_its_attacks_and_passes_their_look_alikes() {
    let (mut header, mut wrong) = (Vec::new(), Vec::new());
    for line in include_str!("../rules/rules.txt").lines() {
        let Some((keyword, rest)) = line.trim().split_once(' ') else { continue };
        let text = rest.replace("\\n", "\n");
        match keyword {
            "rule" => header = rest.split(' ').collect(),
            "attack" if !catches(&header, &text) => wrong.push(line),
            "honest" if scan(&text, Surface::Content).verdict > Verdict::Allow => wrong.push(line),
            _ => {}
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
