//! The ports that consoles listen on, so that every gateway can refuse calls that name one.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{DAY, Ledger, Record};
use crate::store::Result;

#[derive(Serialize, Deserialize)]
struct Console {
    since: jiff::Timestamp,
}

impl Record for Console {
    const KIND: &'static str = "console";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(DAY)
    }
}

impl Ledger {
    /// Notes, for a day, that a console listens on this loopback port.
    pub async fn open_console(&self, port: u16) -> Result<()> {
        self.update(&port.to_string(), |_| Console { since: jiff::Timestamp::now() })
            .await
            .map(drop)
    }

    /// Notes that the console on this port has stopped.
    pub async fn close_console(&self, port: u16) -> Result<()> {
        self.take(&port.to_string(), |_: &Console| true).await.map(drop)
    }

    pub(crate) async fn is_console(&self, port: u16) -> Result<bool> {
        Ok(self.get::<Console>(&port.to_string()).await?.is_some())
    }
}
