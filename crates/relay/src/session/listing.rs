//! The list of tools that the gateway fetches for itself, to judge calls by.

use std::sync::Arc;
use std::time::Duration;

use guardrails_gate::{NoReply, Refusal, ToolList};

use super::Session;
use super::exchange::Exchange;
use crate::{ToHost, ToServer};

const FETCH_TIME: Duration = Duration::from_secs(30);

impl Session {
    /// Has the host list the tools again whenever a person has accepted some.
    pub(super) async fn announce_accepted_tools(self: Arc<Self>) {
        while self.server_gone.run_until_cancelled(self.gateway.tools_accepted()).await.is_some() {
            let listeners: Vec<_> = {
                let requests = self.requests();
                let legacy = requests.outbox(None, true).filter(|_| self.hello.get().is_some());
                let modern = requests.host_requests().filter(|request| request.follows_tools);
                let modern =
                    modern.map(|request| (request.outbox.clone(), Some(request.id.clone())));
                modern.chain(legacy.map(|outbox| (outbox, None))).collect()
            };
            for (outbox, subscription) in listeners {
                let _ = outbox.send(ToHost::tools_changed(subscription)).await;
            }
        }
    }
}

impl Exchange {
    /// Fetches every page of the tool list, unless `is_known` holds. If the server cannot list its
    /// tools they stay unknown, and calling one asks.
    pub async fn fetch_tools_unless(&self, is_known: impl Fn() -> bool) -> Result<(), NoReply> {
        if is_known() {
            return Ok(());
        }
        self.keep_server_turn(None);
        let _one_at_a_time = self.session.fetching_tools.lock().await;
        if is_known() {
            return Ok(());
        }
        let pinned = async {
            let list = tokio::time::timeout(FETCH_TIME, self.fetch_pages()).await;
            let list =
                list.map_err(|_| "the server's tool list could not be read: it took too long")??;
            self.session.gateway.pin(list).await.map_err(|error| Refusal::from(error).to_string())
        };
        let pinned: Result<(), String> = pinned.await;
        self.keep_server_turn(None);
        pinned.map_err(|why| NoReply::NotSent(why.trim_end_matches('.').into()))
    }

    async fn fetch_pages(&self) -> Result<ToolList, String> {
        let (mut list, mut cursor) = (ToolList::default(), None);
        loop {
            let request = |id| ToServer::list_tools(id, &self.request.params["_meta"], cursor);
            let page =
                self.send("tools/list", request, None).await.map_err(|it| it.why().to_owned())?;
            cursor = list.add(page).map_err(|error| error.to_string())?;
            if cursor.is_none() {
                return Ok(list);
            }
        }
    }
}
