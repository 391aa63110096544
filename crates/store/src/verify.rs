//! Checks lines of the audit trail against their chains.

use std::collections::BTreeMap;
use std::fmt;

use guardrails_gate::ledger::{Event, Query};
use guardrails_gate::store::Result;

use crate::SqlStore;
use crate::chain::{Head, Link};
use crate::lines::{self, JOINED_COLUMNS, Line};
use crate::statement::Statement;

/// How many lines are held in memory at a time.
const PAGE: usize = 5000;
/// The hash that a row `e` follows: that of the line before it, or of the last pruned one.
const PREVIOUS: &str = "COALESCE(
    (SELECT MIN(link) FROM events p WHERE p.routine = e.routine AND p.place = e.place - 1 AND e.place > 1),
    (SELECT pruned_link FROM chains c WHERE c.routine = e.routine AND c.pruned = e.place - 1), 'missing')";
/// How many earlier lines have the place of a row `e`.
const COPIES: &str = "CAST((SELECT COUNT(*) FROM events t
    WHERE t.routine = e.routine AND t.place = e.place AND t.sequence < e.sequence) AS TEXT)";
/// How many lines' predecessors one statement looks up.
const LOOKED_UP: usize = 64;

/// A line of the trail, and whether it is as it was written.
#[derive(Debug)]
#[non_exhaustive]
pub struct CheckedLine {
    /// Its number.
    pub sequence: i64,
    /// What it says, unless that can no longer be read.
    pub event: Option<Event>,
    /// What is wrong with it.
    pub fault: Option<Fault>,
    /// Whether it is in no chain, although an earlier line is.
    pub is_late: bool,
    /// Its place in its chain, unless it is from a release that had none.
    link: Option<Link>,
}

/// A sign that the trail was changed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Fault {
    /// The line with this number is not as it was written, or was never written.
    Altered(i64),
    /// Lines before the one with this number were deleted.
    MissingBefore(i64),
    /// The newest lines were deleted or replaced.
    EndMissing,
    /// The trail does not go through the head that was kept.
    OtherHead,
    /// The lines of calls and decisions that the kept head stood for are gone, as if pruned.
    HeadPruned,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Altered(line) => write!(f, "line {line} was altered"),
            Self::MissingBefore(line) => write!(f, "lines before line {line} were deleted"),
            Self::EndMissing => f.write_str("the newest lines were deleted or replaced"),
            Self::OtherHead => {
                f.write_str("the trail was rewritten or cut since that head was printed")
            }
            Self::HeadPruned => f.write_str(
                "that head's lines are gone, which pruning does only after a year of use",
            ),
        }
    }
}

/// What a check of the whole trail found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// How many lines are in a chain.
    pub chained: u64,
    /// How many are not.
    pub unchained: u64,
    /// How many of those came after a chained one.
    pub late: u64,
    /// All that is wrong.
    pub faults: Vec<Fault>,
    /// What to keep for a later check.
    pub head: Head,
}

impl SqlStore {
    /// The lines that match, oldest first, each checked against the one before it in its chain.
    pub async fn checked_lines(&self, query: &Query) -> Result<Vec<CheckedLine>> {
        self.check(query, false).await
    }

