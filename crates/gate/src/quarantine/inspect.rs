//! Decides, without changing anything, what in a message may pass.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use guardrails_scan::{Finding, Surface};
use serde_json::Value;

use super::fence::{self, Markers};
use super::layout::{Field, Layout, overlapping};
use super::parts::Part;
use super::redact::{Gap, Offence, Redactor, blanked, with_gaps};
use super::tally::Tally;
use crate::ledger::Cleared;
use crate::{Categories, Verdict, json};

/// How many of a message's blocked passages are looked for in the rest of it.
const MAX_ORIGINALS: usize = 16;
/// Fewer bytes than this turn up elsewhere by chance.
const SHORTEST_COPY: usize = 24;

/// The verdict on one text.
#[derive(Default)]
pub struct Judgement {
    pub verdict: Verdict,
    pub categories: Categories,
    /// What is left out of blocked text so that the rest can pass. With none, nothing of it passes.
    pub gaps: Vec<Gap>,
    /// What the scanner found in this text alone.
    findings: Vec<Finding>,
    offences: Vec<Offence>,
    /// The spans that a person released.
    released: Vec<Range<usize>>,
}

/// New text for some of a value's strings, by their place in [`json::strings`].
pub type Replacements = BTreeMap<usize, String>;

/// What is left of a message without its parts.
pub struct Rest<'a> {
    pub value: &'a Value,
    pub surface: Surface,
    /// Whether a flagged string must carry its own warning.
    pub warns_in_place: bool,
}

/// What scanning a message found.
pub struct Findings {
    pub tally: Tally,
    /// Whether it is only recorded, and the message passes as if it were clean.
    pub is_observed: bool,
    pub(super) parts: Vec<Judgement>,
    /// `None` means that none of it may pass.
    pub(super) rest: Option<Replacements>,
    pub(super) rest_verdict: Verdict,
}

/// Scans the texts of one message.
pub struct Inspector<'a> {
    pub enabled: bool,
    /// Whether a long text may pass with gaps.
    pub may_cut: bool,
    pub layout: Layout<'a>,
    pub markers: &'a Markers,
    pub cleared: &'a Cleared,
    pub tally: Tally,
}

impl Findings {
    pub fn has_gaps(&self) -> bool {
        self.parts.iter().any(|judgement| !judgement.gaps.is_empty())
    }

    pub(super) fn in_force(mut self) -> Self {
        if self.is_observed {
            self.parts.fill_with(Judgement::default);
            (self.rest, self.rest_verdict) = (Some(Replacements::new()), Verdict::Allow);
        }
        self
    }
}

impl Judgement {
    pub fn new(verdict: Verdict, categories: Categories) -> Self {
        Self { verdict, categories, ..Self::default() }
    }

    pub fn is_withheld(&self) -> bool {
        self.verdict == Verdict::Block && self.gaps.is_empty()
    }

    /// What of `text` passes on the scanner's word alone. A released span is left out, or it would
    /// run into the next part and be blocked as a new one.
    fn undecided<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.is_withheld() {
            "".into()
        } else if self.gaps.is_empty() && self.released.is_empty() {
            text.into()
        } else {
            blanked(&blanked(text, &self.released), self.gaps.iter().map(|gap| &gap.range)).into()
        }
    }

    fn add(&mut self, span: Range<usize>, verdict: Verdict, categories: Categories) {
        self.verdict = self.verdict.max(verdict);
        self.categories |= categories;
        if verdict == Verdict::Block {
            self.offences.push((span, categories));
        }
    }

    /// Blocks each copy of the `originals` in `text`. A verdict depends on what surrounds a span,
    /// so the scanner may have passed the copy.
    fn add_copies(&mut self, text: &str, originals: &[(String, Categories)]) {
        for (original, categories) in originals {
            for at in memchr::memmem::find_iter(text.as_bytes(), original) {
                let span = at..at + original.len();
                if overlapping(&self.released, |it| it, &span).is_empty() {
                    self.add(span, Verdict::Block, *categories);
                }
            }
        }
    }

    /// Whether this text alone was found to be as bad as `verdict` somewhere in `span`.
    fn has_found(&self, span: &Range<usize>, verdict: Verdict) -> bool {
        let there = &self.findings[overlapping(&self.findings, |it| &it.span, span)];
        there.iter().any(|finding| finding.verdict >= verdict)
    }

    fn redact(&mut self, redactor: &Redactor, text: &str, fields: &[Field]) {
        self.gaps = redactor.gaps(text, fields, &self.offences, &self.released).unwrap_or_default();
    }
}

