//! Verdicts counted by source.

use std::collections::BTreeMap;
use std::io::{self, Write};

use guardrails_scan::Verdict;

use crate::data::Example;

/// Writes the share of each source's attacks and honest texts that was raised and blocked.
pub fn write<'a>(
    out: &mut impl Write,
    title: &str,
    results: impl Iterator<Item = (&'a Example, Verdict)>,
) -> io::Result<()> {
    // For attacks, then honest texts: how many there are, were raised and were blocked.
    let mut rows: BTreeMap<Option<&str>, [[u32; 3]; 2]> = BTreeMap::new();
    for (example, verdict) in results {
        for row in [None, Some(example.source.as_str())] {
            let counts = &mut rows.entry(row).or_default()[usize::from(!example.is_attack)];
            counts[..=verdict as usize].iter_mut().for_each(|count| *count += 1);
        }
    }
    writeln!(out, "\n{title:22} attacks  raised blocked  honest  raised blocked")?;
    for (source, halves) in rows {
        let [attacks, honest] = halves.map(|[all, raised, blocked]| {
            let percent = |count| 100.0 * f64::from(count) / f64::from(all);
            if all == 0 {
                String::new()
            } else {
                format!("{all:8} {:6.1}% {:6.1}%", percent(raised), percent(blocked))
            }
        });
        writeln!(out, "{:22}{attacks:24}{honest}", source.unwrap_or("all"))?;
    }
    Ok(())
}
