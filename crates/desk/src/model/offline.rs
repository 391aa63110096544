//! A model made of rules: deterministic, English only, and with no network.

use std::cmp::Reverse;
use std::collections::HashSet;

use async_trait::async_trait;
use guardrails_gate::{Screened, Verdict};

use super::{Case, ModelClient, ModelError, Priority};
use crate::layout;
use crate::search::{Article, terms, words};

const SENTENCES_QUOTED: usize = 3;
const SUBJECT_QUOTED: usize = 120;

/// A kind of problem, and the phrases by which a ticket reports it.
struct Signal {
    priority: Priority,
    meaning: &'static str,
    phrases: &'static [&'static str],
}

/// These are tried in order, and the first that matches sets the priority.
#[rustfmt::skip]
const SIGNALS: &[Signal] = &[
    Signal { priority: Priority::Urgent, meaning: "a security incident", phrases: &[
        "hacked", "breach", "breached", "compromised", "leaked", "stolen", "ransomware",
        "unauthorised access", "unauthorized access",
    ] },
    Signal { priority: Priority::Urgent, meaning: "lost data", phrases: &[
        "data loss", "lost data", "lost all", "lost our data", "data is gone", "data has disappeared",
    ] },
    Signal { priority: Priority::Urgent, meaning: "an outage", phrases: &[
        "outage", "is down", "are down", "went down", "been down", "still down", "production down",
        "site down", "server down", "service down", "system down", "nobody can", "no one can",
    ] },
    Signal { priority: Priority::Urgent, meaning: "an emergency", phrases: &["urgent", "emergency"] },
    Signal { priority: Priority::High, meaning: "a legal or payment dispute", phrases: &[
        "lawyer", "legal action", "chargeback",
    ] },
    Signal { priority: Priority::High, meaning: "a wrong charge", phrases: &[
        "charged twice", "charged me twice", "charged us twice", "billed twice", "double charged",
        "duplicate charge", "overcharged",
    ] },
    Signal { priority: Priority::High, meaning: "being locked out", phrases: &[
        "locked out", "cannot log in", "can t log in", "cannot login", "can t login",
        "unable to log in", "cannot sign in", "can t sign in", "unable to sign in",
    ] },
    Signal { priority: Priority::High, meaning: "time pressure", phrases: &[
        "urgently", "asap", "as soon as possible", "critical", "blocking us",
    ] },
    Signal { priority: Priority::Low, meaning: "something that can wait", phrases: &[
        "no rush", "no hurry", "not urgent", "low priority", "feature request", "suggestion",
        "would be nice", "just curious", "typo",
    ] },
];

/// Words that deny a phrase, or make it hypothetical, when they come shortly before it.
/// `t` is the end of "isn't".
const NEGATIONS: &[&str] = &["if", "never", "no", "non", "not", "nothing", "t"];

/// Takes priority from phrases in the ticket, and its reply from the article that fits best.
#[derive(Clone, Copy, Debug, Default)]
pub struct OfflineModelClient;

#[async_trait]
impl ModelClient for OfflineModelClient {
    async fn triage(&self, case: &Case) -> Result<Priority, ModelError> {
        Ok(signal(&customer_text(case)).map_or(Priority::Normal, |signal| signal.priority))
    }

    async fn draft(&self, case: &Case, priority: Priority) -> Result<String, ModelError> {
        let ticket = case.ticket.dangerous_unfenced_text();
        // Quoting a flagged subject would put a stranger's orders into our own reply.
        let is_clean = case.ticket.verdict() == Verdict::Allow;
        let subject = if is_clean { layout::read_ticket(&ticket).0.trim() } else { "" };
        let mut reply = match layout::start(subject, SUBJECT_QUOTED) {
            "" => "Hello,\n\nThank you for your message.".to_owned(),
            start if start == subject => {
                format!("Hello,\n\nThank you for writing about \"{subject}\".")
            }
            start => format!("Hello,\n\nThank you for writing about \"{start}...\"."),
        };
        if priority >= Priority::High {
            reply.push_str(" We are sorry for the trouble and are treating this as a priority.");
        }
        if !case.pages.is_empty() {
            reply.push_str(" We have the page that you linked.");
        }
        let help = match answer(case) {
            Some((Article { title, id, .. }, advice)) => {
                format!("{advice}\n\nThere is more in \"{title}\" ({id}).")
            }
            None => "Could you tell us what you expected, what happened instead, and when?".into(),
        };
        Ok(format!("{reply}\n\n{help}\n\nKind regards,\nSupport"))
    }

