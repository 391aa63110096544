//! The `mcp-guardrails-kit` command.

fn main() {}
