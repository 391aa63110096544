//! How `review` shows each kind of item.

use std::io::Write;

use anstream::stdout;
use anstyle::{AnsiColor, Style};
use guardrails_gate::ledger::{
    Approval, Field, FieldValue, Proposal, Suspicion, Upgrade, Withheld,
};
use guardrails_gate::{visible, visible_lines};

const HEADING: Style = Style::new().bold();
const OFFENDING: Style = AnsiColor::Red.on_default().bold();
const REMOVED: Style = AnsiColor::Red.on_default();
const ADDED: Style = AnsiColor::Green.on_default();

pub fn approval(approval: &Approval) -> anyhow::Result<()> {
    heading("A call is pending")?;
    write!(stdout(), "{}", approval.preamble())?;
    for Field { name, value } in approval.fields() {
        let name = visible(&name);
        match value {
            FieldValue::Line(line) => say(&format!("  {name}: {}", visible(&line)))?,
            FieldValue::Text(text) => {
                say(&format!("  {name}:")).and_then(|()| quote(&[(text, false)]))?
            }
            FieldValue::Change(diff) => say(&format!("  {name}:")).and_then(|()| change(&diff))?,
        }
    }
    approval.diff().map_or(Ok(()), |diff| say(&format!("\nChanges:\n{}", visible_lines(diff))))
}

fn change(diff: &str) -> anyhow::Result<()> {
    visible_lines(diff).lines().try_for_each(|line| {
        let style = match line.chars().next() {
            Some('-') => REMOVED,
            Some('+') => ADDED,
            _ => Style::new(),
        };
        say(&format!("| {style}{line}{style:#}"))
    })
}

/// What each of the `marked` texts says, if it is in disguise.
fn decoded<'a>(marked: impl IntoIterator<Item = &'a str>) -> anyhow::Result<()> {
    let mut decoded = marked.into_iter().filter_map(guardrails_scan::reveal);
    decoded.try_for_each(|text| say("Decoded:").and_then(|()| quote(&[(text, false)])))
}

pub fn upgrade(upgrade: &Upgrade) -> anyhow::Result<()> {
    let server = visible(&upgrade.server);
    heading(&match &upgrade.tools[..] {
        [(name, pin)] => format!("Tool {server}/{} is {}", visible(name), pin.state()),
        tools => format!("{} tools of {server} are new or changed", tools.len()),
    })?;
    say(&visible_lines(&upgrade.diff()))?;
    // After the diff, which can be longer than the screen.
    upgrade.marked().into_iter().try_for_each(|line| quote(&[(line, true)]))?;
    decoded(upgrade.marked())?;
    say(&match upgrade.poison() {
        Some((verdict, categories)) => format!("The scanner says {verdict} ({categories})."),
        None => upgrade.summary().join("\n"),
    })
}

pub fn withheld(withheld: &Withheld) -> anyhow::Result<()> {
    let Withheld { server, tool, categories, .. } = withheld;
    heading(&format!(
        "Text from {}/{} was withheld ({categories})",
        visible(server),
        visible(tool)
    ))?;
    let places = withheld.places();
    if !places.is_empty() {
        say(&format!("At {}:", places.join("; ")))?;
    }
    quote(&withheld.excerpt())?;
    decoded(withheld.marked())?;
    if !withheld.reference.is_empty() {
        say(&format!("Reference: {}", withheld.reference))?;
    }
    say(
        "Releasing lets this passage pass from this server, fenced, and ends the suspicion that it caused.",
    )
}

pub fn suspect(suspicion: &Suspicion) -> anyhow::Result<()> {
    heading(&format!("Agent {} is suspect, so its grants are paused", visible(&suspicion.agent)))?;
    suspicion.reads.iter().try_for_each(|read| say(&format!("- {}", read.with_subject())))?;
    for ((read, passage), number) in suspicion.passages().into_iter().zip(1..) {
        let (verdict, source, place) = (passage.verdict, &read.source, passage.place());
        say(&format!(
            "\nPassage {number}: {verdict} from {source}, at {place}. Do not act on it."
        ))?;
        quote(&passage.parts())?;
        decoded([passage.marked.as_str()])?;
    }
    suspicion.not_shown().map_or(Ok(()), |sentence| say(&sentence))
}

/// Shows a stranger's text, of which each part says whether it is marked.
pub fn quote(parts: &[(impl AsRef<str>, bool)]) -> anyhow::Result<()> {
    let parts = parts.iter().map(|(text, is_marked)| match is_marked {
        true => format!("{OFFENDING}>>>{}<<<{OFFENDING:#}", visible_lines(text.as_ref())),
        false => visible_lines(text.as_ref()).into_owned(),
    });
    // The bar keeps a stranger's lines from passing for ours.
    say(&format!("| {}", parts.collect::<String>().replace('\n', "\n| ")))
}

pub fn proposal(
    Proposal { agent, server, allowance, calls, evidence, .. }: &Proposal,
) -> anyhow::Result<()> {
    heading(&format!("Proposed for {}: {}: {allowance}", visible(agent), visible(server)))?;
    say(&format!("Calls that would have asked for it: {calls}."))?;
    evidence.iter().try_for_each(|line| say(&format!("- {}", visible(line))))
}

pub fn say(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(stdout(), "{text}")?)
}

pub fn heading(text: &str) -> anyhow::Result<()> {
    say(&format!("\n{HEADING}== {text}{HEADING:#}"))
}
