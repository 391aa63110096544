//! The requests that are in flight in each direction.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use guardrails_gate::NoReply;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::message::RpcResult;
use crate::{Held, Outbox, ServerReply, lenient};

/// While it is held, no later message from the server is relayed. That keeps the server's order
/// although each reply is screened by the task that waited for it.
pub struct ServerTurn {
    pub _ends_when_dropped: oneshot::Sender<()>,
    /// The memory for the reply.
    pub held: Held,
}

#[derive(Default)]
pub struct Requests {
    last_id: u64,
    /// By the id that the server knows.
    pub awaited_from_server: BTreeMap<u64, Forwarded>,
    /// By the id that the host knows.
    pub awaited_from_host: HashMap<u64, Awaited>,
    /// By the host's own id, as JSON.
    cancels: HashMap<String, Cancel>,
    /// The forms on the host's screen, by approval, each with the way to take it down.
    pub forms: HashMap<String, Arc<CancellationToken>>,
    pub unprompted: Option<Outbox>,
    /// Whether the host's handshake declared forms.
    pub offers_forms: bool,
    pub server_is_gone: bool,
}

/// A request that the server has yet to answer.
pub struct Forwarded {
    pub answered: oneshot::Sender<(Result<ServerReply, NoReply>, Option<ServerTurn>)>,
    /// `None` for the gateway's own.
    pub from: Option<HostRequest>,
}

/// The host's side of a forwarded request.
#[derive(Clone)]
pub struct HostRequest {
    pub id: Value,
    pub outbox: Outbox,
    /// Its progress token as the server knows it, and as the host does.
    pub progress: Option<(Value, Value)>,
    pub is_subscription: bool,
    /// Whether it is a subscription that asks to hear when the tools change.
    pub follows_tools: bool,
    pub takes: Takes,
    pub cancel: CancellationToken,
}

/// What a request's stream may carry, other than messages that name the request.
#[derive(Clone, Copy)]
pub enum Takes {
    /// As in the legacy era.
    Anything,
    /// Only logs, of at least the severity that the request asked for, if it did.
    Logs(Option<usize>),
}

/// Who waits for a host's answer.
pub enum Awaited {
    ByGateway(oneshot::Sender<RpcResult>),
    /// The server, under this id of its own.
    ByServer(Value),
}

/// A request's cancellation, with the host's notice if it sent one.
#[derive(Clone, Default)]
pub struct Cancel {
    pub token: CancellationToken,
    pub notice: Arc<OnceLock<Value>>,
}

impl From<CancellationToken> for Cancel {
    fn from(token: CancellationToken) -> Self {
        Self { token, notice: Arc::default() }
    }
}

impl Requests {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Notes a host's request, unless one with that id is in flight.
    pub fn open(&mut self, id: &Value) -> Option<Cancel> {
        match self.cancels.entry(id.to_string()) {
            std::collections::hash_map::Entry::Occupied(_) => None,
            free => Some(free.or_default().clone()),
        }
    }

    pub fn close(&mut self, id: &Value) {
        self.cancels.remove(&id.to_string());
    }

    pub fn cancel(&mut self, notice: &Value) {
        if let Some(cancel) = self.cancels.remove(&notice["requestId"].to_string()) {
            let _ = cancel.notice.set(notice.clone());
            cancel.token.cancel();
        }
    }

    pub fn host_requests(&self) -> impl DoubleEndedIterator<Item = &HostRequest> {
        self.awaited_from_server.values().filter_map(|forwarded| forwarded.from.as_ref())
    }

    pub fn host_request(&self, id: Option<u64>) -> Option<&HostRequest> {
        self.awaited_from_server.get(&id?)?.from.as_ref()
    }

    /// A server may echo a token in another type, but a host may also use both `1` and `"1"`.
    pub fn with_progress_token(&self, token: &Value) -> Option<&HostRequest> {
        let find = |is_same: fn(&Value, &Value) -> bool| {
            let has_token = |(sent, _): &(Value, Value)| is_same(sent, token);
            self.host_requests().find(|request| request.progress.as_ref().is_some_and(has_token))
        };
        find(Value::eq).or_else(|| find(lenient::is_same_id))
    }

    /// Where a server's message goes when nothing in it names a request. Over stdio all outboxes are
    /// one. Over HTTP, what a call caused goes with the newest call, and news on the open stream.
    pub fn outbox(&self, during: Option<u64>, is_news: bool) -> Option<Outbox> {
        self.outbox_of(during, is_news, |takes| matches!(takes, Takes::Anything))
    }

    /// The same for a log message of this severity.
    pub fn log_outbox(&self, during: Option<u64>, severity: Option<usize>) -> Option<Outbox> {
        self.outbox_of(during, false, |takes| match takes {
            Takes::Anything => true,
            Takes::Logs(least) => least.is_some() && severity >= least,
        })
    }

    fn outbox_of(
        &self,
        during: Option<u64>,
        is_news: bool,
        is_taken: impl Fn(Takes) -> bool,
    ) -> Option<Outbox> {
        let open = self.unprompted.as_ref();
        let named = self.host_request(during);
        if named.is_some_and(|request| !is_taken(request.takes)) {
            return open.cloned();
        }
        let newest = self
            .host_requests()
            .rfind(|request| !request.is_subscription && is_taken(request.takes));
        let [named, newest] = [named, newest].map(|request| Some(&request?.outbox));
        let order = if is_news { [named, open, newest] } else { [named, newest, open] };
        order.into_iter().flatten().find(|outbox| !outbox.is_closed()).cloned()
    }
}
