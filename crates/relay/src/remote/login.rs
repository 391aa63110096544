//! Signing in to a remote server, and out again.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::http::client::{self, Endpoint, Refused, Tokens};
use crate::{Arrival, MAX_MESSAGE_BYTES, ToServer};
use anyhow::{Context, anyhow, bail, ensure};
use axum::extract::Query;
use guardrails_gate::network::is_confidential;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Request as HttpRequest, StatusCode};
use rmcp::transport::auth::OAuthClientConfig;
use rmcp::transport::{AuthError, CredentialStore, InMemoryCredentialStore};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::{SetOnce, mpsc};
use tokio::time::timeout;
use url::Url;

use super::ClientMetadataUrl;
use super::authority::{Authority, unlogged};
use super::stored::{Login, LoginFile};

const SERVER_PATIENCE: Duration = Duration::from_secs(30);
const PERSON_PATIENCE: Duration = Duration::from_secs(600);
/// The errors with which a modern server, having let us in, turns down a legacy handshake.
const NO_HANDSHAKE: [i64; 4] = [-32020, -32022, -32601, -32602];
pub(super) const CLIENT_NAME: &str = "Guardrails Kit";

/// What the person chose.
pub struct Options {
    /// A client that they registered themselves.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// Where they published a description of this client. Used if the provider supports that.
    pub client_metadata_url: Option<ClientMetadataUrl>,
    /// With none, those that the server names are asked for.
    pub scopes: Vec<String>,
    /// Where the browser returns to; 0 for any free port.
    pub port: u16,
    /// Whether the authorization server may be on a private network.
    pub allow_private_addresses: bool,
}

/// Signs in and stores the result. `visit` gets the page where the person agrees. Says whether the
/// server wanted a login at all; the file is written either way, which tells `install` that it works.
pub async fn sign_in(
    server: &Url,
    options: Options,
    folder: &Path,
    visit: impl AsyncFnOnce(&Url),
) -> anyhow::Result<bool> {
    let file = LoginFile::of(server, folder);
    let challenge = challenge_of(server).await?;
    let mut scopes = options.scopes.clone();
    let earlier = file.read().ok().flatten().unwrap_or_default();
    let had_tokens = earlier.credentials.is_some();
    if scopes.is_empty() && !earlier.wanted_scopes.is_empty() {
        scopes.extend(earlier.credentials.into_iter().flat_map(|held| held.granted_scopes));
        scopes.extend(earlier.wanted_scopes);
    }
    let login = match is_confidential(server) {
        true => {
            unlogged(authorize(server, challenge, Options { scopes, ..options }, visit)).await?
        }
        false => Login::default(),
    };
    // A server that wants no login today is no reason to throw tokens away.
    if login.credentials.is_none() && had_tokens {
        return Ok(false);
    }
    let stored = async { file.lock().await?.write(&login) }.await;
    stored.with_context(|| format!("cannot store the login in {}", file.0.display()))?;
    Ok(login.credentials.is_some())
}

