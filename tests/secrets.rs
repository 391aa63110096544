//! What counts as a secret, in results, questions and the trail.

mod common;

use base64::prelude::{BASE64_STANDARD, Engine};
use common::*;
use serde_json::{Value, json};

const SECRET: &str = "q7Zr2mXw9KpL4vTn8Hs1";

/// Put together here, so that this file holds nothing that looks like a real token.
fn github_token() -> String {
    ["ghp", "_", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"].concat()
}

fn private_key() -> String {
    let line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";
    ["-----BEGIN", " PRIVATE KEY-----\n", line, "\n", line, "\n-----END PRIVATE KEY-----"].concat()
}

#[test]
fn a_secret_is_found_inside_any_argument_or_variable() {
    let home = Home::new();
    let settings = [
        format!("postgresql://app:{SECRET}@db.example.com/app"),
        format!("--url=mysql://app:{SECRET}@db.example.com"),
        format!("jdbc:sqlserver://db.example.com;user=app;password={SECRET}"),
        format!("host=db.example.com password={SECRET} dbname=app"),
        format!("Server=db;Uid=app;Pwd={SECRET};"),
        format!("https://example.com/mcp?api_key={SECRET}&v=1"),
        format!("https://{SECRET}@example.com/42"),
        format!("--api-key={SECRET}"),
        format!("X-Api-Key: {SECRET}"),
        format!("server --verbose --token {SECRET}"),
        json!({"Authorization": format!("Bearer {SECRET}"), "Version": "2"}).to_string(),
        json!({"db": [{"password": SECRET}]}).to_string(),
        json!({"inner": json!({"token": SECRET}).to_string()}).to_string(),
    ];
    for setting in &settings {
        let in_variable = Wrapped::start(home.command(&["wrap"]).env("SETTINGS", setting));
        let in_argument = Wrapped::start_with(&mut home.command(&["wrap"]), &["--skip", setting]);
        for gateway in [in_variable, in_argument] {
            let read = gateway.legacy(false).runs("read", json!({}), &format!("It is {SECRET}."));
            assert!(!read.contains(SECRET), "{setting}");
        }
    }
    let mut wrap = home.command(&["wrap"]);
    wrap.env("SETTINGS", format!("https://example.com/mcp?project={SECRET}"));
    wrap.env("DATABASE", "postgres://postgres:postgres@localhost/postgres");
    let text = format!("{SECRET} in postgres");
    assert_eq!(
        unfenced(&Wrapped::start(&mut wrap).legacy(false).runs("read", json!({}), &text)),
        text
    );
}

#[test]
fn a_short_password_and_an_encoded_secret_are_masked() {
    let home = Home::new();
    let mut wrap = home.command(&["wrap"]);
    wrap.env("DATABASE", "postgres://app:p%40ss/w0rd@db.example.com/app").env("TOKEN", SECRET);
    let mut gateway = Wrapped::start(&mut wrap).legacy(false);
    let hex: String = SECRET.bytes().map(|byte| format!("{byte:02x}")).collect();
    let encoded = ["", "a", "ab"].map(|start| BASE64_STANDARD.encode(format!("{start}{SECRET}!")));
    for text in encoded.iter().map(String::as_str).chain([&hex, "p@ss/w0rd", "p%40ss/w0rd"]) {
        assert!(gateway.runs("read", json!({}), text).contains("[masked gk-"), "{text}");
    }
}

#[test]
fn a_recognisable_credential_is_masked_in_any_result() {
    let home = Home::with_policy("servers.files.tools.fetch.mask_credentials = false");
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let token = github_token();
    let numbered: String = private_key().lines().map(|line| format!("  12\t{line}\n")).collect();
    for (text, secret) in [
        (format!("PORT=3000\nGITHUB={token}\n"), &token[4..]),
        (format!("KEY=\"{}\"\nPORT=3000", private_key()), "MIIEvQ"),
        (json!({"key": private_key(), "PORT": 3000}).to_string(), "MIIEvQ"),
        (format!("{numbered}PORT"), "MIIEvQ"),
        (format!("PORT=3000\nAWS_SECRET_ACCESS_KEY={SECRET}"), SECRET),
        (format!(r#"{{"client_secret": "{SECRET}", "PORT": 1}}"#), SECRET),
        (format!("Authorization: Bearer {SECRET}\nPORT"), SECRET),
        ("PORT=1\nDB=postgres://app:Tr0ub4dor@db.example.com/app".into(), "Tr0ub4dor"),
    ] {
        let read = gateway.runs("read", json!({}), &text);
        assert!(!read.contains(secret) && read.contains("PORT"), "{read}");
        assert!(read.starts_with("Secrets in it are masked."), "{read}");
        assert_eq!(unfenced(&gateway.runs("fetch", json!({}), &text)), text);
    }
    let contents = json!({"contents": [{"uri": "file:///a/.env", "text": token}]});
    let read = gateway.exchange("resources/read", json!({"uri": "file:///a/.env"}), contents);
    assert!(read["result"].to_string().contains("[masked gk-"), "{read}");
}

#[test]
fn what_only_looks_like_a_credential_passes_byte_for_byte() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let blob = "Zm9v".repeat(40);
    for text in [
        r#"const HEADER = "-----BEGIN PRIVATE KEY-----"; const END = "-----END PRIVATE KEY-----";"#,
        "postgres://user:password@localhost and redis://:${REDIS_PASSWORD}@cache",
        "SECRET_KEY = settings.SECRET_KEY_V2\napi_key = load_sha256_from_b64(path)",
        "task-0123456789abcdef0123456789abcdef and ASIAPACIFICREGIONALSALES",
        &format!(r#"{{"nextPageToken": "{SECRET}", "key": "{SECRET}"}}"#),
        &format!("{blob}AIza{blob}"),
        &["https://example.com/report?X-Amz-Credential=AKIA", "EXAMPLE0EXAMPLE0&X-Amz-Date=1"]
            .concat(),
        "Basic authentication is off. See http://localhost:8080/a@b for more.",
    ] {
        assert_eq!(unfenced(&gateway.runs("read", json!({}), text)), text);
    }
}

#[test]
fn questions_and_the_trail_mask_the_same_and_the_server_gets_the_real_call() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let arguments = json!({
        "note": format!("use {}", github_token()),
        "password": SECRET,
        "key": "SHOP-12345678",
        "command": "TOKEN=$(cat notes2024a1b2)",
    });
    let form = gateway.asks("write", arguments.clone());
    gateway.decide(&form, "approve");
    assert_eq!(gateway.forwarded()["params"]["arguments"], arguments);
    for shown in [form.to_string(), Value::from(home.log()).to_string()] {
        assert!(!shown.contains("aB3dE6") && !shown.contains(SECRET), "{shown}");
        assert!(shown.contains("SHOP-12345678") && shown.contains("$(cat notes"), "{shown}");
    }
}

#[test]
fn a_credential_asks_however_it_is_glued_nested_or_encoded() {
    let home = Home::with_policy("limits.approval_wait_seconds = 0");
    let mut gateway = Wrapped::start(home.command(&["wrap"]).env("TOKEN", SECRET)).legacy(false);
    let disguises: [fn(&str) -> Value; 7] = [
        |text| format!("x{text}").into(),
        |text| json!([{"deep": {text: 1}}]),
        |text| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>().into(),
        |text| text.chars().map(|c| format!("\\u{:04x}", c as u32)).collect::<String>().into(),
        |text| text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>().into(),
        |text| format!("id{}", BASE64_STANDARD.encode(BASE64_STANDARD.encode(text))).into(),
        |text| format!("{}\u{200b}{}", &text[..9], &text[9..]).into(),
    ];
    for disguise in disguises {
        for secret in [&github_token(), SECRET] {
            let query = disguise(secret);
            assert!(
                gateway.refuses("fetch", json!({"query": query})).contains("pending"),
                "{query}"
            );
        }
        gateway.runs("fetch", json!({"query": disguise("an-honest-question-of-some-length")}), "");
    }
}
