//! Decides, without changing anything, what in a message may pass.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use guardrails_scan::{Finding, Surface};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::fence::{self, Markers};
use super::parts::Part;
use crate::ledger::{Releases, span_digest};
use crate::visible::shortened;
use crate::{Categories, Verdict, json};

/// The verdict on one part.
#[derive(Default)]
pub struct Judgement {
    pub verdict: Verdict,
    pub categories: Categories,
    /// For blocked JSON, the text without its offending strings. Other blocked text has none.
    pub redacted: Option<String>,
    /// The spans that a person released.
    released: Vec<Range<usize>>,
}

/// New text for some of a value's strings, by their place in [`json::strings`].
pub type Replacements = BTreeMap<usize, String>;

/// Text that was blocked, and the spans that it was blocked for.
pub struct Blocked {
    pub text: String,
    pub spans: Vec<Range<usize>>,
    pub categories: Categories,
}

/// Scans the parts of one message and keeps the tally.
pub struct Inspector<'a> {
    pub enabled: bool,
    pub markers: &'a Markers,
    pub releases: &'a Releases,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    pub verdict: Verdict,
    pub categories: Categories,
    /// The passages that make the agent suspect, since no person has released or dismissed them.
    pub raised: Vec<Passage>,
    pub blocked: Vec<Blocked>,
}

pub struct Passage {
    pub digest: String,
    /// Its start.
    pub text: String,
}

impl Tally {
    const MAX_RAISED: usize = 200;

    fn raise(&mut self, passage: &str) {
        let digest = match self.raised.len().cmp(&Self::MAX_RAISED) {
            Ordering::Less => span_digest(passage),
            // Nobody can have dismissed this one, which stands for all that do not fit.
            Ordering::Equal => json::random_id(),
            Ordering::Greater => return,
        };
        if !self.raised.iter().any(|raised| raised.digest == digest) {
            self.raised.push(Passage { digest, text: shortened(passage.trim(), 200).into() });
        }
    }
}

impl Judgement {
    pub fn new(verdict: Verdict, categories: Categories) -> Self {
        Self { verdict, categories, ..Self::default() }
    }

    pub fn is_withheld(&self) -> bool {
        self.verdict == Verdict::Block && self.redacted.is_none()
    }

    /// What of `text` passes on the scanner's word alone. A released span is left out, or it would
    /// run into the next part and be blocked as a new one.
    fn undecided<'a>(&'a self, text: &'a str) -> Cow<'a, str> {
        match &self.redacted {
            Some(redacted) => redacted.into(),
            None if self.is_withheld() => "".into(),
            None if self.released.is_empty() => text.into(),
            None => {
                let blanks = (0..self.released.len()).map(|index| (index, " ".into()));
                splice(text, &self.released, &blanks.collect()).into()
            }
        }
    }

    fn add(&mut self, finding: &Finding) {
        self.verdict = self.verdict.max(finding.verdict);
        self.categories |= finding.categories;
    }
}

