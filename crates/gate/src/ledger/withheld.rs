//! Blocked text, kept so that a person can read it and release a false alarm.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Clearance, DAY, Decision, Event, Ledger, Passage, RaisedRead, Record};
use crate::json::digest;
use crate::quarantine::{Blocked, Layout, Markers};
use crate::store::Result;
use crate::visible::plain_name;
use crate::{Categories, Verdict};

/// Longer text is kept only around its offending spans.
const WHOLE_TEXT: usize = 64 << 10;
const CONTEXT: usize = 1 << 10;
/// Of a longer offending span, only the ends are kept.
const MAX_SPAN: usize = 4 << 10;
/// How much an excerpt has on each side of an offending span. Only lines with words count.
const EXCERPT_LINES: usize = 4;
const EXCERPT_BYTES: usize = 600;

/// Text that did not reach an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Withheld {
    /// The same for the same server and passages.
    pub id: String,
    /// When it was first withheld.
    pub at: Timestamp,
    /// Who was reading.
    pub agent: String,
    /// The server's name.
    pub server: String,
    /// The tool or method.
    pub tool: String,
    /// What was found.
    pub categories: Categories,
    /// The text in order, each part with whether it is an offending span. Cuts are marked in it.
    pub parts: Vec<(String, bool)>,
    /// The passages of those spans. Stored format 1 has none.
    #[serde(default)]
    passages: Vec<Passage>,
    /// What the agent was given to quote, if all of the text was withheld.
    #[serde(default)]
    pub reference: String,
    /// Who chose to keep it blocked, if anyone has. It then waits for nobody.
    #[serde(default)]
    pub kept_by: Option<String>,
}

impl Record for Withheld {
    const KIND: &'static str = "withheld";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(if self.kept_by.is_some() { 365 * DAY } else { 7 * DAY })
    }
}

impl Withheld {
    /// `event` says whose read it was.
    pub(crate) fn new(event: &Event, blocked: &Blocked, markers: &Markers) -> Self {
        let Blocked { text, spans, passages, categories } = blocked;
        let cut = |bytes: usize| format!("\n[{bytes} bytes not kept]\n");
        let kept = |piece: &str, longest: usize| {
            if text.len() <= WHOLE_TEXT || piece.len() <= longest {
                return piece.to_owned();
            }
            let head = piece.floor_char_boundary(CONTEXT);
            let tail = piece.ceil_char_boundary(piece.len() - CONTEXT);
            [&piece[..head], &cut(tail - head), &piece[tail..]].concat()
        };
        let (mut parts, mut end) = (Vec::new(), 0);
        for span in spans {
            parts.push((kept(&text[end..span.start], 3 * CONTEXT), false));
            parts.push((kept(&text[span.clone()], MAX_SPAN), true));
            end = span.end;
        }
        parts.push((kept(&text[end..], 3 * CONTEXT), false));
        let passages = passages.clone();
        let Event { at, agent, server, tool, .. } = event.clone();
        let (id, reference) = (digest(&[&server, &blocked.id()]), markers.reference(&blocked.id()));
        let categories = *categories;
        Self { id, at, agent, server, tool, categories, parts, passages, reference, kept_by: None }
    }

    /// The file, mail or page that it came from, as the call's arguments name it.
    pub fn subject(&self) -> &str {
        self.passages.first().map_or("", |passage| &passage.subject)
    }

    /// The offending spans, all of which a release covers.
    pub fn marked(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter(|(_, is_marked)| *is_marked).map(|(text, _)| text.as_str())
    }

    /// Where its passages were, such as `line 12 of notes.md`. It is safe to show.
    pub fn places(&self) -> Vec<String> {
        self.passages.iter().map(Passage::place).collect()
    }

    /// Like `parts`, with only a few lines around each offending span.
    pub fn excerpt(&self) -> Vec<(String, bool)> {
        let shorten = |(index, (text, is_offending)): (usize, &(String, bool))| {
            let (head, tail) = match is_offending {
                true => (EXCERPT_BYTES, EXCERPT_BYTES),
                false => (
                    if index == 0 { 0 } else { near(text.split_inclusive('\n')) },
                    if index + 1 == self.parts.len() {
                        0
                    } else {
                        near(text.split_inclusive('\n').rev())
                    },
                ),
            };
            let head = text.floor_char_boundary(head);
            let tail = text.ceil_char_boundary(text.len().saturating_sub(tail));
            if tail <= head + EXCERPT_BYTES / 4 {
                return (text.clone(), *is_offending);
            }
            let left_out = match text[head..tail].lines().count() {
                1 => format!("[{} bytes not shown]", tail - head),
                lines => format!("[{lines} lines not shown]"),
            };
            let pieces = [text[..head].trim_end_matches('\n'), &left_out, &text[tail..]];
            let pieces: Vec<_> = pieces.into_iter().filter(|it| !it.is_empty()).collect();
            (pieces.join("\n"), *is_offending)
        };
        self.parts.iter().enumerate().map(shorten).collect()
    }

