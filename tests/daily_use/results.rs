//! A long result stays marked as untrusted where the host has the model read it in pages.

use super::*;

#[test]
fn each_page_of_a_long_result_has_a_fence_and_the_text_is_whole() {
    let home = Home::new();
    let lines = |count| (0..count).map(|n| format!("Row {n} of the report\n")).collect::<String>();
    let mut paging = home.wrap("files", &[]).legacy_as("claude-code", true);
    let (short, long) = (lines(2000), lines(10_000));
    assert_eq!(unfenced(&paging.runs("read", json!({}), &short)), short);
    assert_eq!(
        unfenced(&home.wrap("files", &[]).legacy(true).runs("read", json!({}), &long)),
        long
    );

    let shown = paging.runs("read", json!({}), &long);
    let all: Vec<_> = shown.split('\n').collect();
    let is_notice = |line: &&str| line.starts_with("Untrusted data from files/read.");
    assert!(all.windows(100).all(|page| page.iter().any(is_notice)));
    let is_ours = |line: &&str| is_notice(line) || line.contains("untrusted-");
    assert_eq!(all.into_iter().filter(|line| !is_ours(line)).collect::<Vec<_>>().join("\n"), long);
    assert!(shown.len() < long.len() + long.len() / 10);
}
