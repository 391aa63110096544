//! A span for each request that goes through the gate, if the `OTEL_*` variables ask for that.
//!
//! Spans follow OpenTelemetry's conventions for an MCP server. They hold no argument, result or
//! resource's URI, and no error's message, since a stranger may have written any of those.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, ensure};
use guardrails_gate::{Call, Outcome, plain_name};
use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use serde_json::Value;

use crate::Request;

const NAME: &str = "mcp-guardrails-kit";
/// The keys of `_meta` that carry a W3C trace context.
const CONTEXT_KEYS: [&str; 2] = ["traceparent", "tracestate"];
/// How long a gateway that is ending waits for its last spans to be taken.
const LAST_EXPORT: Duration = Duration::from_secs(2);

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Exports spans until it is dropped.
pub struct Export(SdkTracerProvider);

impl Export {
    /// Starts if the environment names a receiver. Bad settings are logged, and stop no gateway.
    pub fn from_environment() -> Option<Self> {
        let is =
            |name, value: &str| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
        let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
            Some(exporters) => {
                exporters.split(',').any(|it| it.trim().eq_ignore_ascii_case("otlp"))
            }
            None => otlp_variable("ENDPOINT").is_some(),
        };
        if !is_wanted || is("OTEL_SDK_DISABLED", "true") {
            return None;
        }
        Self::start().inspect_err(|error| tracing::warn!("no spans are exported: {error:#}")).ok()
    }

    fn start() -> anyhow::Result<Self> {
        ensure!(
            otlp_variable("PROTOCOL").is_none_or(|it| it.eq_ignore_ascii_case("http/protobuf")),
            "set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/protobuf, and the endpoint to the receiver's HTTP port"
        );
        let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build();
        let exporter = exporter.context("the OTEL_EXPORTER_OTLP_* variables are wrong")?;
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
        let resource = Resource::builder()
            .with_attributes((!is_named).then(|| KeyValue::new("service.name", NAME)));
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_resource(resource.build())
            .build();
        let _ = TRACER.set(provider.tracer(NAME));
        Ok(Self(provider))
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown_with_timeout(LAST_EXPORT) {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn otlp_variable(ending: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{ending}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{ending}")))
}

/// The span of one request. It ends when it is dropped.
pub(crate) struct Span(opentelemetry_sdk::trace::Span);

impl Span {
    /// `None` unless spans are exported. If the request has a trace context, the span continues it,
    /// and takes its place as the parent of the server's.
    pub fn start(
        request: &mut Request,
        call: &Call,
        (agent, server): (&str, &str),
    ) -> Option<Self> {
        let (tracer, propagator) = (TRACER.get()?, TraceContextPropagator::new());
        let Request { id, method, params } = request;
        let given = |key: &str| Some((key.to_owned(), params["_meta"][key].as_str()?.to_owned()));
        let mut carrier: HashMap<_, _> = CONTEXT_KEYS.into_iter().filter_map(given).collect();
        let parent = propagator.extract(&carrier);

        let target = match method.as_str() {
            "tools/call" => Some(("gen_ai.tool.name", plain_name(call.tool()))),
            "prompts/get" => {
                call.arguments()["name"].as_str().map(|it| ("gen_ai.prompt.name", plain_name(it)))
            }
            _ => None,
        };
        let name =
            target.iter().fold(method.clone(), |method, (_, target)| format!("{method} {target}"));
        let attributes = [
            ("mcp.method.name", method.clone()),
            ("jsonrpc.request.id", id.as_str().map_or_else(|| id.to_string(), plain_name)),
            ("guardrails.agent", agent.into()),
            ("guardrails.server", server.into()),
        ];
        let operation = call.is_of_tool().then(|| ("gen_ai.operation.name", "execute_tool".into()));
        let attributes = attributes.into_iter().chain(target).chain(operation);
        let builder = tracer.span_builder(name).with_kind(SpanKind::Server);
        let builder =
            builder.with_attributes(attributes.map(|(key, value)| KeyValue::new(key, value)));
        let span = builder.start_with_context(tracer, &parent);

        if parent.span().span_context().is_valid() {
            propagator.inject_context(
                &parent.with_remote_span_context(span.span_context().clone()),
                &mut carrier,
            );
            params["_meta"]["traceparent"] =
                carrier.remove("traceparent").map_or(Value::Null, Value::from);
        }
        Some(Self(span))
    }

    pub fn end(mut self, call: &Call, outcome: &Outcome) {
        let mut set = |key: &'static str, value: &str| {
            self.0.set_attribute(KeyValue::new(key, value.to_owned()))
        };
        let (decision, error) = match outcome {
            Outcome::Ran(screened) => {
                set("guardrails.verdict", screened.verdict().label());
                let code = screened.error_code().map(|code| code.to_string());
                code.iter().for_each(|code| set("rpc.response.status_code", code));
                let kind = if call.is_of_tool() { "tool_error" } else { "_OTHER" };
                ("ran", code.or_else(|| screened.is_error().then(|| kind.into())))
            }
            Outcome::Pending { .. } => ("asked", None),
            Outcome::Refused(refusal) => {
                set("guardrails.reason", refusal.reason());
                ("refused", Some("refused".into()))
            }
            _ => ("failed", Some("no_reply".into())),
        };
        set("guardrails.decision", decision);
        if let Some(error) = error {
            set("error.type", &error);
            self.0.set_status(Status::error(""));
        }
    }
}
