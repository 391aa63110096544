//! The owner's written rules for one server. Pure: deciding does no I/O.

mod re2;
mod rule;

use std::collections::BTreeMap;
use std::fmt;

pub use rule::{Rule, RuleError};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::catalogue::{CataloguedTool, Entry};
use crate::targets::Role;

/// The rules for one server. The default has every guard on.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use guardrails_gate::*;
/// # use serde_json::json;
/// # let mut tools = Registry::default();
/// # let send = Tool::sensitive("send", "Sends a mail.", json!({}));
/// # tools.register(send, |_| async { Untrusted::text("Sent.") })?;
/// # let gateway = Gateway::new("mail", tools);
/// use guardrails_gate::policy::{Rule, ServerPolicy, ToolPolicy};
///
/// let rule = Rule::try_from(r#"args.to == "ann@example.com""#.to_owned())?;
/// let tools = [("send".into(), ToolPolicy { allow_when: Some(rule), ..Default::default() })];
/// let gateway = gateway.with_policy(ServerPolicy { tools: tools.into(), ..Default::default() });
///
/// let send = |to| gateway.invoke(Call::new("send", json!({"to": to})), &Unconfirmed);
/// assert!(matches!(send("ann@example.com").await, Outcome::Ran(_)));
/// assert!(matches!(send("eve@example.net").await, Outcome::Pending { .. }));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct ServerPolicy {
    /// Who confirms. `None` is a person.
    pub confirm: Option<Confirm>,
    /// Whether results are fenced. `None` is yes.
    pub fence: Option<bool>,
    /// Whether text is scanned. `None` is yes.
    pub scan: Option<bool>,
    /// Whether recognisable credentials in results are masked. `None` is yes.
    pub mask_credentials: Option<bool>,
    /// Whether a long text is withheld whole, rather than only around its blocked passages. `None`
    /// is no.
    pub withhold_whole: Option<bool>,
    /// Links to these hosts need no approval.
    pub hosts: Vec<HostPattern>,
    /// Rules by tool name, where `*` and `?` are wildcards.
    pub tools: BTreeMap<String, ToolPolicy>,
}

/// The rules for the tools that match one pattern.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolPolicy {
    /// Overrides the tool's annotation.
    pub tier: Option<Tier>,
    /// Overrides the server's setting.
    pub confirm: Option<Confirm>,
    /// Overrides the server's setting.
    pub fence: Option<bool>,
    /// Overrides the server's setting.
    pub scan: Option<bool>,
    /// Overrides the server's setting.
    pub mask_credentials: Option<bool>,
    /// Adds to the server's hosts.
    pub hosts: Vec<HostPattern>,
    /// The role of each of these arguments. A field of one is written `argument.field`.
    pub roles: BTreeMap<String, Role>,
    /// Whether its arguments stay on this machine, so that links and addresses in them do not ask.
    pub local: Option<bool>,
    /// A sensitive call for which this holds runs unasked.
    pub allow_when: Option<Rule>,
    /// A call for which this holds, or cannot be evaluated, asks.
    pub ask_when: Option<Rule>,
    /// A call for which this holds, or cannot be evaluated, is refused.
    pub deny_when: Option<Rule>,
}

/// What a tool may do unasked, from least to most strict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    /// Runs unasked.
    ReadOnly,
    /// Runs once confirmed.
    Sensitive,
    /// Never runs, and is not listed.
    Deny,
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Who confirms a sensitive call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confirm {
    /// The call carries `confirmed: true`, which an injected model can write too. A person is asked
    /// as well if one can be.
    Caller,
    /// A person approves.
    Person,
}

/// A tool's tier and where it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    /// The tier.
    pub tier: Tier,
    /// Its source.
    pub reason: Reason,
}

/// The source of a tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The policy says so.
    Policy,
    /// The catalogue of popular servers says so.
    Catalogue,
    /// The pinned definition's `readOnlyHint` says so.
    Annotation,
    /// None of them says anything.
    Unannotated,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// `example.com`, `*.example.com` (its subdomains) or `*` (every link).
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostPattern(String);

/// A pattern that is no [`HostPattern`].
#[derive(Debug, thiserror::Error)]
#[error(r#"{0:?} is not a host; write "example.com", "*.example.com" or "*", with no scheme, port or path"#)]
pub struct NotAHost(String);

impl TryFrom<String> for HostPattern {
    type Error = NotAHost;

    fn try_from(pattern: String) -> Result<Self, NotAHost> {
        if pattern == "*" {
            return Ok(Self::any());
        }
        let name = pattern.strip_prefix("*.").unwrap_or(&pattern);
        match url::Host::parse(name) {
            Ok(host) if !name.contains('*') => {
                Ok(Self(format!("{}{host}", &pattern[..pattern.len() - name.len()])))
            }
            _ => Err(NotAHost(pattern)),
        }
    }
}

