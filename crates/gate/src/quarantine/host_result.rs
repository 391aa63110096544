//! The result of a tool that a host ran itself.

use guardrails_scan::Surface;

use super::fence::Markers;
use super::inspect::{Inspector, Tally};
use super::parts::{Form, Part};
use crate::Verdict;
use crate::guards::credentials;
use crate::ledger::Releases;

/// The texts of a result, each scanned once. Nearly every result is clean, and finding that out
/// needs no ledger and no policy.
pub struct HostResult {
    pub(super) parts: Vec<Part>,
    is_clean: bool,
}

impl HostResult {
    /// Scans `texts`, alone and joined.
    pub fn scan(texts: impl IntoIterator<Item = String>) -> Self {
        let parts: Vec<_> = texts.into_iter().map(|text| Part::new(Form::Text, text)).collect();
        let (markers, releases) = (&Markers::new([0; 32]), &Releases::new());
        let mut inspector = Inspector { enabled: true, markers, releases, tally: Tally::default() };
        let has_credential = |part: &Part| credentials::find_in_result(&part.text).next().is_some();
        let is_clean = !parts.iter().any(has_credential)
            && parts.iter().all(|part| part.findings(Surface::Content).is_empty())
            && inspector
                .parts(&parts, Surface::Content)
                .iter()
                .all(|it| it.verdict == Verdict::Allow);
        Self { parts, is_clean }
    }

    /// Whether it may pass as it is.
    pub fn is_clean(&self) -> bool {
        self.is_clean
    }
}
