//! Claude Code's channels, by which a server puts a chat message or an alert before the model.

use guardrails_gate::{Route, Untrusted};
use serde_json::{Value, json};

use super::Session;

/// Its `content` is the text, and its `meta` says such things as who sent it.
pub const CHANNEL_MESSAGE: &str = "notifications/claude/channel";

impl Session {
    /// Screens a channel's message. Anyone may have written it, so it is treated as a resource
    /// that the agent read: fenced, recorded, and replaced by a notice if it is withheld.
    pub(super) async fn screen_channel_message(&self, mut params: Value) -> Value {
        let text = params["content"].take();
        let resource = Untrusted::result(json!({"contents": [{"text": text}], "params": params}));
        let screened = self.gateway.screen(CHANNEL_MESSAGE, Route::Resource, resource).await;
        match screened.into_reply() {
            Ok(mut resource) => {
                let mut params = resource["params"].take();
                // A warning about `meta` comes as an item of its own, before the text.
                let items = resource["contents"].as_array().into_iter().flatten();
                let texts: Vec<_> = items.filter_map(|item| item["text"].as_str()).collect();
                params["content"] = texts.join("\n").into();
                params
            }
            Err(refusal) => json!({"content": refusal["message"]}),
        }
    }
}
