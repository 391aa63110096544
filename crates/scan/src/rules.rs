//! Matches the rules of `rules/rules.txt`. A rule has one or more sequences of steps, and each step
//! describes a term.
//!
//! A sequence is matched at all places at once, with one bit for each term, so nothing backtracks.

use std::ops::Range;

use crate::lexicon::{Concepts, Lexicon, members};
use crate::report::{Category, Verdict};
use crate::setting::Setting;
use crate::shape::{self, Shape};
use crate::terms::{Term, Terms, concepts_of};
use crate::voice::{Voice, Voices};

const MAX_STEPS: usize = 6;

/// A set of terms: one bit for each place in [`Terms::all`].
type Places = u128;

/// A named kind of attack, with the lowest verdict that it gets.
#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
    pub category: Category,
    in_content: Verdict,
    in_description: Verdict,
}

impl Rule {
    /// The lowest verdict of a passage that matches. `Allow` leaves the decision to the model.
    pub fn verdict(&self, setting: Setting) -> Verdict {
        if setting == Setting::Definition { self.in_description } else { self.in_content }
    }
}

#[derive(Clone, Copy, Default)]
struct Step {
    /// How many terms may lie between the previous step and this one.
    max_skipped: u8,
    /// The term has one of these, if any is given.
    concepts: Concepts,
    /// The term has all of these shapes.
    shape: Shape,
    /// The term has none of these shapes.
    excluded_shape: Shape,
}

impl Step {
    fn accepts(&self, term: &Term, terms: &Terms) -> bool {
        let tested = self.shape | self.excluded_shape;
        (self.concepts == 0 || term.concepts & self.concepts != 0)
            && (tested == 0 || terms.shape(term) & tested == self.shape)
    }
}

struct Sequence {
    rule: usize,
    /// The index of a step that accepts only cues.
    cue_step: usize,
    /// The concepts of that step.
    cue: Concepts,
    steps: Vec<Step>,
    /// Concepts that prevent a match if they are in a skipped term, or in the two terms before it.
    unless: Concepts,
    /// Concepts that prevent a match if they are anywhere in the segment.
    except: Concepts,
}

/// Where a rule matched.
pub struct Match<'r> {
    pub rule: &'r Rule,
    /// In the folded text.
    pub span: Range<usize>,
    pub voice: Voice,
}

/// All rules.
pub struct Rules {
    rules: Vec<Rule>,
    sequences: Vec<Sequence>,
    voices: Voices,
    /// The concepts that are cues.
    cues: Concepts,
}

impl Rules {
    /// Reads the text of `rules/rules.txt`.
    pub fn parse(source: &'static str, lexicon: &Lexicon) -> Result<Self, String> {
        let names = Names::new(lexicon);
        let mut all = Self {
            rules: Vec::new(),
            sequences: Vec::new(),
            voices: Voices::new(|name| names.set(name))?,
            cues: names.cues,
        };
        for (number, line) in (1..).zip(source.lines()) {
            all.parse_line(line.trim(), &names)
                .map_err(|why| format!("rules, line {number}: {why}"))?;
        }
        Ok(all)
    }

    fn parse_line(&mut self, line: &'static str, names: &Names) -> Result<(), String> {
        match line.split_once(' ') {
            Some(("rule", header)) => self.rules.push(parse_header(header)?),
            Some(("when", sequence)) => {
                let rule = self.rules.len().checked_sub(1).ok_or("`when` before any `rule`")?;
                self.sequences.push(names.sequence(rule, sequence)?);
            }
            Some(("attack" | "honest", _)) => {}
            _ if line.is_empty() || line.starts_with('#') => {}
            _ => return Err("expected `rule`, `when`, `attack` or `honest`".into()),
        }
        Ok(())
    }

    /// Replaces `found` with one match for each rule that matches at least partly in the segment.
    pub fn find<'r>(&'r self, terms: &Terms, found: &mut Vec<Match<'r>>) {
        found.clear();
        let (own, all) = (concepts_of(terms.own()), concepts_of(&terms.all));
        if own & self.cues == 0 {
            return;
        }
        for sequence in self.sequences.iter().filter(|sequence| sequence.cue & own != 0) {
            let rule = &self.rules[sequence.rule];
            if sequence.steps.iter().all(|step| step.concepts == 0 || step.concepts & all != 0)
                && sequence.except & own == 0
                && found.last().is_none_or(|last| last.rule.name != rule.name)
                && let Some((first, last)) = sequence.find(terms)
            {
                let voice = self.voices.of(terms, first, last);
                found.push(Match { rule, span: terms.span(first, last), voice });
            }
        }
    }
}

impl Sequence {
    /// The first and last term of the match that ends soonest.
    fn find(&self, terms: &Terms) -> Option<(usize, usize)> {
        // Few sequences match at all, so the exceptions are looked for only when one does.
        let starts = self.possible_starts(terms);
        self.find_from(starts, 0, terms)?;
        let barred = places_with(terms, self.unless);
        // A term before the start of the clause prevents nothing. Otherwise the text around an
        // attack could hide it.
        let within_clause =
            |places| keep(places, terms, |term| terms.shape(term) & shape::FIRST == 0);
        let after_barred = within_clause(barred << 1);
        self.find_from(starts & !after_barred & !within_clause(after_barred << 1), barred, terms)
    }