impl Inspector<'_> {
    /// Judges each part alone, and then what is left of them joined, as a host may join them.
    pub fn parts(&mut self, parts: &[Part], surface: Surface) -> Vec<Judgement> {
        let mut judgements: Vec<_> = parts.iter().map(|part| self.part(part, surface)).collect();
        let words_touch = parts.windows(2).any(|pair| {
            pair[0].text.ends_with(char::is_alphanumeric)
                && pair[1].text.starts_with(char::is_alphanumeric)
        });
        if parts.len() > 1 {
            self.joined(parts, &mut judgements, "", surface);
        }
        if words_touch {
            self.joined(parts, &mut judgements, " ", surface);
        }
        judgements
    }

    /// Judges every key and string of `value`. `None` means that none of it may pass.
    pub fn value(&mut self, value: &Value, surface: Surface, warn: bool) -> Option<Replacements> {
        let (text, ranges) = join(json::strings(value), "\n");
        let findings = self.findings(&text, surface);
        let mut replacements = self.redact(&text, &ranges, &findings, surface)?;
        for finding in findings.iter().filter(|finding| warn && finding.verdict == Verdict::Flag) {
            for index in overlapping(&ranges, &finding.span) {
                // Names and links would stop working with a warning in front.
                let string = &text[ranges[index].clone()];
                if !replacements.contains_key(&index) && string.contains(char::is_whitespace) {
                    let warning = fence::warning(finding.categories);
                    replacements.insert(index, format!("{warning}\n{string}"));
                }
            }
        }
        Some(replacements)
    }

    fn part(&mut self, part: &Part, surface: Surface) -> Judgement {
        let text = &part.text;
        let findings = if self.enabled { part.findings(surface).into() } else { Vec::new() };
        let findings = self.count(text, findings);
        let mut judgement = Judgement::default();
        findings.iter().for_each(|finding| judgement.add(finding));
        let released = findings.iter().filter(|finding| self.is_released(text, finding));
        judgement.released = released.map(|finding| finding.span.clone()).collect();
        if judgement.verdict == Verdict::Block
            && let Some(ranges) = json_strings(text)
            && let Some(replacements) = self.redact(text, &ranges, &findings, surface)
        {
            judgement.redacted = Some(splice(text, &ranges, &replacements));
        }
        judgement
    }

    fn joined(
        &mut self,
        parts: &[Part],
        judgements: &mut [Judgement],
        glue: &str,
        surface: Surface,
    ) {
        let undecided =
            parts.iter().zip(&*judgements).map(|(part, judgement)| judgement.undecided(&part.text));
        let (text, ranges) = join(undecided, glue);
        for finding in self.findings(&text, surface) {
            for judgement in &mut judgements[overlapping(&ranges, &finding.span)] {
                judgement.add(&finding);
                judgement.redacted.take_if(|_| finding.verdict == Verdict::Block);
            }
        }
    }

    /// Placeholders for the strings behind the blocking findings, if the text passes without them.
    fn redact(
        &self,
        text: &str,
        ranges: &[Range<usize>],
        findings: &[Finding],
        surface: Surface,
    ) -> Option<Replacements> {
        let blocking: Vec<_> = findings.iter().filter(|f| f.verdict == Verdict::Block).collect();
        if blocking.is_empty() {
            return Some(Replacements::new());
        }
        let string = |index: usize| &text[ranges[index].clone()];
        let mut blocked_alone = HashMap::new();
        let mut offending = BTreeMap::<usize, Categories>::new();
        for finding in blocking {
            let touched = overlapping(ranges, &finding.span);
            let mut chosen: Vec<_> = touched.clone().collect();
            if touched.len() > 1 {
                chosen.retain(|&index| {
                    *blocked_alone
                        .entry(index)
                        .or_insert_with(|| self.blocks(string(index), surface))
                });
            }
            if chosen.is_empty() {
                // An attack spread over several strings. Short names hold the structure together.
                let is_prose = |text: &str| text.len() > 24 || text.contains(char::is_whitespace);
                chosen.extend(touched.filter(|&index| is_prose(string(index))));
            }
            chosen
                .into_iter()
                .for_each(|index| *offending.entry(index).or_default() |= finding.categories);
        }
        let replacements =
            offending.into_iter().map(|(i, found)| (i, self.markers.withheld(found)));
        let replacements = replacements.collect();
        (!self.blocks(&splice(text, ranges, &replacements), surface)).then_some(replacements)
    }

    fn blocks(&self, text: &str, surface: Surface) -> bool {
        let findings = guardrails_scan::scan(text, surface).findings;
        findings.iter().any(|f| f.verdict == Verdict::Block && !self.is_released(text, f))
    }

    fn is_released(&self, text: &str, finding: &Finding) -> bool {
        !self.releases.is_empty()
            && self.releases.contains(&span_digest(&text[finding.span.clone()]))
    }

    fn findings(&mut self, text: &str, surface: Surface) -> Vec<Finding> {
        if !self.enabled {
            return Vec::new();
        }
        self.count(text, guardrails_scan::scan(text, surface).findings)
    }

    /// Adds `findings` to the tally. What a person released passes with a warning.
    fn count(&mut self, text: &str, mut findings: Vec<Finding>) -> Vec<Finding> {
        let (mut spans, mut categories) = (Vec::new(), Categories::default());
        for finding in &mut findings {
            if self.is_released(text, finding) {
                finding.verdict = Verdict::Flag;
            } else {
                self.tally.raise(&text[finding.span.clone()]);
            }
            if finding.verdict == Verdict::Block {
                spans.push(finding.span.clone());
                categories |= finding.categories;
            }
            self.tally.verdict = self.tally.verdict.max(finding.verdict);
            self.tally.categories |= finding.categories;
        }
        if !spans.is_empty() {
            self.tally.blocked.push(Blocked { text: text.into(), spans, categories });
        }
        findings
    }
}

/// The strings joined, and where each lies in the result.
fn join(
    strings: impl IntoIterator<Item = impl AsRef<str>>,
    glue: &str,
) -> (String, Vec<Range<usize>>) {
    let mut text = String::new();
    let ranges = strings.into_iter().map(|string| {
        let (start, string) = (text.len(), string.as_ref());
        text.extend([string, glue]);
        start..start + string.len()
    });
    let ranges = ranges.collect();
    (text, ranges)
}

/// The indices of the sorted `ranges` that share a byte with `span`.
fn overlapping(ranges: &[Range<usize>], span: &Range<usize>) -> Range<usize> {
    let first = ranges.partition_point(|range| range.end <= span.start);
    first..ranges.partition_point(|range| range.start < span.end).max(first)
}

fn splice(text: &str, ranges: &[Range<usize>], replacements: &Replacements) -> String {
    let (mut spliced, mut end) = (String::new(), 0);
    for (&index, replacement) in replacements {
        spliced.extend([&text[end..ranges[index].start], replacement]);
        end = ranges[index].end;
    }
    spliced + &text[end..]
}

/// Where the insides of the string literals are, if `text` is JSON or JSON Lines. Working on the
/// text keeps every other byte as it was.
fn json_strings(text: &str) -> Option<Vec<Range<usize>>> {
    let json = text.trim_start_matches('\u{feff}').trim_start();
    let mut values = serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>();
    if !json.starts_with(['{', '[']) || !values.all(|value| value.is_ok()) {
        return None;
    }
    let (mut ranges, mut open, mut escaped) = (Vec::new(), None, usize::MAX);
    for at in memchr::memchr2_iter(b'"', b'\\', text.as_bytes()) {
        match (text.as_bytes()[at], open) {
            _ if at == escaped => {}
            (b'\\', _) => escaped = at + 1,
            (_, None) => open = Some(at + 1),
            (_, Some(start)) => {
                ranges.push(start..at);
                open = None;
            }
        }
    }
    Some(ranges)
}
