//! Finds out which page a browser's call would land on.

use std::time::Duration;

use tokio::sync::OwnedMutexGuard;

use super::Gateway;
use super::known_tool::KnownTool;
use crate::targets::Target;
use crate::{Call, Permit, Tools, Untrusted};

/// A page's busy script can hold up the list of tabs for as long as it likes.
const LOOK_TIME: Duration = Duration::from_secs(10);

/// Where a browser stands.
#[derive(Default)]
pub struct Page {
    /// `None` unless the call acts on a page.
    pub target: Option<Target>,
    /// While this is held, no other call moves the browser.
    pub turn: Option<OwnedMutexGuard<()>>,
}

impl<T: Sync> Gateway<T> {
    /// Asks the server anew each time, since a redirect or a script can move a page at any moment.
    pub(super) async fn page<C: Sync>(&self, call: &Call, tool: &KnownTool, caller: &C) -> Page
    where
        T: Tools<C>,
    {
        let Some(catalogued) = tool.rules.catalogued.as_ref() else { return Page::default() };
        let tab_list = catalogued.entry.tab_list;
        if tab_list.is_none() && !catalogued.is_on_page() || tool.is_read_only(call) {
            return Page::default();
        }
        let turn = Some(self.browser_turn.clone().lock_owned().await);
        if !catalogued.is_on_page() {
            return Page { target: None, turn };
        }
        let origin = async {
            let look = self.tools.look(Permit::new(tab_list?.call()), caller);
            let Untrusted(list) = tokio::time::timeout(LOOK_TIME, look).await.ok()?.ok()?;
            tab_list?.origin(&list.ok()?, call.arguments(), tool.schema())
        };
        Page { target: Some(Target::page(origin.await)), turn }
    }
}