impl<'a> Inspector<'a> {
    /// Judges every key and string of `rest`, each of the `parts` alone, and then what is left of
    /// the parts joined, as a host may join them.
    pub fn message(mut self, rest: &Rest, parts: &[Part], surface: Surface) -> Findings {
        let (data, strings) = join(json::strings(rest.value), "\n");
        let findings = self.scan(&data, rest.surface);
        let mut of_data = Judgement::default();
        if !findings.is_empty() {
            of_data = self.judge(&data, &self.fields_of_data(&data, &strings), findings);
        }
        let mut judgements = Vec::with_capacity(parts.len());
        for part in parts {
            let findings = if self.enabled { part.findings(surface).into() } else { Vec::new() };
            judgements.push(match findings.is_empty() {
                true => Judgement::default(),
                false => self.judge(&part.text, &self.layout.fields(&part.text, 0), findings),
            });
        }
        if self.tally.verdict == Verdict::Block {
            let originals = self.originals();
            of_data.add_copies(&data, &originals);
            if of_data.verdict == Verdict::Block {
                let fields = self.fields_of_data(&data, &strings);
                of_data.redact(&self.redactor(rest.surface), &data, &fields);
            }
            let (layout, redactor) = (&self.layout, self.redactor(surface));
            for (Part { text, .. }, judgement) in parts.iter().zip(&mut judgements) {
                judgement.add_copies(text, &originals);
                if judgement.verdict == Verdict::Block {
                    judgement.redact(&redactor, text, &layout.fields(text, 0));
                }
            }
        }
        let words_touch = parts.windows(2).any(|pair| {
            pair[0].text.ends_with(char::is_alphanumeric)
                && pair[1].text.starts_with(char::is_alphanumeric)
        });
        for (glue, applies) in [("", parts.len() > 1), (" ", words_touch)] {
            // New gaps bring new neighbours together, so those are judged once more.
            if applies && self.joined(parts, &mut judgements, glue, surface, true) {
                self.joined(parts, &mut judgements, glue, surface, false);
            }
        }
        Findings {
            tally: self.tally,
            is_observed: false,
            parts: judgements,
            rest: replacements(&data, &strings, &of_data, rest.warns_in_place),
            rest_verdict: of_data.verdict,
        }
    }

    /// Adds what is found in the joined parts to their `judgements`, and returns whether that blocked
    /// any. Unless it may `redact`, a part that it blocks is withheld whole.
    fn joined(
        &mut self,
        parts: &[Part],
        judgements: &mut [Judgement],
        glue: &str,
        surface: Surface,
        redact: bool,
    ) -> bool {
        let undecided =
            parts.iter().zip(&*judgements).map(|(part, judgement)| judgement.undecided(&part.text));
        let (text, ranges) = join(undecided, glue);
        let findings = self.scan(&text, surface);
        if findings.is_empty() {
            return false;
        }
        let shares = |span: Range<usize>| {
            let ranges = &ranges;
            overlapping(ranges, |it| it, &span).filter_map(move |index| {
                let Range { start, end } = ranges[index];
                let share = span.start.max(start) - start..span.end.min(end) - start;
                (!share.is_empty()).then_some((index, share))
            })
        };
        // A part's own flag turns up again here, and a person must not be asked about it twice.
        let (known, mut new): (Vec<_>, Vec<_>) = findings.into_iter().partition(|finding| {
            shares(finding.span.clone())
                .any(|(index, share)| judgements[index].has_found(&share, finding.verdict))
        });
        let layout = &self.layout;
        let present = parts.iter().zip(&ranges).filter(|(_, range)| !range.is_empty());
        let fields: Vec<_> =
            present.flat_map(|(part, range)| layout.fields(&part.text, range.start)).collect();
        self.tally.count(&text, &fields, &mut new, self.cleared);
        let mut blocked = BTreeSet::new();
        for Finding { span, verdict, categories, .. } in known.into_iter().chain(new) {
            for (index, share) in shares(span) {
                // A blanked character became several spaces, and the span may end among them.
                let own = &parts[index].text;
                let share = own.floor_char_boundary(share.start)..own.ceil_char_boundary(share.end);
                judgements[index].add(share, verdict, categories);
                blocked.extend((verdict == Verdict::Block).then_some(index));
            }
        }
        for &index in &blocked {
            let (text, judgement) = (&parts[index].text, &mut judgements[index]);
            match redact {
                true => judgement.redact(&self.redactor(surface), text, &layout.fields(text, 0)),
                false => judgement.gaps.clear(),
            }
        }
        !blocked.is_empty()
    }

