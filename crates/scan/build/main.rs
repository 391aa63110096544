//! Prepares the scanner's tables, so that a process builds nothing when it starts.

#![allow(dead_code, reason = "the modules that are shared with the library are only partly used")]
#![allow(clippy::print_stdout, reason = "Cargo reads it")]

mod alphabet;
mod concepts;
#[path = "../src/escapes.rs"]
mod escapes;
#[path = "../src/fold.rs"]
mod fold;
#[path = "../src/gap.rs"]
mod gap;
#[path = "../src/hash.rs"]
mod hash;
#[path = "../src/lexicon.rs"]
mod lexicon;
#[path = "../src/words.rs"]
mod words;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=rules/concepts.txt");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let entries: Vec<_> = (0..0x2_0000).map(alphabet::entry).collect();
    let alphabet = fold::Alphabet(entries[..].try_into()?);
    let lexicon = concepts::compile(&fs::read_to_string("rules/concepts.txt")?, alphabet)?;
    fs::write(out.join("lexicon.bin"), lexicon)?;
    fs::write(out.join("alphabet.bin"), entries.as_flattened())?;
    Ok(())
}
