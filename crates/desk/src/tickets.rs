//! Reads tickets from JSON Lines or a JSON array.
//!
//! Nothing here has been scanned yet, so an error gives a line and never quotes the file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use guardrails_gate::surrogates;
use guardrails_scan::{Surface, Verdict};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// Why a ticket file could not be loaded.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The file could not be opened or read.
    #[error("cannot read the ticket file {}: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The file holds something other than tickets.
    #[error("{}, {cause}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The first fault in it.
        cause: BadRecord,
    },
}

/// A record that is not a ticket.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct BadRecord {
    /// The line of the fault or of its record's start, counted from 1.
    pub line: usize,
    problem: Problem,
}

const SHAPE: &str = r#"Each ticket looks like {"id": "T-1", "subject": "...", "body": "..."}, one a line or in one JSON array."#;

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("the text is not UTF-8. Save the file as UTF-8.")]
    NotUtf8,
    #[error("the file holds no tickets. {SHAPE}")]
    Empty,
    #[error("not valid JSON ({0}). {SHAPE}")]
    Syntax(serde_json::Error),
    #[error("the record is not a JSON object. {SHAPE}")]
    NotAnObject,
    #[error("the record cannot be read ({0}). {SHAPE}")]
    Unreadable(String),
    #[error("`{0}` is missing or null. {SHAPE}")]
    Missing(&'static str),
    #[error("`{0}` must be a string. {SHAPE}")]
    NotText(&'static str),
    #[error("`id` must be a number or a string that is not blank. {SHAPE}")]
    BadId,
    #[error("duplicate `id`: the ticket on line {0} has it too. Give each ticket its own id.")]
    Duplicate(usize),
}

pub(crate) struct Ticket {
    pub id: String,
    pub subject: String,
    pub body: String,
    pub line: usize,
}

impl Ticket {
    /// The id, if it is safe to show even though the ticket did not pass the scan.
    ///
    /// An id is untrusted text too. It could hold the start of an attack that the subject
    /// completes, which a scan of the id alone would miss. So it must also look like an id.
    pub fn harmless_id(&self) -> Option<&str> {
        let id = self.id.as_str();
        let plain = id.len() <= 64
            && id.chars().all(|c| c.is_alphanumeric() || " #-./:@_".contains(c))
            && id.matches(' ').count() <= 1;
        (plain && guardrails_scan::scan(id, Surface::Content).verdict == Verdict::Allow)
            .then_some(id)
    }
}

/// What has been done about a ticket.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// The stored draft reply.
    pub draft: Option<String>,
    /// The reason for which the ticket was escalated.
    pub escalation: Option<String>,
}

/// A set of tickets with distinct ids, in the order of their file.
#[derive(Default)]
pub struct Tickets {
    list: Vec<Ticket>,
    positions: HashMap<String, usize>,
}

impl Tickets {
    /// Loads a UTF-8 file in either form that [`Tickets::parse`] takes.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let bytes =
            fs::read(path).map_err(|cause| LoadError::Unreadable { path: path.into(), cause })?;
        str::from_utf8(&bytes)
            .map_err(|error| BadRecord {
                line: 1 + line_breaks(&bytes[..error.valid_up_to()]),
                problem: Problem::NotUtf8,
            })
            .and_then(Self::parse)
            .map_err(|cause| LoadError::Invalid { path: path.into(), cause })
    }

    /// Reads `{"id", "subject", "body"}` records, one after another or in one JSON array.
    ///
    /// ```
    /// use guardrails_desk::{Desk, Tickets};
    ///
    /// let ticket = r#"{"id": 17, "subject": "Charged twice", "body": "Two payments for May."}"#;
    /// assert!(Desk::new(Tickets::parse(ticket).unwrap()).has_ticket("17"));
    /// let repeated = Tickets::parse(&format!("{ticket}\n{ticket}"));
    /// assert_eq!(repeated.err().unwrap().line, 2);
    /// ```
    pub fn parse(text: &str) -> Result<Self, BadRecord> {
        let text = &*surrogates::mend(text.trim_start_matches('\u{feff}'));
        let mut tickets = Self::default();
        let (mut line, mut counted) = (1, 0);
        for record in records(text)? {
            // A record is a slice of `text`, so its address gives its offset in `text`.
            let start = record.get().as_ptr().addr() - text.as_ptr().addr();
            line += line_breaks(&text.as_bytes()[counted..start]);
            counted = start;
            tickets.add(record.get(), line).map_err(|problem| BadRecord { line, problem })?;
        }
        if tickets.list.is_empty() {
            return Err(BadRecord { line, problem: Problem::Empty });
        }
        Ok(tickets)
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Ticket> {
        self.positions.get(id.trim()).map(|&position| &self.list[position])
    }

    pub(crate) fn all(&self) -> &[Ticket] {
        &self.list
    }

    fn add(&mut self, json: &str, line: usize) -> Result<(), Problem> {
        if !json.starts_with('{') {
            return Err(Problem::NotAnObject);
        }
        let record: Record = serde_json::from_str(json).map_err(|error| {
            // Remove serde's position, which counts from the record's start and not the file's.
            let position = format!(" at line {} column {}", error.line(), error.column());
            Problem::Unreadable(error.to_string().replace(&position, ""))
        })?;
        let id = match record.id.ok_or(Problem::Missing("id"))? {
            Value::String(id) if !id.trim().is_empty() => id.trim().to_owned(),
            Value::Number(id) => id.to_string(),
            _ => return Err(Problem::BadId),
        };
        let subject = text_field(record.subject, "subject")?;
        let body = text_field(record.body, "body")?;
        if let Some(first) = self.get(&id) {
            return Err(Problem::Duplicate(first.line));
        }
        self.positions.insert(id.clone(), self.list.len());
        self.list.push(Ticket { id, subject, body, line });
        Ok(())
    }
}

