//! A legacy session: its handshake, its stream of unprompted messages, its expiry and its end.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use guardrails_gate::NoReply;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Link;
use super::events::Events;
use super::reply::{Source, is_stream, pause};
use super::request::failure;
use crate::http::headers::{SESSION, VERSION};
use crate::message::Reply;
use crate::protocol::{self, CANCELLED};
use crate::{Message, Notification, Request, Response, lock};

pub const INITIALIZE: &str = "initialize";
pub const INITIALIZED: &str = "notifications/initialized";
/// For what no host waits on, and so none would cancel.
const PATIENCE: Duration = Duration::from_secs(30);
/// A stream that lasted this long was not a failed try.
const STEADY: Duration = Duration::from_secs(1);
/// The ids of the requests that set a new session up start here, above any that the gateway gives.
const OWN_IDS: u64 = 1 << 30;

#[derive(Default)]
pub struct State {
    session: Option<Arc<Session>>,
    sessions_opened: u64,
    /// The parameters of the host's `initialize`, once that has succeeded.
    hello: Option<Value>,
    /// The host's requests whose effect lasts for the session, by what they set.
    standing: BTreeMap<String, Request>,
}

impl State {
    /// Notes a request that succeeded, if a new session would need it too.
    pub fn remember(&mut self, message: Message) {
        let Message::Request(request) = message else { return };
        let uri = request.params["uri"].to_string();
        match request.method.as_str() {
            "logging/setLevel" => self.standing.insert(request.method.clone(), request),
            "resources/subscribe" => self.standing.insert(uri, request),
            "resources/unsubscribe" => self.standing.remove(&uri),
            _ => None,
        };
    }
}

pub struct Session {
    number: u64,
    /// `None` if the server keeps no state.
    id: Option<HeaderValue>,
    version: OnceLock<HeaderValue>,
    ended: CancellationToken,
}

impl Session {
    pub fn headers(session: Option<&Self>) -> HeaderMap {
        let id = session.and_then(|session| Some((SESSION, session.id.clone()?)));
        let version = session.and_then(|session| Some((VERSION, session.version.get()?.clone())));
        id.into_iter().chain(version).collect()
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// Ends the session if `response` says that the server has.
    pub fn expires_with(&self, response: &reqwest::Response) -> bool {
        let is_expired = self.id.is_some() && response.status() == StatusCode::NOT_FOUND;
        if is_expired {
            self.ended.cancel();
        }
        is_expired
    }

    /// Ties the id of a server's request to this session. The next session counts from the start
    /// again, and a late answer to one question must not pass for the answer to another.
    pub fn tag(&self, message: &mut Message) {
        let id = match message {
            Message::Request(request) => Some(&mut request.id),
            Message::Notification(notice) if notice.method == CANCELLED => {
                notice.params.get_mut("requestId")
            }
            _ => None,
        };
        if let Some(id) = id {
            *id = json!([self.number, id.take()]);
        }
    }
}

impl Link {
    /// Relays the host's `initialize`.
    pub(super) async fn initialize(&self, id: u64, params: Value) -> Result<Reply, NoReply> {
        let (_, reply) = self.open_session(id, params.clone()).await?;
        if reply.is_ok() {
            lock(&self.legacy).hello = Some(params);
        }
        Ok(reply)
    }

    async fn open_session(&self, id: u64, params: Value) -> Result<(Arc<Session>, Reply), NoReply> {
        let hello = Message::request(id, INITIALIZE, params);
        let response = self.post(&hello, HeaderMap::new()).await?;
        // In place before the reply, since the server may ping first.
        let session = {
            let mut state = lock(&self.legacy);
            state.sessions_opened += 1;
            let session = Arc::new(Session {
                number: state.sessions_opened,
                id: response.headers().get(SESSION).cloned(),
                version: OnceLock::new(),
                ended: self.stop.child_token(),
            });
            state.session.replace(session.clone()).inspect(|earlier| earlier.ended.cancel());
            session
        };
        let unless_agreed = session.ended.clone().drop_guard();
        let reply =
            self.reply(response, Source { request: Some(id), session: Some(&session) }).await?;
        let version = reply.as_ref().ok().map(|result| &result["protocolVersion"]);
        let version = version.filter(|version| protocol::is_known_version(version));
        if let Some(version) = version.and_then(|version| version.as_str()?.try_into().ok()) {
            session.version.get_or_init(|| version);
            unless_agreed.disarm();
        }
        Ok((session, reply))
    }

    /// The session, if the host has opened one. One that has expired is replaced first.
    pub(super) async fn live_session(self: &Arc<Self>) -> Result<Option<Arc<Session>>, NoReply> {
        let _one_at_a_time = self.reopening.lock().await;
        let hello = match &*lock(&self.legacy) {
            State { session: Some(live), .. } if !live.has_ended() => {
                return Ok(Some(live.clone()));
            }
            State { hello: Some(hello), .. } => hello.clone(),
            State { hello: None, .. } => return Ok(None),
        };
        let reopened = timeout(PATIENCE, self.reopen(hello)).await;
        match reopened.unwrap_or_else(|_| Err(NoReply::NotSent("it took too long".into()))) {
            Ok(session) => Ok(Some(session)),
            Err(NoReply::NotSent(why) | NoReply::Unknown(why)) => Err(NoReply::NotSent(format!(
                "the session with the server had expired, and no new one could be opened: {why}"
            ))),
        }
    }

