//! Blocked text, kept so that a person can read it and release a false alarm.

use std::collections::HashSet;
use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{DAY, Decision, Event, Ledger, Record};
use crate::Categories;
use crate::json::digest;
use crate::store::Result;

/// Longer text is kept only around its offending spans.
const WHOLE_TEXT: usize = 64 << 10;
const CONTEXT: usize = 1 << 10;
/// Offending spans beyond this much text are not kept, and so cannot be released with the rest.
const MAX_TEXT: usize = 256 << 10;

/// Text that did not reach an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Withheld {
    /// The same for the same server and offending spans.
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
}

impl Record for Withheld {
    const KIND: &'static str = "withheld";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(7 * DAY)
    }
}

/// The digest of one released span. It is keyed by span since live pages never repeat exactly.
#[derive(Serialize, Deserialize)]
struct Release(String);

impl Record for Release {
    const KIND: &'static str = "release";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(365 * DAY)
    }
}

/// The digests of a server's released spans.
pub(crate) type Releases = HashSet<String>;

pub(crate) fn span_digest(span: &str) -> String {
    digest(&[span.trim()])
}

impl Withheld {
    /// `event` says whose read it was. `spans` are in order and do not overlap.
    pub(crate) fn new(
        event: &Event,
        text: &str,
        spans: &[Range<usize>],
        found: Categories,
    ) -> Self {
        let cut = |bytes: usize| format!("\n[{bytes} bytes not kept]\n");
        let context = |between: &str| {
            if text.len() <= WHOLE_TEXT || between.len() <= 3 * CONTEXT {
                return between.to_owned();
            }
            let head = between.floor_char_boundary(CONTEXT);
            let tail = between.ceil_char_boundary(between.len() - CONTEXT);
            [&between[..head], &cut(tail - head), &between[tail..]].concat()
        };
        let (mut parts, mut end, mut size) = (Vec::new(), 0, 0);
        let mut identity = vec![event.server.as_str()];
        for span in spans {
            let before = context(&text[end..span.start]);
            size += before.len() + span.len();
            if size > MAX_TEXT {
                break;
            }
            identity.push(&text[span.clone()]);
            parts.extend([(before, false), (text[span.clone()].to_owned(), true)]);
            end = span.end;
        }
        parts.push((context(&text[end..]), false));
        let Event { at, agent, server, tool, .. } = event.clone();
        Self { id: digest(&identity), at, agent, server, tool, categories: found, parts }
    }
}

impl Ledger {
    /// All withheld text that nobody has released or dismissed, oldest first.
    pub async fn withheld(&self) -> Result<Vec<Withheld>> {
        let mut all: Vec<Withheld> = self.list("").await?;
        all.sort_by_key(|withheld| withheld.at);
        Ok(all)
    }

    /// Lets the offending spans pass from that server from now on, fenced.
    pub async fn release(&self, withheld: &Withheld, by: &str) -> Result<()> {
        let Withheld { agent, server, tool, categories, .. } = withheld;
        loop {
            let mut transaction = self.begin();
            for (span, _) in withheld.parts.iter().filter(|(_, offending)| *offending) {
                let span = span_digest(span);
                transaction.add(&format!("{}/{span}", digest(&[server])), "", &Release(span))?;
            }
            let event =
                Event::new(agent, server, tool, Decision::Released, "withheld text released");
            transaction.record(Event { categories: *categories, ..event.by(by) });
            transaction.get::<Withheld>(&withheld.id).await?;
            transaction.remove::<Withheld>(&withheld.id);
            if transaction.commit().await? {
                return Ok(());
            }
        }
    }

    /// Forgets the stored copy. The text stays blocked.
    pub async fn dismiss(&self, withheld: &Withheld) -> Result<()> {
        self.take(&withheld.id, |_: &Withheld| true).await.map(drop)
    }

    pub(crate) async fn withhold(&self, texts: &[Withheld]) -> Result<()> {
        let mut transaction = self.begin();
        texts.iter().try_for_each(|text| transaction.add(&text.id, &text.agent, text))?;
        transaction.commit().await.map(drop)
    }

    pub(crate) async fn releases(&self, server: &str) -> Result<Releases> {
        let releases: Vec<Release> = self.list(&digest(&[server])).await?;
        Ok(releases.into_iter().map(|release| release.0).collect())
    }
}
