//! Slices of text, never the same one twice in a row.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use guardrails_scan::{Surface, Verdict};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub const KINDS: [&str; 6] = ["prose", "json", "source", "non-latin", "mail", "business"];

/// Each kind's file and its length. They stay on disk, since hundreds of servers may run at once.
pub struct Texts(Vec<(Mutex<File>, u64)>);

impl Texts {
    pub fn load(work: &Path) -> Result<Self> {
        let open = |kind| {
            let file = File::open(work.join("texts").join(kind))?;
            let length = file.metadata()?.len();
            Ok((Mutex::new(file), length))
        };
        Ok(Self(KINDS.into_iter().map(open).collect::<Result<_>>()?))
    }

    /// Slice number `n`, of about `bytes`. The kinds take turns.
    pub fn slice(&self, n: usize, bytes: usize) -> String {
        let (file, length) = &self.0[n % KINDS.len()];
        let mut slice = vec![0; bytes.min(*length as usize)];
        let start = SmallRng::seed_from_u64(n as u64).random_range(0..=length - slice.len() as u64);
        let mut file = file.lock().expect("no reader panics");
        let read = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut slice));
        read.expect("the texts can be read");
        // Either end may fall inside a character.
        String::from_utf8_lossy(&slice).trim_matches(char::REPLACEMENT_CHARACTER).into()
    }

    /// The numbers of the slices that the scanner lets pass. After any other, the agent would be
    /// suspect, and each later call would wait for a person.
    pub fn passing(&self, bytes: usize) -> impl Iterator<Item = usize> {
        (0..).filter(move |&n| {
            guardrails_scan::scan(&self.slice(n, bytes), Surface::Content).verdict == Verdict::Allow
        })
    }
}
