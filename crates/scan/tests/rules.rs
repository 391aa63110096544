//! Runs the examples that stand beside each rule.

use guardrails_scan::{Surface, Verdict, scan};

#[test]
fn each_rule_catches_its_attacks_and_passes_their_look_alikes() {
    let mut wrong = Vec::new();
    let (mut category, mut least) = ("", Verdict::Allow);
    for line in include_str!("../rules/rules.txt").lines() {
        let Some((keyword, rest)) = line.trim().split_once(' ') else { continue };
        if keyword == "rule" {
            let header: Vec<&str> = rest.split(' ').collect();
            category = header[1];
            least = match header[2] {
                "block" => Verdict::Block,
                "flag" => Verdict::Flag,
                _ => Verdict::Allow,
            };
            continue;
        }
        let report = scan(&rest.replace("\\n", "\n"), Surface::Content);
        let is_right = match keyword {
            "attack" => {
                let is_named = report.categories.iter().any(|found| found.label() == category);
                report.verdict >= least && (is_named || least == Verdict::Allow)
            }
            "honest" => report.verdict == Verdict::Allow,
            _ => true,
        };
        if !is_right {
            wrong.push(format!("{} [{}] {line}", report.verdict, report.categories));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
