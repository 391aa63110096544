//! Reading what a server answers: one JSON body, or a stream of events that may need resuming.

use std::time::Duration;

use guardrails_gate::NoReply;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method};
use reqwest::Response;
use tokio::time::{sleep, timeout};

use super::endpoint::why_failed;
use super::events::{Events, Oversize};
use super::legacy::Session;
use super::request::failure;
use super::{GRACE, Link};
use crate::http::headers::LAST_EVENT_ID;
use crate::message::Reply;
use crate::{Incoming, Message};

const EVENT_STREAM: &str = "text/event-stream";
/// How often in a row a reply's stream may fail to open again.
const MAX_FAILURES: u32 = 3;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What a response belongs to.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// `None` for the stream of unprompted messages.
    pub request: Option<u64>,
    pub session: Option<&'a Session>,
}

impl Link {
    /// The reply that `response` brings.
    pub(super) async fn reply(
        &self,
        response: Response,
        source: Source<'_>,
    ) -> Result<Reply, NoReply> {
        let status = response.status();
        if !status.is_success() {
            let body = self.body(response).await.unwrap_or_default();
            return match (Message::parse(&self.endpoint.mask(&body)), failure(status)) {
                // An error about the HTTP request need not name ours.
                (Ok(Ok(Message::Response(answer))), failure)
                    if answer.reply.is_err()
                        && (answer.id.as_u64() == source.request
                            || matches!(failure, NoReply::NotSent(_))) =>
                {
                    Ok(answer.reply)
                }
                (_, failure) => Err(failure),
            };
        }
        if is_stream(&response) {
            return self.streamed_reply(response, source).await;
        }
        let body = self.body(response).await?;
        self.take(&body, source).await?.ok_or_else(|| {
            NoReply::Unknown(format!(
                "the server answered HTTP {status} without a reply; check that the URL is its \
                 Streamable HTTP address"
            ))
        })
    }

    async fn body(&self, mut response: Response) -> Result<Vec<u8>, NoReply> {
        let mut body = Vec::new();
        let broke = |error| NoReply::Unknown(why_failed(&error).into());
        while let Some(chunk) = response.chunk().await.map_err(broke)? {
            if body.len() + chunk.len() > self.limit {
                return Err(self.oversize());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    async fn streamed_reply(&self, first: Response, source: Source<'_>) -> Result<Reply, NoReply> {
        let (mut events, mut response) = (Events::default(), Some(first));
        let (mut failures, mut idle) = (0, 0);
        loop {
            let position = events.last_id.clone();
            match response {
                Some(response) => match self.read(response, &mut events, source).await? {
                    Some(reply) => return Ok(reply),
                    None => failures = 0,
                },
                None => failures += 1,
            }
            let can_resume = events.last_id.is_some() && failures < MAX_FAILURES;
            let session = source.session.filter(|session| can_resume && !session.has_ended());
            let session = session.ok_or_else(|| {
                NoReply::Unknown("the server's stream ended before the reply".into())
            })?;
            idle = if events.last_id == position { idle + 1 } else { 0 };
            pause(&events, idle).await;
            let resumed = self.open_stream(session, &events).await.ok();
            response =
                resumed.filter(|resumed| !session.expires_with(resumed) && is_stream(resumed));
        }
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

    /// Relays a stream's messages, until it ends or the reply comes.
    pub(super) async fn read(
        &self,
        mut response: Response,
        events: &mut Events,
        source: Source<'_>,
    ) -> Result<Option<Reply>, NoReply> {
        events.restart();
        while let Ok(Some(chunk)) = response.chunk().await {
            let mut chunk = &chunk[..];
            while let Some(data) =
                events.next(&mut chunk, self.limit).map_err(|Oversize| self.oversize())?
            {
                if let Some(reply) = self.take(&data, source).await? {
                    // Only a socket whose response was read to its end is used again.
                    let rest = async move { while let Ok(Some(_)) = response.chunk().await {} };
                    tokio::spawn(timeout(GRACE, rest));
                    return Ok(Some(reply));
                }
            }
        }
        Ok(None)
    }

    /// Relays the messages in a body or an event, up to the reply. Replies to others are dropped.
    async fn take(&self, bytes: &[u8], source: Source<'_>) -> Result<Option<Reply>, NoReply> {
        let is_ours = |id: Option<u64>| id.is_some() && id == source.request;
        for arrival in Incoming::parse(&self.endpoint.mask(bytes), source.request) {
            match arrival {
                Incoming::Message { message: Message::Response(response), .. } => {
                    if is_ours(response.id.as_u64()) {
                        return Ok(Some(response.reply));
                    }
                }
                Incoming::Message { mut message, during } => {
                    if let Some(session) = source.session {
                        session.tag(&mut message);
                    }
                    self.deliver(message, during).await;
                }
                Incoming::Lost { id, why } if is_ours(id) => return Err(why),
                Incoming::Lost { .. } => {}
            }
        }
        Ok(None)
    }

    fn oversize(&self) -> NoReply {
        let limit = self.limit;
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