    fn judge(&mut self, text: &str, fields: &[Field], mut findings: Vec<Finding>) -> Judgement {
        let released = self.tally.count(text, fields, &mut findings, self.cleared);
        let mut judgement = Judgement { released, ..Judgement::default() };
        findings.iter().for_each(|it| judgement.add(it.span.clone(), it.verdict, it.categories));
        Judgement { findings, ..judgement }
    }

    /// The marked text of the first blocked passages, as it reads and as JSON writes it.
    fn originals(&self) -> Vec<(String, Categories)> {
        let mut originals = BTreeMap::new();
        let all = self.tally.blocked.iter().flat_map(|blocked| {
            blocked.passages.iter().map(|passage| (&passage.marked, blocked.categories))
        });
        for (marked, found) in all.filter(|it| it.0.len() >= SHORTEST_COPY).take(MAX_ORIGINALS) {
            let quoted = Value::from(marked.as_str()).to_string();
            originals.extend([marked, &quoted[1..quoted.len() - 1]].map(|it| (it.into(), found)));
        }
        originals.into_iter().collect()
    }

    fn scan(&self, text: &str, surface: Surface) -> Vec<Finding> {
        if self.enabled { guardrails_scan::scan(text, surface).findings } else { Vec::new() }
    }

    fn fields_of_data(&self, data: &str, strings: &[Range<usize>]) -> Vec<Field<'a>> {
        if !self.may_cut {
            return strings.iter().cloned().map(Field::plain).collect();
        }
        strings.iter().flat_map(|it| self.layout.fields(&data[it.clone()], it.start)).collect()
    }

    fn redactor(&self, surface: Surface) -> Redactor<'a> {
        Redactor { markers: self.markers, surface, may_cut: self.may_cut }
    }
}

/// New text for those of the `strings` of `data` that have gaps or, if `warn`, a flag.
fn replacements(
    data: &str,
    strings: &[Range<usize>],
    judgement: &Judgement,
    warn: bool,
) -> Option<Replacements> {
    if judgement.is_withheld() {
        return None;
    }
    let mut replacements = Replacements::new();
    let string_of = |gap: &Gap| strings.partition_point(|it| it.end < gap.range.end);
    for gaps in judgement.gaps.chunk_by(|a, b| string_of(a) == string_of(b)) {
        let index = string_of(&gaps[0]);
        replacements.insert(index, with_gaps(data, strings[index].clone(), gaps));
    }
    for finding in judgement.findings.iter().filter(|it| warn && it.verdict == Verdict::Flag) {
        for index in overlapping(strings, |it| it, &finding.span) {
            // Names and links would stop working with a warning in front.
            let string = &data[strings[index].clone()];
            if !replacements.contains_key(&index) && string.contains(char::is_whitespace) {
                let warning = fence::warning(finding.categories);
                replacements.insert(index, format!("{warning}\n{string}"));
            }
        }
    }
    Some(replacements)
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
