//! JWTs from an identity provider that the test plays.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, KeyPair, RsaKeyPair, RsaPublicKeyComponents};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::get_current_timestamp as now;
use serde_json::{Value, json};

use crate::common::eventually;
use crate::team::{Client, Reply};
use crate::{NO_WAIT, Team};

const ISSUER: &str = "https://id.example.com";
const PUBLIC_URL: &str = "https://mcp.example.com";

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

enum Key {
    Curve(&'static str, EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

impl Key {
    fn new(id: &'static str) -> Self {
        Self::Curve(
            id,
            EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap(),
        )
    }

    fn public(&self) -> Value {
        match self {
            Self::Curve(id, pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({"kty": "EC", "crv": "P-256", "kid": id, "x": encode(x), "y": encode(y)})
            }
            Self::Rsa(pair) => {
                let RsaPublicKeyComponents::<Vec<u8>> { n, e } = pair.public_key().into();
                json!({"kty": "RSA", "use": "sig", "alg": "RS256", "n": encode(n), "e": encode(e)})
            }
        }
    }

    /// A good token with `changes` to its claims, where null leaves one out.
    fn sign(&self, changes: Value) -> String {
        let mut claims =
            json!({"iss": ISSUER, "aud": "gateway", "sub": "ann", "exp": now() + 3600});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let header = match self {
            Self::Curve(id, _) => json!({"alg": "ES256", "kid": id}),
            Self::Rsa(_) => json!({"alg": "RS256"}),
        };
        let signed = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let (bytes, random) = (signed.as_bytes(), SystemRandom::new());
        let signature = match self {
            Self::Curve(_, pair) => encode(pair.sign(&random, bytes).unwrap()),
            Self::Rsa(pair) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(&signature::RSA_PKCS1_SHA256, &random, bytes, &mut signature).unwrap();
                encode(signature)
            }
        };
        format!("{signed}.{signature}")
    }
}

/// Publishes `keys`, or fails while that is null.
#[derive(Default)]
struct Provider {
    keys: Mutex<Value>,
    fetches: AtomicUsize,
}

fn start(keys: Value, more_jwt: &str) -> (Team, Arc<Provider>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/keys", listener.local_addr().unwrap());
    let provider = Arc::new(Provider { keys: keys.into(), ..Provider::default() });
    let serving = provider.clone();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().map_while(Result::ok) {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            serving.fetches.fetch_add(1, Ordering::Relaxed);
            let keys = serving.keys.lock().unwrap().clone();
            let status = if keys.is_null() { 500 } else { 200 };
            let _ = write!(socket, "HTTP/1.0 {status} \r\n\r\n{}", json!({"keys": keys}));
        }
    });
    let policy = format!(
        "{NO_WAIT}serve.public_url = '{PUBLIC_URL}'\nservers.desk.desk = true
        [jwt]\nissuer = '{ISSUER}'\naudience = 'gateway'\njwks_url = '{url}'\n{more_jwt}"
    );
    (Team::start(&policy), provider)
}

fn present(team: &Team, token: &str) -> Reply {
    Client::new(&team.served.url, token).call("read", json!({}))
}

#[test]
fn every_claim_is_checked() {
    let key = Key::new("one");
    let (team, _) = start(json!([key.public()]), "");
    for (changes, status) in [
        (json!({}), 200),
        (json!({"iss": "https://id.example.net"}), 401),
        (json!({"iss": null}), 401),
        (json!({"aud": "another"}), 401),
        (json!({"aud": ["another", "gateway"]}), 200),
        (json!({"aud": null}), 401),
        (json!({"aud": format!("{PUBLIC_URL}/mcp/mail")}), 200),
        (json!({"aud": format!("{PUBLIC_URL}/mcp/desk")}), 403),
        (json!({"aud": format!("{PUBLIC_URL}.example.net/mcp/mail")}), 401),
        (json!({"exp": now() - 60}), 401),
        (json!({"exp": null}), 401),
        (json!({"exp": "never"}), 401),
        (json!({"exp": now() as f64 + 3600.5}), 200),
        (json!({"nbf": now() + 3600}), 401),
        (json!({"nbf": now()}), 200),
        (json!({"sub": null}), 401),
        (json!({"sub": ""}), 401),
        (json!({"sub": "a\nb"}), 401),
    ] {
        assert_eq!(present(&team, &key.sign(changes.clone())).status, status, "{changes}");
    }
}