async fn authorize(
    server: &Url,
    challenge: Option<String>,
    options: Options,
    visit: impl AsyncFnOnce(&Url),
) -> anyhow::Result<Login> {
    let Options {
        client_id,
        client_secret,
        client_metadata_url,
        mut scopes,
        port,
        allow_private_addresses,
    } = options;
    let authority = Authority::new(server, allow_private_addresses);
    let explain = |error: AuthError| anyhow!(authority.explain(&error));
    let mut manager = authority.manager(server).await.map_err(explain)?;
    let found = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
    // A server that lets anyone in may still offer a login, and want it for some calls.
    let offers_login = match &found {
        Ok(found) => found.source.is_discovered(),
        Err(AuthError::DiscoveryRequestFailed { url, .. }) => url.origin() != server.origin(),
        Err(_) => true,
    };
    if challenge.is_none() && !offers_login {
        return Ok(Login::default());
    }
    let found = found.map_err(explain)?;
    let revocation = found.metadata.additional_fields.get("revocation_endpoint");
    let revocation_endpoint = revocation.and_then(|url| url.as_str()).map(String::from);
    let reads_documents = (found.metadata.additional_fields)
        .get("client_id_metadata_document_supported")
        .is_some_and(|is_supported| is_supported == true);
    let store = InMemoryCredentialStore::new();
    manager.set_metadata(found.metadata);
    manager.set_credential_store(store.clone());
    if scopes.is_empty() {
        scopes = manager.select_initial_scopes(&[]).await;
    }
    scopes.sort();
    scopes.dedup();
    let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();

    let listener = TcpListener::bind(("127.0.0.1", port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    let redirect = redirect_uri(Some(listener.local_addr()?.port()));
    // MCP's order of preference: a client registered beforehand, a document, registering now.
    let client = match (client_id, client_metadata_url) {
        (Some(id), _) => {
            let mut client = OAuthClientConfig::new(id, redirect);
            client.client_secret = client_secret;
            client
        }
        (None, Some(url)) if reads_documents => OAuthClientConfig::new(url.as_str(), redirect),
        (None, url) => match manager.register_client(CLIENT_NAME, &redirect, &scopes).await {
            Err(_) if !found.source.is_discovered() => bail!(
                "the server wants credentials but offers no OAuth; give `wrap` its key with \
                 --header-env"
            ),
            Err(AuthError::RegistrationFailed(_)) if reads_documents => bail!(
                "the authorization server did not register this client, but it accepts a Client \
                 ID Metadata Document. Choose an https address of yours, publish there what \
                 `mcp-guardrails-kit login --client-metadata-url ADDRESS --print-client-metadata` \
                 prints, and sign in with that --client-metadata-url"
            ),
            Err(error @ AuthError::RegistrationFailed(_)) if url.is_some() => {
                bail!("--client-metadata-url is not supported there, and {}", explain(error))
            }
            registered => registered.map_err(explain)?,
        },
    };
    let client_secret = client.client_secret.clone();
    manager.configure_client(client).map_err(explain)?;
    let page: Url = manager.get_authorization_url(&scopes).await.map_err(explain)?.parse()?;
    authority.admit(&page).await.map_err(|why| anyhow!(why))?;
    let state = page.query_pairs().filter(|(name, _)| name == "state").last();
    let state = state.context("the authorization address is unusable")?.1.into_owned();

    let answers = await_browser(listener, state.clone());
    visit(&page).await;
    let answer = timeout(PERSON_PATIENCE, answers).await.ok().flatten();
    let Answer { code, iss, .. } = answer.context("nobody signed in within ten minutes")?;
    let code = code.context("the sign-in was declined, or the authorization server refused it")?;
    let exchanged = manager.exchange_code_for_token_with_issuer(&code, &state, iss.as_deref());
    exchanged.await.map_err(explain)?;
    let (credentials, wanted_scopes) = (store.load().await.map_err(explain)?, Vec::new());
    Ok(Login {
        credentials,
        client_secret,
        challenge,
        revocation_endpoint,
        allow_private_addresses,
        wanted_scopes,
    })
}

/// Where the browser returns to.
pub(super) fn redirect_uri(port: Option<u16>) -> String {
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    format!("http://127.0.0.1{port}/callback")
}

/// What the browser brings back.
#[derive(Deserialize)]
struct Answer {
    state: String,
    code: Option<String>,
    iss: Option<String>,
}

/// The first answer with our `state`. Any program or page can reach the port, so others are ignored.
fn await_browser(listener: TcpListener, state: String) -> impl Future<Output = Option<Answer>> {
    let (answered, mut answers) = mpsc::channel(1);
    let callback = move |Query(answer): Query<Answer>| async move {
        if blake3::hash(answer.state.as_bytes()) != blake3::hash(state.as_bytes()) {
            return (StatusCode::BAD_REQUEST, "This is not the sign-in that is under way.");
        }
        let _ = answered.try_send(answer);
        (StatusCode::OK, "You can close this page. The terminal shows how the sign-in went.")
    };
    let routes = axum::Router::new().route("/callback", axum::routing::get(callback));
    tokio::spawn(axum::serve(listener, routes).into_future());
    async move { answers.recv().await }
}

/// Greets the server without credentials. Returns its challenge, or `None` if it lets us in.
async fn challenge_of(server: &Url) -> anyhow::Result<Option<String>> {
    struct Stranger(SetOnce<String>);

    #[async_trait::async_trait]
    impl Tokens for Stranger {
        async fn current(&self) -> Result<Option<String>, String> {
            Ok(None)
        }

        async fn renew(&self, refused: Refused) -> Result<(), String> {
            let _ = self.0.set(refused.challenge);
            Err(String::new())
        }
    }

    let stranger = Arc::new(Stranger(SetOnce::new()));
    let endpoint = Endpoint::new(server.clone(), HeaderMap::new(), stranger.clone())?;
    let mut connection = client::connect(Arc::new(endpoint), MAX_MESSAGE_BYTES);
    let greeting = async {
        connection.outgoing.send(ToServer::hello(1, CLIENT_NAME)).await.ok();
        loop {
            match connection.incoming.recv().await {
                Some((Arrival::Reply { reply: Ok(reply), .. }, _)) => {
                    let code = reply.error_code();
                    ensure!(
                        code.is_none_or(|code| NO_HANDSHAKE.contains(&code)),
                        "the server refuses the handshake and asks for no OAuth; if it wants a \
                         key, give that to `wrap` with --header-env"
                    );
                    return Ok(());
                }
                Some((Arrival::Reply { reply: Err(lost), .. } | Arrival::AllLost(lost), _)) => {
                    bail!("{}", lost.why())
                }
                Some(_) => {}
                None => bail!("the connection closed"),
            }
        }
    };
    let greeted = timeout(SERVER_PATIENCE, greeting).await;
    connection.close().await;
    match stranger.0.get() {
        Some(challenge) => Ok(Some(challenge.clone())),
        None => greeted.context("the server did not answer in time")?.map(|()| None),
    }
}

/// What `logout` found and did.
pub enum SignedOut {
    /// There was none for this URL.
    NoLogin,
    /// The tokens are deleted and revoked.
    Revoked,
    /// The tokens are gone from here, but the authorization server may still honour them.
    Forgotten,
}

/// Deletes the login, and then asks the authorization server to revoke it (RFC 7009).
pub async fn sign_out(server: &Url, folder: &Path) -> anyhow::Result<SignedOut> {
    let file = LoginFile::of(server, folder);
    if !file.0.exists() {
        return Ok(SignedOut::NoLogin);
    }
    let removed = async {
        let locked = file.lock().await?;
        let login = file.read().ok().flatten().unwrap_or_default();
        locked.remove().map(|()| login)
    };
    let login = removed.await.with_context(|| format!("cannot delete {}", file.0.display()))?;
    Ok(revoke(server, &login).await.map_or(SignedOut::Forgotten, |()| SignedOut::Revoked))
}

async fn revoke(server: &Url, login: &Login) -> Option<()> {
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("token", login.refresh_token().or(login.access_token())?)
        .append_pair("client_id", &login.credentials.as_ref()?.client_id)
        .extend_pairs(login.client_secret.iter().map(|secret| ("client_secret", secret)))
        .finish();
    let request = HttpRequest::post(login.revocation_endpoint.as_ref()?)
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let authority = Authority::new(server, login.allow_private_addresses);
    let response = authority.send(request.body(form.into_bytes()).ok()?).await.ok()?;
    response.status().is_success().then_some(())
}
