//! Posting a request.

use std::sync::Arc;

use guardrails_gate::NoReply;
use http::header::{ACCEPT, CONTENT_TYPE, COOKIE};
use http::{HeaderMap, HeaderValue, Method};
use reqwest::Response;

use super::Client;
use super::awaited::Outcome;
use super::endpoint::Sent;
use super::legacy::INITIALIZE;
use super::session::Session;
use super::status::Answer;
use crate::http::headers;
use crate::protocol::{self, code};
use crate::{Held, Message, Request, lock};
use guardrails_gate::RpcError;

impl Client {
    /// Sends a request and waits for its reply, relaying what the server says meanwhile.
    pub(super) async fn request(self: &Arc<Self>, request: Request) -> Outcome {
        let Request { id, method, params } = request;
        let id = id.as_u64().unwrap_or_default();
        if method == INITIALIZE {
            return self.initialize(id, params).await;
        }
        let is_modern = protocol::is_modern(&params);
        let mirrored = is_modern.then(|| headers::mirror(&method, &params, &lock(&self.marks)));
        let message = Message::request(id, &method, params);
        let Answer { status, outcome } = match mirrored {
            Some(headers) => self.ask(id, &message, headers, None).await?,
            None => self.ask_in_session(id, &message).await?,
        };
        let (mut reply, held) = match outcome {
            // A legacy server. Any error but a modern one makes the host fall back.
            Err(NoReply::NotSent(why))
                if method == "server/discover" && status.is_client_error() =>
            {
                (Err(RpcError::new(code::METHOD_NOT_FOUND, why)), Held::default())
            }
            reply => reply?,
        };
        match &mut reply {
            Ok(result) if is_modern && method == "tools/list" => lock(&self.marks).learn(result),
            Ok(_) => lock(&self.legacy).remember(message),
            Err(error) if error.code() == Some(headers::MISMATCH) => {
                self.tools_may_have_changed(false).await;
            }
            Err(_) => {}
        }
        Ok((reply, held))
    }

    /// Asks in the legacy session, and replaces that if the server turns out to have forgotten it.
    async fn ask_in_session(
        self: &Arc<Self>,
        id: u64,
        request: &Message,
    ) -> Result<Answer, NoReply> {
        let session = self.live_session().await?;
        let answer = self.ask(id, request, HeaderMap::new(), session.as_ref()).await?;
        let Some(session) = session else { return Ok(answer) };
        if !self.end_if_forgotten(&session, &answer).await {
            return Ok(answer);
        }
        // A call that failed inside the server may be what made it restart.
        if is_call(request) && answer.status.is_server_error() {
            return Ok(answer);
        }
        let session = self.live_session().await?;
        if is_call(request) {
            return Err(renewed("the session with the server"));
        }
        self.ask(id, request, HeaderMap::new(), session.as_ref()).await
    }

    /// Posts a request once, with `headers` and those of its session, and waits for what comes.
    pub(super) async fn ask(
        self: &Arc<Self>,
        id: u64,
        request: &Message,
        mut headers: HeaderMap,
        session: Option<&Arc<Session>>,
    ) -> Result<Answer, NoReply> {
        headers.extend(Session::headers(session.map(Arc::as_ref)));
        let wait = lock(&self.awaited).add(id);
        let response = self.post(request, headers).await?;
        session.inspect(|session| session.learn_id(&response));
        let status = response.status();
        Ok(Answer { status, outcome: self.reply(response, wait, session.cloned()).await })
    }

    /// Posts a message. Unless it is a call, it is posted again if the token had to be renewed.
    pub(super) async fn post(
        &self,
        message: &Message,
        mut headers: HeaderMap,
    ) -> Result<Response, NoReply> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        self.send(Method::POST, headers, Some(message)).await
    }

    pub(super) async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        message: Option<&Message>,
    ) -> Result<Response, NoReply> {
        headers.extend(lock(&self.cookies).header().map(|cookies| (COOKIE, cookies)));
        for _ in 0..2 {
            let body = message.map(|message| {
                let mut body = Vec::new();
                message.write_to(&mut body);
                body
            });
            match self.endpoint.send(method.clone(), headers.clone(), body).await? {
                Sent::Answered(response) => {
                    lock(&self.cookies).learn(response.headers());
                    return Ok(response);
                }
                Sent::TokenRenewed if message.is_some_and(is_call) => {
                    return Err(renewed("the access token"));
                }
                Sent::TokenRenewed => {}
            }
        }
        Err(NoReply::NotSent(
            "the server refuses even a fresh token; run `mcp-guardrails-kit login` with its URL"
                .into(),
        ))
    }
}

fn is_call(message: &Message) -> bool {
    matches!(message, Message::Request(request) if request.method == "tools/call")
}

fn renewed(what: &str) -> NoReply {
    NoReply::NotSent(format!("{what} had expired. It is renewed, so the call can be repeated"))
}
