//! Questions to the audit trail, and its summed-up answers.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::Verdict;
use crate::event::{Decision, Event};

/// Selects events. An absent field matches all.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The first events after this sequence number, rather than the newest.
    pub after: Option<i64>,
    /// Only events before this sequence number.
    pub before: Option<i64>,
    /// Only events from this time on.
    pub since: Option<Timestamp>,
    /// Only events before this time.
    pub until: Option<Timestamp>,
    /// Only this agent's.
    pub agent: Option<String>,
    /// Only this server's.
    pub server: Option<String>,
    /// Only this tool's.
    pub tool: Option<String>,
    /// Only this decision.
    pub decision: Option<Decision>,
    /// Only this verdict.
    pub verdict: Option<Verdict>,
    /// Only events with a target that holds this text, in any letter case.
    pub target: Option<String>,
    /// Only the steps of these calls, unless there are none.
    pub calls: Vec<String>,
    /// At most this many.
    pub limit: Option<usize>,
}

impl Query {
    /// What [`target`](Self::target) looks for in an event's [text](Event::searched_text).
    pub fn sought_text(&self) -> Option<String> {
        self.target.as_deref().map(searchable)
    }

    /// Whether it selects `event`, wherever in the trail that stands.
    pub fn matches(&self, event: &Event) -> bool {
        let is =
            |wanted: &Option<String>, actual: &str| wanted.as_ref().is_none_or(|it| it == actual);
        self.since.is_none_or(|since| event.at >= since)
            && self.until.is_none_or(|until| event.at < until)
            && is(&self.agent, &event.agent)
            && is(&self.server, &event.server)
            && is(&self.tool, &event.tool)
            && self.decision.is_none_or(|decision| decision == event.decision)
            && self.verdict.is_none_or(|verdict| Some(verdict) == event.verdict)
            && self.sought_text().is_none_or(|text| event.searched_text().contains(&text))
            && (self.calls.is_empty()
                || event.call.as_ref().is_some_and(|it| self.calls.contains(it)))
    }
}

/// `text` in small letters on one line. A sigma's small form would depend on what follows it.
pub fn searchable(text: &str) -> String {
    text.to_lowercase().replace('ς', "σ").replace(char::is_control, " ")
}

/// Whose events, about what.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "each is as in an `Event`")]
pub struct Caller {
    pub agent: String,
    pub server: String,
    pub tool: String,
}

/// How many events of one kind one hour had. A kind may have several tallies, which add up.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each is as in an `Event`")]
pub struct Tally {
    /// When the hour began.
    pub hour: Timestamp,
    pub server: String,
    pub tool: String,
    pub decision: Decision,
    pub verdict: Option<Verdict>,
    pub count: u64,
}

/// Reads a moment as people write it: an age such as `30m` or `2d`, an RFC 3339 time, or a date and
/// perhaps a time in `zone`.
pub fn moment(text: &str, zone: &TimeZone) -> Result<Timestamp, &'static str> {
    let ago = |age: Span| {
        Ok(Timestamp::now().to_zoned_datetime(zone.clone()).checked_sub(age.abs())?.timestamp())
    };
    let local = |time: jiff::civil::DateTime| zone.to_timestamp(time);
    let parsed = text
        .parse()
        .or_else(|_| text.parse().and_then(ago))
        .or_else(|_| text.parse().and_then(local));
    parsed.map_err(|_: jiff::Error| "write an age such as 30m or 2d, or a date such as 2027-01-31")
}
