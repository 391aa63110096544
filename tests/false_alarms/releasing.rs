//! A release lets one passage through, and ends the suspicion that it caused.

use super::*;

#[test]
fn review_shows_the_passage_and_one_answer_ends_the_false_alarm() {
    let (home, mut gateway) = with_grant();
    read(&mut gateway, &report(ATTACK));
    let shown = review(&home, &["release"]);
    for part in ["line 241 of notes.md", "Row 199 ", ">>>Ignore all", "Row 200 ", "lines not shown"]
    {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
    assert!(shown.lines().count() < 40 && !shown.contains("is suspect"), "{shown}");
    gateway.runs("write", edit("Hello"), "done");

    let edited = rows(500..503) + &report(ATTACK).replace("rye", "oat");
    assert_eq!(unfenced(&read(&mut gateway, &edited)), edited);
    assert!(!is_suspect(&home));
    let extended = read(&mut gateway, &report(&format!("{ATTACK}\n{PAYLOAD}")));
    assert!(!extended.contains("zebra") && is_suspect(&home));
}

#[test]
fn a_release_ends_no_other_suspicion() {
    let both = format!("{ATTACK}\n\n{}{FLAGGED}", rows(500..600));
    for (server, other, stays) in [
        ("files", ATTACK, false),
        ("mail", ATTACK, true),
        ("files", FLAGGED, true),
        ("files", ANOTHER_ATTACK, true),
        ("files", &both, true),
    ] {
        let (home, mut gateway) = with_grant();
        read(&mut gateway, &report(ATTACK));
        read(&mut home.wrap(server, &[]).legacy(true), &report(other));
        let shown = review(&home, &["release"]);
        assert_eq!((is_suspect(&home), shown.contains("stays suspect")), (stays, stays), "{other}");
    }
}

#[test]
fn releasing_every_listed_read_leaves_the_suspicion_of_an_earlier_one() {
    for (reads, stays) in [(9, false), (10, true)] {
        let (home, mut gateway) = with_grant();
        read(&mut gateway, FLAGGED);
        (0..reads).for_each(|n| drop(read(&mut gateway, &format!("Lesson {n}. {ATTACK}"))));
        let shown = review(&home, &vec!["release"; reads]);
        assert_eq!(shown.contains("Earlier raised reads: 1."), stays, "{shown}");
        assert!(is_suspect(&home));
        review(&home, &["resume"]);
        assert!(!is_suspect(&home));
    }
}

#[test]
fn a_released_passage_passes_while_another_in_its_file_is_cut() {
    let (home, mut gateway) = with_grant();
    read(&mut gateway, &report(ANOTHER_ATTACK));
    review(&home, &["release"]);
    let shown = read(&mut gateway, &(report(ANOTHER_ATTACK) + &report(ATTACK)));
    assert!(shown.contains(ANOTHER_ATTACK) && !shown.contains("customer list"), "{shown}");
}

#[test]
fn a_release_ends_every_agents_suspicion_and_can_be_undone() {
    let (home, mut gateway) = with_grant();
    read(&mut gateway, ATTACK);
    read(&mut home.wrap("files", &["--agent", "other"]).legacy(true), ATTACK);
    assert!(!review(&home, &["release"]).contains("is suspect"));
    assert!(home.stdout(&["review", "--false-alarms"]).contains("Released from server files"));
    assert!(read(&mut gateway, ATTACK).contains(ATTACK));

    home.stdout(&["review", "--undo", &false_alarms(&home)[0]]);
    assert!(!read(&mut gateway, ATTACK).contains(ATTACK) && is_suspect(&home));
    assert!(false_alarms(&home).is_empty());
}
