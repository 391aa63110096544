//! What a session may send to a host: what the gate screened, and what the gateway wrote itself.

use axum::body::Bytes;
use guardrails_gate::ledger::{Approval, FormRoom};
use guardrails_gate::{Call, Outcome, RpcError, Screened};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::budget::Budget;
use crate::message::RpcResult;
use crate::protocol::{self, CANCELLED, META_SUBSCRIPTION, code};
use crate::{Address, Held, Message, Request};

/// The key of our form among a round's `inputRequests`.
pub(crate) const OUR_FORM: &str = "guardrails_kit_approval";
const EVENT_START: &[u8] = b"event: message\ndata: ";

/// A message for a host.
#[must_use]
pub struct ToHost {
    message: Message,
    held: Option<Held>,
}

impl ToHost {
    fn new(message: Message) -> Self {
        Self { message, held: None }
    }

    /// The reply to `request`, which was judged as `call`.
    pub(crate) fn reply(request: &Request, call: &Call, outcome: Outcome, server: &str) -> Self {
        let mut reply = match outcome {
            outcome if call.is_of_tool() || matches!(outcome, Outcome::Ran(_)) => {
                outcome.into_reply()
            }
            // Only a tool's result can say that it failed.
            Outcome::Failed(no_reply) => Err(RpcError::new(code::INTERNAL_ERROR, no_reply.why())),
            stopped => Err(RpcError::new(code::REFUSED, stopped.text())),
        };
        label_forms(&mut reply, server);
        if let Ok(Value::Object(result)) = &mut reply {
            if call.is_of_tool() && protocol::is_modern(&request.params) {
                result.entry("resultType").or_insert("complete".into());
            }
            if let Some(id) =
                result.get_mut("_meta").and_then(|meta| meta.get_mut(META_SUBSCRIPTION))
            {
                *id = request.id.clone();
            }
        }
        Self::new(Message::response(request.id.clone(), reply))
    }

    /// A server's request.
    pub(crate) fn request(
        id: u64,
        method: &str,
        params: Screened,
        server: &str,
    ) -> Result<Self, RpcError> {
        let mut params = params.into_reply()?;
        if method == "elicitation/create" {
            label_form(&mut params, server);
        }
        Ok(Self::new(Message::request(id, method, params)))
    }

    /// A server's notification, unless the gate withheld it.
    pub fn notification(method: &str, params: Screened, address: Address) -> Option<Self> {
        let mut params = params.into_reply().ok()?;
        let places = [
            ("/_meta/io.modelcontextprotocol~1subscriptionId", address.subscription),
            ("/progressToken", address.progress_token),
            ("/requestId", address.request_id),
        ];
        for (place, hosts_own) in places {
            if let Some(hosts_own) = hosts_own {
                *params.pointer_mut(place)? = hosts_own;
            }
        }
        Some(Self::new(Message::notification(method, params)))
    }

    /// The gateway's own refusal of a request.
    pub(crate) fn error(id: Value, error: RpcError) -> Self {
        Self::new(Message::response(id, Err(error)))
    }

    /// The gateway's question, as a request of the legacy era.
    pub(crate) fn form(id: u64, approval: &Approval, room: FormRoom) -> Self {
        Self::new(Message::request(id, "elicitation/create", approval.form_for(room)))
    }

    /// Takes down the form that was sent under `id`.
    pub(crate) fn form_withdrawn(id: u64) -> Self {
        Self::new(Message::notification(CANCELLED, json!({"requestId": id})))
    }

    /// The gateway's question, as a reply of the modern era. The host repeats its request with `handle`.
    pub(crate) fn form_for_next_round(
        id: Value,
        approval: &Approval,
        room: FormRoom,
        handle: &str,
    ) -> Self {
        let mut form = approval.form_for(room);
        form["mode"] = "form".into();
        let requests = json!({OUR_FORM: {"method": "elicitation/create", "params": form}});
        let result = json!({"resultType": "input_required", "inputRequests": requests, "requestState": handle});
        Self::new(Message::response(id, Ok(result)))
    }

    /// Tells the host to list the tools again. In the modern era that goes to a subscription.
    pub(crate) fn tools_changed(subscription: Option<Value>) -> Self {
        let params = subscription.map_or(json!({}), |id| json!({"_meta": {META_SUBSCRIPTION: id}}));
        Self::new(Message::notification(protocol::TOOLS_CHANGED, params))
    }

