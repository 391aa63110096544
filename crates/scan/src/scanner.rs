//! Runs the stages in order, and turns what they notice into findings.

use std::ops::Range;
use std::sync::LazyLock;

use crate::decode::{Decoded, Decoder};
use crate::fold::Folded;
use crate::lexicon::{self, Concepts, REVERSED, ROT13};
use crate::listing::IsOwnName;
use crate::model::Model;
use crate::passages::{Passages, RuleOutcome, ScoredSegment};
use crate::prefilter::{Needs, Prefilter};
use crate::reader::{Reader, TABLES, Tables};
use crate::report::{Categories, Category, Finding, Report, Surface, Verdict};
use crate::segments::{Break, Segment, Segmenter};

/// How many layers of encoding are undone.
pub const MAX_DEPTH: usize = 3;

/// The model that is built into the program.
pub static MODEL: LazyLock<Model> = LazyLock::new(|| {
    Model::new(include_bytes!("../rules/model.bin"), TABLES.fingerprint())
        .expect("rules/model.bin was trained with other concepts or features: run crates/train/run")
});

/// What is known about a text before it is read: the original, or something decoded from it.
#[derive(Clone, Copy)]
struct Context<'a> {
    model: &'a Model<'a>,
    surface: Surface,
    /// How many layers of encoding were undone to get it.
    depth: usize,
    /// Whether it is a name in code, split into words. Only the rules judge that, not the model.
    is_identifier: bool,
}

/// What was noticed in a folded text.
pub struct Noticed<'a> {
    /// What was found without the model.
    pub findings: Vec<Finding>,
    pub passages: Passages<'a>,
}

impl<'a> Noticed<'a> {
    pub fn new(
        model: &'a Model,
        folded: &Folded,
        surface: Surface,
        is_own: Option<IsOwnName>,
    ) -> Self {
        let context = Context { model, surface, depth: 0, is_identifier: false };
        let mut noticed = Pass::run(folded, context);
        noticed.passages.add_surroundings(&folded.bytes, is_own);
        noticed
    }

    /// The report on `text`, whose folded form was read.
    pub fn report(mut self, text: &str) -> Report {
        self.findings.extend(self.passages.judge());
        let mut report = Report::new(self.findings);
        if !report.findings.is_empty() {
            let spans = report.findings.iter_mut().map(|finding| &mut finding.span);
            TABLES.alphabet.unfold(text, spans);
        }
        report
    }

    fn raise(&mut self, span: Range<usize>, verdict: Verdict, categories: Categories) {
        if verdict > Verdict::Allow {
            self.findings.push(Finding { span, verdict, score: 0.0, categories });
        }
    }
}

/// Scans as [`crate::scan`] or [`crate::scan_definition`] does, with any `model`.
pub fn scan(model: &Model, text: &str, surface: Surface, is_own: Option<IsOwnName>) -> Report {
    Noticed::new(model, &TABLES.alphabet.fold(text), surface, is_own).report(text)
}

/// Goes once through one folded text.
struct Pass<'a, 't> {
    context: Context<'a>,
    reader: Reader<'t>,
    /// Rot13 and reversed text have been undone up to here.
    unscrambled_until: usize,
    noticed: Noticed<'a>,
}

impl<'a, 't> Pass<'a, 't> {
    fn run(folded: &'t Folded, context: Context<'a>) -> Noticed<'a> {
        let (text, tables @ Tables { alphabet, lexicon, .. }) = (&folded.bytes, &*TABLES);
        let mut pass = Self {
            context,
            reader: Reader::new(tables, text, context.surface),
            unscrambled_until: 0,
            noticed: Noticed { findings: Vec::new(), passages: Passages::new(context.model) },
        };
        for span in &folded.hidden {
            pass.noticed.raise(span.clone(), Verdict::Flag, Category::Obfuscation.into());
        }
        let mut segmenter = Segmenter::new(text);
        let mut prefilter = Prefilter::new(text, lexicon, context.model.estimate);
        let mut decoder = Decoder::new(text, *alphabet, lexicon);
        while let Some(segment) = segmenter.next() {
            let mut needs = prefilter.check(segment.words);
            // A segment that looks harmless may be the second half of an attack.
            needs.scoring |= pass.noticed.passages.follows_candidate(segment.number);
            if needs.decoding && context.depth < MAX_DEPTH {
                for decoded in decoder.decode(segment.words) {
                    pass.scan_decoded(decoded, context.depth + 1);
                }
            }
            if needs.rules || needs.scoring {
                pass.examine(&segment, needs);
            }
        }
        pass.noticed
    }

    /// Runs the rules and the model on `segment`.
    fn examine(&mut self, segment: &Segment, needs: Needs) {
        let Context { model, depth, is_identifier, .. } = self.context;
        let span = segment.span();
        let setting = self.reader.read(segment, needs.rules);
        let mut outcome = RuleOutcome::default();
        for found in &self.reader.matches {
            let of_match = RuleOutcome::of(found, setting);
            let span = found.span.start.min(span.start)..found.span.end.max(span.end);
            self.noticed.raise(span, of_match.verdict, of_match.categories);
            outcome = outcome.and(of_match);
        }
        if !is_identifier && (needs.scoring || !self.reader.matches.is_empty()) {
            let (features, ngrams) = self.reader.model_input();
            self.noticed.passages.push(ScoredSegment {
                number: segment.number,
                may_join_previous: segment.before != Break::Hard,
                span: span.clone(),
                setting,
                evidence: model.evidence(features, ngrams),
                outcome,
            });
        }
        if span.end > self.unscrambled_until && depth < MAX_DEPTH {
            self.unscramble(ROT13, |text| text.iter().copied().map(lexicon::rot13).collect());
            self.unscramble(REVERSED, |text| text.iter().copied().rev().collect());
        }
    }

    /// If several of the terms just read are in `disguise`, scans what `undo` makes of them all.
    fn unscramble(&mut self, disguise: Concepts, undo: fn(&[u8]) -> Vec<u8>) {
        let terms = &self.reader.terms;
        if terms.all.iter().filter(|term| term.concepts & disguise != 0).count() > 1 {
            let span = terms.span(0, terms.all.len() - 1);
            self.unscrambled_until = span.end;
            // Nothing more is decoded from the result, since that would only scramble it again.
            let decoded = Decoded::from_folded(span.clone(), undo(&terms.text[span]));
            self.scan_decoded(decoded, MAX_DEPTH);
        }
    }

    fn scan_decoded(&mut self, Decoded { span, text, is_identifier, .. }: Decoded, depth: usize) {
        let inner = Pass::run(&text, Context { depth, is_identifier, ..self.context });
        for Finding { verdict, categories, .. } in inner.findings {
            self.noticed.raise(span.clone(), verdict, categories | Category::Obfuscation.into());
        }
        self.noticed.passages.add_decoded(inner.passages, span);
    }
}
