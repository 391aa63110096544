//! A legacy session: its handshake, its stream of unprompted messages, its expiry and its end.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use guardrails_gate::NoReply;
use http::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::Client;
use super::awaited::Outcome;
use super::events::Events;
use super::reply::{Source, is_stream, pause};
use super::session::Session;
use super::status::{Answer, failure};
use crate::message::RpcResult;
use crate::protocol::{self, code};
use crate::{Held, Message, Notification, Request, Response, dropped, lock};

pub const INITIALIZE: &str = "initialize";
pub const INITIALIZED: &str = "notifications/initialized";
/// The time limit for the gateway's own requests, which no host would ever cancel.
const PATIENCE: Duration = Duration::from_secs(30);
/// A stream that stayed open this long counts as a success, and is reopened without backing off.
const STEADY: Duration = Duration::from_secs(1);
/// The ids of the requests that test or set up a session start here, above any that the gateway gives.
pub const OWN_IDS: u64 = 1 << 30;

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

impl Client {
    /// Relays the host's `initialize`.
    pub(super) async fn initialize(self: &Arc<Self>, id: u64, params: Value) -> Outcome {
        let (_, reply) = self.open_session(id, params.clone()).await?;
        if reply.is_ok() {
            lock(&self.legacy).hello = Some(params);
        }
        Ok((reply, Held::default()))
    }

    async fn open_session(
        self: &Arc<Self>,
        id: u64,
        params: Value,
    ) -> Result<(Arc<Session>, RpcResult), NoReply> {
        let hello = Message::request(id, INITIALIZE, params);
        let wait = lock(&self.awaited).add(id);
        let response = self.post(&hello, HeaderMap::new()).await?;
        // The session is stored before the reply is read, since the server may send a ping first.
        let session = {
            let mut state = lock(&self.legacy);
            state.sessions_opened += 1;
            let ended = self.stop.child_token();
            let session = Arc::new(Session {
                number: state.sessions_opened,
                id: Mutex::default(),
                version: OnceLock::new(),
                stopped_listening: ended.child_token(),
                ended,
            });
            session.learn_id(&response);
            // A server that refuses everybody for the moment may still hold the earlier session.
            if response.status().is_success() {
                state.session.replace(session.clone()).inspect(|earlier| earlier.ended.cancel());
            }
            session
        };
        let unless_agreed = session.ended.clone().drop_guard();
        // The stream of unprompted messages opens only after the handshake.
        if response.status() == StatusCode::ACCEPTED {
            session.stopped_listening.cancel();
        }
        let (reply, _) = self.reply(response, wait, Some(session.clone())).await?;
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

    /// Ends `session` if `answer` shows that the server has forgotten it, and says whether so.
    ///
    /// The specification has 404 for that, but restarted servers also answer 400, 401, 410 or 500,
    /// which may as well be about the one request. Then the session counts as forgotten only if a
    /// ping in it gets the same status, and the server grants a new one.
    pub(super) async fn end_if_forgotten(
        self: &Arc<Self>,
        session: &Arc<Session>,
        answer: &Answer,
    ) -> bool {
        if !may_be_about_session(answer) {
            return false;
        }
        if session.expires_with(answer.status) {
            return true;
        }
        let replace = async {
            let ping = self.ask_own("ping", Value::Null, session).await.ok()?;
            if ping.status != answer.status || !may_be_about_session(&ping) {
                return None;
            }
            let _one_at_a_time = self.reopening.lock().await;
            if !session.has_ended() {
                let hello = lock(&self.legacy).hello.clone()?;
                self.reopen(hello).await.ok()?;
            }
            Some(())
        };
        matches!(timeout(PATIENCE, replace).await, Ok(Some(())))
    }

    /// Sends a request of which the host sees nothing.
    async fn ask_own(
        self: &Arc<Self>,
        method: &str,
        params: Value,
        session: &Arc<Session>,
    ) -> Result<Answer, NoReply> {
        let id = self.own_id();
        self.ask(id, &Message::request(id, method, params), HeaderMap::new(), Some(session)).await
    }

    fn own_id(&self) -> u64 {
        self.own_ids.fetch_add(1, Ordering::Relaxed)
    }

    /// Repeats the host's handshake and standing requests, of which the host sees nothing.
    async fn reopen(self: &Arc<Self>, hello: Value) -> Result<Arc<Session>, NoReply> {
        let (session, welcome) = self.open_session(self.own_id(), hello).await?;
        let welcome = welcome.ok().filter(|_| !session.has_ended());
        let welcome = welcome.ok_or(NoReply::NotSent("the server refused the handshake".into()))?;
        let unless_finished = session.ended.clone().drop_guard();
        self.tell(Message::notification(INITIALIZED, Value::Null), Some(&session)).await;
        tokio::spawn(self.clone().listen(session.clone()));
        let standing: Vec<_> = (lock(&self.legacy).standing.values())
            .map(|request| (request.method.clone(), request.params.clone()))
            .collect();
        for (method, params) in standing {
            self.ask_own(&method, params, &session).await?;
        }
        // Sessions often end because the server was replaced.
        self.tools_may_have_changed(welcome["capabilities"]["tools"]["listChanged"] == true).await;
        unless_finished.disarm();
        Ok(session)
    }

    /// Posts a notification. It concerns the present session, so an expired one is not replaced for
    /// it.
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
        match session.filter(|session| id[0] == session.number) {
            Some(session) => {
                self.tell(Message::response(id[1].take(), reply), Some(&session)).await
            }
            None => dropped::report("an answer for the server", "the session that asked is over"),
        }
    }

