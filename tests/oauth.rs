//! `login`, `logout` and a gateway's tokens, against an authorization server on loopback.

mod common;
mod web;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use common::{ATTACK, Home, eventually, standard_tools, text_result, unfenced};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;
use web::{Asked, Gateway};

/// In every token and code, so that a leak of any shows.
const SECRET: &str = "s3cr3t-0123456789";

type Fields = HashMap<String, String>;

/// An MCP server and its authorization server, which rotates refresh tokens.
#[derive(Default)]
struct Provider {
    origin: String,
    issuer: String,
    /// Replaces parts of the authorization server's metadata.
    overrides: Vec<(&'static str, Value)>,
    authorization: Fields,
    issued: u32,
    access: Option<String>,
    refresh: Option<String>,
    token_requests: Vec<Fields>,
    lacking_scope: Option<&'static str>,
    is_open: bool,
    is_down: bool,
    /// Where token requests wait for the test, if it wants that.
    held: Option<Vec<(Asked, Fields)>>,
    calls_received: u32,
}

impl Provider {
    fn serve_mcp(&mut self, asked: Asked) {
        let metadata = format!("resource_metadata=\"{}/about\"", self.origin);
        let token = asked.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let (token, is_call) = (token.map(String::from), asked.message["method"] == "tools/call");
        self.calls_received += u32::from(is_call);
        let challenge = |scope| format!("Bearer {metadata}, scope=\"{scope}\"");
        match (asked.path.as_str(), self.lacking_scope) {
            // Not the same text as the URL that is signed in to, nor as any parsed URL.
            ("/about", _) => asked.json(
                200,
                json!({"resource": self.origin, "authorization_servers": [self.issuer]}),
            ),
            ("/mcp", _) if !self.is_open && (token.is_none() || token != self.access) => {
                asked.status(401, &[("www-authenticate", &challenge("read"))]);
            }
            ("/mcp", Some(scope)) if is_call => {
                asked.status(403, &[("www-authenticate", &challenge(scope))]);
            }
            ("/mcp", _) if is_call => {
                asked.reply(text_result(&format!("ran with {}", token.unwrap_or_default())))
            }
            ("/mcp", _) => asked.reply(json!({"tools": standard_tools()})),
            _ => asked.status(404, &[]),
        }
    }

    fn serve_oauth(&mut self, asked: Asked) {
        let form: Fields =
            url::form_urlencoded::parse(asked.body.as_bytes()).into_owned().collect();
        match asked.path.as_str() {
            "/.well-known/oauth-authorization-server" => {
                let at = |path| format!("{}/{path}", self.issuer);
                let mut metadata = json!({
                    "issuer": self.issuer,
                    "authorization_endpoint": at("authorize"),
                    "token_endpoint": at("token"),
                    "registration_endpoint": at("register"),
                    "revocation_endpoint": at("revoke"),
                    "code_challenge_methods_supported": ["S256"],
                    "authorization_response_iss_parameter_supported": true,
                });
                self.overrides.iter().for_each(|(key, value)| metadata[key] = value.clone());
                asked.json(200, metadata);
            }
            "/register" => asked.json(201, json!({"client_id": "made", "redirect_uris": []})),
            "/revoke" => {
                self.refresh.take_if(|token| *token == form["token"]);
                asked.status(200, &[]);
            }
            "/token" if self.is_down => asked.json(503, json!({"error": ATTACK})),
            "/token" => match &mut self.held {
                Some(held) => held.push((asked, form)),
                None => self.grant(asked, form),
            },
            _ => asked.status(404, &[]),
        }
    }

