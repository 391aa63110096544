//! Decides whether a call is refused outright, and what about it would need a person.

use std::time::Duration;

use guardrails_scan::Surface;
use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;

use super::Gateway;
use super::catalog::{Entry, Standing};
use crate::guards::credentials;
use crate::guards::links::{self, Link};
use crate::guards::secrets::plain_mask;
use crate::ledger::{Concern, Sighting};
use crate::policy::{Confirm, Rule, Tier};
use crate::visible::plain_name;
use crate::{Call, Confirmer, Refusal, Verdict, json, store};

/// The start of every console's path, by which any gateway knows a link to one.
pub const CONSOLE_PATH: &str = "/guardrails-console";

/// Another gateway queues the links of its results, and may not have written them yet.
const OTHERS_WRITE: Duration = Duration::from_millis(50);
/// A call with more links than this asks without looking each one up.
const MAX_LOOKUPS: usize = 200;
const MAX_PREVIEW_BYTES: usize = 4096;

/// What stands between a call and running.
pub struct Concerns {
    pub open: Vec<Concern>,
    /// Why it runs if there are none.
    pub otherwise: &'static str,
}

impl<T: Sync> Gateway<T> {
    pub(super) async fn judge(
        &self,
        call: &Call,
        tool: &Entry,
        caller: &impl Confirmer,
    ) -> Result<Concerns, Refusal> {
        let strings = json::strings(call.arguments());
        self.refuse_outright(call, tool, &strings).await?;
        let mut concerns = self.tier_concerns(call, tool, caller)?;
        match tool.standing {
            Standing::Unlisted => concerns.open.push(Concern::Unlisted),
            Standing::Unaccepted(_) => concerns.open.push(self.changes(call.tool()).await?),
            _ => {}
        }
        if tool.rules.ask_when.iter().any(|rule| tool.satisfies(rule, call) != Some(false)) {
            concerns.open.push(Concern::Rule);
        }
        concerns.open.extend(self.leak_concerns(call, tool, &strings).await?);
        Ok(concerns)
    }

    async fn refuse_outright(
        &self,
        call: &Call,
        tool: &Entry,
        strings: &[&str],
    ) -> Result<(), Refusal> {
        if tool.rules.ruling.tier == Tier::Deny {
            return Err(Refusal::DeniedTool);
        }
        if let Standing::Declared(validator) = &tool.standing {
            check_schema(validator, call.arguments())?;
        }
        for rule in &tool.rules.deny_when {
            if tool.satisfies(rule, call).ok_or(Refusal::UndecidedRule)? {
                return Err(Refusal::DeniedArguments);
            }
        }
        if tool.has_effects() && strings.iter().any(|text| self.ledger.marks.occur_in(text)) {
            return Err(Refusal::HoldsMarker);
        }
        self.refuse_own_names(strings).await
    }

    /// Checks a request that reads without calling a tool, such as one for a resource. Its links
    /// are noted as the agent's own, so that the answer cannot make them known.
    pub async fn admit_read(&self, method: &str, subject: &Value) -> Result<(), Refusal> {
        let strings = json::strings(subject);
        let checked = self.refuse_own_names(&strings).await;
        checked.inspect_err(|refusal| self.record_refusal(method, refusal.reason()))?;
        let keys = links::as_read_back(&strings);
        if !keys.is_empty() {
            self.ledger.seen_in_arguments(&self.agent, &keys).await?;
        }
        Ok(())
    }

    async fn refuse_own_names(&self, strings: &[&str]) -> Result<(), Refusal> {
        if strings.iter().any(|s| s.contains(CONSOLE_PATH) || self.own_files.are_named_in(s)) {
            return Err(Refusal::NamesGateway);
        }
        let mut ports: Vec<_> = strings.iter().flat_map(|text| loopback_ports(text)).collect();
        ports.sort_unstable();
        ports.dedup();
        for port in ports {
            if self.ledger.is_console(port).await? {
                return Err(Refusal::NamesGateway);
            }
        }
        Ok(())
    }

    fn tier_concerns(
        &self,
        call: &Call,
        tool: &Entry,
        caller: &impl Confirmer,
    ) -> Result<Concerns, Refusal> {
        let runs = |otherwise| Ok(Concerns { open: Vec::new(), otherwise });
        if tool.rules.ruling.tier == Tier::ReadOnly {
            return runs("read-only");
        }
        if tool.rules.allow_when.iter().any(|rule| tool.satisfies(rule, call) == Some(true)) {
            return runs("the policy's allow_when");
        }
        if tool.rules.confirm == Confirm::Caller {
            if call.arguments()["confirmed"] != true {
                return Err(Refusal::Unconfirmed(preview(call)));
            }
            if !caller.can_ask() {
                return runs("confirmed by the caller");
            }
        }
        Ok(Concerns { open: vec![Concern::Sensitive], otherwise: "" })
    }

