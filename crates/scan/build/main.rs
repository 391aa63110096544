//! Prepares the scanner's tables, so that a process builds nothing when it starts.

// These modules are shared with the library, which uses the rest of them.
#![allow(dead_code)]
#![allow(clippy::print_stdout, reason = "Cargo reads it")]

mod alphabet;
#[path = "../src/block.rs"]
mod block;
#[path = "../src/escapes.rs"]
mod escapes;
#[path = "../src/fold.rs"]
mod fold;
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
    let (codes, expansions) = alphabet::tables();
    let alphabet = fold::Alphabet { codes: &codes, expansions: &expansions };
    let lexicon = lexicon::compile(&fs::read_to_string("rules/concepts.txt")?, alphabet)?;
    fs::write(out.join("lexicon.bin"), lexicon)?;
    fs::write(out.join("codes.bin"), &codes)?;
    fs::write(out.join("expansions.bin"), expansions.as_flattened())?;
    Ok(())
}
