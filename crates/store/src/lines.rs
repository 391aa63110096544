//! The audit trail's lines: how an event is stored, and how lines are searched for.

use guardrails_gate::ledger::{Event, Query};
use guardrails_gate::store::{Result, StoreError};

use crate::database::Database;
use crate::statement::{Rows, Statement};
use crate::tallies;

/// The columns that repeat parts of an event, for searches.
pub const COLUMNS: &str = "at, routine, agent, server, tool, decision, verdict, call_id, targets";
/// The same on one line of a row `e`, as [`Line::columns`] writes them.
pub const JOINED_COLUMNS: &str =
    "e.at || '|' || e.routine || '|' || e.agent || '|' || e.server || '|'
    || e.tool || '|' || e.decision || '|' || e.verdict || '|' || e.call_id || '|' || e.targets";

/// An event, ready to be stored.
pub struct Line {
    at: i64,
    pub is_routine: bool,
    texts: [String; 7],
    pub json: String,
}

impl Line {
    pub fn new(event: &Event) -> Self {
        let Event { at, agent, server, tool, decision, verdict, call, .. } = event;
        let verdict = verdict.map_or("", |it| it.label()).into();
        let [agent, server, tool] = [agent, server, tool].map(|it| it.replace('\0', "\u{fffd}"));
        let call = call.clone().unwrap_or_default();
        Self {
            at: at.as_millisecond(),
            is_routine: event.is_routine(),
            texts: [
                agent,
                server,
                tool,
                decision.to_string(),
                verdict,
                call,
                event.searched_text(),
            ],
            json: serde_json::to_string(event).expect("an event has only text and numbers"),
        }
    }

    /// Appends a placeholder for each of the [`COLUMNS`], after an opening bracket.
    pub fn bind(&self, statement: Statement) -> Statement {
        let start = statement.and("(", self.at).and(",", i64::from(self.is_routine));
        self.texts.iter().fold(start, |statement, text| statement.and(",", &**text))
    }

    pub fn columns(&self) -> String {
        format!("{}|{}|{}", self.at, i64::from(self.is_routine), self.texts.join("|"))
    }
}

pub fn decode(json: &str) -> Result<Event> {
    serde_json::from_str(json)
        .map_err(|error| StoreError::Damaged { kind: "event", cause: error.to_string() })
}

/// The lines that match, oldest first. `select` reads the sequence number and texts of a row `e`.
pub async fn search<const TEXTS: usize>(
    database: &Database,
    select: &str,
    query: &Query,
) -> Result<Rows<TEXTS>> {
    let (limit, is_forwards) = (query.limit.unwrap_or(usize::MAX), query.after.is_some());
    let mut stretches = tallies::stretches(database, query).await?;
    if !is_forwards {
        stretches.reverse();
    }
    let mut rows = Rows::new();
    for stretch in stretches {
        let room = limit - rows.len();
        if room == 0 {
            break;
        }
        let statement = match query.calls.split_first() {
            // The sum keeps the planner to the index of calls.
            Some((first, others)) => {
                let calls = Statement::new(
                    &format!("{select} WHERE e.call_id <> '' AND e.call_id IN ("),
                    &**first,
                );
                let calls = others.iter().fold(calls, |it, call| it.and(",", &**call));
                calls
                    .and(") AND e.sequence + 0 >=", stretch.start)
                    .and(" AND e.sequence + 0 <", stretch.end)
            }
            None => Statement::new(&format!("{select} WHERE e.sequence >="), stretch.start)
                .and(" AND e.sequence <", stretch.end),
        };
        let statement = of_kind(statement, query)
            .and_if(" AND e.at >=", query.since.map(|it| it.as_millisecond()))
            .and_if(" AND e.at <", query.until.map(|it| it.as_millisecond()));
        let key = if query.calls.is_empty() { "e.sequence" } else { "e.sequence + 0" };
        let order = format!(" ORDER BY {key} {} LIMIT", if is_forwards { "ASC" } else { "DESC" });
        rows.extend(
            database.search(statement.and(&order, room.try_into().unwrap_or(i64::MAX))).await?,
        );
    }
    rows.sort_unstable_by_key(|(sequence, _)| *sequence);
    Ok(rows)
}

/// Adds the conditions that hold alike for a line `e` and for its tally.
pub fn of_kind(statement: Statement, query: &Query) -> Statement {
    let as_text = |text: String| text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
    let pattern = query.sought_text().map(|text| format!("%{}%", as_text(text)));
    statement
        .and_if(" AND e.agent =", query.agent.as_deref())
        .and_if(" AND e.server =", query.server.as_deref())
        .and_if(" AND e.tool =", query.tool.as_deref())
        .and_if(" AND e.decision =", query.decision.map(|it| it.to_string()).as_deref())
        .and_if(" AND e.verdict =", query.verdict.map(|it| it.label()))
        .and_if(" AND e.targets LIKE", pattern.as_deref())
        .then(if pattern.is_some() { " ESCAPE '!'" } else { "" })
}
