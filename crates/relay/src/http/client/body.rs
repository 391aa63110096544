//! A response's body, a piece at a time.
//!
//! The gateway asks for no compression, but some servers use gzip regardless. reqwest's own gzip
//! feature is not used, because it would turn on in every other client of the program too.

use std::io::Write;

use axum::body::Bytes;
use flate2::write::GzDecoder;
use guardrails_gate::NoReply;
use http::header::CONTENT_ENCODING;
use reqwest::Response;

use super::endpoint::why_failed;

pub struct Body {
    response: Response,
    gzip: Option<GzDecoder<Vec<u8>>>,
    /// What has been received and not yet decompressed.
    compressed: Bytes,
}

impl Body {
    pub fn new(response: Response) -> Result<Self, NoReply> {
        let encoding = response.headers().get(CONTENT_ENCODING);
        let encoding = encoding.map(|name| name.as_bytes().to_ascii_lowercase());
        let gzip = match encoding.as_deref() {
            Some(b"gzip" | b"x-gzip") => Some(GzDecoder::new(Vec::new())),
            Some(b"deflate" | b"br" | b"zstd") => {
                let why = "the server compressed its response unasked, and only gzip can be read";
                return Err(NoReply::Unknown(why.into()));
            }
            _ => None,
        };
        Ok(Self { response, gzip, compressed: Bytes::new() })
    }

    /// The next piece, or `None` at the end. A piece is small however well the body compresses.
    pub async fn next(&mut self) -> Result<Option<Bytes>, NoReply> {
        if self.compressed.is_empty() {
            let received = self.response.chunk().await;
            match received.map_err(|error| NoReply::Unknown(why_failed(&error).into()))? {
                Some(chunk) if self.gzip.is_some() => self.compressed = chunk,
                plain => return Ok(plain),
            }
        }
        let Some(gzip) = &mut self.gzip else { return Ok(None) };
        // One write takes no more than fills the decoder's own buffer.
        match gzip.write(&self.compressed).and_then(|taken| gzip.flush().map(|()| taken)) {
            Ok(0) if !self.compressed.is_empty() => Ok(None),
            Ok(taken) => {
                self.compressed = self.compressed.slice(taken..);
                Ok(Some(std::mem::take(gzip.get_mut()).into()))
            }
            Err(_) => Err(NoReply::Unknown("the server's response is not valid gzip".into())),
        }
    }
}
