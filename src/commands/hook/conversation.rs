//! Whether a conversation has read raised text that no person has acted on since.
//!
//! This is looked up before every command and edit, so it is a file of its own and not a record in
//! the database: for most conversations the lookup is one failed `open`.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use guardrails_store::files::create_private_folder;
use serde::{Deserialize, Serialize};

use crate::home::Home;

/// As long as Claude Code keeps a conversation that could be resumed, by default.
const LIFETIME: Duration = Duration::from_hours(30 * 24);

/// How many unanswered questions are remembered.
const MAX_ASKED: usize = 100;

#[derive(Serialize, Deserialize)]
struct Alarm {
    reason: String,
    /// The calls that a person was asked about. Others may have begun before the alarm.
    asked: Vec<String>,
}

/// One `session_id`.
pub struct Conversation {
    folder: PathBuf,
    file: PathBuf,
}

impl Conversation {
    pub fn new(home: &Home, session: &str) -> Self {
        let folder = home.state.join("conversations");
        Self { file: folder.join(&blake3::hash(session.as_bytes()).to_hex()[..32]), folder }
    }

    /// Makes calls that act ask from now on. An answer to an earlier question does not count.
    pub fn raise(&self, reason: String) -> anyhow::Result<()> {
        let created = create_private_folder(&self.folder)
            .and_then(|()| File::options().append(true).create(true).open(&self.file));
        created.with_context(|| format!("cannot write in {}", self.folder.display()))?;
        self.update(|alarm| *alarm = Some(Alarm { reason, asked: Vec::new() }))?;
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let age =
                file.metadata().and_then(|metadata| metadata.modified()).map(|at| at.elapsed());
            if matches!(age, Ok(Ok(age)) if age > LIFETIME) {
                let _ = fs::remove_file(file.path());
            }
        }
        Ok(())
    }

    /// The reason to ask about `call`, if there is one.
    pub fn ask_about(&self, call: &str) -> anyhow::Result<Option<String>> {
        let mut reason = None;
        self.update(|alarm| {
            if let Some(alarm) = alarm {
                alarm.asked.drain(..alarm.asked.len().saturating_sub(MAX_ASKED - 1));
                alarm.asked.push(call.into());
                reason = Some(alarm.reason.clone());
            }
        })?;
        Ok(reason)
    }

    /// Ends the alarm if a person was asked about `call`, since they have let it through.
    pub fn ran(&self, call: &str) -> anyhow::Result<()> {
        self.update(|alarm| drop(alarm.take_if(|alarm| alarm.asked.iter().any(|id| id == call))))
    }

    /// Changes the file, if there is one, under a lock: hooks of parallel calls run together.
    fn update(&self, change: impl FnOnce(&mut Option<Alarm>)) -> anyhow::Result<()> {
        let updated =
            File::options().read(true).write(true).open(&self.file).and_then(|mut file| {
                file.lock()?;
                // Only `null` is no alarm, so that a write cut short leaves one.
                let mut alarm =
                    serde_json::from_reader(io::BufReader::new(&file)).unwrap_or_else(|_| {
                        let reason = "This conversation read suspicious text.".into();
                        Some(Alarm { reason, asked: Vec::new() })
                    });
                change(&mut alarm);
                file.set_len(0)?;
                file.rewind()?;
                io::Write::write_all(&mut file, &serde_json::to_vec(&alarm)?)
            });
        match updated {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.with_context(|| format!("cannot update {}", self.file.display())),
        }
    }
}
