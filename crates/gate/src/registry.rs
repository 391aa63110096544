//! Tools that live in the embedding program.

use std::collections::HashMap;
use std::pin::Pin;

use crate::{NoReply, Permit, Tool, Tools, Untrusted};

type Handler = Box<dyn Fn(Permit) -> Pin<Box<dyn Future<Output = Untrusted> + Send>> + Send + Sync>;

/// The embedding program's own tools. Once in a [`Gateway`](crate::Gateway), they can be reached
/// only through `invoke`.
#[derive(Default)]
pub struct Registry {
    tools: Vec<Tool>,
    handlers: HashMap<String, Handler>,
}

/// Why a tool cannot be registered.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    /// The name is taken.
    #[error("a tool named `{0}` is already registered")]
    Duplicate(String),
    /// The input schema is not valid JSON Schema.
    #[error("the input schema of `{tool}` is invalid: {cause}")]
    Schema {
        /// The tool's name.
        tool: String,
        /// What is wrong with its schema.
        cause: String,
    },
}

impl Registry {
    /// Adds a tool. `handler` gets a [`Permit`] whose arguments fit the tool's schema.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use guardrails_gate::*;
    /// # use serde_json::json;
    /// let mut tools = Registry::default();
    /// let echo = Tool::read_only("echo", "Repeats a word.", json!({"required": ["word"]}));
    /// tools.register(echo, |permit| async move {
    ///     Untrusted::text(permit.arguments()["word"].to_string())
    /// })?;
    ///
    /// let gateway = Gateway::new("words", tools);
    /// let outcome = gateway.invoke(Call::new("echo", json!({})), &Unconfirmed).await;
    /// assert!(matches!(outcome, Outcome::Refused(Refusal::InvalidArguments(_))));
    /// # Ok(()) }
    /// ```
    pub fn register<F>(
        &mut self,
        tool: Tool,
        handler: impl Fn(Permit) -> F + Send + Sync + 'static,
    ) -> Result<(), RegistryError>
    where
        F: Future<Output = Untrusted> + Send + 'static,
    {
        let name = tool.name().to_owned();
        if self.handlers.contains_key(&name) {
            return Err(RegistryError::Duplicate(name));
        }
        if let Err(error) = jsonschema::validator_for(&tool.definition()["inputSchema"]) {
            return Err(RegistryError::Schema { tool: name, cause: error.to_string() });
        }
        self.handlers.insert(name, Box::new(move |permit| Box::pin(handler(permit))));
        self.tools.push(tool);
        Ok(())
    }

    /// The definitions, in the order registered.
    pub(crate) fn tools(&self) -> &[Tool] {
        &self.tools
    }
}

impl<Caller: Sync> Tools<Caller> for Registry {
    async fn run(&self, permit: Permit, _: &Caller) -> Result<Untrusted, NoReply> {
        let handler = self.handlers.get(permit.tool());
        let handler = handler.ok_or_else(|| NoReply::NotSent("there is no such tool".into()))?;
        Ok(handler(permit).await)
    }
}