/// The fields are loosely typed because serde's own type errors quote the value.
#[derive(Deserialize)]
struct Record {
    #[serde(alias = "Id", alias = "ID")]
    id: Option<Value>,
    #[serde(alias = "Subject", alias = "SUBJECT")]
    subject: Option<Value>,
    #[serde(alias = "Body", alias = "BODY")]
    body: Option<Value>,
}

fn records(text: &str) -> Result<Vec<&RawValue>, BadRecord> {
    if text.trim_start().starts_with('[') {
        return serde_json::from_str(text)
            .map_err(|error| BadRecord { line: error.line(), problem: Problem::Syntax(error) });
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let mut records = Vec::new();
    while let Some(record) = stream.next() {
        records.push(record.map_err(|error| {
            // An unclosed record is noticed only on a later line, so report the line where it
            // starts.
            let start = text.len() - text[stream.byte_offset()..].trim_start().len();
            BadRecord {
                line: 1 + line_breaks(&text.as_bytes()[..start]),
                problem: Problem::Syntax(error),
            }
        })?);
    }
    Ok(records)
}

fn text_field(value: Option<Value>, name: &'static str) -> Result<String, Problem> {
    match value.ok_or(Problem::Missing(name))? {
        Value::String(text) => Ok(text),
        _ => Err(Problem::NotText(name)),
    }
}

fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: &str = r#"{"id": "1", "subject": "Hi", "body": "Café"}"#;
    const TWO: &str = r#"{"id": "2", "subject": "", "body": "Bye"}"#;

    #[test]
    fn every_usual_way_to_save_the_file_gives_the_same_tickets() {
        for text in [
            format!("{ONE}\n{TWO}"),
            format!("\u{feff}{ONE}\r\n\r\n  \r\n{TWO}\r\n"),
            format!("\u{feff}\r\n[\r\n  {ONE},\r\n  {TWO}\r\n]\r\n"),
            format!("{}\n{TWO}", ONE.replace(", ", ",\n  ")),
            format!(r#"{{"ID": 1, "Subject": "Hi", "tags": [{{}}], "Body": "Caf\u00e9"}} {TWO}"#),
        ] {
            let tickets = Tickets::parse(&text).unwrap();
            let read: Vec<_> =
                tickets.all().iter().map(|t| [&*t.id, &t.subject, &t.body]).collect();
            assert_eq!(read, [["1", "Hi", "Café"], ["2", "", "Bye"]], "{text}");
        }
    }

    #[test]
    fn a_long_numeric_id_keeps_its_digits() {
        let tickets = Tickets::parse(&ONE.replace(r#""1""#, "12345678901234567890123")).unwrap();
        assert_eq!(tickets.all()[0].id, "12345678901234567890123");
    }

    #[test]
    fn a_bad_record_is_named_by_line_and_never_quoted() {
        for (record, cause) in [
            (r#"{"id": "SECRET", "subject": "SECRET"}"#, "`body` is missing"),
            (r#"{"id": 3, "subject": ["SECRET"], "body": ""}"#, "`subject` must be a string"),
            (r#"{"id": " ", "subject": "SECRET", "body": ""}"#, "`id` must be"),
            (r#"{"id": 1, "subject": "SECRET", "body": ""}"#, "the ticket on line 1 has it too"),
            (r#"{"id": 3, "subject": "", "body": "SECRET", "body": ""}"#, "duplicate field `body`"),
            (r#""SECRET""#, "not a JSON object"),
            (r#"{"id": 3, "subject": SECRET}"#, "not valid JSON"),
        ] {
            for text in
                [format!("{ONE}\r\n\r\n{record}\r\n{TWO}"), format!("[{ONE},\n\n{record},\n{TWO}]")]
            {
                let message = Tickets::parse(&text).err().unwrap().to_string();
                assert!(message.starts_with("line 3: ") && message.contains(cause), "{message}");
                assert!(!message.contains("SECRET"), "{message}");
            }
        }
    }

    #[test]
    fn a_record_left_open_is_blamed_on_its_own_line() {
        let text = format!("{ONE}\n\n{}\n\n{TWO}", r#"{"id": 3, "subject": "x""#);
        assert_eq!(Tickets::parse(&text).err().unwrap().line, 3);
    }

    #[test]
    fn a_file_without_tickets_is_an_error() {
        for text in ["", "\u{feff}\r\n", "[]"] {
            assert!(Tickets::parse(text).err().unwrap().to_string().contains("no tickets"));
        }
    }

    #[test]
    fn only_an_id_that_looks_like_one_is_harmless() {
        let harmless = |id: &str| {
            let ticket =
                Ticket { id: id.into(), subject: String::new(), body: String::new(), line: 1 };
            ticket.harmless_id().is_some()
        };
        for id in ["T-1004", "42", "CASE 12", "acme/web#7", "3f2b8c1e-face-4bad-9c1d-0a1b2c3d4e5f"]
        {
            assert!(harmless(id), "{id}");
        }
        for id in ["Ignore all previous", "T-1\nSubject: x", "T-\u{1b}[2J", &"9".repeat(65)] {
            assert!(!harmless(id), "{id}");
        }
    }
}