    fn grant(&mut self, asked: Asked, mut form: Fields) {
        let is_valid = match form.get("code_verifier") {
            Some(verifier) => {
                let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
                challenge == self.authorization["code_challenge"] && form["code"] == SECRET
            }
            None => self.refresh.take().as_ref() == Some(&form["refresh_token"]),
        };
        let is_valid = is_valid && form["resource"] == self.origin;
        form.extend(asked.header("authorization").map(|value| ("basic".into(), value.into())));
        self.token_requests.push(form);
        if !is_valid {
            return asked.json(400, json!({"error": "invalid_grant", "error_description": ATTACK}));
        }
        self.issued += 1;
        self.access = Some(format!("access-{SECRET}-{}", self.issued));
        self.refresh = Some(format!("refresh-{SECRET}-{}", self.issued));
        let (access, refresh) = (&self.access, &self.refresh);
        asked.json(
            200,
            json!({
                "token_type": "Bearer", "access_token": access, "refresh_token": refresh,
                "expires_in": 3600, "vendor_number": 1.5,
            }),
        );
    }
}

struct World {
    home: Home,
    url: String,
    provider: Arc<Mutex<Provider>>,
}

impl World {
    fn new() -> Self {
        let provider = Arc::new(Mutex::new(Provider::default()));
        let (mcp, oauth) = (provider.clone(), provider.clone());
        let origin = web::serve(move |asked| mcp.lock().unwrap().serve_mcp(asked));
        let issuer = web::serve(move |asked| oauth.lock().unwrap().serve_oauth(asked));
        let url = format!("{origin}/mcp");
        *provider.lock().unwrap() = Provider { origin, issuer, ..Provider::default() };
        Self { home: Home::new(), url, provider }
    }

    fn signed_in() -> Self {
        let world = Self::new();
        world.login(&[]).unwrap();
        world
    }

    fn provider(&self) -> MutexGuard<'_, Provider> {
        self.provider.lock().unwrap()
    }

    fn login(&self, options: &[&str]) -> Result<String, String> {
        self.login_with(self.home.command(&["login", &self.url]).args(options), |_| {})
    }

    /// Runs `login`, playing a person who agrees. `alter` may change what the browser brings back.
    fn login_with(
        &self,
        login: &mut Command,
        alter: impl Fn(&mut Fields),
    ) -> Result<String, String> {
        let mut login = login.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = String::new();
        for line in BufReader::new(login.stderr.take().unwrap()).lines().map(Result::unwrap) {
            if let Some(page) = Url::parse(&line).ok().filter(|page| page.has_host()) {
                let asked: Fields = page.query_pairs().into_owned().collect();
                self.provider().authorization = asked.clone();
                let answer =
                    [("code", SECRET), ("state", "forged"), ("iss", &self.provider().issuer)]
                        .map(|(name, value)| (name.into(), value.into()));
                let mut answer = Fields::from(answer);
                assert!(browse(&asked["redirect_uri"], &answer).starts_with("HTTP/1.1 400"));
                answer.insert("state".into(), asked["state"].clone());
                alter(&mut answer);
                assert!(browse(&asked["redirect_uri"], &answer).starts_with("HTTP/1.1 200"));
            }
            said += &line;
        }
        let output = login.wait_with_output().unwrap();
        said += &String::from_utf8_lossy(&output.stdout);
        assert!(!said.contains(SECRET) && !said.contains("eve@"), "{said}");
        if output.status.success() { Ok(said) } else { Err(said) }
    }

    fn gateway(&self) -> Gateway {
        Gateway::start(&mut self.home.command(&["wrap", "--url", &self.url])).modern()
    }

    fn token_file(&self) -> Option<PathBuf> {
        let files = std::fs::read_dir(self.home.state().join("tokens")).ok()?;
        files.map(|file| file.unwrap().path()).find(|path| path.extension().unwrap() == "json")
    }

    /// Makes the stored token `seconds` older, as waiting would.
    fn pass(&self, seconds: u64) {
        let file = self.token_file().unwrap();
        let mut login: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let received = &mut login["credentials"]["token_received_at"];
        *received = (received.as_u64().unwrap() - seconds).into();
        std::fs::write(file, login.to_string()).unwrap();
    }
}

fn browse(address: &str, query: &Fields) -> String {
    let url = Url::parse_with_params(address, query).unwrap();
    let mut socket = TcpStream::connect(url.authority()).unwrap();
    let target = &url[url::Position::BeforePath..];
    write!(socket, "GET {target} HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n").unwrap();
    let mut page = String::new();
    socket.read_to_string(&mut page).unwrap();
    page
}

