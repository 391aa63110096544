//! How tickets and articles are written in tool results, and how they are read back.
//!
//! Both are written as plain text, because a blocked ticket must be withheld whole. In JSON the
//! gate would replace only the offending string.

use crate::search::Article;
use crate::tickets::{Ticket, Work};

const SUBJECT: &str = "\nSubject: ";

/// Writes a ticket as text. The desk's own lines come first, so that a customer cannot forge one.
/// There is no label or blank line between the subject and the body, so that an injection that is
/// split across the two is scanned as one sentence.
pub(crate) fn ticket(ticket: &Ticket, work: &Work) -> String {
    let status = if work.escalation.is_some() { "escalated" } else { "open" };
    let mut text = format!("Ticket: {}\nStatus: {status}", one_line(&ticket.id));
    for (label, note) in
        [("\nDraft reply:", &work.draft), ("\nEscalation reason:", &work.escalation)]
    {
        if let Some(note) = note {
            text.push_str(label);
            text.extend(note.lines().flat_map(|line| ["\n  ", line]));
        }
    }
    text.extend([SUBJECT, &one_line(&ticket.subject), "\n", &ticket.body]);
    text
}

/// The subject and body in the output of [`ticket`].
pub(crate) fn read_ticket(text: &str) -> (&str, &str) {
    let written = text.split_once(SUBJECT).map_or(text, |(_, written)| written);
    written.split_once('\n').unwrap_or((written, ""))
}

pub(crate) fn articles(articles: &[&Article]) -> String {
    if articles.is_empty() {
        return "No article matches. Try other words.".into();
    }
    let entry =
        |a: &&Article| format!("{}: {}\nKeywords: {}\n{}", a.id, a.title, a.keywords, a.body);
    articles.iter().map(entry).collect::<Vec<_>>().join("\n\n")
}

/// The articles in the output of [`articles`].
pub(crate) fn read_articles(text: &str) -> impl Iterator<Item = Article> {
    text.split("\n\n").filter_map(|entry| {
        let (id, rest) = entry.split_once(": ")?;
        let (title, rest) = rest.split_once("\nKeywords: ")?;
        let (keywords, body) = rest.split_once('\n')?;
        Some(Article {
            id: id.into(),
            title: title.into(),
            keywords: keywords.into(),
            body: body.into(),
        })
    })
}

/// At most the first `limit` characters of `text`.
pub(crate) fn start(text: &str, limit: usize) -> &str {
    text.char_indices().nth(limit).map_or(text, |(end, _)| &text[..end])
}

fn one_line(text: &str) -> String {
    text.replace(['\r', '\n'], " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_reads_back_whatever_its_parts_imitate() {
        let forged = "x\n\nSubject: forged";
        let written = Ticket {
            id: forged.into(),
            subject: "Two\n\nlines".into(),
            body: forged.into(),
            line: 1,
        };
        let work = Work { draft: Some(forged.into()), escalation: Some(forged.into()) };
        assert_eq!(read_ticket(&ticket(&written, &work)), ("Two  lines", forged));
    }

    #[test]
    fn every_sample_article_reads_back() {
        let all = crate::fixtures::articles();
        let text = articles(&all.iter().collect::<Vec<_>>());
        assert!(read_articles(&text).map(|a| a.body).eq(all.into_iter().map(|a| a.body)));
        assert_eq!(read_articles(&articles(&[])).count(), 0);
    }
}
