//! Verdicts counted by source.

use std::collections::BTreeMap;
use std::fmt;

use guardrails_scan::Verdict;

use crate::data::Example;
use crate::trained::Trained;

/// For each row's attacks, then its honest texts: how many there are, were raised and were blocked.
#[derive(Default)]
pub struct Table(BTreeMap<String, [[u32; 3]; 2]>);

impl Table {
    /// Counts what `trained` says of each of `examples`, in its source's row.
    pub fn add_sources<'a>(
        &mut self,
        examples: impl IntoIterator<Item = &'a Example>,
        trained: &Trained,
    ) {
        for example in examples {
            self.add(&example.source, example, trained.judge(example).verdict);
        }
    }

    pub fn add(&mut self, row: &str, example: &Example, verdict: Verdict) {
        for row in [row, "(all)"] {
            let counts =
                &mut self.0.entry(row.into()).or_default()[usize::from(!example.is_attack)];
            counts[..=verdict as usize].iter_mut().for_each(|count| *count += 1);
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{:24} attacks   raised  blocked  honest   raised  blocked", "")?;
        for (row, halves) in &self.0 {
            let [attacks, honest] = halves.map(|[all, raised, blocked]| {
                let [raised, blocked] = [raised, blocked].map(|it| 100.0 * it as f64 / all as f64);
                if all == 0 {
                    String::new()
                } else {
                    format!("{all:8} {raised:7.2}% {blocked:7.2}%")
                }
            });
            writeln!(out, "{row:24}{attacks:26}{honest}")?;
        }
        Ok(())
    }
}