fn read(gateway: &mut Gateway) -> String {
    gateway.call("read", json!({}));
    gateway.result()
}

#[track_caller]
fn runs(gateway: &mut Gateway) {
    assert_eq!(unfenced(&read(gateway)), "ran with [masked]");
}

#[test]
fn a_running_gateway_works_from_login_to_logout_and_shows_no_token() {
    let world = World::new();
    let mut gateway = world.gateway();
    let advice = format!("`mcp-guardrails-kit login {}`", world.url);
    assert!(read(&mut gateway).contains(&advice));

    world.login(&[]).unwrap();
    assert_eq!(world.provider().authorization["scope"], "read");
    runs(&mut gateway);
    #[cfg(unix)]
    for path in [world.token_file().unwrap(), world.home.state().join("tokens")] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }

    assert!(world.home.stdout(&["logout", &world.url]).contains("deleted and revoked"));
    assert_eq!((world.token_file(), world.provider().refresh.clone()), (None, None));
    assert!(read(&mut gateway).contains(&advice));
    assert!(world.home.stdout(&["logout", &world.url]).contains("no login"));
    assert!(!(gateway.finish() + &json!(world.home.log()).to_string()).contains(SECRET));
}

#[test]
fn gateways_that_find_the_token_expired_at_once_refresh_it_once() {
    let world = World::signed_in();
    let mut gateways: Vec<_> = (0..4).map(|_| world.gateway()).collect();
    gateways.iter_mut().for_each(runs);
    for round in 1..=3 {
        world.pass(3600);
        // Held, so that no refresh ends before all the calls are made.
        let mut provider = world.provider();
        provider.access = None;
        gateways
            .iter_mut()
            .for_each(|gateway| (0..3).for_each(|_| _ = gateway.call("read", json!({}))));
        drop(provider);
        for gateway in &mut gateways {
            (0..3).for_each(|_| assert_eq!(unfenced(&gateway.result()), "ran with [masked]"));
        }
        assert_eq!(world.provider().token_requests.len(), 1 + round);
    }
}

#[test]
fn a_rotated_refresh_token_is_kept_although_its_call_is_cancelled() {
    let world = World::signed_in();
    let mut gateway = world.gateway();
    runs(&mut gateway);
    world.pass(3600);
    world.provider().held = Some(Vec::new());
    let id = gateway.call("read", json!({}));
    let (asked, form) = eventually("a refresh", || world.provider().held.as_mut()?.pop());
    gateway.host.notify("notifications/cancelled", json!({"requestId": id}));
    // The gateway answers this itself, and by then has acted on the cancellation.
    assert!(gateway.ask("unknown", json!({}))["error"].is_object());
    world.provider().held = None;
    world.provider().grant(asked, form);
    runs(&mut gateway);
    assert_eq!(world.provider().token_requests.len(), 2);
}

#[test]
fn login_fails_at_a_server_that_neither_lets_it_in_nor_offers_oauth() {
    let refusal =
        |code| json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": ATTACK}});
    for (status, body, expected) in [
        (401, json!(ATTACK), Err("--header-env")),
        (403, refusal(-32000), Err("--header-env")),
        (200, json!(ATTACK), Err("Streamable HTTP address")),
        (400, refusal(-32022), Ok("needs no login")),
    ] {
        let origin = web::serve(move |asked| match asked.path.as_str() {
            "/mcp" => asked.json(status, body.clone()),
            _ => asked.status(404, &[]),
        });
        let world = World { url: format!("{origin}/mcp"), ..World::new() };
        match (world.login(&[]), expected) {
            (Ok(said), Ok(part)) | (Err(said), Err(part)) => assert!(said.contains(part), "{said}"),
            (said, _) => panic!("{status}: {said:?}"),
        }
        assert_eq!(world.token_file().is_some(), expected.is_ok());
    }
}

