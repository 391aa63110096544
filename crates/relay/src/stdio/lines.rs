//! Reads and writes lines in bounded memory.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use crate::budget::Intake;
use crate::malformed::END;
use crate::{Malformed, Message};

/// As much as a pipe holds on Linux, so that one read can empty it.
const READ_BUFFER: usize = 64 << 10;
/// A buffer that one large message grew is not kept.
const KEPT_BUFFER: usize = 1 << 20;

pub struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        Self { reader: BufReader::with_capacity(READ_BUFFER, reader), line: Vec::new(), limit }
    }

    /// The next line that is not blank, or `None` at the end. One over the limit is skipped.
    pub async fn next(
        &mut self,
        mut intake: Option<&mut Intake>,
    ) -> io::Result<Option<Result<&[u8], Malformed>>> {
        self.line.clear();
        self.line.shrink_to(KEPT_BUFFER);
        let mut head: Option<Vec<u8>> = None;
        loop {
            if let Some(intake) = &mut intake {
                intake.has_read(self.line.len()).await;
            }
            let buffered = self.reader.fill_buf().await?;
            let at_end = buffered.is_empty();
            let line_feed = memchr::memchr(b'\n', buffered);
            let taken = line_feed.unwrap_or(buffered.len());
            self.line.extend_from_slice(&buffered[..taken]);
            self.reader.consume(taken + usize::from(line_feed.is_some()));
            if head.is_some() || self.line.len() > self.limit {
                head.get_or_insert_with(|| self.line[..END.min(self.line.len())].to_vec());
                self.line.drain(..self.line.len().saturating_sub(END));
                self.line.shrink_to(KEPT_BUFFER);
            }
            if line_feed.is_none() && !at_end {
                continue;
            }
            if let Some(head) = head {
                return Ok(Some(Err(Malformed::oversize(&head, &self.line, self.limit))));
            }
            if !self.line.trim_ascii().is_empty() {
                return Ok(Some(Ok(&self.line)));
            }
            if at_end {
                return Ok(None);
            }
            self.line.clear();
        }
    }
}

/// Writes `message` as a line, by way of `buffer`.
pub async fn write(
    message: Message,
    buffer: &mut Vec<u8>,
    writer: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    message.write_to(buffer);
    drop(message);
    buffer.push(b'\n');
    writer.write_all(buffer).await?;
    buffer.clear();
    buffer.shrink_to(KEPT_BUFFER);
    writer.flush().await
}
