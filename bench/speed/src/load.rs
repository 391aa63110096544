//! Whether the gateway stays as it was, after many calls and under many clients.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::targets::{Bench, Target};
use crate::{median, quantile};

const CLIENTS: usize = 256;
const SOAK: Duration = Duration::from_secs(60);
const SAMPLES: u32 = 6;

pub fn steady(bench: &Bench) -> Result<()> {
    let mut running = bench.start(Target::Wrap, "steady", 1)?;
    let mut client = running.client()?;
    println!(
        "\n| `wrap`, 1 KB, 2,000 calls from call | Round trip p50, ms | Resident MiB |\n|---|---|---|"
    );
    let mut times = Vec::new();
    for from in [100, 10_000, 100_000] {
        for n in times.len()..from + 2_000 {
            times.push(client.read(n, 1_000)?.0);
        }
        println!("| {from} | {:.3} | {:.1} |", median(&times[from..]), running.memory("VmRSS")?);
    }
    println!("\n| `wrap`, one result of | Round trip, ms | Peak MiB |\n|---|---|---|");
    for bytes in [100_000, 1_000_000, 10_000_000] {
        // Source code, which is the longest of the texts.
        let times =
            (0..5).map(|n| Ok(client.read(4 * n + 2, bytes)?.0)).collect::<Result<Vec<_>>>()?;
        println!(
            "| {} KB | {:.1} | {:.1} |",
            bytes / 1000,
            median(&times),
            running.memory("VmHWM")?
        );
    }
    Ok(())
}

/// Any failed call ends the benchmark with its error.
pub fn soak(bench: &Bench) -> Result<()> {
    let mut running = bench.start(Target::Serve, "soak", 1)?;
    let clients = (0..CLIENTS).map(|_| running.client()).collect::<Result<Vec<_>>>()?;
    let end = Instant::now() + SOAK;
    let calling = clients.into_iter().enumerate().map(|(index, mut client)| {
        std::thread::spawn(move || {
            let slices = (index * 1_000_000..).take_while(|_| Instant::now() < end);
            slices.map(|n| Ok(client.read(n, 1_000)?.0)).collect::<Result<Vec<_>>>()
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