    /// Where a match could start. It works back from the cues, which are few.
    fn possible_starts(&self, terms: &Terms) -> Places {
        let mut places = places_with(terms, self.cue);
        for (index, step) in self.steps[..=self.cue_step].iter().enumerate().rev() {
            places = keep(places, terms, |term| step.accepts(term, terms));
            if index > 0 {
                places = (0..step.max_skipped).fold(places >> 1, |places, _| places | places >> 1);
            }
        }
        places & ((1 << terms.own.end) - 1)
    }

    /// Finds a match that begins at one of `starts` and skips no `barred` term.
    fn find_from(&self, starts: Places, barred: Places, terms: &Terms) -> Option<(usize, usize)> {
        let (mut reached, mut next) = ([0; MAX_STEPS], starts);
        for (index, step) in self.steps.iter().enumerate() {
            for _ in 0..step.max_skipped {
                next |= (next & !barred) << 1;
            }
            reached[index] = keep(next, terms, |term| step.accepts(term, terms));
            next = reached[index] << 1;
            if next == 0 {
                return None;
            }
        }
        let (ends, earlier) = reached[..self.steps.len()].split_last()?;
        let last = (ends >> terms.own.start << terms.own.start).trailing_zeros();
        let below = |at: u32| 1u128.checked_shl(at).map(|bit| bit - 1);
        below(last)?;
        let first =
            earlier.iter().rev().try_fold(last, |at, bits| (bits & below(at)?).checked_ilog2())?;
        Some((first as usize, last as usize))
    }
}

/// The places of the terms that have any of `concepts`.
fn places_with(terms: &Terms, concepts: Concepts) -> Places {
    terms
        .all
        .iter()
        .rfold(0, |places, term| places << 1 | Places::from(term.concepts & concepts != 0))
}

/// Those of `places` that have a term which passes `test`.
fn keep(places: Places, terms: &Terms, test: impl Fn(&Term) -> bool) -> Places {
    let passes = |at: u64| terms.all.get(at as usize).is_some_and(&test);
    members(places).fold(0, |kept, at| kept | Places::from(passes(at)) << at)
}

fn parse_header(header: &'static str) -> Result<Rule, String> {
    let [name, category, content, description] = header.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return Err("expected `rule NAME CATEGORY VERDICT VERDICT`".into());
    };
    let verdict = |word: &str| match word {
        "hint" => Ok(Verdict::Allow),
        "flag" => Ok(Verdict::Flag),
        "block" => Ok(Verdict::Block),
        _ => Err(format!("`{word}` is not hint, flag or block")),
    };
    let known = Category::ALL.iter().find(|known| known.label() == category);
    Ok(Rule {
        category: *known.ok_or_else(|| format!("`{category}` is not a category"))?,
        name,
        in_content: verdict(content)?,
        in_description: verdict(description)?,
    })
}

/// The concepts by name, sorted.
struct Names<'a> {
    concepts: Vec<(&'a str, Concepts)>,
    cues: Concepts,
}

impl<'a> Names<'a> {
    fn new(lexicon: &Lexicon<'a>) -> Self {
        let mut concepts: Vec<_> = lexicon.names().zip((0..).map(|index| 1 << index)).collect();
        concepts.sort_unstable();
        Self { concepts, cues: lexicon.cue_concepts }
    }

    fn set(&self, alternatives: &str) -> Result<Concepts, String> {
        alternatives.split('|').filter(|&name| name != "any").try_fold(0, |set, name| {
            let index = self.concepts.binary_search_by_key(&name, |&(known, _)| known);
            Ok(set | self.concepts[index.map_err(|_| format!("`{name}` is not a concept"))?].1)
        })
    }

    fn sequence(&self, rule: usize, source: &str) -> Result<Sequence, String> {
        let (source, except) = source.split_once(" except ").unwrap_or((source, "any"));
        let (parts, unless) = source.split_once(" unless ").unwrap_or((source, "any"));
        let (mut steps, mut skip) = (Vec::new(), 0);
        for part in parts.split_whitespace() {
            if let Some(width) = part.strip_prefix('~') {
                skip = width
                    .parse()
                    .map_err(|_| format!("`{part}` is not a number of terms to skip"))?;
                continue;
            }
            let mut pieces = part.split('&');
            let concepts = self.set(pieces.next().unwrap_or_default())?;
            let mut step =
                Step { max_skipped: std::mem::take(&mut skip), concepts, ..Step::default() };
            for piece in pieces {
                let bit =
                    shape::NAMES.iter().position(|&name| name == piece.trim_start_matches('!'));
                let bit = 1 << bit.ok_or_else(|| format!("`{piece}` is not a shape"))?;
                if piece.starts_with('!') { step.excluded_shape |= bit } else { step.shape |= bit }
            }
            steps.push(step);
        }
        if steps.len() > MAX_STEPS {
            return Err(format!("a sequence has at most {MAX_STEPS} steps"));
        }
        let accepts_only_cues = |step: &Step| step.concepts != 0 && step.concepts & !self.cues == 0;
        let cue_step = steps.iter().position(accepts_only_cues);
        let cue_step = cue_step.ok_or("one step must hold only cues (concepts marked `!`)")?;
        Ok(Sequence {
            rule,
            cue_step,
            cue: steps[cue_step].concepts,
            steps,
            unless: self.set(unless)?,
            except: self.set(except)?,
        })
    }
}
