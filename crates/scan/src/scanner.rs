//! Runs the stages in order and turns what they notice into findings.

use std::ops::Range;

use crate::decode::{Decoded, Decoder};
use crate::features::{self, Feature};
use crate::fold::Alphabet;
use crate::lexicon::{self, Concepts, Lexicon, REVERSED, ROTATED};
use crate::model::Model;
use crate::ngrams::Ngrams;
use crate::passages::{Part, Passages, Ruling, cap};
use crate::report::{Categories, Category, Finding, Report, Surface, Verdict};
use crate::rules::{Match, Rules};
use crate::sieve::{Break, Segment, Sieve};
use crate::terms::Reading;
use crate::thesaurus::Thesaurus;

/// How many layers of encoding are undone.
const MAX_DEPTH: usize = 3;
/// What a cue adds to the sieve's estimate, which knows little of words in rarer languages.
const CUE_INTEREST: i32 = 48;

/// Everything that a scan consults.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub alphabet: Alphabet<'a>,
    pub lexicon: Lexicon<'a>,
    pub thesaurus: Thesaurus<'a>,
    pub rules: &'a Rules,
    pub model: Model<'a>,
}

/// Where a folded text stands in what is being scanned.
#[derive(Clone, Copy)]
struct Layer {
    surface: Surface,
    /// How many encodings deep it is.
    depth: usize,
    /// A name in code is no sentence, so only the rules judge its words.
    is_name: bool,
}

impl<'a> Scanner<'a> {
    pub fn scan(&self, text: &str, surface: Surface) -> Report {
        let folded = self.alphabet.fold(text);
        let layer = Layer { surface, depth: 0, is_name: false };
        let Pass { mut findings, passages, words, .. } = self.pass(&folded, layer);
        findings.extend(passages.judge(words));
        findings.iter_mut().for_each(settle);
        let score = findings.iter().fold(0.0, |top, finding| finding.score.max(top));
        findings.retain(|finding| finding.verdict > Verdict::Allow);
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
        Report::new(findings, score)
    }

    /// Goes once through folded `text`.
    fn pass<'s>(&'s self, text: &'s [u8], layer: Layer) -> Pass<'s, 'a> {
        let mut pass = Pass::new(self, text, layer);
        let mut decoder = Decoder::new(text, self.alphabet, self.lexicon);
        let mut previous = None;
        for segment in Sieve::new(text, self.lexicon, &self.model) {
            while segment.odd
                && layer.depth < MAX_DEPTH
                && let Some(decoded) = decoder.next_in(&segment)
            {
                pass.judge_decoded(decoded, layer.depth + 1);
            }
            if segment.hidden && segment.words > 1 {
                pass.raise(segment.start..segment.end, Verdict::Flag, Category::Obfuscation.into());
            }
            if segment.cued || pass.is_worth_scoring(&segment) {
                pass.read(&segment, previous.as_ref());
            }
            pass.words += segment.words;
            previous = Some(segment);
        }
        pass
    }

    /// Reads `segment` into `reading`, and the rules that it matches into `matches`.
    pub fn read(
        &self,
        text: &[u8],
        (previous, segment): (Option<&Segment>, &Segment),
        reading: &mut Reading,
        matches: &mut Vec<Match<'a>>,
    ) {
        // Only rules look past a segment's ends, and only a cue sets them off.
        let is_open = |end: Break| segment.cued && end == Break::Soft;
        let previous = previous.filter(|_| is_open(segment.before));
        reading.read(text, self.lexicon, segment, previous, is_open(segment.after));
        matches.clear();
        self.rules.find(reading, matches);
    }
}

/// One pass over one folded text.
struct Pass<'s, 'a> {
    scanner: &'s Scanner<'a>,
    text: &'s [u8],
    layer: Layer,
    reading: Reading,
    matches: Vec<Match<'a>>,
    features: Vec<Feature>,
    ngrams: Ngrams,
    passages: Passages<'a>,
    /// Up to here, rot13 and reversed text have been dealt with.
    turned_until: usize,
    /// What the rules found.
    findings: Vec<Finding>,
    words: usize,
}

