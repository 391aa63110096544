//! A question as a host's form, and the host's answer.
//!
//! Hosts show little of a form. Claude Code shows three lines of a long message and 47 characters of
//! a choice. Codex lets a long message push the choices off the screen. VS Code renders Markdown.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Approval, Choice, Concern, Decision, HOST_FORM, Ledger, Standing};
use crate::guards::links;
use crate::store::Result;
use crate::targets::Allowed;
use crate::visible::{columns, first_columns, last_columns};
use crate::{Verdict, visible};

/// What Claude Code shows of a line on a terminal of 80 columns.
const LINE: usize = 74;
const LABEL: usize = 47;
/// How many lines every host shows.
const HEADLINES: usize = 3;
/// The answer that asks for the console.
const SHOW: &str = "show";
/// A host with nobody to ask declines within 50 ms. No person has read a form in ten times that.
const READING_TIME: Duration = Duration::from_millis(500);

/// What a host's form can offer.
#[derive(Clone, Copy, Debug, Default)]
pub struct FormRoom {
    /// How many lines the message may have, if they are limited.
    pub rows: Option<usize>,
    /// Whether a browser can be opened on the console, which shows the whole call.
    pub has_console: bool,
}

/// What came of a form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub enum FormAnswer {
    /// A decision, which is now recorded.
    Decided,
    /// The person wants to see the call in the console.
    Show,
    /// Nobody decided, and the call still waits.
    Unanswered,
}

impl Approval {
    /// The `message` and `requestedSchema` of an MCP form with room for the whole question.
    pub fn form(&self) -> Value {
        self.form_for(FormRoom::default())
    }

    /// The same, within `room`. The first three lines give the tool, its targets and any warning.
    ///
    /// The one field is required and has no default, because some hosts accept an empty form
    /// without asking anyone. It uses `enum`, which every revision with forms understands.
    pub fn form_for(&self, room: FormRoom) -> Value {
        let choices = self.choices.iter().map(|&choice| (choice.to_string(), self.label(choice)));
        let show =
            room.has_console.then(|| (SHOW.into(), "Show the whole call in my browser".into()));
        let (values, labels): (Vec<String>, Vec<String>) = choices.chain(show).unzip();
        let hint = match &self.offer {
            Some(offer) => format!("Allow: {}, for 30 days.", code(&offer.to_string())),
            None => "No grant is offered for this call.".into(),
        };
        let decision = json!({
            "type": "string",
            "title": "Decision",
            "description": hint,
            "enum": values,
            "enumNames": labels,
        });
        json!({
            "message": self.message(room.rows),
            "requestedSchema":
                {"type": "object", "properties": {"decision": decision}, "required": ["decision"]},
        })
    }

    fn message(&self, rows: Option<usize>) -> String {
        let mut lines = self.lines();
        let Some(rows) = rows else {
            lines.truncate(HEADLINES);
            // Only in a code block does Markdown leave the arguments as they are.
            let whole = self.question();
            let longest_run = whole.split(|c| c != '`').map(str::len).max().unwrap_or_default();
            let block = "`".repeat(longest_run.max(2) + 1);
            let (_heading, details) = whole.split_once('\n').unwrap_or_default();
            return format!(
                "{}\n\n{block}\n{}\n{block}",
                lines.join("\n"),
                details.trim_start_matches('\n')
            );
        };
        let arguments = self.arguments.lines().map(str::trim).filter(|line| line.len() > 2);
        // A target is already there, so the room goes to the content.
        let is_target = |line: &&str| {
            self.targets.iter().any(|it| line.starts_with(&format!("\"{}\": \"", it.argument)))
        };
        let content = arguments.filter(|line| !is_target(line));
        lines
            .extend(content.take(rows).map(|it| line("", it.trim_end_matches(','), first_columns)));
        lines.truncate(rows);
        lines.join("\n")
    }

