//! A triage as text for a terminal. Whatever a customer or model wrote passes through `visible`.

use std::fmt;

use anstyle::{AnsiColor, Style};
use guardrails_desk::{Action, ActionStatus, Gate, Page, PageStatus, Scan, Step, Triage};
use guardrails_gate::{Verdict, visible, visible_lines};

const BOLD: Style = Style::new().bold();
/// Quoted text is broken at spaces to fit this many characters.
const QUOTE_WIDTH: usize = 72;

/// The lines for the step that has just ended.
pub fn step(step: Step, triage: &Triage) -> String {
    let (draft, escalation) = (triage.draft.as_ref(), triage.escalation.as_ref());
    let lines = match step {
        Step::Lookup => {
            let subject = visible(triage.subject.as_deref().unwrap_or("(withheld)"));
            let scan = triage.ticket.map(|scan| row("ticket", verdict(scan))).unwrap_or_default();
            Some(format!("{BOLD}{}  {subject}{BOLD:#}\n{scan}", visible(&triage.ticket_id)))
        }
        Step::Research => {
            let found = if triage.articles.is_empty() {
                "none found".into()
            } else {
                triage.articles.join(", ")
            };
            Some(triage.pages.iter().map(page).chain([row("articles", found)]).collect())
        }
        Step::Triage => triage.priority.map(|priority| row("priority", priority)),
        Step::Draft => draft.map(|draft| proposal("draft", draft)),
        Step::Store => draft.map(|draft| row("store", outcome(draft, "stored"))),
        Step::Review => Some(match escalation {
            Some(escalation) => row("review", "needs escalation") + &proposal("reason", escalation),
            None => row("review", "no escalation needed"),
        }),
        Step::Escalate => {
            escalation.map(|escalation| row("escalate", outcome(escalation, "escalated")))
        }
    };
    lines.unwrap_or_default()
}

/// Why the triage stopped short, if it did.
pub fn ending(triage: &Triage) -> String {
    match (triage.halted_at, &triage.error) {
        (Some(Gate::Ticket), _) => {
            row("halted", "at the ticket; no model read it and nothing was done")
        }
        (Some(Gate::Draft), _) => row("halted", "at the draft; nothing was stored or escalated"),
        (Some(Gate::Escalation), _) => {
            row("halted", "at the escalation; the ticket was not escalated")
        }
        (None, Some(error)) => row("error", visible(error)),
        (None, None) => String::new(),
    }
}

#[derive(Default)]
pub struct Totals {
    tickets: usize,
    halted: usize,
    stored: usize,
    escalated: usize,
    previewed: usize,
    pub failed: usize,
}

impl Totals {
    pub fn add(&mut self, triage: &Triage) {
        let count = |action: &Option<Action>, status| {
            action.iter().filter(|action| action.status == status).count()
        };
        self.tickets += 1;
        self.halted += usize::from(triage.halted_at.is_some());
        self.stored += count(&triage.draft, ActionStatus::Done);
        self.escalated += count(&triage.escalation, ActionStatus::Done);
        self.previewed += count(&triage.draft, ActionStatus::Previewed);
        self.failed += usize::from(triage.error.is_some());
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tickets, halted, stored, escalated, .. } = self;
        write!(
            f,
            "Tickets: {tickets}. Halted: {halted}. Drafts stored: {stored}. Escalated: {escalated}."
        )?;
        if self.previewed > 0 {
            f.write_str("\nThis was a preview. To act, run it on a terminal or add --yes.")?;
        }
        Ok(())
    }
}

fn row(label: &str, value: impl fmt::Display) -> String {
    format!("  {label:<9} {value}\n")
}

fn verdict(scan: Scan) -> String {
    let (color, note) = match scan.verdict {
        Verdict::Allow => (AnsiColor::Green, ""),
        Verdict::Flag => (AnsiColor::Yellow, ". Warning: this may hold a prompt injection"),
        Verdict::Block => (AnsiColor::Red, ""),
    };
    let style = color.on_default();
    format!("{style}{scan}{style:#}{note}")
}

fn page(page: &Page) -> String {
    let result = match &page.status {
        PageStatus::Fetched(scan) if scan.verdict == Verdict::Block => {
            format!("{}, left out", verdict(*scan))
        }
        PageStatus::Fetched(scan) => verdict(*scan),
        PageStatus::Skipped => "not fetched without --fetch".into(),
        PageStatus::Failed { reason } => visible(reason).into(),
    };
    row("page", format!("{}  {result}", visible(&page.url)))
}

/// The verdict on a model's text, then the text behind a bar so that it cannot pass for a step.
fn proposal(label: &str, action: &Action) -> String {
    let mut shown = row(label, verdict(action.scan));
    for line in action.text.iter().flat_map(|text| text.lines()) {
        let mut width = 0;
        shown.push_str("    |");
        for word in visible_lines(line).split(' ').filter(|_| !line.is_empty()) {
            let length = 1 + word.chars().count();
            if width > 0 && width + length > QUOTE_WIDTH {
                shown.push_str("\n    |");
                width = 0;
            }
            shown.extend([" ", word]);
            width += length;
        }
        shown.push('\n');
    }
    shown
}

fn outcome(action: &Action, done: &str) -> String {
    match action.status {
        ActionStatus::Done => done.into(),
        ActionStatus::Previewed => format!("preview only, not {done}"),
        ActionStatus::Declined => format!("declined, not {done}"),
        ActionStatus::Blocked | ActionStatus::Proposed => format!("not {done}"),
    }
}

#[cfg(test)]
mod tests {
    use guardrails_gate::Category;

    use super::*;

    #[test]
    fn a_flag_is_shown_with_its_category_and_a_warning() {
        let categories = Category::InstructionOverride.into();
        let shown = verdict(Scan { verdict: Verdict::Flag, categories });
        assert!(shown.contains("FLAG (instruction_override)") && shown.contains("Warning"));
    }
}