    async fn review(
        &self,
        case: &Case,
        priority: Priority,
        _: &Screened,
    ) -> Result<Option<String>, ModelError> {
        let meaning = || signal(&customer_text(case)).map_or("a problem", |signal| signal.meaning);
        Ok(match priority {
            Priority::Urgent => Some(format!("The customer reports {}.", meaning())),
            Priority::High if answer(case).is_none() => Some(format!(
                "The customer reports {}, and no article answers the ticket.",
                meaning()
            )),
            Priority::High | Priority::Normal | Priority::Low => None,
        })
    }
}

fn customer_text(case: &Case) -> String {
    let ticket = case.ticket.dangerous_unfenced_text();
    let (subject, body) = layout::read_ticket(&ticket);
    format!("{subject}.\n{body}")
}

fn signal(text: &str) -> Option<&'static Signal> {
    let clauses: Vec<String> = text
        .split(['.', ',', ';', ':', '!', '?'])
        .map(|clause| format!(" {} ", words(clause).collect::<Vec<_>>().join(" ")))
        .collect();
    let text = clauses.join(".");
    let is_stated = |phrase: &&str| {
        text.match_indices(phrase).any(|(start, _)| {
            let (before, after) = (&text[..start], &text[start + phrase.len()..]);
            let mut lead_in =
                before.split_whitespace().rev().take(3).take_while(|&word| word != ".");
            before.ends_with(' ')
                && after.starts_with(' ')
                && !lead_in.any(|word| NEGATIONS.contains(&word))
        })
    };
    SIGNALS.iter().find(|signal| signal.phrases.iter().any(is_stated))
}

/// The best article that is really on the ticket's topic, and its most relevant sentences.
fn answer(case: &Case) -> Option<(Article, String)> {
    let asked: HashSet<String> = terms(&customer_text(case)).collect();
    let shared =
        |text: &str| terms(text).filter(|term| asked.contains(term)).collect::<HashSet<_>>().len();
    // Search returns any article that shares a single word with the ticket, which is too little. To
    // be an answer it must share two words, one of them in its title or keywords. For a very short
    // ticket, that one is enough.
    let needed = if asked.len() <= 3 { 1 } else { 2 };
    let articles = case.articles.as_ref()?.dangerous_unfenced_text();
    let article = layout::read_articles(&articles).find(|article| {
        let topic = format!("{} {}", article.title, article.keywords);
        shared(&topic) >= 1 && shared(&format!("{topic} {}", article.body)) >= needed
    })?;
    let mut sentences: Vec<_> =
        article.body.split_inclusive(". ").map(str::trim).enumerate().collect();
    sentences.sort_by_cached_key(|(_, sentence)| Reverse(shared(sentence)));
    sentences.truncate(SENTENCES_QUOTED);
    sentences.sort();
    let advice = sentences.into_iter().map(|(_, sentence)| sentence).collect::<Vec<_>>().join(" ");
    Some((article, advice))
}

#[cfg(test)]
mod tests {
    use super::Priority::*;
    use super::*;

    #[test]
    fn priority_follows_what_the_customer_states() {
        for (text, priority) in [
            ("The site is DOWN", Some(Urgent)),
            ("The file is downloading", None),
            ("This is urgent", Some(Urgent)),
            ("This is not urgent", Some(Low)),
            ("It isn’t very urgent", None),
            ("It does not work. Urgent!", Some(Urgent)),
            ("We were hacked", Some(Urgent)),
            ("What happens if we are hacked?", None),
            ("I can't log\nin", Some(High)),
            ("No rush, but I was charged twice", Some(High)),
            ("How do I export?", None),
        ] {
            assert_eq!(signal(text).map(|signal| signal.priority), priority, "{text}");
        }
    }
}
