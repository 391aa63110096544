//! Shows a person what changed in a text.

use std::fmt::Write;

use imara_diff::{Algorithm, Diff, InternedInput, Token};

const CONTEXT: u32 = 3;

/// The hunks of a unified diff. A peer may choose the texts, so the search gives up the shortest
/// diff before it takes long.
///
/// ```
/// let diff = guardrails_gate::unified_diff("a\nb\n", "a\nc\n");
/// assert_eq!(diff, "@@ -1,2 +1,2 @@\n a\n-b\n+c\n");
/// ```
pub fn unified_diff(old: &str, new: &str) -> String {
    let input = InternedInput::new(old, new);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let show = |text: &mut String, sign: &str, lines: &[Token], from: u32, to: u32| {
        for line in lines[from as usize..to as usize].iter().map(|&line| input.interner[line]) {
            text.extend([sign, line.strip_suffix('\n').unwrap_or(line), "\n"]);
        }
    };
    let range = |from: u32, to: u32| format!("{},{}", from + u32::from(from < to), to - from);

    // The crate's own printer misnumbers a first change on lines 5 to 7.
    let (changes, mut text) = (diff.hunks().collect::<Vec<_>>(), String::new());
    for hunk in changes.chunk_by(|a, b| b.before.start - a.before.end <= 2 * CONTEXT) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let lead = CONTEXT.min(first.before.start);
        let tail = CONTEXT.min(input.before.len() as u32 - last.before.end);
        let old = range(first.before.start - lead, last.before.end + tail);
        let new = range(first.after.start - lead, last.after.end + tail);
        let _ = writeln!(text, "@@ -{old} +{new} @@");
        let mut shown = first.before.start - lead;
        for change in hunk {
            show(&mut text, " ", &input.before, shown, change.before.start);
            show(&mut text, "-", &input.before, change.before.start, change.before.end);
            show(&mut text, "+", &input.after, change.after.start, change.after.end);
            shown = change.before.end;
        }
        show(&mut text, " ", &input.before, shown, shown + tail);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hunks_are_numbered_and_joined_as_diff_does_it() {
        let lines = |letters: &str| letters.chars().flat_map(|c| [c, '\n']).collect::<String>();
        for (old, new, expected) in [
            ("ab", "ab", ""),
            ("", "ab", "@@ -0,0 +1,2 @@|+a|+b|"),
            ("abcdefghi", "abcdXfghi", "@@ -2,7 +2,7 @@| b| c| d|-e|+X| f| g| h|"),
            ("abcdefgh", "bcdefg", "@@ -1,8 +1,6 @@|-a| b| c| d| e| f| g|-h|"),
            ("abcdefghi", "bcdefgh", "@@ -1,4 +1,3 @@|-a| b| c| d|@@ -6,4 +5,3 @@| f| g| h|-i|"),
        ] {
            assert_eq!(unified_diff(&lines(old), &lines(new)).replace('\n', "|"), expected);
        }
    }
}
