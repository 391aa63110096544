//! What the gate knows about one tool when it judges a call.

use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::Value;

use crate::catalogue::CataloguedTool;
use crate::json::{self, digest_value};
use crate::policy::{Reason, Rule, Tier, ToolRules};
use crate::targets::{Role, folders, sql};
use crate::{Call, Categories};

pub struct KnownTool {
    /// The pinned definition, or the offered one if none is pinned.
    pub definition: Value,
    pub rules: ToolRules,
    pub status: PinStatus,
    pin: OnceLock<String>,
}

/// How what the server offers now compares with the tool's pin.
pub enum PinStatus {
    /// The program itself defines the tool, so it needs no pin.
    Declared(Validator),
    Pinned,
    /// Nobody has accepted the definition that the server now offers.
    Unaccepted(Value),
    Poisoned(Value, Categories),
    Declined(Value),
    /// The server lists two different tools under this name.
    Ambiguous,
    Unlisted,
}

impl KnownTool {
    /// `pin` is needed only where it is not the digest of `definition`.
    pub fn new(
        definition: Value,
        rules: ToolRules,
        status: PinStatus,
        pin: Option<String>,
    ) -> Self {
        Self { definition, rules, status, pin: pin.map_or_else(OnceLock::new, OnceLock::from) }
    }

    /// The digest of the definition that a call would meet. Approvals are tied to it.
    pub fn pin(&self) -> &str {
        self.pin.get_or_init(|| match self.status {
            PinStatus::Ambiguous | PinStatus::Unlisted => String::new(),
            _ => digest_value(&self.definition),
        })
    }

    /// The definition that the server listed.
    pub fn offered(&self) -> &Value {
        match &self.status {
            PinStatus::Unaccepted(offered)
            | PinStatus::Poisoned(offered, _)
            | PinStatus::Declined(offered) => offered,
            _ => &self.definition,
        }
    }

    pub fn is_held(&self) -> bool {
        matches!(
            self.status,
            PinStatus::Unaccepted(_) | PinStatus::Poisoned(..) | PinStatus::Declined(_)
        )
    }

    pub fn schema(&self) -> &Value {
        &self.definition["inputSchema"]
    }

    pub fn is_open_world(&self) -> bool {
        self.rules.local != Some(true) && self.definition["annotations"]["openWorldHint"] != false
    }

    /// Whether `call` may change something. Only a pinned definition can say that it does not.
    pub fn has_effects(&self, call: &Call) -> bool {
        !self.is_read_only(call)
            || matches!(self.status, PinStatus::Unlisted | PinStatus::Unaccepted(_))
    }

    /// An app's page polls tools of its own, which rarely have annotations. The model cannot call
    /// those, so they count as read-only unless the server or the policy says otherwise.
    pub fn is_read_only(&self, call: &Call) -> bool {
        if let Some(tool) = &self.rules.catalogued
            && self.rules.ruling.reason == Reason::Catalogue
        {
            return only_reads(tool, call.arguments());
        }
        self.rules.ruling.tier == Tier::ReadOnly
            || self.is_called_by_page(call)
                && self.rules.ruling.reason == Reason::Unannotated
                && self.definition["annotations"]["destructiveHint"] != true
    }

    /// Whether `call` comes from an MCP App's page. A host that shows apps keeps a tool from the
    /// model if its visibility is `app` alone. Any other host lets the model call it.
    pub fn is_called_by_page(&self, call: &Call) -> bool {
        let visibility = self.definition["_meta"]["ui"]["visibility"].as_array();
        call.host_shows_apps() && visibility.is_some_and(|who| who == &["app"])
    }

    /// Whether an app's page draws the result of `call`, and so needs its `structuredContent`.
    pub fn feeds_page(&self, call: &Call) -> bool {
        let meta = &self.definition["_meta"];
        call.host_shows_apps() && (meta["ui"].is_object() || meta["ui/resourceUri"].is_string())
    }

    /// `None` if the rule cannot be evaluated.
    pub fn satisfies(&self, rule: &Rule, call: &Call, is_suspect: bool) -> Option<bool> {
        rule.holds(call.arguments(), self.schema(), is_suspect)
    }

    /// The definition that a host may see, if any.
    pub fn shown(&self) -> Option<Value> {
        let is_held = matches!(
            self.status,
            PinStatus::Poisoned(..) | PinStatus::Declined(_) | PinStatus::Ambiguous
        );
        if is_held || self.rules.ruling.tier == Tier::Deny {
            return None;
        }
        let mut definition = self.definition.clone();
        if self.rules.fence {
            // A fenced result has no `structuredContent`, which this would make clients demand.
            json::remove(&mut definition, "outputSchema");
        }
        Some(definition)
    }
}

fn only_reads(tool: &CataloguedTool, arguments: &Value) -> bool {
    // Some servers ignore the case of a name.
    let given = |name: &str| -> Vec<&Value> {
        let fields = arguments.as_object().into_iter().flatten();
        fields.filter(|(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, value)| value).collect()
    };
    if let Some(argument) = tool.sql_argument() {
        return matches!(given(argument)[..], [Value::String(text)] if sql::only_reads(text));
    }
    // A screenshot under a new name destroys nothing, and cannot be run.
    let harms_nothing = |value: &Value| value.as_str().is_some_and(folders::is_new_picture);
    let mut written = tool.writing_arguments().map(|name| (tool.role(name), given(name)));
    tool.is_reader()
        && written.all(|(role, values)| {
            values.into_iter().all(|it| role == Some(Role::Path) && harms_nothing(it))
        })
}
