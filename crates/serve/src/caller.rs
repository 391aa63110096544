//! The agent that sent a request, or why the request was not authenticated.

use std::collections::BTreeSet;

/// An authenticated agent.
pub struct Caller {
    pub agent: String,
    /// The servers that it may use, if not all.
    pub servers: Option<BTreeSet<String>>,
}

impl Caller {
    pub fn may_use(&self, server: &str) -> bool {
        self.servers.as_ref().is_none_or(|servers| servers.contains(server))
    }
}

/// Why a request has no [`Caller`]. None of these holds the caller's text.
#[derive(Debug)]
pub enum Denial {
    NoToken,
    BadToken(&'static str),
    LacksScope,
    /// The identity provider's keys have never been fetched.
    NoKeys,
}
