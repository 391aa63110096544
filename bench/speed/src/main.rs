//! Measures Guardrails Kit beside other gateways. `bench/speed/run` installs them and starts this.
#![expect(clippy::print_stdout, reason = "the tables are its output")]

mod client;
mod commands;
mod latency;
mod load;
mod python;
mod server;
mod targets;
mod texts;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use server::{Listing, Server};
use targets::Bench;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["server", work, tools, per_page] => {
            let listing = Listing { tools: tools.parse()?, per_page: per_page.parse()? };
            Server::new(Path::new(work), listing)?.serve_stdio()
        }
        ["relay", ref command @ ..] => server::relay(command),
        ["measure", work, kit, part] => {
            let bench = Bench::new(Path::new(work), Path::new(kit))?;
            match part {
                "latency" => latency::compare(&bench).and_then(|()| latency::granted(&bench)),
                "steady" => load::steady(&bench),
                "scale" => load::scale(&bench),
                "soak" => load::soak(&bench),
                "commands" => commands::time(&bench),
                "python" => python::compare(&bench),
                _ => bail!("the parts are latency, steady, scale, soak, commands and python"),
            }
        }
        _ => bail!("start it with bench/speed/run"),
    }
}

/// In milliseconds.
fn quantile(times: &[Duration], share: f64) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted[((sorted.len() - 1) as f64 * share) as usize].as_secs_f64() * 1000.0
}

fn median(times: &[Duration]) -> f64 {
    quantile(times, 0.5)
}
