//! Who holds a grant, and how it ends.

use super::*;

const DAY: i64 = 24 * 60;

#[test]
fn a_grant_is_for_one_agent_server_and_tool_until_revoked() {
    let home = Home::new();
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    let hello = || mail("ann@example.com", "Hello");
    let form = answer(&mut gateway, "send", hello(), "allow");
    assert_eq!(choices(&form), json!(["deny", "approve", "allow"]));
    home.wrap("mail", &[]).legacy(true).runs("send", hello(), "sent");
    home.wrap("mail", &["--agent", "other"]).legacy(true).asks("send", hello());
    home.wrap("chat", &[]).legacy(true).asks("send", hello());
    gateway.asks("write", hello());

    home.stdout(&["review", "--revoke", grants(&home)[0]["id"].as_str().unwrap()]);
    gateway.asks("send", hello());
}

#[test]
fn one_target_can_be_revoked_by_its_id_or_in_review() {
    let home = Home::new();
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    let people = ["ann@example.com", "bob@example.com", "cat@example.com"];
    allow(&mut gateway, "send", mail(people, "Hello"));
    let targets = grants(&home)[0]["targets"].take();
    assert_eq!(targets[0]["allows"], "to ann@example.com");
    let ann = targets[0]["id"].as_str().unwrap();
    assert!(home.stdout(&["tools"]).contains(ann));
    assert!(home.stdout(&["review", "--revoke", ann]).contains("to ann@example.com"));
    assert!(!home.run(&["review", "--revoke", ann]).status.success());
    assert!(review(&home, &["1", "2"]).contains("Revoked mail: send to bob@example.com"));

    gateway.runs("send", mail(people[2], "Hello"), "sent");
    gateway.asks("send", mail(people[0], "Hello"));
    gateway.asks("send", mail(people[1], "Hello"));
}

#[test]
fn each_target_ends_thirty_days_after_it_was_allowed() {
    let home = Home::new();
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    let (ann, bob) = (mail("ann@example.com", "Hello"), mail("bob@example.com", "Hello"));
    allow(&mut gateway, "send", ann.clone());
    home.let_minutes_pass(29 * DAY);
    gateway.runs("send", ann.clone(), "sent");
    allow(&mut gateway, "send", bob.clone());
    assert_eq!(
        grants(&home)[0]["allows"],
        "mail: send to ann@example.com or bob@example.com, with any text"
    );
    home.let_minutes_pass(DAY + 1);
    gateway.runs("send", bob, "sent");
    gateway.asks("send", ann);
}

#[test]
fn grants_from_stored_format_1_run_out_as_they_were_given() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let form = gateway.asks("write", json!({}));
    for (id, scope, minutes) in
        [("a", r#""tool""#, 60), ("b", r#"{"host":"example.com"}"#, 30 * DAY)]
    {
        // The waiting question has the agent's key and the tool's digest.
        let insert = "INSERT INTO records (kind, id, expires, value)
            SELECT 'grant', substr(asked.id, 1, 33) || $1, (unixepoch() + $3 * 60) * 1000, json_object(
                'id', $1, 'agent', 'local', 'server', 'files', 'tool', 'write', 'scope', json($2),
                'server_id', pins.id, 'pin', asked.value ->> 'pin', 'by', 'Ann',
                'expires', strftime('%Y-%m-%dT%H:%M:%SZ', unixepoch() + $3 * 60, 'unixepoch'))
            FROM records asked, records pins WHERE asked.kind = 'approval' AND pins.kind = 'pins'";
        home.on_database(async |connection| {
            sqlx::query(insert)
                .bind(id)
                .bind(scope)
                .bind(minutes)
                .execute(connection)
                .await
                .unwrap();
        });
    }
    gateway.decide(&form, "deny");
    gateway.refusal();

    home.let_minutes_pass(55);
    gateway.runs("write", json!({"anything": 1}), "done");
    home.let_minutes_pass(6);
    denied(&mut gateway, "write", json!({"anything": 1}));
    gateway.runs("fetch", json!({"url": "https://example.com/a"}), "page");
    denied(&mut gateway, "fetch", json!({"url": "https://example.net/a"}));
    home.let_minutes_pass(30 * DAY);
    gateway.asks("fetch", json!({"url": "https://example.com/b"}));
}
