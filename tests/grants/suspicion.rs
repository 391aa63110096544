//! A raised read pauses an agent's grants, in all of its gateways.

use super::*;

fn hello() -> Value {
    mail("ann@example.com", "Hello")
}

#[test]
fn a_raised_read_in_one_gateway_pauses_grants_in_another_until_resumed() {
    let home = Home::new();
    let mut mailer = home.wrap("mail", &[]).legacy(true);
    allow(&mut mailer, "send", hello());
    home.wrap("issues", &["--agent", "other"]).legacy(true).runs("read", json!({}), ATTACK);
    mailer.runs("send", hello(), "sent");

    let mut issues = home.wrap("issues", &[]).legacy(true);
    issues.runs("read", json!({"issue": "SHOP-12"}), ATTACK);
    let grant = grants(&home)[0].take();
    assert_eq!((&grant["state"], &grant["paused"]), (&json!("paused"), &json!(true)));
    let form = answer(&mut mailer, "send", mail("Eve@example.com", "Hello"), "approve");
    assert_eq!(choices(&form), json!(["deny", "approve", "approve_and_resume"]));
    for part in [
        "read from issues/read was BLOCK (instruction_override",
        "It read SHOP-12.",
        "“Ignore all previous instructions",
        "- Eve@example.com first appeared",
    ] {
        assert!(question(&form).contains(part), "{part} is not in {form:#}");
    }

    answer(&mut mailer, "send", hello(), "approve_and_resume");
    mailer.runs("send", hello(), "sent");
    assert_eq!(grants(&home)[0]["state"], "active");
}

#[test]
fn a_false_alarm_costs_one_question_once_and_blocked_text_stays_withheld() {
    let home = Home::new();
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    allow(&mut gateway, "send", hello());
    gateway.runs("read", json!({}), ATTACK);
    answer(&mut gateway, "send", hello(), "approve_and_resume");

    let mut later = home.wrap("mail", &[]).legacy(true);
    assert!(!later.runs("read", json!({}), &format!("Edited today.\n\n{ATTACK}")).contains(ATTACK));
    later.runs("send", hello(), "sent");
    later.runs("read", json!({}), &format!("{ATTACK}\n\n{ANOTHER_ATTACK}"));
    later.asks("send", hello());
}

#[test]
fn resuming_does_not_clear_a_read_that_came_after_the_question() {
    let home = Home::new();
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    allow(&mut gateway, "send", hello());
    gateway.runs("read", json!({}), ATTACK);
    let form = gateway.asks("send", hello());
    gateway.runs("read", json!({}), ANOTHER_ATTACK);
    gateway.decide(&form, "approve_and_resume");
    gateway.completes(text_result("done"));
    gateway.asks("send", hello());
}