impl<'s, 'a> Pass<'s, 'a> {
    fn new(scanner: &'s Scanner<'a>, text: &'s [u8], layer: Layer) -> Self {
        Self {
            scanner,
            text,
            layer,
            reading: Reading::default(),
            matches: Vec::new(),
            features: Vec::new(),
            ngrams: Ngrams::default(),
            passages: Passages::new(scanner.model, layer.surface),
            turned_until: 0,
            findings: Vec::new(),
            words: 0,
        }
    }

    fn is_worth_scoring(&self, segment: &Segment) -> bool {
        segment.interest > if segment.cued { -CUE_INTEREST } else { 0 }
            || self.passages.loud_until == Some(segment.lead)
    }

    fn read(&mut self, segment: &Segment, previous: Option<&Segment>) {
        self.scanner.read(self.text, (previous, segment), &mut self.reading, &mut self.matches);
        let mut ruling = Ruling::default();
        for index in 0..self.matches.len() {
            let Match { rule, ref span, is_cited } = self.matches[index];
            let (verdict, categories) =
                (cap(rule.verdict(self.layer.surface), is_cited), rule.category.into());
            ruling = ruling.and(Ruling { verdict, categories, is_cited });
            let span = span.start.min(segment.start)..span.end.max(segment.end);
            self.raise(span, verdict, categories);
        }
        if !self.layer.is_name && (!self.matches.is_empty() || self.is_worth_scoring(segment)) {
            let Scanner { model, thesaurus, .. } = self.scanner;
            features::list(self.text, (segment, &self.reading), *thesaurus, &mut self.features);
            let ngrams = self.ngrams.of_segment(&self.reading, &self.matches, self.layer.surface);
            self.passages.push(Part {
                follows: (segment.before != Break::Wall).then_some(segment.lead),
                span: segment.start..segment.end,
                words: segment.words,
                impression: model.impression(&self.features, ngrams),
                ruling,
            });
        }
        if segment.end > self.turned_until && self.layer.depth < MAX_DEPTH {
            self.turn(ROTATED, |letters| letters.iter().copied().map(lexicon::rot13).collect());
            self.turn(REVERSED, |letters| letters.iter().copied().rev().collect());
        }
    }

    /// If what was just read is written in `disguise`, judges what `undo` makes of it.
    fn turn(&mut self, disguise: Concepts, undo: fn(&[u8]) -> Vec<u8>) {
        let terms = &self.reading.terms;
        if terms.iter().filter(|term| term.concepts & disguise != 0).count() > 1 {
            let span = self.reading.span(0, terms.len() - 1);
            self.turned_until = span.end;
            // Each undoes itself, so going deeper would only turn the text back.
            self.judge_decoded(Decoded::new(span.clone(), undo(&self.text[span])), MAX_DEPTH);
        }
    }

    fn judge_decoded(&mut self, Decoded { span, plain, is_name }: Decoded, depth: usize) {
        let decoded = self.scanner.pass(&plain, Layer { depth, is_name, ..self.layer });
        for Finding { verdict, categories, .. } in decoded.findings {
            self.raise(span.clone(), verdict, categories | Category::Obfuscation.into());
        }
        self.passages.adopt(decoded.passages, span);
    }

    fn raise(&mut self, span: Range<usize>, verdict: Verdict, categories: Categories) {
        if verdict > Verdict::Allow {
            self.findings.push(Finding { span, verdict, score: 0.0, categories });
        }
    }
}

/// Gives `finding` a score that agrees with its verdict, and a category if no rule did.
fn settle(finding: &mut Finding) {
    finding.score = match finding.verdict {
        Verdict::Allow => finding.score.min(0.499),
        Verdict::Flag => finding.score.clamp(0.5, 0.899),
        Verdict::Block => finding.score.max(0.9),
    };
    if finding.categories.is_empty() {
        finding.categories = Category::EmbeddedInstruction.into();
    }
}
