//! A line of the audit trail, which says what was decided and holds no result text.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::ledger::Provenance;
use crate::query::searchable;
use crate::visible::plain_name;
use crate::{Categories, Verdict};

/// One line of the trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When.
    pub at: Timestamp,
    /// Whose call or read it was. Empty for what concerns every agent.
    pub agent: String,
    /// The server's name, if it concerns one.
    pub server: String,
    /// The tool, or the method of another kind of message.
    pub tool: String,
    /// What happened.
    pub decision: Decision,
    /// Why.
    pub reason: String,
    /// Who decided, if a person did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,
    /// The scanner's verdict on the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// The scanner's categories.
    #[serde(default, skip_serializing_if = "no_categories")]
    pub categories: Categories,
    /// Microseconds from the call's arrival to this event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_us: Option<u64>,
    /// Shared by the events of one call that needed approval or had side effects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// What the request named, such as a file, a link or a recipient.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<NamedTarget>,
    /// The arguments of a call that was sensitive, asked or refused, with credentials masked and
    /// long texts cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
}

/// One of a request's targets, with credentials masked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedTarget {
    /// The argument that gives it.
    pub argument: String,
    /// Its start.
    pub value: String,
    /// The result in which the agent first met it, if the call had effects or asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Provenance>,
}

fn no_categories(categories: &Categories) -> bool {
    categories.is_empty()
}

impl Event {
    /// An event that happens now.
    pub fn new(agent: &str, server: &str, tool: &str, decision: Decision, reason: &str) -> Self {
        Self {
            at: Timestamp::now(),
            agent: agent.into(),
            server: server.into(),
            tool: plain_name(tool),
            decision,
            reason: reason.into(),
            approver: None,
            verdict: None,
            categories: Categories::default(),
            duration_us: None,
            call: None,
            targets: Vec::new(),
            arguments: None,
        }
    }

    pub(crate) fn by(self, approver: &str) -> Self {
        Self { approver: Some(approver.into()), ..self }
    }

    /// What a search by target looks in: each value in small letters, on a line of its own.
    pub fn searched_text(&self) -> String {
        self.targets.iter().map(|target| searchable(&target.value) + "\n").collect()
    }

    /// Whether nothing was changed or approved. An agent can cause any number of such events, so
    /// they are pruned apart from the rest and never push out the record of a sensitive call.
    pub fn is_routine(&self) -> bool {
        self.call.is_none() && self.approver.is_none()
    }
}

/// What an [`Event`] records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// A call began to wait for a person.
    Asked,
    /// The host closed its form with no person's answer. The call still waits.
    Unanswered,
    /// A person approved it. It has not run until `Started` follows.
    Approved,
    /// A person denied it, or declined a tool's definition.
    Denied,
    /// The gate refused a call.
    Refused,
    /// A call with side effects is about to be sent. With nothing after it, its outcome is unknown.
    Started,
    /// A call returned.
    Ran,
    /// A call was permitted and no result came.
    Failed,
    /// Text other than a call's result was read.
    Screened,
    /// A tool's definition is new, changed or poisoned.
    Held,
    /// A person accepted a tool's definition.
    Accepted,
    /// A person released withheld text.
    Released,
    /// A person gave a grant that no question offered.
    Granted,
    /// A person revoked a grant or one of its targets, or undid a dismissal or a release.
    Revoked,
    /// A person dismissed passages, or resumed an agent's grants.
    Resumed,
    /// An observed agent's call would have asked, or its result would have been withheld. With an
    /// approver, that person began or ended the observation.
    Observed,
}

impl FromStr for Decision {
    type Err = serde::de::value::Error;

    /// In any letter case.
    fn from_str(word: &str) -> Result<Self, Self::Err> {
        Self::deserialize(word.to_lowercase().into_deserializer())
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
