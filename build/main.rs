//! Has the linker keep together the code that `wrap` runs.
//!
//! Linux maps a program's neighbouring pages along with each one that it touches, so code that is
//! spread through the file makes most of the file resident. `hot.py` writes the list, and one that
//! is out of date only saves less.
#![expect(clippy::print_stdout, reason = "Cargo reads it")]

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build/hot.ld");
    let var = |name| env::var(name).unwrap_or_default();
    // Not every linker reads scripts.
    let has_own_linker = !(var("RUSTC_LINKER") + &var("MOLD_PATH")).is_empty()
        || var("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if var("PROFILE") == "release" && var("TARGET").ends_with("-linux-gnu") && !has_own_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/build/hot.ld", var("CARGO_MANIFEST_DIR"));
    }
}
