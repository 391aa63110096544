//! MCP on the wire, carrying out the gate's decisions.
