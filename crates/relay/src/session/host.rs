//! How particular hosts show things. A host names itself, so nothing here may affect what runs.

use super::exchange::Exchange;
use crate::protocol::META_CLIENT;

const CLAUDE_CODE: &str = "claude-code";
const CODEX: &str = "codex-mcp-client";

impl Exchange {
    /// How many lines of a form's message the host shows, if they are few.
    pub fn form_rows(&self) -> Option<usize> {
        match self.host_name()? {
            CLAUDE_CODE => Some(4),
            // More would push the choices off a terminal of 24 rows.
            CODEX => Some(8),
            _ => None,
        }
    }

    /// Whether the host saves a long result to a file, which the model then reads in pages.
    pub fn host_pages_results(&self) -> bool {
        self.host_name() == Some(CLAUDE_CODE)
    }

    fn host_name(&self) -> Option<&str> {
        let in_request = self.request.params["_meta"][META_CLIENT]["name"].as_str();
        in_request.or_else(|| self.session.hello.get()?["clientInfo"]["name"].as_str())
    }
}