    /// Posts a message that gets no reply. A refusal ends no session, since some servers refuse
    /// every notification that they do not know, even with a 404.
    async fn tell(&self, message: Message, session: Option<&Session>) {
        let posting = async {
            let _place = self.one_way.acquire().await;
            let response = self.post(&message, Session::headers(session)).await?;
            session.inspect(|session| session.learn_id(&response));
            if response.status().is_success() { Ok(()) } else { Err(failure(response.status())) }
        };
        let posted = timeout(PATIENCE, posting).await;
        let posted = posted.unwrap_or_else(|_| Err(NoReply::Unknown("it took too long".into())));
        if let Err(NoReply::NotSent(why) | NoReply::Unknown(why)) = posted {
            dropped::report("a message for the server", why);
            // If the session is gone, the listing finds that out before the next call does.
            self.tools_may_have_changed(false).await;
        }
    }

    /// Keeps the session's stream of unprompted messages open, if the server has one.
    async fn listen(self: Arc<Self>, session: Arc<Session>) {
        let listening = async {
            let (mut events, mut was_open, mut idle) = (Events::default(), false, 0);
            loop {
                let start = Instant::now();
                match self.open_stream(&session, &events).await {
                    Ok(response) if response.status().is_success() => {
                        let is_labelled = is_stream(&response);
                        let source = Source { request: None, session: Some(session.clone()) };
                        if let Err(NoReply::NotSent(why) | NoReply::Unknown(why)) =
                            self.read(response, &mut events, &source).await
                        {
                            dropped::report("an unprompted message", why);
                            // Resuming would bring it again.
                            events.last_id = None;
                        }
                        // Some servers mislabel the stream, and others answer any GET with a page.
                        if !is_labelled && !events.has_begun {
                            return;
                        }
                        was_open = true;
                    }
                    // A first 404 is from a server that routes only POST.
                    Ok(response) if was_open && session.expires_with(response.status()) => return,
                    Ok(response) if is_passing(response.status()) => {}
                    Ok(_) if events.last_id.take().is_none() => return,
                    Ok(_) | Err(_) => {}
                }
                // Notifications may be missed from here on, so the tools are listed again before
                // the next call. If the session has expired, that listing renews it before the call
                // is sent.
                self.tools_may_have_changed(false).await;
                idle = if start.elapsed() < STEADY { idle + 1 } else { 0 };
                pause(&events, idle).await;
            }
        };
        session.ended.run_until_cancelled(listening).await;
        session.stopped_listening.cancel();
    }

    /// Tells the server that it can forget the session.
    pub(super) async fn end_session(&self) {
        let session = lock(&self.legacy).session.take();
        if let Some(session) = session.filter(|session| lock(&session.id).is_some()) {
            let _ = self.send(Method::DELETE, Session::headers(Some(&session)), None).await;
        }
    }
}

/// Whether an answer could be a server's way to say that it does not know the session.
fn may_be_about_session(answer: &Answer) -> bool {
    let is_unknown_method = matches!(&answer.outcome, Ok((Err(error), _)) if error.code() == Some(code::METHOD_NOT_FOUND));
    let status = answer.status.as_u16();
    matches!(status, 400..=500) && !matches!(status, 408 | 413 | 429) && !is_unknown_method
}

/// Whether a later try may succeed. A 409 comes from a server that still has our last stream open.
fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401 | 408 | 409 | 429 | 500 | 502..=504)
}
