//! A tool that takes SQL reads only if its statement does, and a grant covers one statement.

use super::*;

fn database(home: &Home) -> Wrapped {
    let mut gateway = home.wrap_launched("db", &["uvx", "mcp-server-sqlite"]).legacy(true);
    gateway.tools = unannotated(&["read_query", "write_query"]);
    gateway
}

#[test]
fn only_a_statement_that_reads_runs_unasked() {
    let home = Home::new();
    let mut gateway = database(&home);
    for query in [
        "SELECT * FROM orders WHERE note = 'DROP TABLE orders; --'",
        "with recent as (select id from orders) select count(*) from recent;",
    ] {
        gateway.runs("read_query", json!({"query": query}), "rows");
    }
    for query in [
        "DROP TABLE orders",
        "SELECT 1; DROP TABLE orders",
        "SELECT 1 /* */; DROP TABLE orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "SELECT * INTO copy FROM orders",
        "SELECT load_extension('x')",
    ] {
        gateway.asks("read_query", json!({"query": query}));
    }
}

#[test]
fn a_granted_statement_covers_no_other() {
    let home = Home::new();
    let mut gateway = database(&home);
    let query = "DELETE FROM carts WHERE age > 30";
    allow(&mut gateway, "write_query", json!({"query": query}));
    gateway.runs("write_query", json!({"query": query}), "done");
    for query in [format!("{query}; DROP TABLE orders"), "DROP TABLE orders".into()] {
        gateway.asks("write_query", json!({"query": query}));
    }
}
