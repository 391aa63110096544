//! Aligned columns for a terminal.

use std::io::{self, Write};

use anstyle::Style;
use guardrails_gate::visible;

const HEADING: Style = Style::new().bold();

/// Prints nothing if there are no rows.
pub fn table<const N: usize>(
    out: &mut impl Write,
    title: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = rows.map(|row| row.map(|cell| visible(&cell).into_owned()));
    let rows: Vec<_> = std::iter::once(header.map(String::from)).chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count().min(64)).max().unwrap_or_default()
    });
    writeln!(out, "{HEADING}{}{HEADING:#}", visible(title))?;
    for row in rows {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    writeln!(out)
}