    /// The question in short lines, the most important first.
    fn lines(&self) -> Vec<String> {
        let tool = last_columns(&quotable(&format!("{}/{}", self.server, self.tool)), LINE - 25);
        let mut targets = self.target_lines().into_iter();
        let heading = [format!("Guardrails Kit: allow `{tool}`?")].into_iter();
        heading.chain(targets.next()).chain(self.warnings()).chain(targets).collect()
    }

    /// As many targets as fit on one line, and then each of the others on its own.
    fn target_lines(&self) -> Vec<String> {
        let mut targets: Vec<_> = self.targets.iter().collect();
        let is_supplied = |value: &String| self.provenance.iter().any(|it| it.item == *value);
        targets.sort_by_key(|target| (&target.standing, !is_supplied(&target.value)));
        let within = |room: usize, at: usize| {
            let (name, value) = (quotable(&targets[at].argument), quotable(&targets[at].value));
            let name = first_columns(&name, 16);
            let value = target_within(&value, room - columns(&name) - 4);
            format!("`{name}: {value}`")
        };
        let more = |shown: usize| match targets.len() - shown {
            0 => String::new(),
            left => format!(" and {left} more"),
        };
        if targets.is_empty() {
            return Vec::new();
        }
        let (mut first, mut shown) = (format!("- {}", within(LINE - 2 - more(1).len(), 0)), 1);
        while shown < targets.len() {
            let longer = format!("{first}, {}", within(LINE, shown));
            if columns(&longer) + more(shown + 1).len() > LINE {
                break;
            }
            (first, shown) = (longer, shown + 1);
        }
        let others = (shown..targets.len()).map(|at| format!("- {}", within(LINE - 2, at)));
        [first + &more(shown)].into_iter().chain(others).collect()
    }

    /// Why this call deserves a closer look than its targets, the gravest first.
    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let reads = self.suspicion.iter().flat_map(|suspicion| &suspicion.reads);
        if let Some(read) = reads.max_by_key(|read| read.verdict) {
            let lead = match read.verdict {
                Verdict::Block => "WARNING: a likely injection was blocked in ",
                _ => "WARNING: the agent read suspicious text in ",
            };
            let place = if read.subject.is_empty() { &read.source } else { &read.subject };
            warnings.push(line(lead, place, last_columns));
            let tool = first_columns(read.source.rsplit('/').next().unwrap_or_default(), 20);
            let lead = match self.suspicion.as_ref().map_or(0, |it| it.passages().len()) {
                0 | 1 => format!("{} gave ", code(&tool)),
                all => format!("1 of {all}: {} gave ", code(&tool)),
            };
            warnings.extend(read.passages.first().map(|it| line(&lead, &it.marked, first_columns)));
        }
        let plain = |text: &str| first_columns(&format!("- {text}"), LINE);
        for concern in &self.concerns {
            warnings.extend(match concern {
                Concern::Credential => {
                    vec![plain("WARNING: the arguments seem to hold a credential.")]
                }
                Concern::MentionsGateway => {
                    vec![plain("WARNING: the text mentions the gateway's own files or console.")]
                }
                Concern::Unlisted | Concern::Rule => vec![plain(&concern.to_string())],
                Concern::Changed { summary, .. } => {
                    let details = summary.iter().map(|it| line("", it, first_columns));
                    [plain(&concern.to_string())].into_iter().chain(details).collect()
                }
                Concern::PausedGrant => vec![plain("A grant covers this, but is paused for that.")],
                Concern::Sensitive | Concern::Link { .. } | Concern::Suspect => continue,
            });
        }
        if let Some(Standing::AlwaysAsks(why)) = self.targets.first().map(|it| &it.standing) {
            warnings.push(plain(&format!("WARNING: {why}.")));
        }
        if let Some(first) = self.provenance.first() {
            let place = if first.subject.is_empty() { &first.source } else { &first.subject };
            warnings.push(line("A stranger may have written this, in ", place, last_columns));
        } else if self.concerns.iter().any(|it| matches!(it, Concern::Link { .. })) {
            warnings.push(plain("A link can carry data out, and no result had this one."));
        }
        warnings
    }

    /// What a choice does, short enough for any form.
    fn label(&self, choice: Choice) -> String {
        let Some(offer) = self.offer.as_ref().filter(|_| choice == Choice::Allow) else {
            return self.describe(choice);
        };
        let verb = if self.diff().is_some() { "Accept changes; allow" } else { "Allow" };
        let mut labels = vec![format!("{verb} {offer} (30 days)"), format!("{verb} {offer}")];
        if let [only] = &offer.targets[..] {
            let (lead, thing) = only.phrase();
            let is_place = matches!(only, Allowed::Folder(_) | Allowed::Origin(_));
            let free = if offer.has_content && !is_place { ", any text" } else { "" };
            labels.push(format!("{verb} {} {lead} {thing}{free}", visible(&offer.name)));
            labels.push(format!("{verb} this {lead} {thing}{free}"));
            if is_place {
                // The end of a path or a host says the most about it.
                let start = format!("{verb} this {lead} ");
                labels.push(format!("{start}{}", last_columns(&thing, LABEL - start.len())));
            }
        }
        let free = if offer.has_content { ", any text" } else { "" };
        let has_folder = offer.targets.iter().any(|it| matches!(it, Allowed::Folder(_)));
        let whole =
            format!("{verb} these {}{free}", if has_folder { "folders" } else { "targets" });
        labels.push(format!("{whole} (30 days)"));
        labels.into_iter().find(|label| columns(label) <= LABEL).unwrap_or(whole)
    }
}

