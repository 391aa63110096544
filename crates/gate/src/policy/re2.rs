//! CEL's `matches` takes RE2's syntax. This writes it in the `regex` crate's, which differs a little.

/// In RE2 these classes are ASCII. In `regex` they take every script, and so look-alike letters.
const CLASSES: [(char, &str); 3] = [('w', "0-9A-Za-z_"), ('d', "0-9"), ('s', r"\t\n\f\r ")];

/// The pattern that means to `regex` what `pattern` means to RE2.
pub fn translated(pattern: &str) -> String {
    let (mut written, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' => rest = escape(rest, &mut written),
            '[' if !in_class => {
                // A bracket that comes first in a class is a member of it.
                let start = ["^]", "]"].into_iter().find(|start| rest.starts_with(start));
                written.extend(["[", &start.unwrap_or_default().replace(']', r"\]")]);
                (rest, in_class) = (&rest[start.map_or(0, str::len)..], true);
            }
            '[' if let Some((name, after)) =
                rest.strip_prefix(':').and_then(|r| r.split_once(":]")) =>
            {
                written.extend(["[:", name, ":]"]);
                rest = after;
            }
            // `regex` nests and combines classes with these. To RE2 they are members.
            '[' | '&' | '~' if in_class => written.extend(['\\', c]),
            '-' if in_class && written.ends_with('-') => written.push_str(r"\-"),
            _ => {
                in_class &= c != ']';
                written.push(c);
            }
        }
    }
    written
}

/// Writes the escape whose backslash came before `rest`, and returns what follows it.
fn escape<'a>(rest: &'a str, written: &mut String) -> &'a str {
    let mut chars = rest.chars();
    let Some(letter) = chars.next() else {
        written.push('\\');
        return rest;
    };
    let class = CLASSES.iter().find(|(name, _)| name.eq_ignore_ascii_case(&letter));
    match (letter, class) {
        (_, Some((name, members))) => {
            written.extend([if *name == letter { "[" } else { "[^" }, members, "]"]);
        }
        ('b' | 'B', _) => written.push_str(&format!(r"(?-u:\{letter})")),
        ('<' | '>', _) => written.push(letter),
        ('Q', _) => {
            let (literal, after) = chars.as_str().split_once(r"\E").unwrap_or((chars.as_str(), ""));
            written.push_str(&regex::escape(literal));
            return after;
        }
        _ => written.extend(['\\', letter]),
    }
    chars.as_str()
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_mean_what_they_do_in_re2() {
        for (pattern, matching, other) in [
            (r"^[\w.+-]+$", "a.b+c-1_", "а"),
            (r"^\W$", "а", "a"),
            (r"^[^\W]$", "a", "а"),
            (r"^\d\D$", "1١", "١١"),
            (r"^\s\S$", " \u{a0}", "\u{a0}a"),
            (r"\bann", "аann", "jann"),
            (r"a\Bb", "ab", "a b"),
            (r"^\pL$", "а", "1"),
            (r"^\\w$", r"\w", "a"),
            (r"^\<a\>$", "<a>", "a"),
            (r"^\Qa.\w\E$", r"a.\w", r"ab\w"),
            (r"^[a&&b]$", "&", "c"),
            (r"^[]a[]+$", "[a]", "b"),
            (r"^[[:digit:]x]$", "x", ":"),
        ] {
            let regex = regex::Regex::new(&super::translated(pattern)).unwrap();
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern}");
        }
    }
}
