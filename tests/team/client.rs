//! Blocking HTTP clients: an MCP host, and an approver's browser.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::common::{PATIENCE, capabilities, eventually, modern_meta, text_of, unfenced};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
    let builder = builder.pool_max_idle_per_host(0).redirect(reqwest::redirect::Policy::none());
    builder.build().unwrap()
});

/// Each method that takes `&self` and returns a client leaves the original as it was.
#[derive(Clone)]
pub struct Client {
    pub base: String,
    path: String,
    /// These replace the ones that a request would have. `None` leaves one out.
    headers: BTreeMap<String, Option<String>>,
    /// Null in the legacy era.
    pub meta: Value,
}

impl Client {
    pub fn new(base: &str, token: &str) -> Self {
        let (base, path, headers) = (base.into(), "/mcp/mail".into(), BTreeMap::new());
        Self { base, path, headers, meta: modern_meta(false) }
            .with("authorization", &format!("Bearer {token}"))
            .with("content-type", "application/json")
            .with("accept", "application/json, text/event-stream")
    }

    pub fn at(&self, path: &str) -> Self {
        Self { path: path.into(), ..self.clone() }
    }

    pub fn with(&self, header: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(header.into(), Some(value.into()));
        client
    }

    pub fn without(&self, header: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(header.into(), None);
        client
    }

    pub fn with_meta(&self, meta: Value) -> Self {
        Self { meta, ..self.clone() }
    }

    pub fn initialize(&self, name: &str, forms: bool) -> Reply {
        let client = json!({"name": name, "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities(forms), "clientInfo": client});
        self.with_meta(Value::Null).request("initialize", hello)
    }

    /// A client in a new legacy session.
    #[track_caller]
    pub fn legacy(&self, forms: bool) -> Self {
        let welcome = self.initialize("test", forms);
        assert!(welcome.status == 200, "{}", welcome.text());
        let client = self.with_meta(Value::Null).with("mcp-protocol-version", "2025-11-25");
        let client = client.with("mcp-session-id", welcome.header("mcp-session-id"));
        assert_eq!(client.post(json!({"method": "notifications/initialized"})).status, 202);
        client
    }

    pub fn send(&self, method: &str, body: impl Into<reqwest::Body>) -> Reply {
        self.try_send(method, body).unwrap()
    }

    fn try_send(&self, method: &str, body: impl Into<reqwest::Body>) -> reqwest::Result<Reply> {
        let url = format!("{}{}", self.base, self.path);
        let headers = self.headers.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let request = HTTP.request(method.parse().unwrap(), url).body(body);
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let body = RUNTIME.block_on(async { request.send().await })?;
        let (status, headers) = (body.status().as_u16(), body.headers().clone());
        Ok(Reply { status, headers, body, unread: Vec::new() })
    }

    pub fn post(&self, mut message: Value) -> Reply {
        message["jsonrpc"] = "2.0".into();
        self.send("POST", message.to_string())
    }

    pub fn request(&self, method: &str, params: Value) -> Reply {
        self.try_request(method, params).unwrap()
    }

    /// Modern requests all have the id 1, as those of unrelated hosts may.
    pub fn try_request(&self, method: &str, mut params: Value) -> reqwest::Result<Reply> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let mut client = self.clone();
        for (key, value) in self.meta.as_object().into_iter().flatten() {
            params["_meta"][key] = value.clone();
        }
        let id = if self.meta.is_null() {
            NEXT_ID.fetch_add(1, Ordering::Relaxed)
        } else {
            let mirrored = [
                ("mcp-protocol-version", Some("2026-07-28")),
                ("mcp-method", Some(method)),
                ("mcp-name", params["name"].as_str()),
            ];
            for (header, value) in mirrored {
                client.headers.entry(header.into()).or_insert(value.map(String::from));
            }
            1
        };
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        client.try_send("POST", request.to_string())
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The status of a read-only call.
    pub fn status(&self) -> u16 {
        self.call("read", json!({})).status
    }

    /// The text of a call that must run.
    #[track_caller]
    pub fn runs(&self, tool: &str, arguments: Value) -> String {
        unfenced(&self.call(tool, arguments).result_text()).into()
    }

    /// Why a call did not run, as it must not.
    #[track_caller]
    pub fn refuses(&self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments).message()["result"].take();
        assert_eq!(result["isError"], true, "{result}");
        text_of(&result)
    }
}

/// A response, whose body is read on demand. Dropping it hangs up.
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    body: reqwest::Response,
    unread: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn text(self) -> String {
        RUNTIME.block_on(self.body.text()).unwrap()
    }

    /// The body if it is JSON, or else its next event. `None` at the end.
    pub fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                let event = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
                if let Some((_, data)) = event.split_once("data: ") {
                    return Some(serde_json::from_str(data).unwrap());
                }
            } else if let Some(chunk) = RUNTIME.block_on(self.body.chunk()).unwrap() {
                self.unread.extend(chunk);
            } else {
                return serde_json::from_slice(&std::mem::take(&mut self.unread)).ok();
            }
        }
    }

    #[track_caller]
    pub fn message(&mut self) -> Value {
        self.next().expect("a message")
    }

    #[track_caller]
    pub fn result_text(&mut self) -> String {
        let response = self.message();
        assert!(response["result"].is_object(), "{response}");
        text_of(&response["result"])
    }

    /// The status, and the code of the JSON-RPC error or 0.
    pub fn outcome(mut self) -> (u16, i64) {
        (self.status, self.message()["error"]["code"].as_i64().unwrap_or(0))
    }
}

/// A browser that is signed in to the console.
#[derive(Clone)]
pub struct Approver(pub Client);

impl Approver {
    pub fn sign_in(base: &str, token: &str) -> Option<Self> {
        let browser = Client::new(base, "").without("authorization").with("origin", base);
        let browser = browser.with("content-type", "application/x-www-form-urlencoded");
        let reply =
            browser.at("/guardrails-console/sign-in").send("POST", format!("token={token}"));
        let (cookie, _) = reply.header("set-cookie").split_once(';')?;
        Some(Self(browser.with("cookie", cookie).at("/guardrails-console/approvals")))
    }

    /// Waits for a pending call, and returns the form that approves it.
    pub fn form(&self) -> String {
        eventually("a pending call", || {
            let page = self.0.send("GET", "").text();
            let field = |name: &str| {
                let (_, rest) = page.split_once(&format!("name=\"{name}\" value=\""))?;
                Some(format!("{name}={}", rest.split_once('"')?.0))
            };
            Some(format!("{}&{}&choice=approve", field("key")?, field("csrf")?))
        })
    }

    /// Whether the answer counted.
    pub fn submit(&self, form: &str) -> bool {
        self.0.send("POST", form.to_owned()).text().contains("Approved.")
    }

    #[track_caller]
    pub fn approve(&self) {
        assert!(self.submit(&self.form()));
    }
}
