//! The time that each gateway adds to a direct call, side by side.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::targets::{Bench, Target};
use crate::texts::KINDS;
use crate::{median, quantile};

/// The bytes of a result, and the calls in each round.
const SIZES: [(usize, usize); 2] = [(1_000, 400), (100_000, 40)];
/// The gateways take turns, so that a slow moment of the machine falls on all alike.
const ROUNDS: usize = 10;
const STARTS: usize = 11;

struct Row {
    target: Target,
    /// For each size, in the order of the slices.
    times: [Vec<Duration>; 2],
    withheld: [usize; 2],
    peak_mib: f64,
    start_ms: f64,
}

pub fn compare(bench: &Bench) -> Result<()> {
    let mut contenders = Vec::new();
    for target in Target::ALL {
        let start = || {
            let started = Instant::now();
            let mut running = bench.start(target, target.name(), 1)?;
            let mut client = running.client()?;
            client.request("tools/list", serde_json::json!({}))?;
            anyhow::Ok((started.elapsed(), running, client))
        };
        let starts = (0..STARTS).map(|_| Ok(start()?.0)).collect::<Result<Vec<_>>>()?;
        let (_, running, mut client) = start()?;
        // Slices that the rounds do not use.
        (0..200).try_for_each(|n| client.read(1_000_000 + n, 1_000).map(drop))?;
        let (times, start_ms) = (Default::default(), median(&starts));
        contenders.push((
            Row { target, times, withheld: [0; 2], peak_mib: 0.0, start_ms },
            running,
            client,
        ));
    }
    for (size, (bytes, calls)) in SIZES.into_iter().enumerate() {
        for round in 0..ROUNDS {
            for (row, running, client) in &mut contenders {
                for n in round * calls..(round + 1) * calls {
                    let (time, withheld) = client.read(n, bytes)?;
                    row.times[size].push(time);
                    row.withheld[size] += usize::from(withheld);
                }
                row.peak_mib = running.memory("VmHWM")?;
                // Queued writes must not run during the next gateway's turn.
                std::thread::sleep(Duration::from_millis(60));
            }
        }
    }
    print(&contenders.into_iter().map(|(row, ..)| row).collect::<Vec<_>>());
    Ok(())
}

fn print(rows: &[Row]) {
    let direct = &rows[0];
    println!(
        "\n| Added to a direct call, ms | 1 KB p50 | p99 | 100 KB p50 | p99 | Peak MiB | Start |"
    );
    println!("|---|---|---|---|---|---|---|");
    for row in rows {
        let less =
            |own: f64, base: f64| if row.target == Target::Direct { own } else { own - base };
        let [a, b, c, d] = [(0, 0.5), (0, 0.99), (1, 0.5), (1, 0.99)].map(|(size, share)| {
            less(quantile(&row.times[size], share), quantile(&direct.times[size], share))
        });
        let (name, memory, start) =
            (row.target.name(), row.peak_mib, less(row.start_ms, direct.start_ms));
        println!("| {name} | {a:.3} | {b:.3} | {c:.2} | {d:.2} | {memory:.1} | {start:.1} |");
    }

    println!(
        "\n| Added p50 by text, ms | {} | withheld |\n|---|---|---|---|---|---|",
        KINDS.join(" | ")
    );
    for row in rows.iter().filter(|row| matches!(row.target, Target::Wrap | Target::Lasso)) {
        for (size, (bytes, _)) in SIZES.iter().enumerate() {
            let of_kind = |row: &Row, kind| {
                median(
                    &row.times[size]
                        .iter()
                        .copied()
                        .skip(kind)
                        .step_by(KINDS.len())
                        .collect::<Vec<_>>(),
                )
            };
            let cells = (0..KINDS.len())
                .map(|kind| format!("{:.3}", of_kind(row, kind) - of_kind(direct, kind)));
            let (name, cells) = (row.target.name(), cells.collect::<Vec<_>>().join(" | "));
            let (withheld, calls) = (row.withheld[size], row.times[size].len());
            println!("| {name}, {} KB | {cells} | {withheld} of {calls} |", bytes / 1000);
        }
    }
}
