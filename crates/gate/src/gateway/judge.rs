//! Decides whether a call is refused outright, and what about it would need a person.

use guardrails_scan::Surface;
use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;

use super::Gateway;
use super::known_tool::{KnownTool, PinStatus};
use super::leaks::Arguments;
use crate::guards::links::{self, Link, MAX_LINKS};
use crate::guards::local_ports;
use crate::ledger::Concern;
use crate::policy::{Confirm, Rule, Tier, ToolRules};
use crate::targets::{Reading, folders};
use crate::visible::plain_name;
use crate::{Call, Confirmer, Refusal, Verdict, json, store, without_stalling};

/// The start of every console's path, by which any gateway knows a link to one.
pub const CONSOLE_PATH: &str = "/guardrails-console";

const MAX_PREVIEW_BYTES: usize = 4096;

/// What stands between a call and running.
pub struct Concerns {
    pub open: Vec<Concern>,
    /// Why it runs if there are none.
    pub otherwise: &'static str,
    /// The links that the link rule was applied to.
    pub checked_links: Vec<Link>,
}

impl<T: Sync> Gateway<T> {
    pub(super) async fn judge(
        &self,
        call: &Call,
        tool: &KnownTool,
        caller: &impl Confirmer,
    ) -> Result<Concerns, Refusal> {
        let mut arguments =
            without_stalling(call.size(), || Arguments::of(call.arguments(), tool.schema()));
        arguments.links.retain(|link| call.is_of_tool() || !links::stays_on_server(link));
        let ToolRules { allow_when, ask_when, deny_when, .. } = &tool.rules;
        let is_suspect =
            [allow_when, ask_when, deny_when].into_iter().flatten().any(Rule::asks_about_agent)
                && self.ledger.suspicion(&self.agent).await?.is_some();
        let holds = |rule: &Rule| tool.satisfies(rule, call, is_suspect);
        self.refuse_outright(call, tool, &arguments, holds)?;
        let mentions_gateway = self.mentions_gateway(call, tool, &arguments).await?;
        // Like a grant, a rule for a folder leaves out the files that run code or steer agents.
        let allows = |rule: &Rule| {
            holds(rule) == Some(true)
                && !(rule.tests_folders()
                    && arguments.strings.iter().any(|it| folders::is_steering(it)))
        };
        let is_ruled = allow_when.iter().any(allows);
        let runs_because = tier_allows(call, tool, is_ruled, caller)?;
        let mut open = Vec::from_iter(runs_because.is_none().then_some(Concern::Sensitive));
        match tool.status {
            PinStatus::Unlisted => open.push(Concern::Unlisted),
            PinStatus::Unaccepted(_) => open.push(self.changes().await?),
            _ => {}
        }
        open.extend(mentions_gateway.then_some(Concern::MentionsGateway));
        if ask_when.iter().any(|rule| holds(rule) != Some(false)) {
            open.push(Concern::Rule);
        }
        open.extend(self.leak_concerns(call, tool, &arguments, is_ruled).await?);
        let is_completion = !call.is_of_tool() && call.tool() == "completion/complete";
        if !open.is_empty() && is_completion && !self.is_observing().await? {
            return Err(Refusal::NotWorthAsking);
        }
        let checked_links = if tool.is_open_world() { arguments.links } else { Vec::new() };
        Ok(Concerns { open, otherwise: runs_because.unwrap_or_default(), checked_links })
    }

    fn refuse_outright(
        &self,
        call: &Call,
        tool: &KnownTool,
        arguments: &Arguments<'_>,
        holds: impl Fn(&Rule) -> Option<bool>,
    ) -> Result<(), Refusal> {
        if tool.rules.ruling.tier == Tier::Deny {
            return Err(Refusal::DeniedTool);
        }
        if arguments.links.len().max(arguments.read_back.len()) > MAX_LINKS {
            return Err(Refusal::TooManyLinks);
        }
        if let PinStatus::Declared(validator) = &tool.status {
            check_schema(validator, call.arguments())?;
        }
        for rule in &tool.rules.deny_when {
            if holds(rule).ok_or(Refusal::UndecidedRule)? {
                return Err(Refusal::DeniedArguments);
            }
        }
        let holds_marker = |text: &&str| self.ledger.markers.occur_in(text);
        if tool.has_effects(call) && arguments.texts().iter().any(holds_marker) {
            return Err(Refusal::HoldsMarker);
        }
        Ok(())
    }

    /// Whether the call's content mentions the gateway's own things, as a note about the kit would.
    /// If any other argument names them, the call is refused.
    async fn mentions_gateway(
        &self,
        call: &Call,
        tool: &KnownTool,
        arguments: &Arguments<'_>,
    ) -> Result<bool, Refusal> {
        if !self.names_gateway(arguments).await? {
            return Ok(false);
        }
        let aim = Reading::new(call.tool(), &tool.rules).aim(call.arguments(), tool.schema());
        let rest = aim.without_content(call.arguments());
        match self.names_gateway(&Arguments::of(&rest, tool.schema())).await? {
            true => Err(Refusal::NamesGateway),
            false => Ok(true),
        }
    }

    pub(super) async fn names_gateway(&self, arguments: &Arguments<'_>) -> store::Result<bool> {
        let texts = &arguments.texts();
        let names_console = |text: &&str| text.contains(CONSOLE_PATH);
        let (names_file, ports) =
            without_stalling(texts.iter().map(|text| text.len()).sum(), || {
                (self.own_files.are_named_in(texts), local_ports::named_in(arguments.value, texts))
            });
        if names_file || texts.iter().any(names_console) {
            return Ok(true);
        }
        for port in ports {
            if self.ledger.is_console(port).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Why the tool's tier lets the call run without a person, if it does.
fn tier_allows(
    call: &Call,
    tool: &KnownTool,
    is_ruled: bool,
    caller: &impl Confirmer,
) -> Result<Option<&'static str>, Refusal> {
    if tool.is_read_only(call) {
        return Ok(Some(if tool.is_called_by_page(call) {
            "an app's own page"
        } else {
            "read-only"
        }));
    }
    if is_ruled {
        return Ok(Some("the policy's allow_when"));
    }
    match tool.rules.confirm {
        Confirm::Caller if call.arguments()["confirmed"] != true => {
            Err(Refusal::Unconfirmed(preview(call)))
        }
        Confirm::Caller if !caller.can_ask() => Ok(Some("confirmed by the caller")),
        Confirm::Caller | Confirm::Person => Ok(None),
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
    json::remove(&mut arguments, "confirmed");
    let (tool, arguments) = (plain_name(call.tool()), arguments.to_string());
    let is_clean = || guardrails_scan::scan(&arguments, Surface::Content).verdict == Verdict::Allow;
    if arguments.len() <= MAX_PREVIEW_BYTES && is_clean() {
        format!("{tool} with {arguments}")
    } else {
        format!("{tool} with the arguments given")
    }
}
