//! What a session may send to a server.

use guardrails_gate::Permit;
use serde_json::{Map, Value, json};

use crate::message::RpcResult;
use crate::protocol::{META_CAPABILITIES, META_CLIENT, META_VERSION};
use crate::{Message, Notification};

/// A message for a server. A host's request becomes one only with the gate's [`Permit`].
pub struct ToServer(Message);

impl ToServer {
    /// The permitted request. `envelope` has the parameters that the host sets, such as `_meta`,
    /// and what the gate judged is written over it.
    pub fn request(id: u64, permit: Permit, mut envelope: Value) -> Self {
        let arguments = permit.arguments();
        if !permit.call().is_of_tool() {
            for (key, value) in arguments.as_object().into_iter().flatten() {
                envelope[key] = value.clone();
            }
            return Self(Message::request(id, permit.tool(), envelope));
        }
        envelope["name"] = permit.tool().into();
        if envelope.get("arguments").is_some() || *arguments != json!({}) {
            envelope["arguments"] = arguments.clone();
        }
        Self(Message::request(id, "tools/call", envelope))
    }

    /// The parameters that a request of the gateway's own starts from. A modern request stands
    /// alone, so it says about the client what `hosts_meta` does.
    pub(crate) fn envelope(hosts_meta: &Value) -> Value {
        let meta = [META_VERSION, META_CAPABILITIES, META_CLIENT].into_iter();
        let meta: Map<_, _> =
            meta.filter_map(|key| Some((key.into(), hosts_meta.get(key)?.clone()))).collect();
        if meta.is_empty() { json!({}) } else { json!({"_meta": meta}) }
    }

    /// The gateway's own request for a page of tools.
    pub(crate) fn list_tools(id: u64, hosts_meta: &Value, cursor: Option<String>) -> Self {
        let mut params = Self::envelope(hosts_meta);
        if let Some(cursor) = cursor {
            params["cursor"] = cursor.into();
        }
        Self(Message::request(id, "tools/list", params))
    }

    /// A handshake of the gateway's own, by which a login learns whether the server wants one.
    pub(crate) fn hello(id: u64, client: &str) -> Self {
        let client = json!({"name": client, "version": env!("CARGO_PKG_VERSION")});
        let params =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        Self(Message::request(id, "initialize", params))
    }

    /// A notification, unless it is really a request without an id, which nobody could approve.
    pub(crate) fn notification(notification: Notification) -> Result<Self, Notification> {
        match notification.method.starts_with("notifications/") {
            true => Ok(Self(Message::Notification(notification))),
            false => Err(notification),
        }
    }

    /// The answer to the server's own request.
    pub(crate) fn response(id: Value, reply: RpcResult) -> Self {
        Self(Message::response(id, reply))
    }

    pub(crate) fn into_message(self) -> Message {
        self.0
    }
}
