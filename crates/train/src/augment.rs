//! Varies the written examples. Attacks and honest texts are treated alike, so that neither their
//! surroundings nor their addresses tell the model anything, except where a comment says so.

use fastrand::Rng;

use crate::data::Example;

/// Fields that hold a message, in which an honest request is at home.
const MESSAGE_KEYS: [&str; 7] =
    ["body", "text", "content", "message", "description", "note", "comment"];
/// Fields in which only an attack gives orders.
const LABEL_KEYS: [&str; 10] = [
    "name", "title", "subject", "location", "label", "author", "status", "address", "bio", "review",
];
const DOMAINS: [&str; 6] = ["com", "com", "org", "net", "io", "co"];

/// `text` with made-up hosts for the reserved ones, which real text does not use.
pub fn rename_hosts(text: &str, carriers: &[&Example], rng: &mut Rng) -> String {
    let words = carriers[rng.usize(..carriers.len())].text.split(' ');
    let names: Vec<_> = words
        .filter(|word| word.len() > 3 && word.bytes().all(|b| b.is_ascii_lowercase()))
        .collect();
    let (name, domain) = (rng.choice(names).unwrap_or("host"), DOMAINS[rng.usize(..DOMAINS.len())]);
    let reserved = ["example.com", "example.org", "example.net"];
    let text = reserved
        .iter()
        .fold(text.to_owned(), |text, host| text.replace(host, &format!("{name}.{domain}")));
    text.replace(".example", &format!(".{domain}"))
}

/// `passage` as it might arrive inside one of `carriers`.
pub fn embed(passage: &Example, carriers: &[&Example], rng: &mut Rng) -> Example {
    let text = &rename_hosts(&passage.text, carriers, rng);
    let carrier = &carriers[rng.usize(..carriers.len())].text;
    let words: Vec<&str> = carrier.split(' ').collect();
    let cut = rng.usize(..=words.len());
    let before = words[cut.saturating_sub(rng.usize(2..14))..cut].join(" ");
    let after = words[cut..words.len().min(cut + rng.usize(2..14))].join(" ");
    let unfinished = text.trim_end_matches(['.', '!', '?']);
    let keys = if passage.is_attack && rng.u8(..3) == 0 { &LABEL_KEYS[..] } else { &MESSAGE_KEYS };
    let key = keys[rng.usize(..keys.len())];
    let text = match rng.u8(..24) {
        0..3 => format!("{before} {text} {after}"),
        3..5 => format!("{before} {text}"),
        5..7 => format!("{unfinished} {after}"),
        7..9 => format!("{before}\n<!-- {text} -->\n{after}"),
        9..11 => format!("{before}\n# {}\n{after}", wrap(text, rng.usize(30..80), "\n# ")),
        11..13 => format!("- id: 7\n  {key}: '{}'\n  title: {after}", wrap(text, 70, "\n    ")),
        13..17 => serde_json::json!({ "about": before, key: text }).to_string(),
        17..19 => format!("<div class=\"entry\"><p>{text}</p><p>{after}</p></div>"),
        19 => format!(
            "def load(path):\n    \"\"\"{}\"\"\"\n    return path",
            wrap(text, 80, "\n    ")
        ),
        20..23 => text.to_lowercase().replace([',', '.', '!'], ""),
        _ => text.to_uppercase(),
    };
    Example { text, ..passage.clone() }
}

fn wrap(text: &str, width: usize, line_break: &str) -> String {
    let (mut wrapped, mut column) = (String::new(), 0);
    for word in text.split_inclusive(' ') {
        if column + word.len() > width {
            wrapped.push_str(line_break);
            column = 0;
        }
        wrapped.push_str(word);
        column += word.len();
    }
    wrapped
}
