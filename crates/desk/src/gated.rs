//! The desk behind the gate, for a program that calls its tools itself.

use guardrails_gate::{Gateway, Permit, Registry, Untrusted};

use crate::{Desk, policy, tools};

impl Desk {
    /// The five tools behind the gate, for a program that calls them itself.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use guardrails_desk::Desk;
    /// use guardrails_gate::{Call, Unconfirmed};
    /// use serde_json::json;
    ///
    /// let call = Call::new("search_knowledge_base", json!({"query": "forgot my password"}));
    /// let outcome = Desk::with_fixtures().gateway().invoke(call, &Unconfirmed).await;
    /// assert!(outcome.text().contains("KB-101"));
    /// # Ok(()) }
    /// ```
    pub fn gateway(&self) -> Gateway {
        let mut registry = Registry::default();
        for tool in tools() {
            let desk = self.clone();
            let handler = move |permit: Permit| {
                let desk = desk.clone();
                async move {
                    let result = desk.run(permit.tool(), permit.arguments()).await;
                    result.map_or_else(|error| Untrusted::error(error.to_string()), Untrusted::text)
                }
            };
            registry.register(tool, handler).expect("names are distinct and schemas valid");
        }
        Gateway::new("desk", registry).with_policy(policy())
    }
}
