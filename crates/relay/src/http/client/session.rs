//! What identifies a legacy session to its server.

use std::sync::{Mutex, OnceLock};

use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::http::headers::{SESSION, VERSION};
use crate::protocol::CANCELLED;
use crate::{Message, lock};

pub struct Session {
    /// Counts the sessions of one connection.
    pub number: u64,
    /// `None` if the server keeps no state.
    pub id: Mutex<Option<HeaderValue>>,
    pub version: OnceLock<HeaderValue>,
    pub ended: CancellationToken,
    /// Fires once it is known that no stream of unprompted messages will be open again.
    pub stopped_listening: CancellationToken,
}

impl Session {
    pub fn headers(session: Option<&Self>) -> HeaderMap {
        let id = session.and_then(|session| Some((SESSION, lock(&session.id).clone()?)));
        let version = session.and_then(|session| Some((VERSION, session.version.get()?.clone())));
        id.into_iter().chain(version).collect()
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// Takes the session's id from a response. Some servers give it late, or change it.
    pub fn learn_id(&self, response: &reqwest::Response) {
        let id = response.headers().get(SESSION).filter(|id| !id.is_empty());
        if id.is_some() && response.status().is_success() {
            *lock(&self.id) = id.cloned();
        }
    }

    /// Ends the session if `status` is the specification's way to say that the server has.
    pub fn expires_with(&self, status: StatusCode) -> bool {
        let is_expired = lock(&self.id).is_some() && status == StatusCode::NOT_FOUND;
        if is_expired {
            self.ended.cancel();
        }
        is_expired
    }

    /// Adds this session's number to the id of a server's request. The server reuses its ids in the
    /// next session, where a late answer could otherwise be taken for the answer to a new request.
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
