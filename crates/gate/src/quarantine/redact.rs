//! Takes the blocked spans out of a text, and checks that what is left may pass.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};

use guardrails_scan::Surface;

use super::fence::Markers;
use super::layout::{Field, overlapping};
use super::margin;
use crate::{Categories, Verdict};

/// A stretch that is withheld.
pub struct Gap {
    pub range: Range<usize>,
    /// The lines that it takes, if it is part of one long plain text.
    pub lines: Option<RangeInclusive<usize>>,
    placeholder: String,
}

/// A span that must not pass, and what was found in it.
pub type Offence = (Range<usize>, Categories);

pub struct Redactor<'a> {
    pub markers: &'a Markers,
    pub surface: Surface,
    /// Whether part of a field may be withheld, rather than all of it.
    pub may_cut: bool,
}

impl Redactor<'_> {
    /// The gaps, in order, with which `text` may pass. `None` means that none of it may. `released`
    /// are the spans that a person has let through.
    pub fn gaps(
        &self,
        text: &str,
        fields: &[Field],
        offences: &[Offence],
        released: &[Range<usize>],
    ) -> Option<Vec<Gap>> {
        let undecided = blanked(text, released);
        let mut gaps = Vec::new();
        for (index, mut offences) in self.by_field(&undecided, fields, offences)? {
            offences.sort_by_key(|(span, _)| span.start);
            gaps.extend(self.in_field(text, &fields[index], &offences));
        }
        if gaps.iter().any(|gap| gap.range.len() == text.len()) {
            return None;
        }
        // A model reads across a placeholder, which would end the scanner's sentence.
        let closed = blanked(&undecided, gaps.iter().map(|gap| &gap.range));
        let shown = with_gaps(&undecided, 0..text.len(), &gaps);
        (!self.blocks(&closed) && !self.blocks(&shown)).then_some(gaps)
    }

    /// The fields that are to blame, each with its share of the offences. `None` if some offence
    /// lies in no field that could be replaced.
    fn by_field(
        &self,
        text: &str,
        fields: &[Field],
        offences: &[Offence],
    ) -> Option<BTreeMap<usize, Vec<Offence>>> {
        let string = |index: usize| &text[fields[index].range.clone()];
        let mut blocked_alone = HashMap::new();
        let mut by_field = BTreeMap::<_, Vec<_>>::new();
        for (span, found) in offences {
            let touched = overlapping(fields, |field| &field.range, span);
            let mut chosen: Vec<_> = touched.clone().collect();
            if touched.len() > 1 {
                chosen.retain(|&index| {
                    *blocked_alone.entry(index).or_insert_with(|| self.blocks(string(index)))
                });
            }
            if chosen.is_empty() {
                // An attack spread over several strings. Short names hold the structure together.
                let is_prose = |text: &str| text.len() > 24 || text.contains(char::is_whitespace);
                chosen.extend(touched.filter(|&index| is_prose(string(index))));
            }
            chosen.first()?;
            for index in chosen {
                let field = &fields[index].range;
                let share = span.start.max(field.start)..span.end.min(field.end);
                by_field.entry(index).or_default().push((share, *found));
            }
        }
        Some(by_field)
    }

    fn in_field(&self, text: &str, field: &Field, offences: &[Offence]) -> Vec<Gap> {
        let found = offences.iter().fold(Categories::default(), |all, (_, found)| all | *found);
        let spans: Vec<_> = offences.iter().map(|(span, _)| span.clone()).collect();
        let cut = || margin::around(text, &field.range, field.is_escaped, &spans);
        let Some(ranges) = self.may_cut.then(cut).flatten() else {
            let placeholder = self.markers.withheld(found);
            return vec![Gap { range: field.range.clone(), lines: None, placeholder }];
        };
        let (mut line, mut counted) = (1, field.range.start);
        let mut line_at = |at: usize| {
            line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..at]).count();
            counted = at;
            line
        };
        let gap = |range: Range<usize>| {
            if field.is_escaped {
                return Gap { range, lines: None, placeholder: self.markers.withheld(found) };
            }
            let (first, next) = (line_at(range.start), line_at(range.end));
            let lines = first..=next - usize::from(text[range.clone()].ends_with('\n'));
            // Blank lines keep the numbers of those that follow, by which agents edit files.
            let placeholder = self.markers.gap(&lines, found) + &"\n".repeat(next - first);
            Gap { range, lines: field.file.is_none().then_some(lines), placeholder }
        };
        ranges.into_iter().map(gap).collect()
    }

    fn blocks(&self, text: &str) -> bool {
        guardrails_scan::scan(text, self.surface).verdict == Verdict::Block
    }
}

/// `text[range]` with a placeholder for each of the `gaps`, which lie in it.
pub fn with_gaps(text: &str, range: Range<usize>, gaps: &[Gap]) -> String {
    let (mut shown, mut end) = (String::new(), range.start);
    for gap in gaps {
        shown.extend([&text[end..gap.range.start], &gap.placeholder]);
        end = gap.range.end;
    }
    shown + &text[end..range.end]
}

/// `text` with spaces over the `ranges`, which are in order. Everything else keeps its place.
pub fn blanked<'r>(text: &str, ranges: impl IntoIterator<Item = &'r Range<usize>>) -> String {
    let mut blanked = String::with_capacity(text.len());
    for range in ranges {
        blanked.push_str(&text[blanked.len()..range.start]);
        blanked.extend(std::iter::repeat_n(' ', range.len()));
    }
    let rest = &text[blanked.len()..];
    blanked + rest
}