#[test]
fn only_the_providers_keys_and_the_listed_algorithms_count() {
    let rsa = Key::Rsa(RsaKeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap());
    let (key, for_encryption) = (Key::new("one"), Key::new("two"));
    let mut unfit = for_encryption.public();
    unfit["use"] = "enc".into();
    let secret = json!({"kty": "oct", "k": encode("published by mistake")});
    let keys = json!([{"kty": "unheard of"}, secret, unfit, key.public(), rsa.public()]);
    let (team, _) = start(keys.clone(), "");
    let good = key.sign(json!({}));
    let parts: Vec<_> = good.split('.').collect();
    let claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(parts[1]).unwrap()).unwrap();
    let shared = jsonwebtoken::EncodingKey::from_secret(b"published by mistake").unwrap();
    for forged in [
        Key::new("one").sign(json!({})),
        for_encryption.sign(json!({})),
        format!("{}.{}.", encode(r#"{"alg":"none"}"#), parts[1]),
        format!("{}.{}.{}", parts[0], encode(claims.to_string().replace("ann", "bob")), parts[2]),
        jsonwebtoken::encode(&Default::default(), &claims, &shared).unwrap(),
    ] {
        assert_eq!(present(&team, &forged).status, 401, "{forged}");
    }
    assert_eq!(present(&team, &good).status, 200);
    assert_eq!(present(&team, &rsa.sign(json!({}))).status, 200);

    let (team, _) = start(keys, "algorithms = ['RS256']");
    assert_eq!(present(&team, &good).status, 401);
}

#[test]
fn a_remembered_token_still_expires() {
    let key = Key::new("one");
    let (team, _) = start(json!([key.public()]), "");
    // Near the end of the allowance for clocks that disagree.
    let fading = eventually("a token to be accepted", || {
        Some(key.sign(json!({"exp": now() - 27}))).filter(|t| present(&team, t).status == 200)
    });
    let refusal =
        eventually("expiry", || Some(present(&team, &fading)).filter(|r| r.status != 200));
    assert!(refusal.text().contains("expired"));
}

#[test]
fn a_subject_is_not_the_token_agent_of_the_same_name_nor_an_approver() {
    let key = Key::new("one");
    let (team, _) = start(json!([key.public()]), "");
    let bearer = format!("Bearer {}", key.sign(json!({})));
    let session = team.served.client("ann").legacy(false);
    assert_eq!(session.with("authorization", &bearer).status(), 404);
    team.served.client("ann").with("authorization", &bearer).refuses("write", json!({}));
    assert_eq!(team.home.log().last().unwrap()["agent"], "jwt:ann");
    assert!(
        crate::team::Approver::sign_in(&team.served.url, &key.sign(json!({"sub": "pat"})))
            .is_none()
    );
}

#[test]
fn keys_follow_the_provider_at_a_limited_rate() {
    let (old, new, started) = (Key::new("old"), Key::new("new"), Instant::now());
    let (team, provider) = start(Value::Null, "");
    let (old_token, new_token) = (old.sign(json!({})), new.sign(json!({})));
    let accepted =
        |token| eventually("a key", || (present(&team, token).status == 200).then_some(()));
    assert_eq!(present(&team, &old_token).status, 503);
    assert_eq!(team.served.client("ann").status(), 200);
    team.served.logged("cannot fetch jwt.jwks_url");

    *provider.keys.lock().unwrap() = json!([old.public()]);
    accepted(&old_token);
    *provider.keys.lock().unwrap() = json!([new.public()]);
    accepted(&new_token);
    assert_eq!(present(&team, &old_token).status, 401);
    let fetches = provider.fetches.load(Ordering::Relaxed) as u64;
    assert!(fetches <= 1 + started.elapsed().as_secs() / 5, "{fetches}");
}

#[test]
fn a_client_is_told_where_to_get_a_token_and_with_which_scope() {
    let key = Key::new("one");
    let (team, _) = start(json!([key.public()]), "scopes = ['mcp']\nagent_claim = 'azp'");
    let path = "/.well-known/oauth-protected-resource/mcp/mail";
    let challenge = team.served.get("/mcp/mail");
    let challenge = challenge.header("www-authenticate");
    assert!(
        challenge.ends_with(&format!(r#"scope="mcp", resource_metadata="{PUBLIC_URL}{path}""#))
    );
    let metadata = team.served.get(path).message();
    assert_eq!(metadata["resource"], format!("{PUBLIC_URL}/mcp/mail"));
    assert_eq!(metadata["authorization_servers"], json!([ISSUER]));
    assert_eq!(metadata["scopes_supported"], json!(["mcp"]));

    let lacking = present(&team, &key.sign(json!({"azp": "bot", "scope": "openid mcp:other"})));
    assert_eq!(lacking.status, 403);
    assert!(lacking.header("www-authenticate").contains("insufficient_scope"));
    for (changes, status) in [
        (json!({"azp": "bot", "scope": "openid mcp"}), 200),
        (json!({"azp": "bot", "scp": ["mcp"]}), 200),
        (json!({"scope": "mcp"}), 401),
    ] {
        assert_eq!(present(&team, &key.sign(changes)).status, status);
    }
}
