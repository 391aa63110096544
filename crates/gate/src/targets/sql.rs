//! Tells whether SQL certainly only reads.
//!
//! It is read by the rules that all common databases share. Whatever they disagree about, such as a
//! backslash in a string or a nested comment, makes it no read, and so costs a question.

use crate::words::has;

const STARTS: &str = "select with values explain show describe";
/// SQL Server needs no semicolon between statements, so each word that can begin one is here.
const WRITES: &str = "insert update delete merge upsert into drop alter create truncate rename \
    grant revoke deny exec execute call do copy load attach detach vacuum reindex refresh analyze \
    analyse lock set declare begin commit rollback save use kill shutdown backup restore dbcc \
    reconfigure checkpoint waitfor enable disable send receive writetext updatetext next setuser \
    revert add move dump bulk";
/// Words that may stand before a bracket. Any other function could have effects, as `setval` and
/// `dblink` do.
const CALLS: &str = "select from join on where and or not in exists as any all some by having over \
    filter using values union intersect except when then else case between like distinct limit \
    top group lateral is materialized count sum avg min max total abs round floor ceil ceiling \
    sqrt power mod coalesce nullif ifnull isnull iif greatest least cast convert extract length \
    char_length len lower upper trim ltrim rtrim substr substring left right replace concat \
    concat_ws instr position split_part printf format typeof date time datetime strftime julianday \
    unixepoch now age date_trunc date_part datediff dateadd date_format to_char to_date \
    to_timestamp year month day row_number rank dense_rank ntile lag lead first_value last_value \
    percentile_cont stddev variance group_concat string_agg array_agg json_agg jsonb_agg \
    json_extract json_each json_build_object jsonb_build_object unnest generate_series numeric \
    decimal varchar char pg_size_pretty pg_total_relation_size version";

pub fn only_reads(sql: &str) -> bool {
    let Some(tokens) = tokens(sql.trim_end().trim_end_matches(';')) else { return false };
    let token = |at: Option<usize>| at.and_then(|at| tokens.get(at)).map_or("", String::as_str);
    let is_harmless = |(at, word): (usize, &String)| {
        let is_name = word.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '"');
        let is_called = is_name && token(Some(at + 1)) == "(";
        !has(WRITES, word) && (!is_called || has(CALLS, word) && token(at.checked_sub(1)) != ".")
    };
    has(STARTS, token(Some(0))) && tokens.iter().enumerate().all(is_harmless)
}

/// Words in small letters, and other signs one by one. Of quoted text only its first quote is kept.
fn tokens(sql: &str) -> Option<Vec<String>> {
    if sql.contains(['\\', '\0']) || sql.replace("\r\n", "").contains('\r') {
        return None;
    }
    let (mut tokens, mut rest) = (Vec::new(), sql);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\'' | '"' => rest[1..].find(first)? + 2,
            // MySQL takes `--` for a comment only before a space.
            '-' if rest.starts_with("-- ") => {
                rest = rest.split_once('\n').map_or("", |(_, rest)| rest);
                continue;
            }
            _ if rest.starts_with("--") || rest.starts_with("/*") => return None,
            ';' | '$' | '#' | '`' | '[' | '@' | '{' => return None,
            // A word may follow a number with no space, and after an exponent too.
            '0'..='9' => match rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.') {
                after if after.starts_with(char::is_alphabetic) => return None,
                after => rest.len() - after.len(),
            },
            _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()),
            _ if first.is_ascii() => 1,
            _ => return None,
        };
        match first {
            '\'' | '"' => tokens.push(first.into()),
            _ if first.is_whitespace() => {}
            _ => tokens.push(rest[..length].to_lowercase()),
        }
        rest = &rest[length..];
    }
    Some(tokens)
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_read_passes_and_the_write_nearest_to_it_does_not() {
        for (read, write) in [
            ("SELECT * FROM t;", "SELECT * FROM t; DROP TABLE t"),
            ("select 'DROP TABLE t; it''s'", "select 'x' DROP TABLE t"),
            ("SELECT a FROM t", "SELECT a INTO u FROM t"),
            ("SELECT a FROM t", "SELECT a FROM t FOR UPDATE"),
            ("WITH x AS (SELECT 1) SELECT * FROM x", "WITH x AS (DELETE FROM t) SELECT * FROM x"),
            ("SELECT COUNT (*), sum(a) FROM t", "SELECT setval ('s', 1)"),
            ("SELECT \"update\" FROM t", "SELECT \"setval\"('s', 1)"),
            ("SELECT max(t.a) FROM t", "SELECT mine.max(a) FROM t"),
            ("EXPLAIN SELECT 1", "EXPLAIN ANALYZE EXECUTE plan"),
            ("SELECT 1 -- it's one\r\n", "SELECT 1 -- one\r; DROP TABLE t"),
            ("SELECT 'a', 'b'", r"SELECT 'a\', '; DROP TABLE t -- '"),
            ("SELECT 2 / 1 * 3", "SELECT 1 /*! INTO OUTFILE 'x' */"),
            ("SELECT 'a'", "SELECT $$'$$; DROP TABLE t -- '"),
            ("SELECT 1.5 AS é", "SELECT 1.e1DELETE FROM t"),
            ("SELECT 'open'", "SELECT 'open"),
            ("SHOW TABLES", "PRAGMA journal_mode = OFF"),
        ] {
            assert!(only_reads(read), "{read}");
            assert!(!only_reads(write), "{write}");
        }
    }
}
