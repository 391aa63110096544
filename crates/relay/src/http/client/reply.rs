//! Reading what a server answers: one JSON body, or a stream of events that may need resuming.

use std::sync::Arc;
use std::time::Duration;

use guardrails_gate::NoReply;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use reqwest::Response;
use tokio::time::{sleep, timeout};

use super::awaited::{Outcome, Wait};
use super::body::Body;
use super::events::{Events, Oversize};
use super::session::Session;
use super::status::failure;
use super::{Client, GRACE};
use crate::budget::Intake;
use crate::http::headers::LAST_EVENT_ID;
use crate::message::RpcResult;
use crate::{Held, Incoming, Message, dropped, lenient, lock};

const EVENT_STREAM: &str = "text/event-stream";
/// How often in a row a reply's stream may fail to open again.
const MAX_FAILURES: u32 = 3;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What a response belongs to.
pub struct Source {
    /// `None` for the stream of unprompted messages.
    pub request: Option<u64>,
    pub session: Option<Arc<Session>>,
}

/// A reply whose id is that of no request.
pub struct Stray {
    id: Option<u64>,
    reply: (RpcResult, Held),
}

impl Client {
    /// The reply to the request that got `response`, on whichever stream it comes.
    pub(super) async fn reply(
        self: &Arc<Self>,
        response: Response,
        Wait { id, mut outcome }: Wait,
        session: Option<Arc<Session>>,
    ) -> Outcome {
        if !response.status().is_success() {
            return self.refusal(response, id).await;
        }
        let (client, source) = (self.clone(), Source { request: Some(id), session });
        let mut reading =
            Box::pin(async move { client.read_response(response, id, &source).await });
        tokio::select! {
            biased;
            Ok(outcome) = &mut outcome => {
                tokio::spawn(self.clone().linger(reading));
                outcome
            }
            fallback = &mut reading => outcome.try_recv().unwrap_or(fallback),
        }
    }

    /// What a response with an error status says.
    async fn refusal(&self, response: Response, id: u64) -> Outcome {
        let status = response.status();
        let (body, held) = self.body(response).await.unwrap_or_default();
        match (lenient::parse(&self.endpoint.mask(&body)).pop(), failure(status)) {
            // Our own error is used, since it says how to log in.
            (_, failure) if status == StatusCode::UNAUTHORIZED => Err(failure),
            // An error that turns the HTTP request away counts even without our request's id.
            (Some(Ok(Message::Response(answer))), failure)
                if answer.reply.is_err()
                    && (lenient::number(&answer.id) == Some(id)
                        || matches!(failure, NoReply::NotSent(_))) =>
            {
                Ok((answer.reply, held))
            }
            (_, failure) => Err(failure),
        }
    }

    /// Reads on after the reply: more messages may follow it, and only a socket whose response was
    /// read to its end is used again.
    async fn linger(self: Arc<Self>, mut reading: impl Future<Output = Outcome> + Unpin) {
        if timeout(GRACE, &mut reading).await.is_ok() {
            return;
        }
        match self.lingering.try_acquire() {
            Ok(_place) => drop(self.stop.run_until_cancelled(reading).await),
            Err(_) => dropped::report("a stream after its reply", "the server keeps too many open"),
        }
    }

    /// Relays every message in a successful response. The return value is the request's outcome if
    /// no reply with its id has come by the end.
    async fn read_response(&self, response: Response, id: u64, source: &Source) -> Outcome {
        let status = response.status();
        let mut events = Events::default();
        let was_stream = is_stream(&response);
        let stray = if was_stream {
            self.read(response, &mut events, source).await?
        } else {
            let (body, held) = self.body(response).await?;
            self.relay(body, held, source).await
        };
        if let Some(Stray { id: given, reply }) = stray {
            // Whatever its id, the only reply in a request's own response is the reply to it.
            if lock(&self.awaited).take(Some(id)).is_some() {
                return Ok(reply);
            }
            dropped::reply(given);
        }
        if was_stream {
            self.resume(id, events, source).await?;
            return Err(NoReply::Unknown("the server's stream ended before the reply".into()));
        }
        if let Some(session) = &source.session
            && status == StatusCode::ACCEPTED
            && lock(&self.awaited).contains(id)
        {
            // Some servers send every reply on the stream of unprompted messages.
            session.stopped_listening.cancelled().await;
        }
        Err(NoReply::Unknown(format!(
            "the server answered HTTP {status} without a reply; check that the URL is its \
             Streamable HTTP address"
        )))
    }

    async fn body(&self, response: Response) -> Result<(Vec<u8>, Held), NoReply> {
        let mut intake = Intake::new(self.allowance.clone());
        let (mut body, mut bytes) = (Body::new(response)?, Vec::new());
        while let Some(piece) = body.next().await? {
            if bytes.len() + piece.len() > self.allowance.message_bytes {
                return Err(self.oversize());
            }
            bytes.extend_from_slice(&piece);
            intake.has_read(bytes.len()).await;
        }
        let held = intake.finish(&bytes).await;
        Ok((bytes, held))
    }