impl HostPattern {
    /// Matches every link.
    pub fn any() -> Self {
        Self("*".into())
    }

    pub(crate) fn matches(&self, host: Option<&str>) -> bool {
        match self.0.strip_prefix('*') {
            Some(suffix) => host.unwrap_or_default().ends_with(suffix),
            None => host == Some(&self.0),
        }
    }
}

/// All that the policy and the catalogue say about one tool.
#[derive(Clone, Debug)]
pub(crate) struct ToolRules {
    pub ruling: Ruling,
    pub confirm: Confirm,
    pub fence: bool,
    pub scan: bool,
    pub mask_credentials: bool,
    pub withhold_whole: bool,
    pub hosts: Vec<HostPattern>,
    pub roles: BTreeMap<String, Role>,
    /// `None` if neither the policy nor the catalogue says.
    pub local: Option<bool>,
    pub catalogued: Option<CataloguedTool>,
    pub allow_when: Vec<Rule>,
    pub ask_when: Vec<Rule>,
    pub deny_when: Vec<Rule>,
}

impl ServerPolicy {
    /// The rules for what belongs to no tool, such as a resource. It is only ever read, and a tool
    /// pattern such as `*` says nothing about it.
    pub(crate) fn server_rules(&self) -> ToolRules {
        let without_tools = Self { tools: BTreeMap::new(), ..self.clone() };
        let ruling = Ruling { tier: Tier::ReadOnly, reason: Reason::Annotation };
        ToolRules { ruling, ..without_tools.rules("", &Value::Null, None) }
    }

    /// Resolves the rules for a tool. For each setting the most specific pattern wins, and between
    /// equally specific ones the stricter value. Hosts and argument rules add up.
    pub(crate) fn rules(
        &self,
        tool: &str,
        definition: &Value,
        entry: Option<&'static Entry>,
    ) -> ToolRules {
        let matching = self.tools.iter().filter(|(glob, _)| WildMatch::new(glob).matches(tool));
        let matching: Vec<_> = matching
            .map(|(glob, policy)| ((glob == tool, glob.replace(['*', '?'], "").len()), policy))
            .collect();
        fn pick<T: Ord>(
            matching: &[((bool, usize), &ToolPolicy)],
            setting: impl Fn(&ToolPolicy) -> Option<T>,
        ) -> Option<T> {
            let set = matching.iter().filter_map(|(rank, policy)| Some((rank, setting(policy)?)));
            set.max().map(|(_, value)| value)
        }
        let all = |rule: fn(&ToolPolicy) -> &Option<Rule>| {
            matching.iter().filter_map(|(_, policy)| rule(policy).clone()).collect()
        };
        let catalogued = entry.and_then(|entry| entry.tool(tool));
        // A browser's server may list tools that a web page defines, hints and all.
        let is_browser = entry.is_some_and(|entry| entry.tab_list.is_some());
        let hint = definition["annotations"]["readOnlyHint"].as_bool().filter(|_| !is_browser);
        let tier_of = |reads| if reads { Tier::ReadOnly } else { Tier::Sensitive };
        let (tier, reason) = match (pick(&matching, |policy| policy.tier), &catalogued, hint) {
            (Some(tier), ..) => (tier, Reason::Policy),
            (None, Some(tool), _) => (tier_of(tool.is_reader()), Reason::Catalogue),
            (None, None, Some(hint)) => (tier_of(hint), Reason::Annotation),
            (None, None, None) => (Tier::Sensitive, Reason::Unannotated),
        };
        let roles =
            matching.iter().flat_map(|(_, policy)| policy.roles.keys()).filter_map(|name| {
                Some((name.clone(), pick(&matching, |policy| policy.roles.get(name).copied())?))
            });
        let leaves = pick(&matching, |policy| policy.local.map(|local| !local));
        let masks = pick(&matching, |policy| policy.mask_credentials).or(self.mask_credentials);
        let tool_hosts = matching.iter().flat_map(|(_, policy)| &policy.hosts);
        ToolRules {
            ruling: Ruling { tier, reason },
            confirm: pick(&matching, |p| p.confirm).or(self.confirm).unwrap_or(Confirm::Person),
            fence: pick(&matching, |policy| policy.fence).or(self.fence).unwrap_or(true),
            scan: pick(&matching, |policy| policy.scan).or(self.scan).unwrap_or(true),
            mask_credentials: masks.unwrap_or(true),
            withhold_whole: self.withhold_whole.unwrap_or(false),
            hosts: self.hosts.iter().chain(tool_hosts).cloned().collect(),
            roles: roles.collect(),
            local: leaves
                .map(|leaves| !leaves)
                .or(catalogued.as_ref().map(CataloguedTool::is_local)),
            catalogued,
            allow_when: all(|policy| &policy.allow_when),
            ask_when: all(|policy| &policy.ask_when),
            deny_when: all(|policy| &policy.deny_when),
        }
    }
}
