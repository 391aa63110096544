//! The time that each gateway adds to a direct call, side by side.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::targets::{ALL, Bench, DIRECT, GRANTED, LASSO, Target, WRAP};
use crate::texts::{KINDS, Texts};
use crate::{median, quantile};

/// The bytes of a result, and the calls in each round.
const SIZES: [(usize, usize); 2] = [(1_000, 400), (100_000, 42)];
/// The gateways take turns, so that a slow moment of the machine falls on all alike.
const ROUNDS: usize = 10;
const STARTS: usize = 7;

struct Row {
    target: Target,
    /// For each size, in the order of the slices.
    times: [Vec<Duration>; 2],
    peak_mib: f64,
    start_ms: f64,
}

pub fn compare(bench: &Bench) -> Result<()> {
    let texts = Texts::load(&bench.work)?;
    let slices: [Vec<_>; 2] =
        SIZES.map(|(bytes, calls)| texts.passing(bytes).take(ROUNDS * calls).collect());
    // Of a size that the rounds do not use, so they are other slices.
    let warm_up: Vec<_> = texts.passing(900).take(200).collect();
    let mut contenders = Vec::new();
    for target in ALL {
        let start = || {
            let started = Instant::now();
            let mut running = bench.start(target, target.name)?;
            let mut client = running.client()?;
            client.request("tools/list", serde_json::json!({}))?;
            anyhow::Ok((started.elapsed(), running, client))
        };
        let starts = (0..STARTS).map(|_| Ok(start()?.0)).collect::<Result<Vec<_>>>()?;
        let (_, running, mut client) = start()?;
        warm_up.iter().try_for_each(|&n| client.read(n, 900).map(drop)).context(target.name)?;
        let (times, start_ms) = (Default::default(), median(&starts));
        contenders.push((Row { target, times, peak_mib: 0.0, start_ms }, running, client));
    }
    for (size, (bytes, calls)) in SIZES.into_iter().enumerate() {
        for round in slices[size].chunks(calls) {
            for (row, running, client) in &mut contenders {
                for &n in round {
                    row.times[size].push(client.read(n, bytes).context(row.target.name)?);
                }
                row.peak_mib = running.memory("VmHWM")?;
                // Queued writes must not run during the next gateway's turn.
                std::thread::sleep(Duration::from_millis(60));
            }
        }
    }
    let rows: Vec<_> = contenders.into_iter().map(|(row, ..)| row).collect();
    print_by_gateway(&rows);
    print_by_text(&rows, &slices)
}

/// A sensitive call waits until its line in the audit trail is on disk. Every call here has the
/// same arguments, so that one grant covers them all.
pub fn granted(bench: &Bench) -> Result<()> {
    let n = Texts::load(&bench.work)?.passing(1_000).next().context("no slices")?;
    println!("\n| A granted sensitive call through `wrap`, 1 KB | Round trip p50, ms | p99 |");
    println!("|---|--:|--:|");
    for target in GRANTED {
        let mut running = bench.start(target, target.name)?;
        let mut client = running.client()?;
        client.get_grant(n, 1_000)?;
        let times = (0..1_000).map(|_| client.read(n, 1_000)).collect::<Result<Vec<_>>>()?;
        println!("| {} | {:.2} | {:.2} |", target.name, median(&times), quantile(&times, 0.99));
    }
    Ok(())
}

fn print_by_gateway(rows: &[Row]) {
    let direct = &rows[0];
    println!(
        "\n| Added to a direct call, ms | 1 KB p50 | p99 | 100 KB p50 | p99 | Peak MiB | Start |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for row in rows {
        let less = |own: f64, base: f64| if row.target == DIRECT { own } else { own - base };
        let [a, b, c, d] = [(0, 0.5), (0, 0.99), (1, 0.5), (1, 0.99)].map(|(size, share)| {
            less(quantile(&row.times[size], share), quantile(&direct.times[size], share))
        });
        let process = match row.target.is_gateway() {
            true => format!("{:.1} | {:.1}", row.peak_mib, row.start_ms - direct.start_ms),
            false => "|".into(),
        };
        println!("| {} | {a:.3} | {b:.3} | {c:.2} | {d:.2} | {process} |", row.target.name);
    }
}

fn print_by_text(rows: &[Row], slices: &[Vec<usize>; 2]) -> Result<()> {
    let row = |target| rows.iter().find(|row| row.target == target).context("no such row");
    let (direct, wrap, lasso) = (row(DIRECT)?, row(WRAP)?, row(LASSO)?);
    println!("\n| Added p50, ms | 1 KB: `wrap` | Lasso | Share | 100 KB: `wrap` | Lasso | Share |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (kind, name) in KINDS.iter().enumerate() {
        let [small, large] = [0, 1].map(|size| {
            let p50 = |row: &Row| {
                let timed = row.times[size].iter().zip(&slices[size]);
                let of_kind = timed.filter(|(_, n)| *n % KINDS.len() == kind);
                median(&of_kind.map(|(time, _)| *time).collect::<Vec<_>>())
            };
            let [ours, theirs] = [wrap, lasso].map(|row| p50(row) - p50(direct));
            format!("{ours:.3} | {theirs:.2} | {:.0}%", 100.0 * ours / theirs)
        });
        println!("| {name} | {small} | {large} |");
    }
    println!();
    for ((bytes, _), slices) in SIZES.iter().zip(slices) {
        let tried = slices.last().context("no slices")? + 1;
        let raised = tried - slices.len();
        println!("Of {tried} slices of {} KB, {raised} were raised and left out.", bytes / 1000);
    }
    Ok(())
}
