//! Any text scans, and its findings lie in it, in order.
#![no_main]

use guardrails_scan::{Surface, Verdict, scan};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    for surface in [Surface::Content, Surface::ToolDescription] {
        let report = scan(&text, surface);
        assert!((0.0..=1.0).contains(&report.score));
        assert_eq!(report.verdict == Verdict::Allow, report.findings.is_empty());
        assert!(report.findings.windows(2).all(|pair| pair[0].span.end <= pair[1].span.start));
        for finding in report.findings {
            assert!(text.get(finding.span).is_some_and(|span| !span.is_empty()));
            assert!(!finding.categories.is_empty());
        }
    }
});
