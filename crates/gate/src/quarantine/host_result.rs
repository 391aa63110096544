//! The result of a tool that a host ran itself.

use guardrails_scan::Surface;
use serde_json::Value;

use super::fence::Markers;
use super::inspect::{Inspector, Rest};
use super::layout::Layout;
use super::parts::{Form, Part};
use super::tally::Tally;
use crate::Verdict;
use crate::guards::credentials;
use crate::ledger::Cleared;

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
        let inspector = Inspector {
            enabled: true,
            may_cut: false,
            layout: Layout::default(),
            markers: &Markers::new([0; 32]),
            cleared: &Cleared::default(),
            tally: Tally::default(),
        };
        let rest = Rest { value: &Value::Null, surface: Surface::Content, warns_in_place: false };
        let has_credential = |part: &Part| credentials::find_in_result(&part.text).next().is_some();
        let is_clean = !parts.iter().any(has_credential)
            && parts.iter().all(|part| part.findings(Surface::Content).is_empty())
            && inspector.message(&rest, &parts, Surface::Content).tally.verdict == Verdict::Allow;
        Self { parts, is_clean }
    }

    /// Whether it may pass as it is.
    pub fn is_clean(&self) -> bool {
        self.is_clean
    }
}