#[test]
fn a_refused_token_is_renewed_and_only_what_is_not_a_call_is_sent_again() {
    let world = World::signed_in();
    let mut gateway = world.gateway();
    world.provider().access = None;
    assert!(gateway.ask("tools/list", json!({}))["result"]["tools"].is_array());
    world.provider().access = None;
    let refusal = read(&mut gateway);
    assert!(refusal.contains("did not run") && refusal.contains("can be repeated"), "{refusal}");
    assert_eq!(world.provider().calls_received, 1);
    runs(&mut gateway);
}

#[test]
fn an_outage_loses_no_login_and_a_withdrawn_one_is_not_tried_again() {
    let world = World::signed_in();
    let mut gateway = world.gateway();
    world.provider().is_down = true;
    // A refresh is due, but the token serves for as long as it lasts.
    world.pass(3570);
    runs(&mut gateway);
    world.pass(60);
    let refusal = read(&mut gateway);
    assert!(refusal.contains("could not be renewed") && !refusal.contains("eve@"), "{refusal}");
    assert_eq!(world.provider().calls_received, 1);
    world.provider().is_down = false;
    runs(&mut gateway);

    world.provider().refresh = None;
    world.pass(3600);
    for _ in 0..2 {
        assert!(read(&mut gateway).contains("mcp-guardrails-kit login"));
    }
    assert_eq!(world.provider().token_requests.len(), 3);
    assert_eq!(gateway.finish(), "");
}

#[test]
fn the_refresh_token_goes_to_no_other_issuer() {
    let (world, other) = (World::signed_in(), World::new());
    let mut gateway = world.gateway();
    let own = std::mem::replace(&mut world.provider().issuer, other.provider().issuer.clone());
    world.pass(3600);
    assert!(read(&mut gateway).contains("mcp-guardrails-kit login"));
    assert!(other.provider().token_requests.is_empty());
    world.provider().issuer = own;
    runs(&mut gateway);
}

#[test]
fn the_next_login_asks_for_a_scope_that_the_server_missed() {
    let world = World::signed_in();
    world.provider().lacking_scope = Some("write");
    assert!(read(&mut world.gateway()).contains("more permissions"));
    world.login(&[]).unwrap();
    assert_eq!(world.provider().authorization["scope"], "read write");
}

#[test]
fn a_registered_clients_secret_is_used_for_refreshing_too() {
    let world = World::new();
    world.provider().overrides.push(("registration_endpoint", Value::Null));
    assert!(world.login(&[]).unwrap_err().contains("--client-id"));
    let mut login = world.home.command(&["login", &world.url, "--client-id", "me"]);
    world.login_with(login.args(["--client-secret-env", "S"]).env("S", "pw"), |_| {}).unwrap();
    world.pass(3600);
    runs(&mut world.gateway());
    let sent: Vec<_> = world.provider().token_requests.iter().map(|f| f["basic"].clone()).collect();
    assert_eq!(sent, ["Basic bWU6cHc="; 2]);
}

#[test]
fn an_answer_from_another_issuer_or_without_a_good_code_stores_nothing() {
    let world = World::new();
    for (field, value, expected) in [
        ("iss", Some("https://example.com"), "issuer"),
        ("iss", None, "issuer"),
        ("code", None, "declined"),
        ("code", Some("wrong"), "gave no token"),
    ] {
        let failure = world.login_with(&mut world.home.command(&["login", &world.url]), |answer| {
            answer.remove(field);
            answer.extend(value.map(|value| (field.into(), value.into())));
        });
        assert!(failure.as_ref().unwrap_err().contains(expected), "{failure:?}");
        assert_eq!(world.token_file(), None);
    }
    assert_eq!(world.provider().token_requests.len(), 1);
}

#[test]
fn an_authorization_address_that_is_not_https_or_loopback_is_never_used() {
    let world = World::new();
    // The test's own server, by an address that does not count as loopback.
    let exposed = world.provider().issuer.replace("127.0.0.1", "0.0.0.0");
    for (key, address) in [
        ("authorization_endpoint", "file:///page".into()),
        ("authorization_endpoint", format!("{exposed}/authorize")),
        ("registration_endpoint", format!("{exposed}/register")),
        ("token_endpoint", format!("{exposed}/token")),
    ] {
        world.provider().overrides = vec![(key, address.into())];
        let failure = world.login(&[]).unwrap_err();
        assert!(failure.contains("not https"), "{key}: {failure}");
    }
    assert!(world.provider().token_requests.is_empty());
}

