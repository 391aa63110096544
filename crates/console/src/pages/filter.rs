//! Which part of the audit trail the timeline shows: its address, its query and its form.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;

use guardrails_gate::ledger::{self, Caller, Decision};
use guardrails_gate::{Verdict, visible};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use serde::Deserialize;

use super::notice::Notice;
use super::parts;

/// No target is recorded at greater length.
const MAX_SOUGHT: usize = 300;
const DECISIONS: [Decision; 16] = {
    use Decision::*;
    [
        Asked, Unanswered, Approved, Denied, Refused, Started, Ran, Failed, Screened, Held,
        Accepted, Released, Granted, Revoked, Resumed, Observed,
    ]
};

/// As a form or a link gives it. An empty field matches all.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub target: String,
    pub agent: String,
    pub server: String,
    pub tool: String,
    pub decision: String,
    pub verdict: String,
    pub since: String,
    pub until: String,
    /// The browser's time zone, in which a date is meant.
    pub zone: String,
    /// Only the first result that came at this time or after it.
    pub read: Option<Timestamp>,
    /// Only lines before the one with this number.
    pub before: Option<i64>,
}

impl Filter {
    pub fn query(&self) -> Result<ledger::Query, Notice> {
        fn parsed<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<Option<T>, Notice> {
            let wrong = |cause| Notice::bad_address(format!("{name} is wrong; {cause}"));
            (!text.is_empty()).then(|| text.parse().map_err(wrong)).transpose()
        }
        let zone = TimeZone::get(&self.zone).unwrap_or(TimeZone::UTC);
        let moment = |name, text: &str| {
            let wrong = |cause| Notice::bad_address(format!("{name} is wrong; {cause}"));
            (!text.trim().is_empty())
                .then(|| ledger::moment(text.trim(), &zone).map_err(wrong))
                .transpose()
        };
        Ok(ledger::Query {
            target: parsed(
                "the target",
                &self.target.trim().chars().take(MAX_SOUGHT).collect::<String>(),
            )?,
            agent: parsed("the agent", &self.agent)?,
            server: parsed("the server", &self.server)?,
            tool: parsed("the tool", &self.tool)?,
            decision: parsed("the decision", &self.decision)?,
            verdict: parsed("the verdict", &self.verdict)?,
            since: moment("the start", &self.since)?.or(self.read),
            until: moment("the end", &self.until)?,
            before: self.before,
            ..ledger::Query::default()
        })
    }

    /// The address of this filter's lines `before` a number, or of its newest.
    pub fn link(&self, before: Option<i64>) -> String {
        let Self { target, agent, server, tool, decision, verdict, since, until, zone, .. } = self;
        let read = self.read.map(|at| at.to_string()).unwrap_or_default();
        let before = before.map(|sequence| sequence.to_string()).unwrap_or_default();
        let pairs = [
            ("target", target),
            ("agent", agent),
            ("server", server),
            ("tool", tool),
            ("decision", decision),
            ("verdict", verdict),
            ("since", since),
            ("until", until),
            ("zone", zone),
            ("read", &read),
            ("before", &before),
        ];
        let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        format!(
            "timeline?{}",
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
        )
    }

    /// The line of `agent`'s read from `source`, a server and its tool, whose result came `at` that time.
    pub fn link_to_read(agent: &str, source: &str, at: Timestamp) -> String {
        let tool = source.split_once('/').map_or("", |(_, tool)| tool).into();
        Self { agent: agent.into(), tool, read: Some(at), ..Self::default() }.link(None)
    }

    pub fn link_to_reads_before(agent: &str, at: Timestamp) -> String {
        Self { agent: agent.into(), until: at.to_string(), ..Self::default() }.link(None)
    }

    pub fn is_empty(&self) -> bool {
        Self { zone: String::new(), ..self.clone() }.link(self.before) == Self::default().link(None)
    }

    pub fn form(&self, callers: &[Caller]) -> Markup {
        let names = |of: fn(&Caller) -> &String| callers.iter().map(of).cloned().collect();
        let words =
            |all: &[&dyn Display]| all.iter().map(|it| it.to_string().to_lowercase()).collect();
        let decisions = words(&DECISIONS.each_ref().map(|it| it as _));
        let verdicts = words(&[&Verdict::Allow, &Verdict::Flag, &Verdict::Block]);
        let time = |label: &str, name: &str, value: &str| {
            html! { label { (label) input name=(name) value=(value) placeholder="2h, or a date"; } }
        };
        html! {
            form #filter method="get" action="timeline" role="search" {
                label.sought {
                    "Target"
                    input type="search" name="target" value=(self.target) placeholder="Part of a path, link or address";
                }
                (select("Agent", &self.agent, names(|it| &it.agent)))
                (select("Server", &self.server, names(|it| &it.server)))
                (select("Tool", &self.tool, names(|it| &it.tool)))
                (select("Decision", &self.decision.to_lowercase(), decisions))
                (select("Verdict", &self.verdict.to_lowercase(), verdicts))
                (time("Since", "since", &self.since))
                (time("Until", "until", &self.until))
                (parts::hidden("zone", &self.zone))
                div.buttons { button.primary { "Filter" } @if !self.is_empty() { a href="timeline" { "Clear" } } }
            }
        }
    }
}

fn select(label: &str, chosen: &str, mut values: BTreeSet<String>) -> Markup {
    let name = label.to_lowercase();
    values.insert(chosen.into());
    html! {
        label {
            (label)
            select id=(name) name=(name) data-live="append" {
                option value="" data-key="" { "All" }
                @for value in values.iter().filter(|it| !it.is_empty()) {
                    option value=(value) data-key=(value) selected[value == chosen] { (visible(value)) }
                }
            }
        }
    }
}
