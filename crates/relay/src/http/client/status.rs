//! What the HTTP status of an answer proves about its request.

use guardrails_gate::NoReply;
use http::StatusCode;

use super::awaited::Outcome;

/// The statuses that turn a request away unread. A 408 or a 5xx may come from a proxy that gave up
/// on a server which is still at work.
const TURNED_AWAY: [u16; 15] =
    [307, 308, 400, 401, 403, 404, 405, 406, 407, 411, 413, 414, 415, 429, 431];

/// What came of posting a request.
pub struct Answer {
    pub status: StatusCode,
    pub outcome: Outcome,
}

/// What an error status says about a request that got no reply.
pub fn failure(status: StatusCode) -> NoReply {
    let advice = match status.as_u16() {
        300..=399 => {
            "; only a 307 or 308 within the server's origin is followed, so give the final URL"
        }
        401 => "; check the Authorization header, or run `mcp-guardrails-kit login` with the URL",
        404 | 405 => "; check that the URL is the server's Streamable HTTP address",
        _ => "",
    };
    let why = format!("the server answered HTTP {status}{advice}");
    if TURNED_AWAY.contains(&status.as_u16()) {
        NoReply::NotSent(why)
    } else {
        NoReply::Unknown(why)
    }
}
