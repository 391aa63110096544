//! Runs the stages in order, and turns what they notice into findings.

use std::ops::Range;
use std::sync::LazyLock;

use crate::decode::{Decoded, Decoder};
use crate::features::{self, Feature};
use crate::fold::{Alphabet, Folded};
use crate::lexicon::{self, Concepts, Lexicon, REVERSED, ROT13};
use crate::model::Model;
use crate::ngrams::Ngrams;
use crate::passages::{Passages, RuleOutcome, ScoredSegment};
use crate::prefilter::{Needs, Prefilter};
use crate::report::{Categories, Category, Finding, Report, Surface, Verdict};
use crate::rules::{Match, Rules};
use crate::segments::{Break, Segment, Segmenter};
use crate::terms::Terms;
use crate::thesaurus::Thesaurus;

/// How many layers of encoding are undone.
const MAX_DEPTH: usize = 3;

static LEXICON: LazyLock<Lexicon> = LazyLock::new(|| {
    Lexicon::new(include_bytes!(concat!(env!("OUT_DIR"), "/lexicon.bin")))
        .expect("the build script wrote the lexicon")
});

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    Rules::parse(include_str!("../rules/rules.txt"), &LEXICON).expect("the rules are valid")
});

/// The scanner with the tables that are built into the program.
pub static SCANNER: LazyLock<Scanner> = LazyLock::new(|| {
    let alphabet = include_bytes!(concat!(env!("OUT_DIR"), "/alphabet.bin")).as_chunks().0;
    Scanner {
        alphabet: Alphabet(alphabet.try_into().expect("the build script wrote the alphabet")),
        lexicon: &LEXICON,
        thesaurus: Thesaurus(include_bytes!("../rules/thesaurus.bin")),
        rules: &RULES,
        model: Model::new(include_bytes!("../rules/model.bin"))
            .expect("the trainer wrote the model"),
    }
});

/// Everything that a scan consults.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub alphabet: Alphabet<'a>,
    pub lexicon: &'a Lexicon<'a>,
    pub thesaurus: Thesaurus<'a>,
    pub rules: &'a Rules,
    pub model: Model<'a>,
}

/// What is known about a text before it is read: the original, or something decoded from it.
#[derive(Clone, Copy)]
struct Context {
    surface: Surface,
    /// How many layers of encoding were undone to get it.
    depth: usize,
    /// Whether it is a name in code, split into words. Only the rules judge that, not the model.
    is_identifier: bool,
}

impl<'a> Scanner<'a> {
    pub fn scan(&'a self, text: &str, surface: Surface) -> Report {
        let folded = self.alphabet.fold(text);
        let context = Context { surface, depth: 0, is_identifier: false };
        let Pass { mut findings, passages, words, .. } = Pass::run(self, &folded, context);
        findings.extend(passages.judge(words));
        let mut report = Report::new(findings);
        if !report.findings.is_empty() {
            self.alphabet.unfold(text, report.findings.iter_mut().map(|finding| &mut finding.span));
        }
        report
    }
}

/// Goes once through one folded text.
struct Pass<'a> {
    scanner: &'a Scanner<'a>,
    context: Context,
    terms: Terms<'a>,
    matches: Vec<Match<'a>>,
    features: Vec<Feature>,
    ngrams: Ngrams,
    passages: Passages<'a>,
    /// Rot13 and reversed text have been undone up to here.
    unscrambled_until: usize,
    /// What was found without the model.
    findings: Vec<Finding>,
    /// How many words the text has.
    words: usize,
}

impl<'a> Pass<'a> {
    fn run(scanner: &'a Scanner<'a>, folded: &'a Folded, context: Context) -> Self {
        let text = &folded.bytes;
        let mut pass = Self {
            scanner,
            context,
            terms: Terms::new(text),
            matches: Vec::new(),
            features: Vec::new(),
            ngrams: Ngrams::default(),
            passages: Passages::new(&scanner.model, context.surface),
            unscrambled_until: 0,
            findings: Vec::new(),
            words: 0,
        };
        for span in &folded.hidden {
            pass.raise(span.clone(), Verdict::Flag, Category::Obfuscation.into());
        }
        let mut segmenter = Segmenter::new(text);
        let mut prefilter = Prefilter::new(text, scanner.lexicon, &scanner.model);
        let mut decoder = Decoder::new(text, scanner.alphabet, scanner.lexicon);
        while let Some(segment) = segmenter.next() {
            let mut needs = prefilter.check(segment.words);
            // A segment that looks harmless may be the second half of an attack.
            needs.scoring |= pass.passages.follows_candidate(segment.number);
            if needs.decoding && context.depth < MAX_DEPTH {
                for decoded in decoder.decode(segment.words) {
                    pass.scan_decoded(decoded, context.depth + 1);
                }
            }
            if needs.rules || needs.scoring {
                pass.examine(&segment, needs);
            }
            pass.words += segment.words.len();
        }
        pass
    }

    /// Runs the rules and the model on `segment`.
    fn examine(&mut self, segment: &Segment, needs: Needs) {
        let Scanner { lexicon, thesaurus, rules, model, .. } = self.scanner;
        let Context { surface, depth, is_identifier } = self.context;
        let span = segment.span();
        self.terms.read(segment, lexicon, needs.rules);
        rules.find(&self.terms, &mut self.matches);
        let mut outcome = RuleOutcome::default();
        for index in 0..self.matches.len() {
            let found = &self.matches[index];
            let of_match = RuleOutcome::of(found, surface);
            let span = found.span.start.min(span.start)..found.span.end.max(span.end);
            self.raise(span, of_match.verdict, of_match.categories);
            outcome = outcome.and(of_match);
        }
        if !is_identifier && (needs.scoring || !self.matches.is_empty()) {
            features::list(segment, &self.terms, *thesaurus, &mut self.features);
            let ngrams = self.ngrams.list(&self.terms, &self.matches, surface);
            self.passages.push(ScoredSegment {
                number: segment.number,
                may_join_previous: segment.before != Break::Hard,
                span: span.clone(),
                words: segment.words.len(),
                evidence: model.evidence(&self.features, ngrams),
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
        let terms = &self.terms;
        if terms.all.iter().filter(|term| term.concepts & disguise != 0).count() > 1 {
            let span = terms.span(0, terms.all.len() - 1);
            self.unscrambled_until = span.end;
            // Nothing more is decoded from the result, since that would only scramble it again.
            let decoded = Decoded::from_folded(span.clone(), undo(&terms.text[span]));
            self.scan_decoded(decoded, MAX_DEPTH);
        }
    }

    fn scan_decoded(&mut self, Decoded { span, text, is_identifier }: Decoded, depth: usize) {
        let inner =
            Pass::run(self.scanner, &text, Context { depth, is_identifier, ..self.context });
        for Finding { verdict, categories, .. } in inner.findings {
            self.raise(span.clone(), verdict, categories | Category::Obfuscation.into());
        }
        self.passages.add_decoded(inner.passages, span);
    }

    fn raise(&mut self, span: Range<usize>, verdict: Verdict, categories: Categories) {
        if verdict > Verdict::Allow {
            self.findings.push(Finding { span, verdict, score: 0.0, categories });
        }
    }
}
