//! Conditions on a call's arguments, in the Common Expression Language.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBool, CelString};
use cel::{Context, Env, ExecutionError, Program};
use serde::Deserialize;
use serde_json::Value;

use crate::targets::folders;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("the standard library has no such names");
    // The crate's own `matches` is left out, since it does not follow RE2 as CEL specifies.
    cel::add_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>)
        .and(cel::add_member_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>))
        .expect("the crate is built without its `regex` feature");
    cel::add_member_overload!(env, fn isUnder: (CelString, CelString) -> Result<CelBool>)
        .expect("the standard library has no such name");
    Arc::new(env)
});

fn matches(text: &CelString<'_>, pattern: &CelString<'_>) -> Result<CelBool, ExecutionError> {
    let regex = regex::Regex::new(&super::re2::translated(pattern.inner()));
    let regex = regex.map_err(|error| ExecutionError::function_error("matches", error))?;
    Ok(regex.is_match(text.inner()).into())
}

/// Fails where a server could take the path to lead inside the folder or outside, so that neither an
/// `allow_when` nor a `deny_when` can be slipped past.
#[allow(non_snake_case, reason = "it is the name in CEL")]
fn isUnder(path: &CelString<'_>, folder: &CelString<'_>) -> Result<CelBool, ExecutionError> {
    let unclear =
        || ExecutionError::function_error("isUnder", "it is unclear where the path leads");
    let places = |path: &CelString| folders::places(path.inner(), None).ok_or_else(unclear);
    let (places, folder) = (places(path)?, places(folder)?.swap_remove(0));
    match places.iter().filter(|place| place.starts_with(&folder)).count() {
        0 => Ok(false.into()),
        inside if inside == places.len() => Ok(true.into()),
        _ => Err(unclear()),
    }
}

/// A CEL expression over `args` and `agent`, such as `args.to.endsWith("@example.com")`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Rule(Arc<Program>);

/// Why a text is no [`Rule`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RuleError {
    /// It is not CEL. This is the parser's message.
    #[error("{0}\n{ADVICE}")]
    Syntax(String),
    /// It calls this function, which does not exist.
    #[error("unknown function `{0}`; {ADVICE}")]
    UnknownFunction(String),
    /// It uses this variable, which does not exist.
    #[error("unknown name `{0}`; the call's arguments are in `args`, and its agent is `agent`")]
    UnknownName(String),
}

const ADVICE: &str = r#"a rule looks like 'args.to.endsWith("@example.com")'"#;

impl TryFrom<String> for Rule {
    type Error = RuleError;

    fn try_from(source: String) -> Result<Self, RuleError> {
        let program = ENV.compile(&source).map_err(|error| RuleError::Syntax(error.to_string()))?;
        let references = program.references();
        let is_operator = |name: &str| !name.starts_with(|c: char| c.is_ascii_alphabetic());
        let unknown = |name: &&str| !is_operator(name) && ENV.function(name).is_none();
        if let Some(name) = references.functions().into_iter().find(unknown) {
            return Err(RuleError::UnknownFunction(name.into()));
        }
        let variables = references.variables();
        let has_known = references.has_variable("args") || references.has_variable("agent");
        if let Some(name) = variables.first().filter(|_| !has_known) {
            return Err(RuleError::UnknownName(name.to_string()));
        }
        Ok(Self(Arc::new(program)))
    }
}

impl Rule {
    pub(crate) fn asks_about_agent(&self) -> bool {
        self.0.references().has_variable("agent")
    }

    pub(crate) fn tests_folders(&self) -> bool {
        self.0.references().has_function("isUnder")
    }

    /// `None` if the rule fails, or gives something other than a boolean.
    pub(crate) fn holds(
        &self,
        arguments: &Value,
        schema: &Value,
        is_suspect: bool,
    ) -> Option<bool> {
        let mut context = Context::with_env(ENV.clone());
        context.add_variable_from_value("agent", HashMap::from([("suspect", is_suspect)]));
        context.add_variable_from_value("args", to_cel(arguments, schema)?);
        match self.0.execute(&context) {
            Ok(cel::Value::Bool(holds)) => Some(holds),
            _ => None,
        }
    }
}

/// `cel::to_value` would turn serde_json's exact numbers into maps.
///
/// `None` if a key differs only in case from another, or from one in the schema. Some servers ignore
/// case, and would read an argument that the rule does not.
fn to_cel(value: &Value, schema: &Value) -> Option<cel::Value> {
    Some(match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => cel::Value::Int(integer),
            None => cel::Value::Float(number.as_f64()?),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items
            .iter()
            .map(|item| to_cel(item, &schema["items"]))
            .collect::<Option<Vec<_>>>()?
            .into(),
        Value::Object(fields) => {
            let fold = |key: &String| key.to_uppercase().to_lowercase();
            let declared = schema["properties"].as_object().into_iter().flat_map(|all| all.keys());
            let absent = declared.filter(|key| !fields.contains_key(*key));
            let mut folded: HashSet<_> = absent.map(fold).collect();
            let fields = fields.iter().map(|(key, field)| {
                folded.insert(fold(key)).then_some(())?;
                Some((key.clone(), to_cel(field, &schema["properties"][key])?))
            });
            fields.collect::<Option<HashMap<_, _>>>()?.into()
        }
    })
}
