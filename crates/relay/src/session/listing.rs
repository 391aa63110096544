//! `tools/list`: the host's own, and the one that the gateway fetches to judge a call.

use std::collections::HashSet;
use std::time::Duration;

use guardrails_gate::{Listing, Refusal, Route};
use serde_json::{Map, Value, json};

use super::exchange::{Exchange, no_reply};
use crate::dropped;
use crate::message::{Reply, error};
use crate::protocol::{META_CAPABILITIES, META_CLIENT, META_VERSION, code};

const MAX_PAGES: usize = 1000;
/// After this many pages in a row without a new tool, a server is taken to have no more.
const MAX_PAGES_WITHOUT_NEWS: usize = 10;
const MAX_TOOLS: usize = 10_000;
const FETCH_TIME: Duration = Duration::from_secs(30);

impl Exchange {
    pub async fn list_tools(&self) -> Reply {
        let gateway = &self.session.gateway;
        let mut reply = self.forward(self.request.params.clone()).await.map_err(no_reply)?;
        let tools = reply.as_mut().map(take_tools).unwrap_or_default();
        check_count(&tools)?;
        let mut result = self.screen(Route::Aside, reply).await?;
        let is_first = self.request.params["cursor"].is_null();
        let is_whole = is_first && !result["nextCursor"].is_string();
        if !is_whole {
            // Pins are set on a whole list, and this host may never ask for the other pages.
            let knows_page = || {
                tools
                    .iter()
                    .all(|tool| tool["name"].as_str().is_none_or(|name| gateway.knows(name)))
            };
            self.fetch_tools_unless(knows_page).await?;
        }
        let listing = if is_whole { Listing::Whole } else { Listing::Page };
        result["tools"] = self.shown(tools, listing).await?.into();
        if let Some(scope) = result.get_mut("cacheScope") {
            // What is left of the list depends on this gateway's pins and policy.
            *scope = "private".into();
        }
        Ok(result)
    }

    /// Fetches every page of the tool list, unless `is_known` holds. If the server cannot list its
    /// tools they stay unknown, and calling one asks.
    pub async fn fetch_tools_unless(&self, is_known: impl Fn() -> bool) -> Result<(), Value> {
        if is_known() {
            return Ok(());
        }
        self.keep_server_turn(None);
        let _one_at_a_time = self.session.fetching_tools.lock().await;
        if is_known() {
            return Ok(());
        }
        let fetched = tokio::time::timeout(FETCH_TIME, self.fetch_pages()).await;
        let fetched = fetched.unwrap_or_else(|_| Err(failed("it took too long")));
        let listed = match fetched {
            Ok(Some(tools)) => self.shown(tools, Listing::Whole).await.map(drop),
            Ok(None) => Ok(()),
            Err(error) => Err(error),
        };
        self.keep_server_turn(None);
        listed
    }

    /// Has the gate pin `tools`, and returns those that the host may see.
    async fn shown(&self, tools: Vec<Value>, listing: Listing) -> Result<Vec<Value>, Value> {
        if tools.iter().any(|tool| !tool["name"].is_string()) {
            dropped::report("a tool from the server's list", "it has no name");
        }
        let shown = self.session.gateway.list(tools, listing).await.map_err(unrecorded)?;
        self.session.requests().marks.note(&shown);
        Ok(shown)
    }

    /// Some servers give a cursor on their last page too, such as an empty one. So the list also
    /// ends at a cursor that comes again, is refused, or leads to nothing new. That is safe, since
    /// a tool that is missed here has no pin, and calling it asks.
    async fn fetch_pages(&self) -> Result<Option<Vec<Value>>, Value> {
        // A modern request stands alone, so ours says about the client what the host's did.
        let hosts = &self.request.params["_meta"];
        let meta = [META_VERSION, META_CAPABILITIES, META_CLIENT].into_iter();
        let meta: Map<_, _> =
            meta.filter_map(|key| Some((key.into(), hosts.get(key)?.clone()))).collect();
        let mut params = if meta.is_empty() { json!({}) } else { json!({"_meta": meta}) };
        let (mut tools, mut names, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        let mut pages_without_news = 0;
        while cursors.len() < MAX_PAGES {
            let Ok(mut page) =
                self.send("tools/list", params.clone(), None).await.map_err(no_reply)?
            else {
                return Ok((!cursors.is_empty()).then_some(tools));
            };
            let (mut listed, known) = (take_tools(&mut page), names.len());
            names.extend(listed.iter().map(|tool| tool["name"].to_string()));
            pages_without_news = if names.len() > known { 0 } else { pages_without_news + 1 };
            tools.append(&mut listed);
            check_count(&tools)?;
            let next = page["nextCursor"].as_str();
            match next.filter(|_| pages_without_news < MAX_PAGES_WITHOUT_NEWS) {
                Some(cursor) if cursors.insert(cursor.to_owned()) => {
                    params["cursor"] = cursor.into()
                }
                _ => return Ok(Some(tools)),
            }
        }
        Err(failed(&format!("it has over {MAX_PAGES} pages")))
    }
}

fn take_tools(result: &mut Value) -> Vec<Value> {
    match result.get_mut("tools").map(Value::take) {
        Some(Value::Array(tools)) => tools,
        _ => Vec::new(),
    }
}

fn check_count(tools: &[Value]) -> Result<(), Value> {
    if tools.len() > MAX_TOOLS {
        return Err(failed(&format!("it has over {MAX_TOOLS} tools")));
    }
    Ok(())
}

fn failed(why: &str) -> Value {
    error(code::INTERNAL_ERROR, format!("the server's tool list could not be read: {why}"))
}

pub fn unrecorded(cause: guardrails_gate::store::StoreError) -> Value {
    error(code::INTERNAL_ERROR, Refusal::from(cause))
}
