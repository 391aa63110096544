//! Links each line of the audit trail to the one before it, so that a change shows.
//!
//! Routine lines are pruned long before the others, so each of the two kinds has a chain of its own,
//! and pruning only ever shortens a chain at its start.

use std::fmt;
use std::str::FromStr;

use guardrails_gate::store::Result;

use crate::failure;
use crate::lines::{COLUMNS, Line};
use crate::statement::{self, Rows, Statement};
use crate::tallies;

/// The tallies are brought up to date whenever a chain has grown by this many lines.
const TALLY_EVERY: i64 = 256;

/// A line's number in its chain, from 1, and the hash of all up to it. The start has neither.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Link {
    pub place: i64,
    pub hash: String,
}

impl Link {
    /// The link of the line that comes next, if it holds `json`.
    pub fn next(&self, json: &str) -> Self {
        let place = self.place.saturating_add(1);
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{place} {} ", self.hash).as_bytes()).update(json.as_bytes());
        Self { place, hash: hasher.finalize().to_hex()[..32].into() }
    }
}

/// The last link of each chain, the routine one second. Kept elsewhere, it shows later whether the
/// trail up to here was rewritten.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head(pub(crate) [Link; 2]);

impl Head {
    /// Reads the stored head.
    pub(crate) fn select() -> Statement {
        Statement::default().then("SELECT length, head FROM chains ORDER BY routine")
    }

    pub(crate) fn from_rows(rows: Rows<1>) -> Result<Self> {
        let links: Vec<_> = rows.into_iter().map(|(place, [hash])| Link { place, hash }).collect();
        links
            .try_into()
            .map(Self)
            .map_err(|_| failure("the audit trail's table `chains` was altered"))
    }

    /// The statements that add `lines` after this head, in the transaction that read it.
    pub(crate) fn append(mut self, lines: &[Line]) -> Vec<Statement> {
        let before = self.0.clone();
        let link = |line| {
            let line: &Line = line;
            let last = &mut self.0[usize::from(line.is_routine)];
            *last = last.next(&line.json);
            (line, last.clone())
        };
        let linked: Vec<_> = lines.iter().map(link).collect();
        let insert = format!("INSERT INTO events ({COLUMNS}, event, place, link) VALUES");
        let mut statements = statement::insert(&insert, &linked, |statement, (line, link)| {
            line.bind(statement)
                .and(",", &*line.json)
                .and(",", link.place)
                .and(",", &*link.hash)
                .then(")")
        });
        for ((old, new), routine) in
            before.iter().zip(&self.0).zip(0..).filter(|((old, new), _)| old != new)
        {
            let update =
                Statement::new("UPDATE chains SET length =", new.place).and(", head =", &*new.hash);
            statements.push(update.and(" WHERE routine =", routine));
            statements.extend(
                (old.place / TALLY_EVERY < new.place / TALLY_EVERY).then(tallies::catch_up),
            );
        }
        statements
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, second] = &self.0;
        write!(f, "{}:{}-{}:{}", first.place, first.hash, second.place, second.hash)
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let link = |text: &str| {
            let (place, hash) = text.split_once(':')?;
            Some(Link { place: place.parse().ok()?, hash: hash.to_lowercase() })
        };
        let head = text
            .trim()
            .split_once('-')
            .and_then(|(first, second)| Some(Self([link(first)?, link(second)?])));
        head.ok_or("write a head as `log --verify` printed it")
    }
}

/// Deletes one chain's lines before the sequence number `end`, and notes where it now starts.
pub fn prune(routine: i64, end: i64) -> Vec<Statement> {
    // The sum keeps the planner from going through all of the chain's places.
    let last = |statement: Statement, column: &str| {
        let from =
            statement.and(&format!("(SELECT {column} FROM events WHERE routine + 0 ="), routine);
        from.and(" AND place > 0 AND sequence <", end).then(" ORDER BY sequence DESC LIMIT 1)")
    };
    let note = last(Statement::default().then("UPDATE chains SET pruned = "), "place");
    let note = last(note.then(", pruned_link = "), "link").and(" WHERE routine =", routine);
    let delete = Statement::new("DELETE FROM events WHERE routine + 0 =", routine)
        .and(" AND sequence <", end);
    vec![last(note.then(" AND pruned < "), "place"), delete, tallies::prune(routine, end)]
}