    /// What a release covers. For stored format 1 it is worked out from the text.
    fn passages(&self) -> Vec<Passage> {
        if !self.passages.is_empty() {
            return self.passages.clone();
        }
        let text: String = self.parts.iter().map(|(text, _)| text.as_str()).collect();
        let (fields, mut end) = (Layout::default().fields(&text, 0), 0);
        let passage = |(part, is_offending): &(String, bool)| {
            let span = end..end + part.len();
            end = span.end;
            let passage = || Passage::at(&text, &fields, &span, Verdict::Block);
            is_offending.then(|| passage().located(&text, &fields, &span))
        };
        self.parts.iter().filter_map(passage).collect()
    }
}

/// How many bytes of `lines` an excerpt has. The first is the rest of the offending span's line.
fn near<'t>(lines: impl Iterator<Item = &'t str>) -> usize {
    let mut room = 1 + EXCERPT_LINES;
    let lines = lines.take_while(|line| {
        let has_room = room > 0;
        room -= usize::from(has_room && line.contains(char::is_alphanumeric));
        has_room
    });
    lines.map(str::len).sum::<usize>().min(EXCERPT_BYTES)
}

impl Ledger {
    /// All withheld text that waits for a person, oldest first.
    pub async fn withheld(&self) -> Result<Vec<Withheld>> {
        Ok(self.waiting_and_kept().await?.0)
    }

    pub(super) async fn waiting_and_kept(&self) -> Result<(Vec<Withheld>, Vec<Withheld>)> {
        let mut all: Vec<Withheld> = self.list("").await?;
        all.sort_by_key(|withheld| withheld.at);
        Ok(all.into_iter().partition(|withheld| withheld.kept_by.is_none()))
    }

    /// Lets its passages pass from that server from now on, fenced, and ends the suspicion that they
    /// caused.
    pub async fn release(&self, withheld: &Withheld, by: &str) -> Result<()> {
        let Withheld { agent, server, tool, categories, .. } = withheld;
        let (passages, source) = (withheld.passages(), format!("{}/{tool}", plain_name(server)));
        let is_released = |read: &RaisedRead, passage: &Passage| {
            read.server == *server && passages.iter().any(|it| it.covers(passage))
        };
        loop {
            let mut transaction = self.begin();
            for passage in &passages {
                let clearance = Clearance::Released { server: server.clone() };
                transaction.clear(clearance, passage, &source, by)?;
            }
            let event =
                Event::new(agent, server, tool, Decision::Released, "withheld text released");
            transaction.record(Event { categories: *categories, ..event.by(by) });
            for suspect in self.suspects().await? {
                transaction.acquit(&suspect.agent, is_released, by).await?;
            }
            transaction.get::<Withheld>(&withheld.id).await?;
            transaction.remove::<Withheld>(&withheld.id);
            if transaction.commit().await? {
                return Ok(());
            }
        }
    }

    /// Keeps it blocked, and off the waiting list however often it is read again. Only the text
    /// near its passages stays. Returns `false` if it was settled meanwhile.
    pub async fn keep_blocked(&self, withheld: &Withheld, by: &str) -> Result<bool> {
        let mut transaction = self.begin();
        let stored = transaction.get::<Withheld>(&withheld.id).await?;
        let Some(stored) = stored.filter(|it| it.kept_by.is_none()) else { return Ok(false) };
        let (parts, passages) = (stored.excerpt(), stored.passages());
        transaction
            .set(&withheld.id, &Withheld { parts, passages, kept_by: Some(by.into()), ..stored })?;
        let Withheld { agent, server, tool, .. } = withheld;
        transaction.record(
            Event::new(agent, server, tool, Decision::Denied, "withheld text kept blocked").by(by),
        );
        transaction.commit().await
    }

    pub(crate) async fn withhold(&self, texts: &[Withheld]) -> Result<()> {
        let mut transaction = self.begin();
        texts.iter().try_for_each(|text| transaction.add(&text.id, &text.agent, text))?;
        transaction.commit().await.map(drop)
    }
}