    /// Repeats the host's handshake and standing requests, of which the host sees nothing.
    async fn reopen(self: &Arc<Self>, hello: Value) -> Result<Arc<Session>, NoReply> {
        let (session, welcome) = self.open_session(OWN_IDS, hello).await?;
        let welcome = welcome.ok().filter(|_| !session.has_ended());
        let welcome = welcome.ok_or(NoReply::NotSent("the server refused the handshake".into()))?;
        let unless_finished = session.ended.clone().drop_guard();
        let initialized = Message::notification(INITIALIZED, Value::Null);
        self.post_one_way(&initialized, Some(&session)).await?;
        let standing: Vec<_> = (lock(&self.legacy).standing.values().zip(OWN_IDS + 1..))
            .map(|(request, id)| {
                (id, Message::request(id, &request.method, request.params.clone()))
            })
            .collect();
        for (id, request) in standing {
            let response = self.post(&request, Session::headers(Some(&session))).await?;
            let _ =
                self.reply(response, Source { request: Some(id), session: Some(&session) }).await;
        }
        // Sessions often end because the server was replaced.
        self.tools_may_have_changed(welcome["capabilities"]["tools"]["listChanged"] == true).await;
        unless_finished.disarm();
        tokio::spawn(self.clone().listen(session.clone()));
        Ok(session)
    }

    /// Posts a notification. It is about the session that there is, so it opens no new one.
    pub(super) async fn notify(self: &Arc<Self>, notification: Notification) {
        let session = lock(&self.legacy).session.clone();
        let opens_stream = notification.method == INITIALIZED;
        self.tell(Message::Notification(notification), session.as_deref()).await;
        if let Some(session) = session.filter(|_| opens_stream) {
            tokio::spawn(self.clone().listen(session));
        }
    }

    /// Posts the answer to a server's request, if the session that asked is still there.
    pub(super) async fn respond(&self, Response { mut id, reply }: Response) {
        let session = lock(&self.legacy).session.clone();
        if let Some(session) = session.filter(|session| id[0] == session.number) {
            self.tell(Message::response(id[1].take(), reply), Some(&session)).await;
        }
    }

    async fn tell(&self, message: Message, session: Option<&Session>) {
        let posted = timeout(PATIENCE, self.post_one_way(&message, session)).await;
        if let Ok(Err(NoReply::NotSent(why) | NoReply::Unknown(why))) = posted {
            tracing::warn!("a message was not delivered: {why}");
        }
    }

    async fn post_one_way(
        &self,
        message: &Message,
        session: Option<&Session>,
    ) -> Result<(), NoReply> {
        let _place = self.one_way.acquire().await;
        let response = self.post(message, Session::headers(session)).await?;
        if let Some(session) = session {
            session.expires_with(&response);
        }
        if response.status().is_success() { Ok(()) } else { Err(failure(response.status())) }
    }

    /// Keeps the session's stream of unprompted messages open, if the server has one.
    async fn listen(self: Arc<Self>, session: Arc<Session>) {
        let listening = async {
            let (mut events, mut was_open, mut idle) = (Events::default(), false, 0);
            loop {
                let start = Instant::now();
                match self.open_stream(&session, &events).await {
                    Ok(response) if is_stream(&response) => {
                        was_open = true;
                        let source = Source { request: None, session: Some(&session) };
                        if self.read(response, &mut events, source).await.is_err() {
                            tracing::warn!("dropped a message that was over the size limit");
                            // Resuming would bring it again.
                            events.last_id = None;
                        }
                    }
                    // A first 404 is from a server that routes only POST.
                    Ok(response) if was_open && session.expires_with(&response) => return,
                    Ok(response) if is_passing(response.status()) => {}
                    Ok(_) if events.last_id.take().is_none() => return,
                    Ok(_) | Err(_) => {}
                }
                // News may be missed from here on. The listing that this brings before the next
                // call also finds an expired session, which the call then does not run into.
                self.tools_may_have_changed(false).await;
                idle = if start.elapsed() < STEADY { idle + 1 } else { 0 };
                pause(&events, idle).await;
            }
        };
        session.ended.run_until_cancelled(listening).await;
    }

    /// Tells the server that it can forget the session.
    pub(super) async fn end_session(&self) {
        let session = lock(&self.legacy).session.take();
        if let Some(session) = session.filter(|session| session.id.is_some()) {
            let _ = self.send(Method::DELETE, Session::headers(Some(&session)), None).await;
        }
    }
}

/// Whether a later try may fare better. 409 is from a server that still holds our last stream.
fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 409 | 429 | 500 | 502..=504)
}