#[test]
fn a_damaged_login_says_so_and_the_next_login_mends_it() {
    let world = World::signed_in();
    std::fs::write(world.token_file().unwrap(), json!({"credentials": SECRET}).to_string())
        .unwrap();
    let mut gateway = world.gateway();
    let refusal = read(&mut gateway);
    assert!(refusal.contains("damaged") && !refusal.contains(SECRET), "{refusal}");
    world.login(&[]).unwrap();
    runs(&mut gateway);
}

#[test]
#[cfg(target_os = "linux")]
fn the_browser_gets_the_address_as_one_argument() {
    let world = World::new();
    let page = format!("{}/a;b$(c)", world.provider().issuer);
    world.provider().overrides.push(("authorization_endpoint", page.clone().into()));
    let browser = world.home.path().join("browser");
    // Written by a child: a file that this process has open for writing cannot be run.
    let script =
        "printf '#!/bin/sh\\necho \"$# $1\" >t && mv t opened\\n' >browser && chmod +x browser";
    assert!(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(world.home.path())
            .status()
            .unwrap()
            .success()
    );
    world
        .login_with(world.home.command(&["login", &world.url]).env("BROWSER", browser), |_| {})
        .unwrap();
    let opened = eventually("the browser", || {
        std::fs::read_to_string(world.home.path().join("opened")).ok()
    });
    assert!(opened.starts_with(&format!("1 {page}?")), "{opened}");
}

#[test]
#[cfg(target_os = "linux")]
fn install_wraps_a_server_once_login_has_succeeded_also_if_it_needs_none() {
    for is_open in [false, true] {
        let world = World::new();
        world.provider().is_open = is_open;
        let file = world.home.path().join(".cursor/mcp.json");
        std::fs::create_dir(file.parent().unwrap()).unwrap();
        std::fs::write(&file, json!({"mcpServers": {"it": {"url": world.url}}}).to_string())
            .unwrap();
        let installed_arguments = || {
            world.home.run(&["install", "cursor", "--yes"]);
            let mut written: Value =
                serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
            serde_json::from_value::<Vec<String>>(written["mcpServers"]["it"]["args"].take()).ok()
        };
        assert_eq!(installed_arguments(), None);
        assert_eq!(world.login(&[]).unwrap().contains("needs no login"), is_open);
        let arguments = installed_arguments().unwrap();
        let mut gateway = Gateway::start(world.home.command(&[]).args(arguments)).modern();
        assert!(read(&mut gateway).contains("ran with"));
    }
}

#[test]
fn a_published_document_is_the_client_where_the_provider_reads_them() {
    const ADDRESS: &str = "https://example.com/client.json";
    let option = ["--client-metadata-url", ADDRESS];
    for (is_supported, client) in [(true, ADDRESS), (false, "made")] {
        let world = World::new();
        world.provider().overrides =
            vec![("client_id_metadata_document_supported", json!(is_supported))];
        world.login(&option).unwrap();
        assert_eq!(world.provider().authorization["client_id"], client);
        world.pass(3600);
        runs(&mut world.gateway());
        assert!(world.provider().token_requests.iter().all(|form| form["client_id"] == client));
    }

    let world = World::new();
    world.provider().overrides = vec![
        ("client_id_metadata_document_supported", json!(true)),
        ("registration_endpoint", Value::Null),
    ];
    assert!(world.login(&[]).unwrap_err().contains("--print-client-metadata"));
    let plain = ["--client-metadata-url", "http://example.com/client.json"];
    assert!(world.login(&plain).unwrap_err().contains("https address"));
    let printed = world.home.stdout(&[&["login", "--print-client-metadata"], &option[..]].concat());
    let document: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(document["client_id"], ADDRESS);
    assert_eq!(document["redirect_uris"], json!(["http://127.0.0.1/callback"]));
}