    /// Ends a modern subscription.
    pub(crate) fn subscription_over(id: &Value) -> Self {
        let result = json!({"resultType": "complete", "_meta": {META_SUBSCRIPTION: id}});
        Self::new(Message::response(id.clone(), Ok(result)))
    }

    /// Keeps the memory that was set aside for the server's message until the host has read this.
    pub(crate) fn holding(self, held: Option<Held>) -> Self {
        Self { held, ..self }
    }

    pub(crate) fn encode(self) -> Encoded {
        let kind = match &self.message {
            Message::Response(response) => response
                .reply
                .as_ref()
                .map_or_else(|error| Kind::Error(error.code()), |_| Kind::Result),
            Message::Request(_) | Message::Notification(_) => Kind::Other,
        };
        // JSON has no line breaks outside its strings, and escapes those inside.
        let mut event = EVENT_START.to_vec();
        self.message.write_to(&mut event);
        event.extend(b"\n\n");
        Encoded { event, kind, held: self.held }
    }
}

/// Whether a message is a reply, and of which kind.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Result,
    Error(Option<i64>),
    Other,
}

/// A message as a server-sent event, of which its other forms are parts.
pub(crate) struct Encoded {
    event: Vec<u8>,
    pub kind: Kind,
    held: Option<Held>,
}

impl Encoded {
    pub fn into_event(self) -> Bytes {
        Bytes::from_owner(self)
    }

    pub fn into_json(self) -> Bytes {
        let end = self.event.len() - 2;
        self.into_event().slice(EVENT_START.len()..end)
    }

    pub fn line(&self) -> &[u8] {
        &self.event[EVENT_START.len()..self.event.len() - 1]
    }
}

impl AsRef<[u8]> for Encoded {
    fn as_ref(&self) -> &[u8] {
        &self.event
    }
}

/// Where messages for the host go: its standard output, or one HTTP response.
#[derive(Clone)]
pub struct Outbox {
    queue: mpsc::Sender<Encoded>,
    budget: Budget,
}

/// The host no longer reads.
#[derive(Debug)]
pub struct HostGone;

impl Outbox {
    /// An outbox in which `length` messages may wait, and its other end.
    pub(crate) fn new(length: usize, budget: Budget) -> (Self, mpsc::Receiver<Encoded>) {
        let (queue, messages) = mpsc::channel(length);
        (Self { queue, budget }, messages)
    }

    /// Sends a message, once there is room for it.
    pub async fn send(&self, message: ToHost) -> Result<(), HostGone> {
        let mut message = message.encode();
        if message.held.is_none() {
            message.held = Some(self.budget.hold(message.event.len()).await);
        }
        self.queue.send(message).await.map_err(|_| HostGone)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.queue.is_closed()
    }

    pub(crate) async fn closed(&self) {
        self.queue.closed().await;
    }
}

/// Says whose form this is, so that it cannot pass for the gateway's.
fn label_form(form: &mut Value, server: &str) {
    if let Some(form) = form.as_object_mut() {
        let message = form.get("message").and_then(Value::as_str).unwrap_or_default();
        let message = guardrails_gate::visible_lines(message);
        let label = format!("[The server \"{server}\" asks this, not Guardrails Kit.]\n{message}");
        form.insert("message".into(), label.into());
    }
}

/// Labels the forms that a reply carries: in `inputRequests`, or in a legacy error's data.
fn label_forms(reply: &mut RpcResult, server: &str) {
    let forms: Vec<&mut Value> = match reply {
        Ok(result) => {
            let requests = result.get_mut("inputRequests").and_then(Value::as_object_mut);
            let requests = requests.into_iter().flat_map(|requests| requests.values_mut());
            let forms = requests.filter(|request| request["method"] == "elicitation/create");
            forms.filter_map(|request| request.get_mut("params")).collect()
        }
        Err(error) => {
            let forms = error.0.pointer_mut("/data/elicitations").and_then(Value::as_array_mut);
            forms.into_iter().flatten().collect()
        }
    };
    forms.into_iter().for_each(|form| label_form(form, server));
}
