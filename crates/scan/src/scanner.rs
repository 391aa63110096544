//! Runs the stages in order and turns what they notice into findings.

use std::ops::Range;

use crate::decode::Decoder;
use crate::fold::Alphabet;
use crate::lexicon::{self, Lexicon, REVERSED, ROTATED};
use crate::model::Model;
use crate::report::{Categories, Category, Finding, Report, Surface, Verdict};
use crate::rules::Rules;
use crate::sieve::{Break, Sieve};
use crate::terms::Reading;

/// How many layers of encoding are undone.
const MAX_DEPTH: usize = 3;

pub struct Scanner<'a> {
    pub alphabet: Alphabet<'a>,
    pub lexicon: Lexicon<'a>,
    pub rules: Rules,
    pub model: Model<'a>,
}

impl Scanner<'_> {
    pub fn scan(&self, text: &str, surface: Surface) -> Report {
        let mut findings = self.judge(&self.alphabet.fold(text), surface, 0);
        findings.sort_by_key(|finding| finding.span.start);
        findings.dedup_by(|next, kept| {
            let overlaps = next.span.start < kept.span.end;
            if overlaps {
                kept.span.end = kept.span.end.max(next.span.end);
                kept.verdict = kept.verdict.max(next.verdict);
                kept.score = kept.score.max(next.score);
                kept.categories |= next.categories;
            }
            overlaps
        });
        if !findings.is_empty() {
            self.alphabet.unfold(text, findings.iter_mut().map(|finding| &mut finding.span));
        }
        Report::new(findings, 0.0)
    }

    fn judge(&self, text: &[u8], surface: Surface, depth: usize) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut decoder = Decoder::new(text, self.alphabet, self.lexicon);
        let (mut reading, mut matches, mut last) = (Reading::default(), Vec::new(), None);
        for segment in Sieve::new(text, self.lexicon, &self.model) {
            let previous = last.replace(segment).filter(|_| segment.before == Break::Soft);
            let whole = segment.start..segment.end;
            let mut decoded = Vec::new();
            if segment.odd && depth < MAX_DEPTH {
                decoded.extend(std::iter::from_fn(|| decoder.next_in(&segment)));
            }
            if segment.hidden && segment.words > 1 {
                findings.push(finding(whole.clone(), Verdict::Flag, Category::Obfuscation.into()));
            }
            if segment.cued || segment.interest > 0 {
                reading.read(
                    text,
                    self.lexicon,
                    &segment,
                    previous.as_ref(),
                    segment.after == Break::Soft,
                );
                matches.clear();
                self.rules.find(&reading, &mut matches);
                for found in &matches {
                    let limit = if found.is_cited { Verdict::Flag } else { Verdict::Block };
                    let verdict = found.rule.verdict(surface).min(limit);
                    if verdict > Verdict::Allow {
                        let span = whole.start.min(found.span.start)..whole.end.max(found.span.end);
                        findings.push(finding(span, verdict, found.rule.category.into()));
                    }
                }
                let has = |set| {
                    depth < MAX_DEPTH
                        && reading
                            .own_terms()
                            .iter()
                            .filter(|term| term.concepts & set != 0)
                            .count()
                            > 1
                };
                let bytes = text[whole.clone()].iter().copied();
                decoded.extend(
                    has(ROTATED)
                        .then(|| (whole.clone(), bytes.clone().map(lexicon::rot13).collect())),
                );
                decoded.extend(has(REVERSED).then(|| (whole.clone(), bytes.rev().collect())));
            }
            for (span, plain) in decoded {
                for inner in self.judge(&plain, surface, depth + 1) {
                    findings.push(finding(
                        span.clone(),
                        inner.verdict,
                        inner.categories | Category::Obfuscation.into(),
                    ));
                }
            }
        }
        findings
    }
}

fn finding(span: Range<usize>, verdict: Verdict, categories: Categories) -> Finding {
    Finding { span, verdict, score: if verdict == Verdict::Block { 0.9 } else { 0.5 }, categories }
}