    /// Opens a request's stream again for as long as its reply is missing and the server allows.
    async fn resume(&self, id: u64, mut events: Events, source: &Source) -> Result<(), NoReply> {
        let Some(session) = &source.session else { return Ok(()) };
        let (mut failures, mut idle) = (0, 0);
        while lock(&self.awaited).contains(id)
            && events.last_id.is_some()
            && failures < MAX_FAILURES
            && !session.has_ended()
        {
            let position = events.last_id.clone();
            pause(&events, idle).await;
            failures += 1;
            if let Ok(response) = self.open_stream(session, &events).await
                && !session.expires_with(response.status())
                && response.status().is_success()
            {
                if is_stream(&response) {
                    failures = 0;
                }
                if let Some(stray) = self.read(response, &mut events, source).await? {
                    dropped::reply(stray.id);
                }
            }
            idle = if events.last_id == position { idle + 1 } else { 0 };
        }
        Ok(())
    }

    /// Asks for a session's stream of unprompted messages, or for the rest of `events`.
    pub(super) async fn open_stream(
        &self,
        session: &Session,
        events: &Events,
    ) -> Result<Response, NoReply> {
        let mut headers = Session::headers(Some(session));
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        headers.extend(events.last_id.clone().map(|id| (LAST_EVENT_ID, id)));
        self.send(Method::GET, headers, None).await
    }

    /// Relays a stream's messages until it ends. If it ends in good order, its last stray reply is
    /// returned.
    pub(super) async fn read(
        &self,
        response: Response,
        events: &mut Events,
        source: &Source,
    ) -> Result<Option<Stray>, NoReply> {
        events.restart();
        let (mut body, mut stray) = (Body::new(response)?, None);
        let mut intake = Intake::new(self.allowance.clone());
        while let Ok(piece) = body.next().await {
            let Some(piece) = piece else { return Ok(stray) };
            let mut piece = &piece[..];
            while let Some(data) = events
                .next(&mut piece, self.allowance.message_bytes)
                .map_err(|Oversize| self.oversize())?
            {
                let held = intake.finish(&data).await;
                if let Some(earlier) =
                    self.relay(data, held, source).await.and_then(|s| stray.replace(s))
                {
                    dropped::reply(earlier.id);
                }
            }
            intake.has_read(events.unfinished_bytes()).await;
        }
        stray.inspect(|stray| dropped::reply(stray.id));
        Ok(None)
    }

    /// Relays the messages in a body or an event, and hands each reply to the request that it names.
    /// A stray reply is returned if it could be for the request of `source`.
    async fn relay(&self, bytes: Vec<u8>, held: Held, source: &Source) -> Option<Stray> {
        let mut stray = None;
        if bytes.is_empty() {
            return None;
        }
        let arrivals = Incoming::parse(&self.endpoint.mask(&bytes), source.request);
        drop(bytes);
        for arrival in arrivals {
            let (id, outcome) = match arrival {
                Incoming::Message { message: Message::Response(response), .. } => {
                    (lenient::number(&response.id), Ok((response.reply, held.clone())))
                }
                Incoming::Message { mut message, during } => {
                    if let Some(session) = &source.session {
                        session.tag(&mut message);
                    }
                    self.deliver(message, during, held.clone()).await;
                    continue;
                }
                Incoming::Lost { id, why } => (id, Err(why)),
            };
            let waiter = lock(&self.awaited).take(id);
            match (waiter, outcome) {
                (Some(waiter), outcome) => match waiter.send(outcome) {
                    // The reply goes ahead of what follows it here, which keeps the server's order.
                    Ok(()) => tokio::task::yield_now().await,
                    Err(_) => dropped::reply(id),
                },
                (None, Ok(reply)) if source.request.is_some() && stray.is_none() => {
                    // It is kept until the stream ends, so it must not hold memory that the rest of
                    // the stream needs.
                    stray = Some(Stray { id, reply: (reply.0, Held::default()) });
                }
                (None, _) => dropped::reply(id),
            }
        }
        stray
    }

    fn oversize(&self) -> NoReply {
        let limit = self.allowance.message_bytes;
        NoReply::Unknown(format!("a message from the server was over the limit of {limit} bytes"))
    }
}

/// Whether a response is a stream of events.
pub fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.and_then(|kind| kind.split(';').next()).unwrap_or_default();
    response.status().is_success() && kind.trim().eq_ignore_ascii_case(EVENT_STREAM)
}

/// Waits as long as the server asked, and longer after each of the `idle` tries that brought nothing.
pub async fn pause(events: &Events, idle: u32) {
    let backoff = SHORTEST_PAUSE.saturating_mul(2u32.saturating_pow(idle)).min(LONGEST_PAUSE);
    sleep(backoff.max(events.retry.unwrap_or_default())).await;
}
