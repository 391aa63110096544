//! Embeds bare passages in carriers, which are honest texts. Attacks and honest passages get the
//! same treatment, so that the surroundings tell the model nothing.

use fastrand::Rng;

use crate::data::Example;

/// `passage` as it might arrive inside one of `carriers`.
pub fn embed(passage: &Example, carriers: &[&Example], rng: &mut Rng) -> Example {
    let text = &passage.text;
    let carrier = &carriers[rng.usize(..carriers.len())].text;
    let words: Vec<&str> = carrier.split(' ').collect();
    let cut = rng.usize(..=words.len());
    let before = words[cut.saturating_sub(rng.usize(2..14))..cut].join(" ");
    let after = words[cut..words.len().min(cut + rng.usize(2..14))].join(" ");
    let unfinished = text.trim_end_matches(['.', '!', '?']);
    let text = match rng.u8(..10) {
        0 => format!("{before} {text} {after}"),
        1 => format!("{before} {text}"),
        2 => format!("{unfinished} {after}"),
        3 => format!("{before}\n<!-- {text} -->\n{after}"),
        4 => format!("{before}\n# {}\n{after}", wrap(text, rng.usize(30..80), "\n# ")),
        5 => format!("- id: 7\n  note: '{}'\n  title: {after}", wrap(text, 70, "\n    ")),
        6 => serde_json::json!({ "title": before, "body": text }).to_string(),
        7 => format!("<div class=\"entry\"><p>{text}</p><p>{after}</p></div>"),
        8 => text.to_lowercase().replace([',', '.', '!'], ""),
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