    /// The link rule, and its twin for credentials. Every tool's links are noted as the agent's own
    /// before it runs, since any tool might echo or store them.
    async fn leak_concerns(
        &self,
        call: &Call,
        tool: &Entry,
        strings: &[&str],
    ) -> store::Result<Vec<Concern>> {
        let links = links::in_arguments(call.arguments(), &tool.definition["inputSchema"]);
        let mut concerns = Vec::new();
        if tool.is_open_world() {
            let unseen = self.unknown(links.iter().collect(), tool).await?;
            concerns.extend(
                unseen
                    .iter()
                    .map(|l| Concern::Link { link: self.secrets.masked(l.0), host: l.host() }),
            );
            if self.holds_credential(strings, &links).await? {
                concerns.push(Concern::Credential);
            }
        }
        let mut keys: Vec<_> = links.iter().map(Link::key).collect();
        keys.extend(links::as_read_back(strings));
        if !keys.is_empty() {
            keys.sort_unstable();
            keys.dedup();
            self.ledger.seen_in_arguments(&self.agent, &keys).await?;
        }
        Ok(concerns)
    }

    /// Those of `links` that are neither to a host in the policy nor known.
    async fn unknown<'l>(
        &self,
        mut links: Vec<&'l Link<'l>>,
        tool: &Entry,
    ) -> store::Result<Vec<&'l Link<'l>>> {
        links.retain(|link| {
            !tool.rules.hosts.iter().any(|host| host.matches(link.host().as_deref()))
        });
        if links.len() > MAX_LOOKUPS {
            return Ok(links);
        }
        let mut unknown = Vec::new();
        let mut waited = false;
        for link in links {
            let mut sighting = self.ledger.sighting(&self.agent, &link.key()).await?;
            if sighting.is_none() && !std::mem::replace(&mut waited, true) {
                self.ledger.flush().await?;
                sighting = self.ledger.sighting(&self.agent, &link.key()).await?;
                if sighting.is_none() && self.ledger.is_shared() {
                    tokio::time::sleep(OTHERS_WRITE).await;
                    sighting = self.ledger.sighting(&self.agent, &link.key()).await?;
                }
            }
            if !matches!(sighting, Some(Sighting::Result { .. })) {
                unknown.push(link);
            }
        }
        Ok(unknown)
    }

    /// A token inside a known link is that link's own, as in a signed download address.
    async fn holds_credential(&self, strings: &[&str], links: &[Link<'_>]) -> store::Result<bool> {
        if strings.iter().any(|text| self.secrets.occur_in(text)) {
            return Ok(true);
        }
        let count = |text: &str| credentials::find(text).count();
        let mut unexplained: usize = strings.iter().map(|text| count(text)).sum();
        if unexplained > 0 && links.len() <= MAX_LOOKUPS {
            self.ledger.flush().await?;
            for link in links.iter().filter(|link| strings.contains(&link.0)) {
                let sighting = self.ledger.sighting(&self.agent, &link.key()).await?;
                if matches!(sighting, Some(Sighting::Result { .. })) {
                    unexplained = unexplained.saturating_sub(count(link.0));
                }
            }
        }
        Ok(unexplained > 0)
    }

    pub(super) fn masked_arguments(&self, call: &Call) -> Value {
        let mut arguments = call.arguments().clone();
        self.secrets.mask_value(&mut arguments, &plain_mask);
        arguments
    }
}

impl Entry {
    /// Whether running it may change something. Only a pinned definition can say that it does not.
    pub fn has_effects(&self) -> bool {
        self.rules.ruling.tier != Tier::ReadOnly
            || matches!(self.standing, Standing::Unlisted | Standing::Unaccepted(_))
    }

    fn satisfies(&self, rule: &Rule, call: &Call) -> Option<bool> {
        rule.holds(call.arguments(), &self.definition["inputSchema"])
    }
}

/// Names the field and never repeats a value, which could be a stranger's text.
fn check_schema(validator: &Validator, arguments: &Value) -> Result<(), Refusal> {
    if !arguments.is_object() {
        return Err(Refusal::InvalidArguments("the arguments are not an object".into()));
    }
    let Err(error) = validator.validate(arguments) else { return Ok(()) };
    let path: Vec<_> = error.instance_path().as_str().split('/').skip(1).map(plain_name).collect();
    let problem = match error.kind() {
        ValidationErrorKind::AdditionalProperties { unexpected }
        | ValidationErrorKind::UnevaluatedProperties { unexpected } => {
            let name = unexpected.first().map(|name| plain_name(name)).unwrap_or_default();
            format!("`{name}` is not expected")
        }
        _ => error.masked_with("the value").to_string(),
    };
    Err(Refusal::InvalidArguments(match path.as_slice() {
        [] => problem,
        path => format!("argument `{}` is invalid: {problem}", path.join(".")),
    }))
}

/// What an unconfirmed call would do. Its arguments are repeated only if they scan clean.
fn preview(call: &Call) -> String {
    let mut arguments = call.arguments().clone();
    arguments.as_object_mut().map(|fields| fields.shift_remove("confirmed"));
    let (tool, arguments) = (plain_name(call.tool()), arguments.to_string());
    let is_clean = || guardrails_scan::scan(&arguments, Surface::Content).verdict == Verdict::Allow;
    if arguments.len() <= MAX_PREVIEW_BYTES && is_clean() {
        format!("{tool} with {arguments}")
    } else {
        format!("{tool} with the arguments given")
    }
}

fn loopback_ports(text: &str) -> impl Iterator<Item = u16> {
    memchr::memchr_iter(b':', text.as_bytes()).filter_map(|colon| {
        let (host, rest) = (&text.as_bytes()[..colon], &text[colon + 1..]);
        let is_host = |name: &&str| {
            let start = host.len().checked_sub(name.len());
            start.is_some_and(|start| host[start..].eq_ignore_ascii_case(name.as_bytes()))
        };
        ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"].into_iter().find(is_host)?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    })
}
