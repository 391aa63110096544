//! A server's list of tools, which may come in pages, and what a host is shown of it.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use super::Gateway;
use crate::definition::are_equivalent;
use crate::store::Result;
use crate::{NoReply, Outcome, Untrusted};

const MAX_PAGES: usize = 1000;
/// After this many pages in a row without a new tool, a server is taken to have no more.
const MAX_PAGES_WITHOUT_NEWS: usize = 10;
const MAX_TOOLS: usize = 10_000;

/// Every page of a server's tools, gathered for [`Gateway::pin`]. Like [`Untrusted`], it cannot be read.
#[derive(Default)]
pub struct ToolList {
    /// `None` until the server has given a page.
    definitions: Option<Vec<Value>>,
    names: HashSet<String>,
    cursors: HashSet<String>,
    pages_without_news: usize,
}

/// Why a list of tools is refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolListError {
    /// It has too many pages.
    #[error("the server's tool list could not be read: it has over {MAX_PAGES} pages")]
    TooManyPages,
    /// It has too many tools.
    #[error("the server's tool list could not be read: it has over {MAX_TOOLS} tools")]
    TooManyTools,
}

impl ToolList {
    /// Adds the reply to a `tools/list`, and returns the cursor to ask with next, if there is more.
    ///
    /// Some servers give a cursor on their last page too, such as an empty one. So the list also
    /// ends at a cursor that comes again, is refused, or leads to nothing new. That is safe, since
    /// a tool that is missed here has no pin, and calling it asks.
    pub fn add(&mut self, page: Untrusted) -> std::result::Result<Option<String>, ToolListError> {
        let Untrusted(Ok(mut page)) = page else { return Ok(None) };
        let (listed, known) = (take_tools(&mut page), self.names.len());
        self.names.extend(listed.iter().map(|tool| tool["name"].to_string()));
        self.pages_without_news =
            if self.names.len() > known { 0 } else { self.pages_without_news + 1 };
        let definitions = self.definitions.get_or_insert_default();
        definitions.extend(listed);
        if definitions.len() > MAX_TOOLS {
            return Err(ToolListError::TooManyTools);
        }
        let next = page["nextCursor"]
            .as_str()
            .filter(|_| self.pages_without_news < MAX_PAGES_WITHOUT_NEWS);
        match next.filter(|&cursor| self.cursors.insert(cursor.into())) {
            Some(_) if self.cursors.len() >= MAX_PAGES => Err(ToolListError::TooManyPages),
            next => Ok(next.map(String::from)),
        }
    }
}

impl<T: Sync> Gateway<T> {
    /// Scans a server's tools and compares them with their pins. The first list that a server ever
    /// gives is pinned.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use guardrails_gate::{Gateway, ToolList, Untrusted};
    /// # use serde_json::json;
    /// let gateway = Gateway::in_front_of("notes", "notes-server", ());
    /// for kind in ["string", "integer"] {
    ///     let mut list = ToolList::default();
    ///     list.add(Untrusted::result(json!({"tools": [{"name": "read", "inputSchema": {"type": kind}}]})))?;
    ///     gateway.pin(list).await?;
    ///     assert_eq!(gateway.input_schema("read"), Some(json!({"type": "string"})));
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn pin(&self, list: ToolList) -> Result<()> {
        match list.definitions {
            Some(definitions) if !self.has_declared_tools() => {
                self.pin_whole_list(definitions).await
            }
            _ => Ok(()),
        }
    }

    /// The schema of a tool's arguments, as a host is shown it.
    pub fn input_schema(&self, tool: &str) -> Option<Value> {
        Some(self.listed(tool)?.shown()?.get_mut("inputSchema")?.take())
    }

    /// Whether all pages must be [pinned](Self::pin) before a host is shown this one. Pins are set on
    /// a whole list, and the host may never ask for the other pages. It holds once for each listing.
    pub fn needs_whole_list(&self, page: &mut Untrusted, is_first_page: bool) -> bool {
        let Untrusted(Ok(page)) = page else { return false };
        if is_first_page {
            self.known.was_fetched_for_listing.store(false, Relaxed);
        }
        if self.has_declared_tools() || is_whole(page, is_first_page) {
            return false;
        }
        let mut tools = page.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten();
        let has_news = tools.any(|tool| {
            self.mask_definition(tool);
            let known = tool["name"].as_str().map(|name| self.listed(name));
            known.is_some_and(|known| {
                known.is_none_or(|known| !are_equivalent(known.offered(), tool))
            })
        });
        has_news && !self.known.was_fetched_for_listing.swap(true, Relaxed)
    }

    /// Takes the tools out of a page, and returns those that a host may see. They are always the
    /// definitions that calls are judged by, whatever this page says.
    pub(super) async fn take_shown_tools(
        &self,
        page: &mut Value,
        is_first_page: bool,
    ) -> std::result::Result<Vec<Value>, Outcome> {
        let mut tools = take_tools(page);
        if tools.len() > MAX_TOOLS {
            return Err(Outcome::Failed(NoReply::Unknown(ToolListError::TooManyTools.to_string())));
        }
        tools.iter_mut().for_each(|tool| self.mask_definition(tool));
        let names: Vec<String> =
            tools.iter().filter_map(|tool| Some(tool["name"].as_str()?.into())).collect();
        if names.len() < tools.len() {
            tracing::warn!("dropped a tool from the server's list: it has no name");
        }
        if is_whole(page, is_first_page) {
            self.pin(ToolList { definitions: Some(tools), ..ToolList::default() }).await?;
        } else if is_first_page {
            // A person may have accepted some since they were listed.
            self.compare_again(self.known.held()).await?;
        }
        let mut seen = HashSet::new();
        let names = names.iter().filter(|name| seen.insert(*name));
        Ok(names.filter_map(|name| self.listed(name)?.shown()).collect())
    }
}

fn is_whole(page: &Value, is_first_page: bool) -> bool {
    is_first_page && !page["nextCursor"].is_string()
}

fn take_tools(page: &mut Value) -> Vec<Value> {
    match page.get_mut("tools").map(Value::take) {
        Some(Value::Array(tools)) => tools,
        _ => Vec::new(),
    }
}
