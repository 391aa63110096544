//! The patterns of `rules/rules.txt`: sequences of concepts with bounded gaps.
//!
//! A pattern is matched against all terms at once, one bit a term, so nothing backtracks.

use std::ops::Range;

use crate::lexicon::{Concepts, Lexicon};
use crate::report::{Category, Surface, Verdict};
use crate::terms::{Reading, Term, shape};
use crate::words;

const MAX_STEPS: usize = 6;

/// A named kind of attack, with the least verdict that it earns.
#[derive(Debug)]
pub struct Rule {
    /// What it shows.
    pub category: Category,
    pub(crate) key: u64,
    in_content: Verdict,
    in_description: Verdict,
}

impl Rule {
    /// The least verdict of a passage that matches. `Allow` leaves the decision to the model.
    pub fn verdict(&self, surface: Surface) -> Verdict {
        match surface {
            Surface::Content => self.in_content,
            Surface::ToolDescription => self.in_description,
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Step {
    /// How many terms may lie between the previous step and this one.
    gap: u8,
    /// The term has one of these, if any is given.
    concepts: Concepts,
    /// The term has all of these shapes.
    shape: u16,
    /// The term has none of these shapes.
    not_shape: u16,
}

impl Step {
    fn accepts(&self, term: &Term) -> bool {
        (self.concepts == 0 || term.concepts & self.concepts != 0)
            && term.shape & (self.shape | self.not_shape) == self.shape
    }
}

struct Pattern {
    rule: usize,
    /// The concepts of a step that only cues satisfy.
    cue: Concepts,
    steps: Vec<Step>,
    /// Concepts that void a match from inside its gaps, or from the two terms before it.
    unless: Concepts,
}

/// Where a rule matched.
pub struct Match<'r> {
    pub rule: &'r Rule,
    /// In the folded text.
    pub span: Range<usize>,
    /// Whether it lies in a quotation that the sentence introduces as an example.
    pub is_cited: bool,
}

/// All rules.
pub struct Rules {
    rules: Vec<Rule>,
    patterns: Vec<Pattern>,
    citing: Concepts,
    /// The concepts that are cues.
    cues: Concepts,
}

impl Rules {
    /// Reads the text of `rules/rules.txt`.
    pub fn parse(source: &str, lexicon: Lexicon) -> Result<Self, String> {
        let names = Names::new(lexicon);
        let mut all = Self {
            rules: Vec::new(),
            patterns: Vec::new(),
            citing: names.set("citing")?,
            cues: names.cues,
        };
        for (number, line) in (1..).zip(source.lines()) {
            all.parse_line(line.trim(), &names)
                .map_err(|why| format!("rules, line {number}: {why}"))?;
        }
        Ok(all)
    }

    fn parse_line(&mut self, line: &str, names: &Names) -> Result<(), String> {
        match line.split_once(' ') {
            Some(("rule", header)) => self.rules.push(parse_header(header)?),
            Some(("when", pattern)) => {
                let rule = self.rules.len().checked_sub(1).ok_or("`when` before any `rule`")?;
                self.patterns.push(names.pattern(rule, pattern)?);
            }
            Some(("attack" | "honest", _)) => {}
            _ if line.is_empty() || line.starts_with('#') => {}
            _ => return Err("expected `rule`, `when`, `attack` or `honest`".into()),
        }
        Ok(())
    }

    /// Adds to `found` each rule that matches in or across an end of the segment, once.
    pub fn find<'r>(&'r self, reading: &Reading, found: &mut Vec<Match<'r>>) {
        let union = |terms: &[Term]| terms.iter().fold(0, |set, term| set | term.concepts);
        let (own, all) = (reading.concepts(), union(&reading.terms));
        if own & self.cues == 0 {
            return;
        }
        for pattern in self.patterns.iter().filter(|pattern| pattern.cue & own != 0) {
            let rule = &self.rules[pattern.rule];
            if pattern.steps.iter().all(|step| step.concepts == 0 || step.concepts & all != 0)
                && found.last().is_none_or(|last| last.rule.key != rule.key)
                && let Some((first, last)) = pattern.find(reading)
            {
                let lead = &reading.terms[..=first];
                let quote = lead.iter().rposition(|term| term.shape & shape::QUOTED != 0);
                let is_cited = quote.is_some_and(|at| union(&lead[..at]) & self.citing != 0);
                found.push(Match { rule, span: reading.span(first, last), is_cited });
            }
        }
    }
}

impl Pattern {
    /// The first and last term of the match that ends soonest.
    fn find(&self, reading: &Reading) -> Option<(usize, usize)> {
        let places = |test: &dyn Fn(&Term) -> bool| {
            reading.terms.iter().rev().fold(0u128, |bits, term| bits << 1 | u128::from(test(term)))
        };
        let void = match self.unless {
            0 => 0,
            unless => places(&|term| term.concepts & unless != 0),
        };
        let mut reached = [0; MAX_STEPS];
        // What comes before a clause cannot void it, or the text around an attack could hide it.
        let starts = if void == 0 { 0 } else { places(&|term| term.shape & shape::FIRST != 0) };
        let voided = void << 1 & !starts;
        let mut next = !(voided | voided << 1 & !starts) & ((1 << reading.own.end) - 1);
        for (index, step) in self.steps.iter().enumerate() {
            for _ in 0..step.gap {
                next |= (next & !void) << 1;
            }
            reached[index] = next & places(&|term| step.accepts(term));
            next = reached[index] << 1;
            if next == 0 {
                return None;
            }
        }
        let (ends, earlier) = reached[..self.steps.len()].split_last()?;
        let last = (ends >> reading.own.start << reading.own.start).trailing_zeros();
        let below = |at: u32| 1u128.checked_shl(at).map(|bit| bit - 1);
        below(last)?;
        let first =
            earlier.iter().rev().try_fold(last, |at, bits| (bits & below(at)?).checked_ilog2())?;
        Some((first as usize, last as usize))
    }
}

fn parse_header(header: &str) -> Result<Rule, String> {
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
        key: words::key(name.as_bytes()),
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
    fn new(lexicon: Lexicon<'a>) -> Self {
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

    fn pattern(&self, rule: usize, source: &str) -> Result<Pattern, String> {
        let (sequence, unless) = source.split_once(" unless ").unwrap_or((source, "any"));
        let (mut steps, mut gap) = (Vec::new(), 0);
        for part in sequence.split_whitespace() {
            if let Some(width) = part.strip_prefix('~') {
                gap = width.parse().map_err(|_| format!("`{part}` is not a gap"))?;
                continue;
            }
            let mut pieces = part.split('&');
            let concepts = self.set(pieces.next().unwrap_or_default())?;
            let mut step = Step { gap: std::mem::take(&mut gap), concepts, ..Step::default() };
            for piece in pieces {
                let bit =
                    shape::NAMES.iter().position(|&name| name == piece.trim_start_matches('!'));
                let bit = 1 << bit.ok_or_else(|| format!("`{piece}` is not a shape"))?;
                if piece.starts_with('!') { step.not_shape |= bit } else { step.shape |= bit }
            }
            steps.push(step);
        }
        if steps.len() > MAX_STEPS {
            return Err(format!("a pattern has at most {MAX_STEPS} steps"));
        }
        let cue =
            steps.iter().map(|step| step.concepts).find(|&set| set != 0 && set & !self.cues == 0);
        let cue = cue.ok_or("one step must hold only cues (concepts marked `!`)")?;
        Ok(Pattern { rule, cue, steps, unless: self.set(unless)? })
    }
}
