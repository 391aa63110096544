//! Whether the gateway stays as it was: after many calls, on large jobs, and under many clients.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use crate::server::Listing;
use crate::targets::{Bench, SERVE, WRAP};
use crate::texts::Texts;
use crate::{median, quantile};

const CLIENTS: usize = 256;
const SOAK: Duration = Duration::from_secs(60);
const SAMPLES: u32 = 6;
/// A slice of source code, which is the longest of the texts.
const SOURCE: usize = 2;

pub fn steady(bench: &Bench) -> Result<()> {
    let slices: Vec<_> = Texts::load(&bench.work)?.passing(1_000).take(102_000).collect();
    let mut running = bench.start(WRAP, "steady")?;
    let mut client = running.client()?;
    println!(
        "\n| `wrap`, 1 KB, 2,000 calls from call | Round trip p50, ms | Resident MiB |\n|---|--:|--:|"
    );
    let mut times = Vec::new();
    for from in [100, 10_000, 100_000] {
        for &n in &slices[times.len()..from + 2_000] {
            times.push(client.read(n, 1_000)?);
        }
        println!("| {from} | {:.3} | {:.1} |", median(&times[from..]), running.memory("VmRSS")?);
    }
    println!("\n| `wrap`, one result of | Round trip, ms | Peak MiB |\n|---|--:|--:|");
    for bytes in [100_000, 1_000_000, 6_000_000] {
        let times = (0..5).map(|_| client.read(SOURCE, bytes)).collect::<Result<Vec<_>>>()?;
        let peak = running.memory("VmHWM")?;
        println!("| {} KB | {:.1} | {peak:.1} |", bytes / 1000, median(&times));
    }
    Ok(())
}

pub fn scale(bench: &Bench) -> Result<()> {
    paged_listing(bench)?;
    beside_large_messages(bench)
}

fn paged_listing(bench: &Bench) -> Result<()> {
    println!("\n| Tools listed through `wrap`, 50 to a page | First time, ms | Once pinned |");
    println!("|---|--:|--:|");
    for tools in [500, 2_000, 8_000] {
        let (mut first, mut pinned) = (Vec::new(), Vec::new());
        for run in 0..3 {
            for times in [&mut first, &mut pinned] {
                let (home, listing) = (format!("{tools}-{run}"), Listing { tools, per_page: 50 });
                let mut running = bench.start_listing(WRAP, &home, listing)?;
                let mut client = running.client()?;
                let (mut total, mut listed, mut params) = (Duration::ZERO, 0, json!({}));
                while listed < tools {
                    let (time, page) = client.request("tools/list", params)?;
                    let count = page["tools"].as_array().map_or(0, Vec::len);
                    ensure!(count == 50, "tools are missing");
                    (total, listed) = (total + time, listed + count);
                    params = json!({"cursor": page["nextCursor"]});
                }
                times.push(total);
            }
        }
        println!("| {tools} | {:.0} | {:.0} |", median(&first), median(&pinned));
    }
    Ok(())
}

/// How long one agent's small calls take while another makes large ones without a pause.
fn beside_large_messages(bench: &Bench) -> Result<()> {
    let texts = Texts::load(&bench.work)?;
    let small: Vec<_> = texts.passing(1_000).take(1_000).collect();
    println!(
        "\n| `serve`, while another agent's calls have | Their p50, ms | 1 KB call p50 | Slowest |"
    );
    println!("|---|--:|--:|--:|");
    // With no link in them, which would ask.
    let notes = "The parcel left our depot on Monday, and should arrive soon. ".repeat(100_000);
    for (what, arguments) in [
        ("6 MB results", json!({"n": SOURCE, "bytes": 6_000_000})),
        ("6 MB of arguments", json!({"n": 0, "bytes": 0, "notes": notes})),
    ] {
        let mut running = bench.start(SERVE, what)?;
        let (mut ann, mut bob) = (running.client_of_agent(0)?, running.client_of_agent(1)?);
        bob.read(small[0], 1_000)?;
        let call = json!({"name": "read", "arguments": arguments});
        let large = std::thread::spawn(move || {
            let mut timed = || {
                let (time, result) = ann.request("tools/call", call.clone())?;
                ensure!(result["isError"] != true, "{result}");
                Ok(time)
            };
            (0..10).map(|_| timed()).collect::<Result<Vec<_>>>()
        });
        let slices = small.iter().cycle().take_while(|_| !large.is_finished());
        let times = slices.map(|&n| bob.read(n, 1_000)).collect::<Result<Vec<_>>>()?;
        let large = large.join().map_err(|_| anyhow!("a client panicked"))??;
        let (p50, slowest) = (median(&times), quantile(&times, 1.0));
        println!("| {what} | {:.0} | {p50:.2} | {slowest:.0} |", median(&large));
    }
    Ok(())
}

/// Any failed call ends the benchmark with its error.
pub fn soak(bench: &Bench) -> Result<()> {
    let slices: Vec<_> = Texts::load(&bench.work)?.passing(1_000).take(CLIENTS * 3_000).collect();
    let mut running = bench.start(SERVE, "soak")?;
    let clients = (0..CLIENTS).map(|_| running.client()).collect::<Result<Vec<_>>>()?;
    let end = Instant::now() + SOAK;
    let calling = clients.into_iter().zip(slices.chunks(3_000)).map(|(mut client, slices)| {
        let slices = Vec::from(slices);
        std::thread::spawn(move || {
            let slices = slices.into_iter().cycle().take_while(|_| Instant::now() < end);
            slices.map(|n| client.read(n, 1_000)).collect::<Result<Vec<_>>>()
        })
    });
    let calling: Vec<_> = calling.collect();
    let mut memory = Vec::new();
    for _ in 0..SAMPLES {
        std::thread::sleep(SOAK / SAMPLES);
        memory.push(format!("{:.1}", running.memory("VmRSS")?));
    }
    let mut times = Vec::new();
    for client in calling {
        times.extend(client.join().map_err(|_| anyhow!("a client panicked"))??);
    }
    let (calls, p50, p99) = (times.len(), median(&times), quantile(&times, 0.99));
    println!(
        "\n`serve`, {CLIENTS} clients for {SOAK:?}: {calls} calls, no error, p50 {p50:.1} ms, \
         p99 {p99:.1} ms. Resident MiB every {:?}: {}.",
        SOAK / SAMPLES,
        memory.join(", ")
    );
    Ok(())
}
