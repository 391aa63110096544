//! Server-sent events (WHATWG HTML, 9.2.6), parsed in bounded memory.

use std::time::Duration;

use http::HeaderValue;

use crate::dropped;

/// Room for a line's field name, so that data of exactly the limit still fits.
const FIELD: usize = "\u{feff}data: ".len();
/// A buffer that one large message grew is not kept.
const KEPT_BUFFER: usize = 1 << 20;

/// An event was over the limit.
#[derive(Debug, PartialEq)]
pub struct Oversize;

/// The events of one stream, which may span several responses.
#[derive(Default)]
pub struct Events {
    /// The id of the last whole event, after which the stream can be resumed.
    pub last_id: Option<HeaderValue>,
    /// How long the server asked us to wait before that.
    pub retry: Option<Duration>,
    /// Whether a message has come, which shows that this is a stream of events.
    pub has_begun: bool,
    partial: Partial,
}

#[derive(Default)]
struct Partial {
    line: Vec<u8>,
    after_return: bool,
    data: Vec<u8>,
    id: Option<Vec<u8>>,
    is_not_message: bool,
}

impl Events {
    /// Forgets the event that a broken response left unfinished.
    pub fn restart(&mut self) {
        self.partial = Partial::default();
    }

    /// How much of the next event has come.
    pub fn unfinished_bytes(&self) -> usize {
        self.partial.line.len() + self.partial.data.len()
    }

    /// Consumes `chunk` up to the end of the next message, and returns that.
    pub fn next(&mut self, chunk: &mut &[u8], limit: usize) -> Result<Option<Vec<u8>>, Oversize> {
        while let Some(&first) = chunk.first() {
            let partial = &mut self.partial;
            if std::mem::take(&mut partial.after_return) && first == b'\n' {
                *chunk = &chunk[1..];
                continue;
            }
            let end = memchr::memchr2(b'\r', b'\n', chunk);
            let (text, rest) = chunk.split_at(end.unwrap_or(chunk.len()));
            if partial.line.len() + text.len() > limit.saturating_add(FIELD) {
                return Err(Oversize);
            }
            partial.line.extend_from_slice(text);
            partial.after_return = rest.first() == Some(&b'\r');
            *chunk = rest.get(1..).unwrap_or_default();
            if end.is_none() {
                break;
            }
            if !partial.line.is_empty() {
                self.take_field(limit)?;
            } else if let Some(message) = self.dispatch() {
                self.has_begun = true;
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    fn take_field(&mut self, limit: usize) -> Result<(), Oversize> {
        let Partial { line, data, id, is_not_message, .. } = &mut self.partial;
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let mut parts = text.splitn(2, |&byte| byte == b':');
        let (name, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match name {
            b"data" if data.len() + value.len() > limit => return Err(Oversize),
            b"data" => {
                data.extend_from_slice(value);
                data.push(b'\n');
            }
            b"id" => *id = Some(value.into()),
            b"event" => *is_not_message = !matches!(value, b"" | b"message"),
            b"retry" => {
                let millis = str::from_utf8(value).ok().and_then(|millis| millis.parse().ok());
                self.retry = millis.map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        line.clear();
        line.shrink_to(KEPT_BUFFER);
        Ok(())
    }

    fn dispatch(&mut self) -> Option<Vec<u8>> {
        let Partial { data, id, is_not_message, .. } = &mut self.partial;
        if let Some(id) = id.take() {
            self.last_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
        }
        let (data, is_not_message) = (std::mem::take(data), std::mem::take(is_not_message));
        if is_not_message && data.trim_ascii().starts_with(b"{") {
            dropped::report("an event from the server", "its type is not `message`");
        }
        (!is_not_message && !data.trim_ascii().is_empty()).then_some(data)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(stream: &str, piece: usize, limit: usize) -> Result<(Vec<String>, Events), Oversize> {
        let (mut events, mut messages) = (Events::default(), Vec::new());
        for mut chunk in stream.as_bytes().chunks(piece) {
            while let Some(message) = events.next(&mut chunk, limit)? {
                messages.push(String::from_utf8(message).unwrap());
            }
        }
        Ok((messages, events))
    }

    #[test]
    fn events_are_the_same_however_lines_end_and_bytes_arrive() {
        let stream = "\u{feff}data: a\ndata:b\n\n: alive\n\nid: 1\nretry: 70\ndata:\n\n\
                      event: other\ndata: x\n\nevent: message\ndata: é\n\nid: 2\ndata: cut off\n";
        for ending in ["\n", "\r\n", "\r"] {
            for piece in 1..=stream.len() {
                let (messages, events) = parse(&stream.replace('\n', ending), piece, 99).unwrap();
                assert_eq!(messages, ["a\nb\n", "é\n"]);
                assert_eq!(events.last_id.unwrap(), "1");
                assert_eq!(events.retry, Some(Duration::from_millis(70)));
            }
        }
    }

    #[test]
    fn the_limit_is_on_one_event_and_needs_no_end_of_it() {
        let is_taken = |stream: &str| parse(stream, 3, 10).is_ok();
        assert!(is_taken(&"data: 0123456789\n\n".repeat(9)));
        assert!(!is_taken("data: 0123456789a\n"));
        assert!(!is_taken(&"data: 0\n".repeat(9)));
        assert!(!is_taken(&"x".repeat(99)));
    }
}