    /// `is_whole` also checks the columns by which a line is found, which say nothing themselves.
    async fn check(&self, query: &Query, is_whole: bool) -> Result<Vec<CheckedLine>> {
        let columns = if is_whole { JOINED_COLUMNS } else { "''" };
        let select = format!(
            "SELECT e.sequence, e.event, {columns}, CAST(e.routine AS TEXT), CAST(e.place AS TEXT), e.link FROM events e"
        );
        let (first_chained, mut last) =
            (self.first_chained().await?, <[Option<Link>; 2]>::default());
        let (mut checked, mut loose) = (Vec::new(), BTreeMap::new());
        for (sequence, [json, columns, routine, place, hash]) in
            lines::search(&self.database, &select, query).await?
        {
            let (event, place) = (lines::decode(&json).ok(), place.parse().unwrap_or(0));
            let link = (place != 0 || !hash.is_empty()).then_some(Link { place, hash });
            let is_misfiled =
                |event: &Event| is_whole && link.is_some() && Line::new(event).columns() != columns;
            let mut is_altered = event.as_ref().is_none_or(is_misfiled);
            if let Some(link) = &link {
                match last[usize::from(routine == "1")].replace(link.clone()) {
                    Some(before) if before.place.checked_add(1) == Some(place) => {
                        is_altered |= before.next(&json) != *link
                    }
                    _ => drop(loose.insert(sequence, (checked.len(), link.clone(), json))),
                }
            }
            let is_late = link.is_none() && first_chained.is_some_and(|first| first < sequence);
            let fault = is_altered.then_some(Fault::Altered(sequence));
            checked.push(CheckedLine { sequence, event, fault, is_late, link });
        }
        // These lines do not follow one that was read with them.
        for some in Vec::from_iter(loose.keys().copied()).chunks(LOOKED_UP) {
            let start = Statement::new(
                &format!(
                    "SELECT e.sequence, {PREVIOUS}, {COPIES} FROM events e WHERE e.sequence IN ("
                ),
                some[0],
            );
            let select = some
                .iter()
                .cycle()
                .skip(1)
                .take(LOOKED_UP - 1)
                .fold(start, |it, &next| it.and(",", next));
            for (sequence, [previous, copies]) in self.database.search(select.then(")")).await? {
                let (at, link, json) = &loose[&sequence];
                let before = Link { place: link.place.saturating_sub(1), hash: previous };
                let fault = match before.hash.as_str() {
                    "missing" => Some(Fault::MissingBefore(sequence)),
                    _ => (copies != "0" || before.next(json) != *link)
                        .then_some(Fault::Altered(sequence)),
                };
                checked[*at].fault = checked[*at].fault.take().or(fault);
            }
        }
        Ok(checked)
    }

    async fn first_chained(&self) -> Result<Option<i64>> {
        let select = "SELECT sequence FROM events WHERE (routine, place) IN (SELECT routine, pruned + 1 FROM chains)";
        let firsts = self.database.search(Statement::default().then(select)).await?;
        Ok(firsts.into_iter().map(|(sequence, [])| sequence).min())
    }

    /// Checks that each chain ends where the last writer left it. Only that shows a loss at the end.
    pub async fn check_end(&self) -> Result<Option<Fault>> {
        let short = "SELECT routine FROM chains c WHERE head <> COALESCE(
            (SELECT link FROM events e WHERE e.routine = c.routine AND e.place > 0 ORDER BY place DESC LIMIT 1),
            pruned_link)";
        let short = self.database.search::<0>(Statement::default().then(short)).await?;
        Ok((!short.is_empty()).then_some(Fault::EndMissing))
    }

    /// Checks every line, and that the trail goes through a head that was `kept` from an earlier check.
    pub async fn verify(&self, kept: Option<&Head>) -> Result<Verification> {
        let head = Head::from_rows(self.database.search(Head::select()).await?)?;
        let mut found = Verification { head, ..Verification::default() };
        let mut page = Query { after: Some(i64::MIN), limit: Some(PAGE), ..Query::default() };
        let mut last_places = [0; 2];
        loop {
            let lines = self.check(&page, true).await?;
            let Some(last) = lines.last() else { break };
            page.after = Some(last.sequence);
            for CheckedLine { sequence, event, fault, is_late, link } in lines {
                found.late += u64::from(is_late);
                *if link.is_some() { &mut found.chained } else { &mut found.unchained } += 1;
                let is_moved = link.zip(event).is_some_and(|(link, event)| {
                    std::mem::replace(&mut last_places[usize::from(event.is_routine())], link.place)
                        > link.place
                });
                found.faults.extend(fault.or(is_moved.then_some(Fault::Altered(sequence))));
            }
        }
        found.faults.extend(self.check_end().await?);
        for (link, routine) in kept.into_iter().flat_map(|head| &head.0).zip(0..) {
            found.faults.extend(self.check_kept(link, routine).await?);
        }
        Ok(found)
    }

    async fn check_kept(&self, kept: &Link, routine: i64) -> Result<Option<Fault>> {
        let select = Statement::new(
            "SELECT pruned, COALESCE((SELECT MIN(link) FROM events e WHERE e.routine = c.routine AND place =",
            kept.place,
        );
        let select = select.and("), pruned_link) FROM chains c WHERE routine =", routine);
        Ok(match self.database.search(select).await?.pop() {
            _ if kept.place == 0 => None,
            Some((pruned, _)) if pruned > kept.place => (routine == 0).then_some(Fault::HeadPruned),
            Some((_, [hash])) if hash == kept.hash => None,
            _ => Some(Fault::OtherHead),
        })
    }
}
