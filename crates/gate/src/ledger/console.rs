//! What consoles share: the ports that they listen on, who is watching, and approvers' sign-ins.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{DAY, Ledger, Record};
use crate::store::Result;

#[derive(Serialize, Deserialize)]
struct Console {
    since: Timestamp,
}

impl Record for Console {
    const KIND: &'static str = "console";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(DAY)
    }
}

/// Says that a console's page is on screen. Any of a person's consoles shows the approvals of all
/// of their gateways, so none needs to open another tab.
#[derive(Serialize, Deserialize)]
struct Watcher {
    at: Timestamp,
}

impl Record for Watcher {
    const KIND: &'static str = "console_watcher";
    const PERMITS: bool = true;

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(SignedDuration::from_secs(7))
    }
}

#[derive(Serialize, Deserialize)]
struct SignIn {
    sealed_token: Vec<u8>,
}

impl Record for SignIn {
    const KIND: &'static str = "console_session";
    const PERMITS: bool = true;

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(SignedDuration::from_hours(12))
    }
}

impl Ledger {
    /// Notes, for a day, that a console listens on this loopback port. Every gateway then refuses
    /// calls that name it.
    pub async fn open_console(&self, port: u16) -> Result<()> {
        self.update(&port.to_string(), |_| Console { since: Timestamp::now() }).await.map(drop)
    }

    /// Notes that the console on this port has stopped.
    pub async fn close_console(&self, port: u16) -> Result<()> {
        self.take(&port.to_string(), |_: &Console| true).await.map(drop)
    }

    pub(crate) async fn is_console(&self, port: u16) -> Result<bool> {
        Ok(self.get::<Console>(&port.to_string()).await?.is_some())
    }

    /// Notes, for a few seconds, that a console's page is on screen.
    pub async fn note_watched(&self) -> Result<()> {
        let at = Timestamp::now();
        // Pages ask more often than this is worth writing.
        let is_fresh =
            |old: &Watcher| at.duration_since(old.at).abs() < SignedDuration::from_secs(2);
        self.update("", |old| old.filter(is_fresh).unwrap_or(Watcher { at })).await.map(drop)
    }

    /// When a page was last on screen, if that was just now.
    pub async fn last_watched(&self) -> Result<Option<Timestamp>> {
        Ok(self.get::<Watcher>("").await?.map(|watcher| watcher.at))
    }

    /// Keeps an approver's sign-in for 12 hours. The console seals the token.
    pub async fn sign_in(&self, session: &str, sealed_token: &[u8]) -> Result<()> {
        self.update(session, |_| SignIn { sealed_token: sealed_token.into() }).await.map(drop)
    }

    /// The sealed token of a sign-in that still lasts.
    pub async fn signed_in(&self, session: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.get::<SignIn>(session).await?.map(|sign_in| sign_in.sealed_token))
    }

    /// Ends a sign-in.
    pub async fn sign_out(&self, session: &str) -> Result<()> {
        self.take(session, |_: &SignIn| true).await.map(drop)
    }
}
