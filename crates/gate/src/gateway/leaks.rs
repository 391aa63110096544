//! Asks before an open-world tool is given something that could carry data to a stranger.

use serde_json::Value;

use super::Gateway;
use super::known_tool::KnownTool;
use crate::guards::credentials;
use crate::guards::links::{self, Link};
use crate::ledger::Concern;
use crate::store::Result;
use crate::{Call, json};

/// A call with more links than this asks without looking each one up.
const MAX_LOOKUPS: usize = 200;

/// A call's arguments as the guards read them.
pub struct Arguments<'a> {
    pub value: &'a Value,
    /// Every key and string.
    pub strings: Vec<&'a str>,
    /// What each of those says once its encodings are undone, with the index of the string.
    decoded: Vec<(usize, String)>,
    pub links: Vec<Link>,
    /// The keys that those links would have if a result repeated them.
    pub read_back: Vec<String>,
}

impl<'a> Arguments<'a> {
    pub fn of(value: &'a Value, schema: &Value) -> Self {
        let strings = json::strings(value);
        let decoded = strings.iter().enumerate().flat_map(|(index, text)| {
            crate::guards::decode::decodings(text).into_iter().map(move |text| (index, text))
        });
        let (links, read_back) =
            (links::in_arguments(value, schema), links::as_read_back(&strings));
        Self { value, decoded: decoded.collect(), strings, links, read_back }
    }

    /// The strings, and then their decodings.
    pub fn texts(&self) -> Vec<&str> {
        self.texts_by_string().map(|(_, text)| text).collect()
    }

    fn texts_by_string(&self) -> impl Iterator<Item = (&str, &str)> {
        let decoded = self.decoded.iter().map(|(index, text)| (self.strings[*index], &**text));
        self.strings.iter().map(|&text| (text, text)).chain(decoded)
    }
}

impl<T: Sync> Gateway<T> {
    /// `is_ruled` says that a rule of the owner's allows the call, which suspicion does not undo.
    pub(super) async fn leak_concerns(
        &self,
        call: &Call,
        tool: &KnownTool,
        arguments: &Arguments<'_>,
        is_ruled: bool,
    ) -> Result<Vec<Concern>> {
        let mut concerns = Vec::new();
        if tool.is_open_world() {
            let unknown = self.unknown(&arguments.links, tool).await?;
            let concern = |link: &&Link| Concern::Link { link: link.0.clone(), host: link.host() };
            concerns.extend(unknown.iter().map(concern));
            if self.holds_credential(arguments).await? {
                concerns.push(Concern::Credential);
            }
            let is_exempt = is_ruled || tool.is_called_by_page(call);
            if !is_exempt && self.could_leak_while_suspect(call, tool, arguments, &unknown).await? {
                concerns.push(Concern::Suspect);
            }
        }
        // Any tool might echo or store a link, so each is noted as the agent's own before it runs.
        let mut keys: Vec<_> = arguments.links.iter().map(Link::key).collect();
        keys.extend_from_slice(&arguments.read_back);
        if !keys.is_empty() {
            keys.sort_unstable();
            keys.dedup();
            self.ledger.seen_in_arguments(&self.agent, &keys).await?;
        }
        Ok(concerns)
    }

    /// Those of `links` that are neither to a host in the policy nor known.
    async fn unknown<'l>(&self, links: &'l [Link], tool: &KnownTool) -> Result<Vec<&'l Link>> {
        let is_allowed =
            |link: &&Link| tool.rules.hosts.iter().any(|host| host.matches(link.host().as_deref()));
        let links: Vec<_> = links.iter().filter(|link| !is_allowed(link)).collect();
        if links.len() > MAX_LOOKUPS {
            return Ok(links);
        }
        let keys: Vec<_> = links.iter().map(|link| link.key()).collect();
        self.ledger.catch_up_on(&self.agent, &keys).await?;
        let mut unknown = Vec::new();
        for (link, key) in links.into_iter().zip(&keys) {
            if !self.ledger.is_known(&self.agent, key).await? {
                unknown.push(link);
            }
        }
        Ok(unknown)
    }

    /// A token inside a known link is that link's own, as in a signed download address.
    pub(super) async fn holds_credential(&self, arguments: &Arguments<'_>) -> Result<bool> {
        let mut lookups = 0;
        for (string, text) in arguments.texts_by_string() {
            if self.secrets.occur_in(text) {
                return Ok(true);
            }
            if credentials::find(text).next().is_some() {
                lookups += 1;
                if lookups > MAX_LOOKUPS || !self.is_known(string).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// A suspect agent may be following a stranger's orders, and any argument can carry data. So it
    /// may only fetch exactly a known link, or make a call that has no arguments of its own.
    async fn could_leak_while_suspect(
        &self,
        call: &Call,
        tool: &KnownTool,
        arguments: &Arguments<'_>,
        unknown: &[&Link],
    ) -> Result<bool> {
        let chosen = chosen_values(call, tool);
        if chosen.is_empty() || self.ledger.suspicion(&self.agent).await?.is_none() {
            return Ok(false);
        }
        let [Value::String(only)] = chosen[..] else { return Ok(true) };
        let is_link = arguments.links.iter().any(|link| link.0 == *only);
        let is_local = ["file:///", "ui://"].iter().any(|start| only.starts_with(start));
        Ok(match call.is_of_tool() || is_link {
            true => !is_link || !unknown.is_empty(),
            false => !is_local && !self.is_known(only).await?,
        })
    }

    async fn is_known(&self, link: &str) -> Result<bool> {
        let key = [Link(link.into()).key()];
        self.ledger.catch_up_on(&self.agent, &key).await?;
        self.ledger.is_known(&self.agent, &key[0]).await
    }
}

/// The arguments that the agent chose: all but a tool's defaults, and what only names a prompt or
/// a kind of news. A list of one counts as its item.
fn chosen_values<'a>(call: &'a Call, tool: &KnownTool) -> Vec<&'a Value> {
    let Some(fields) = call.arguments().as_object() else { return vec![call.arguments()] };
    let declared = tool.schema()["properties"].as_object().filter(|declared| !declared.is_empty());
    let mut chosen = Vec::new();
    for (name, value) in fields {
        match (declared.map(|declared| declared.get(name)), name.as_str()) {
            // The name of an argument that the tool does not have is the agent's own text too.
            (Some(None), _) => chosen.extend([value, value]),
            (Some(Some(schema)), _) if value.is_null() || *value == schema["default"] => {}
            (None, "name") if !call.is_of_tool() => {}
            (None, "arguments") if !call.is_of_tool() && json::strings(value).is_empty() => {}
            (None, "notifications") if !call.is_of_tool() => {
                chosen.extend(value["resourceSubscriptions"].as_array().into_iter().flatten());
            }
            _ => {
                chosen.push(value.as_array().filter(|it| it.len() == 1).map_or(value, |it| &it[0]))
            }
        }
    }
    chosen
}
