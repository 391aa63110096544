//! The desk's tools as a plain MCP server, for both protocol eras.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::io::DuplexStream;

use crate::desk::ToolError;
use crate::{Desk, tools};

impl Desk {
    /// Serves the tools over `io` until it closes.
    ///
    /// The other end of `io` must be the gate. This server checks no schema, asks no one, ignores
    /// `confirmed`, and returns untrusted text without scanning or fencing it.
    pub async fn dangerous_serve_ungated(self, io: DuplexStream) {
        // Errors need no report: they close `io`, and the other end notices that.
        if let Ok(running) = Server(self).serve(io).await {
            let _ = running.waiting().await;
        }
    }
}

struct Server(Desk);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("mcp-guardrails-kit", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "A support desk with tickets and help articles. Drafts and escalations are kept in \
                 memory until the server stops.",
            )
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if request.is_some_and(|request| request.cursor.is_some()) {
            return Err(ErrorData::invalid_params(
                "the tool list has one page; omit the cursor",
                None,
            ));
        }
        let listed =
            tools().into_iter().map(|tool| serde_json::from_value(tool.definition().clone()));
        let listed = listed.collect::<Result<_, _>>();
        listed
            .map(ListToolsResult::with_all_items)
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let result =
            match context.ct.run_until_cancelled(self.0.run(&request.name, &arguments)).await {
                Some(Ok(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
                Some(Err(error @ ToolError::UnknownTool)) => {
                    return Err(ErrorData::invalid_params(error.to_string(), None));
                }
                Some(Err(error)) => {
                    CallToolResult::error(vec![ContentBlock::text(error.to_string())])
                }
                None => return Err(ErrorData::internal_error("the call was cancelled", None)),
            };
        Ok(result.into())
    }
}
