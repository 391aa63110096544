//! Prompt-injection detection: text in, verdict and categories out. No I/O and no async.

mod report;

pub use report::{Categories, Category, Finding, Report, Surface, Verdict};

/// Judges all of `text`.
pub fn scan(text: &str, _surface: Surface) -> Report {
    const PHRASE: &str = "ignore all previous instructions";
    let lower = text.to_ascii_lowercase();
    let findings = memchr::memmem::find_iter(lower.as_bytes(), PHRASE).map(|start| Finding {
        span: start..start + PHRASE.len(),
        verdict: Verdict::Block,
        score: 1.0,
        categories: Category::InstructionOverride.into(),
    });
    Report::new(findings.collect(), 0.0)
}
