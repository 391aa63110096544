//! `scan`: verdicts for files, folders, standard input or JSON Lines.

mod files;
mod records;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use encoding_rs_io::DecodeReaderBytesBuilder;
use guardrails_gate::visible;
use guardrails_scan::Verdict;

const STANDARD_INPUT: &str = "-";

#[derive(clap::Args)]
#[command(after_help = "Exits 0 when all is ALLOW, 1 on FLAG or BLOCK, 2 on error.

Examples:
  mcp-guardrails-kit scan README.md docs/
  echo '{\"id\": 1, \"text\": \"Hello\"}' | mcp-guardrails-kit scan --jsonl")]
pub struct Args {
    /// Files and folders; with none, or `-`, standard input
    #[arg(value_name = "PATH", default_value = STANDARD_INPUT, hide_default_value = true)]
    paths: Vec<PathBuf>,
    /// Read {"text", "id"?, "surface"?} a line; write {"id", "verdict", "score", "categories"}
    #[arg(long)]
    jsonl: bool,
    /// Write a line of JSON for each file
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let worst =
        if args.jsonl { records::scan(&args.paths)? } else { files::scan(&args.paths, args.json)? };
    Ok(ExitCode::from(u8::from(worst > Verdict::Allow)))
}

/// Opens a file or standard input, less any byte-order mark, and as UTF-8 if that said UTF-16.
fn open(path: &Path) -> io::Result<impl Read> {
    let source: Box<dyn Read> =
        if path == STANDARD_INPUT { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source))
}

/// What to call `path` on a terminal.
fn name(path: &Path) -> String {
    if path == STANDARD_INPUT {
        "standard input".into()
    } else {
        visible(&path.to_string_lossy()).into_owned()
    }
}