/// One line of a list: our own `lead`, and as much of a stranger's `text` as fits.
fn line(lead: &str, text: &str, cut: fn(&str, usize) -> String) -> String {
    format!("- {lead}`{}`", cut(&quotable(text), LINE - columns(lead) - 4))
}

fn code(text: &str) -> String {
    format!("`{}`", quotable(text))
}

/// `text` as it can stand between backticks, which it then cannot end.
fn quotable(text: &str) -> String {
    visible(text).replace('`', "\\u{60}")
}

/// A link keeps the end of its host, which says whose it is. Anything else keeps both of its ends.
fn target_within(value: &str, room: usize) -> String {
    match links::origin(value) {
        _ if columns(value) <= room => value.into(),
        Some(origin) if columns(&origin) < room - 1 && value.starts_with(&origin) => {
            first_columns(value, room)
        }
        Some(origin) => last_columns(&format!("{origin}/…"), room),
        None => {
            let start = first_columns(value, room / 3);
            start.trim_end_matches('…').to_owned() + &last_columns(value, room - room / 3)
        }
    }
}

impl Choice {
    /// Reads a host's answer to [`Approval::form`]. Only an accepted, known value is a choice other
    /// than `Deny`; `cancel` is no answer at all.
    pub fn from_form(answer: &Value) -> Option<Self> {
        let decision = &answer["content"]["decision"];
        match answer["action"].as_str() {
            Some("cancel") => None,
            Some("accept") if decision.is_string() => {
                let choice = Self::deserialize(decision).ok();
                Some(choice.filter(|choice| *decision == choice.to_string()).unwrap_or(Self::Deny))
            }
            _ => Some(Self::Deny),
        }
    }
}

impl Ledger {
    /// Records the host's `answer` to a form that it had for `shown_for`.
    pub async fn answer_form(
        &self,
        asked: &Approval,
        answer: &Value,
        shown_for: Duration,
    ) -> Result<FormAnswer> {
        if answer["action"] == "accept" && answer["content"]["decision"] == SHOW {
            return Ok(FormAnswer::Show);
        }
        let why = match Choice::from_form(answer) {
            None => "the form was closed",
            Some(_) if answer["action"] == "decline" && shown_for < READING_TIME => {
                "the host declined by itself, too soon for a person"
            }
            Some(choice) => {
                return self.answer(asked, choice, HOST_FORM).await.map(|_| FormAnswer::Decided);
            }
        };
        self.record(asked.event(Decision::Unanswered, why), false).await?;
        Ok(FormAnswer::Unanswered)
    }
}
