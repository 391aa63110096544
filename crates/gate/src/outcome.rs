//! What `invoke` returns.

use serde_json::{Value, json};

use crate::ledger::Approval;
use crate::{NoReply, Refusal, RpcError, Screened};

/// What became of a call.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Outcome {
    /// It ran, and this is its result.
    Ran(Screened),
    /// It waits for a person. Once approved, the identical call runs, once.
    Pending {
        /// The question.
        approval: Box<Approval>,
        /// Where it can be answered.
        directions: String,
    },
    /// It did not run.
    Refused(Refusal),
    /// It was permitted, and no result came.
    Failed(NoReply),
}

impl Outcome {
    /// What to tell the model.
    pub fn text(&self) -> String {
        match self {
            Self::Ran(screened) => screened.text(),
            Self::Pending { directions, .. } => format!(
                "This call has not run: it is pending a person's approval. Once it is approved, \
                 the identical call will run, once. {directions}"
            )
            .trim_end()
            .into(),
            Self::Refused(refusal) => refusal.to_string(),
            Self::Failed(no_reply) => no_reply.to_string(),
        }
    }

    /// The MCP result, or the server's JSON-RPC error.
    pub fn into_reply(self) -> Result<Value, RpcError> {
        match self {
            Self::Ran(screened) => screened.into_reply(),
            // Text only: clients validate `structuredContent` even on errors.
            _ => Ok(json!({"content": [{"type": "text", "text": self.text()}], "isError": true})),
        }
    }
}

impl From<Refusal> for Outcome {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<crate::store::StoreError> for Outcome {
    fn from(error: crate::store::StoreError) -> Self {
        Self::Refused(error.into())
    }
}
