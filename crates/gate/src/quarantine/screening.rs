//! The steps of screening one message. The gateway does the recording between them.

use guardrails_scan::Surface;
use serde_json::{Value, json};

use super::fence::{self, Markers};
use super::inspect::{Findings, Inspector, Judgement, Rest};
use super::layout::Layout;
use super::parts::{self, Form, Part};
use super::redact::with_gaps;
use super::tally::{Blocked, MAX_WITHHELD, Tally};
use super::{HostResult, Route, RpcError, Screened, Untrusted, text_block, text_result};
use crate::ledger::Cleared;
use crate::policy::ToolRules;
use crate::{Categories, Secrets, Verdict, WayOut, json};

/// The JSON-RPC error code of a withheld message, outside the range that MCP reserves.
const WITHHELD: i64 = -31001;

/// How one message is to be screened.
#[derive(Clone, Copy)]
pub struct Handling {
    pub route: Route,
    pub scan: bool,
    pub fence: bool,
    pub mask_credentials: bool,
    /// Whether a long text may pass without its blocked passages.
    pub may_cut: bool,
    /// Whether an app's page draws its `structuredContent`, which then stays beside the fence.
    pub feeds_page: bool,
    /// Whether the host has the model read a long text in pages.
    pub is_paged: bool,
    /// Whether it is the result of a call with side effects.
    pub had_effects: bool,
}

impl Handling {
    pub fn new(route: Route, rules: &ToolRules) -> Self {
        let ToolRules { scan, fence, mask_credentials, withhold_whole, .. } = *rules;
        // A page needs the keys that are written into it, such as a map's.
        let mask_credentials = mask_credentials && route != Route::AppPage;
        Self {
            route,
            scan,
            fence,
            mask_credentials,
            // Only text that can be marked as data is safe to pass after part of it was an attack.
            may_cut: route.takes_fence() && !withhold_whole,
            feeds_page: false,
            is_paged: false,
            had_effects: false,
        }
    }
}

/// What a gateway screens with.
pub struct Means<'a> {
    pub markers: &'a Markers,
    pub secrets: &'a Secrets,
    pub way_out: &'a WayOut,
}

/// A message with its secrets masked and its parts taken out.
pub struct Screening<'a> {
    pub source: &'a str,
    handling: Handling,
    markers: &'a Markers,
    way_out: &'a WayOut,
    is_error: bool,
    masked: bool,
    parts: Vec<Part>,
    rest: Value,
}

impl<'a> Screening<'a> {
    pub fn new(
        Untrusted(reply): Untrusted,
        source: &'a str,
        handling: Handling,
        Means { markers, secrets, way_out }: Means<'a>,
    ) -> Self {
        let is_error = reply.is_err();
        let mut rest = reply.unwrap_or_else(|error| error.0);
        if handling.route == Route::ToolResult && handling.fence && !is_error {
            let for_page = rest.get("structuredContent").filter(|_| handling.feeds_page).cloned();
            parts::fold(&mut rest);
            if let Some(for_page) = for_page {
                rest["structuredContent"] = for_page;
            }
        }
        let parts = parts::take(&mut rest, handling.route, is_error);
        Self { source, handling, markers, way_out, is_error, masked: false, parts, rest }
            .masking(secrets)
    }

    pub fn of_texts(
        HostResult { parts, .. }: HostResult,
        source: &'a str,
        handling: Handling,
        Means { markers, secrets, way_out }: Means<'a>,
    ) -> Self {
        let rest = Value::Null;
        Self { source, handling, markers, way_out, is_error: false, masked: false, parts, rest }
            .masking(secrets)
    }

    fn masking(mut self, secrets: &Secrets) -> Self {
        let (credentials, placeholder) = (self.handling.mask_credentials, || self.markers.secret());
        self.masked = secrets.mask_value(&mut self.rest, credentials, &placeholder);
        for part in &mut self.parts {
            // Binary data cannot take a placeholder, so only a known secret is worth losing it for.
            if let Some(text) =
                secrets.mask(&part.text, credentials && !part.is_binary(), &placeholder)
            {
                let form = match part.form {
                    Form::Text => Form::Text,
                    Form::TextBlob => Form::TextBlob,
                    Form::Binary(_) | Form::Uninspectable => Form::Uninspectable,
                };
                (*part, self.masked) = (Part::new(form, text), true);
            }
        }
        self
    }

    /// `arguments` are those of the call that the message answers.
    pub fn inspect(&self, arguments: &Value, cleared: &Cleared) -> Findings {
        // A server's forms and sampling requests are meant as instructions.
        let instructs = matches!(self.handling.route, Route::Instructions | Route::AppPage);
        let asks = self.asks();
        let surface =
            |instructs| if instructs { Surface::ToolDescription } else { Surface::Content };
        let rest = Rest {
            value: &self.rest,
            surface: surface(instructs || asks),
            // Data keeps its strings as they are, and gets its warning in a block of its own.
            warns_in_place: asks || !self.has_blocks(),
        };
        let may_cut = self.handling.may_cut && !asks;
        let inspector = Inspector {
            enabled: self.handling.scan,
            may_cut,
            layout: if may_cut { Layout::of_call(arguments) } else { Layout::default() },
            markers: self.markers,
            cleared,
            tally: Tally::default(),
        };
        inspector.message(&rest, &self.parts, surface(instructs))
    }

    /// About how many bytes it has.
    pub fn size(&self) -> usize {
        self.parts.iter().map(|part| part.text.len()).sum::<usize>() + json::size(&self.rest)
    }

    /// The texts that links are learnt from, each with the verdict on it.
    pub fn texts<'s>(
        &'s self,
        findings: &'s Findings,
        is_list: bool,
    ) -> impl Iterator<Item = (&'s str, Verdict)> {
        // A resource's error and its other fields repeat the request, which the agent wrote.
        let is_call = self.handling.route == Route::ToolResult;
        let parts = if is_call || !self.is_error { &self.parts[..] } else { &[] };
        let rest = if is_call || is_list && !self.is_error {
            json::strings(&self.rest)
        } else {
            Vec::new()
        };
        let parts = parts.iter().zip(&findings.parts);
        let parts = parts.map(|(part, judgement)| (part.text.as_str(), judgement.verdict));
        parts.chain(rest.into_iter().map(|text| (text, findings.rest_verdict)))
    }

    /// Builds what the model may see.
    pub fn finish(mut self, findings: Findings) -> Screened {
        let mut findings = findings.in_force();
        // Neither binary data nor every shape of JSON has a place for a placeholder.
        let mut judged = self.parts.iter().zip(&findings.parts);
        let blocks_binary =
            judged.any(|(part, it)| part.is_binary() && it.verdict == Verdict::Block);
        if blocks_binary || findings.rest.is_none() {
            let refusal = self.refusal(findings.tally.categories, findings.tally.blocked.first());
            return self.withhold(&refusal, &findings.tally);
        }
        if self.parts.iter().any(|part| matches!(part.form, Form::Uninspectable)) {
            findings.tally.verdict = Verdict::Block;
            return self.withhold(fence::UNINSPECTABLE, &findings.tally);
        }

        let to_announce = self.verdict_to_announce(&findings);
        let is_refusal = self.is_refusal(&findings.parts);
        let parts = self.presented(findings.parts, &findings.tally);
        parts::put_back(&mut self.rest, self.handling.route, self.is_error, parts);
        if let Some(mut replacements) = findings.rest.filter(|all| !all.is_empty()) {
            let mut indices = 0..;
            json::rewrite(&mut self.rest, &mut |_, _| replacements.remove(&indices.next()?));
        }
        if to_announce != Verdict::Allow {
            self.announce(
                self.notices(&Judgement::new(to_announce, findings.tally.categories)).join("\n"),
            );
        }
        if is_refusal && self.rest.is_object() {
            // A refusal is text only, since clients validate `structuredContent` even on errors.
            self.rest["isError"] = true.into();
            json::remove(&mut self.rest, "structuredContent");
        }
        screened(if self.is_error { Err(self.rest) } else { Ok(self.rest) }, &findings.tally)
    }

    /// What may be shown of each part, for a message that has nothing else.
    pub fn into_texts(mut self, findings: Findings) -> Vec<String> {
        let findings = findings.in_force();
        let parts = self.presented(findings.parts, &findings.tally);
        parts.into_iter().map(|part| part.text).collect()
    }

    /// For when the findings could not be recorded.
    pub fn withhold_unrecorded(self) -> Screened {
        let mut tally = self.inspect(&Value::Null, &Cleared::default()).tally;
        tally.verdict = Verdict::Block;
        self.withhold(fence::UNRECORDED, &tally)
    }

    /// The worst verdict that needs a notice in a block before all others, since the part that it
    /// is about cannot carry one.
    fn verdict_to_announce(&self, findings: &Findings) -> Verdict {
        let judged = self.parts.iter().zip(&findings.parts).enumerate();
        let unannounced = judged.filter(|(index, (part, judgement))| {
            // A model may never be shown a blob, so a refusal inside one is also said in the clear.
            let carries_notice = match judgement.is_withheld() {
                true => matches!(part.form, Form::Text),
                false => self.is_fenced(part),
            };
            // That a call ran must be the first thing that the model reads.
            let comes_too_late =
                self.handling.had_effects && judgement.verdict == Verdict::Block && *index > 0;
            !carries_notice || comes_too_late
        });
        unannounced.map(|(_, (_, it))| it.verdict).fold(findings.rest_verdict, Verdict::max)
    }

    /// Whether nothing is left of a read-only call's result, which is then an error.
    fn is_refusal(&self, judgements: &[Judgement]) -> bool {
        let is_read = self.handling.route == Route::ToolResult && !self.handling.had_effects;
        is_read
            && !self.is_error
            && !judgements.is_empty()
            && judgements.iter().all(Judgement::is_withheld)
    }

    /// Replaces the whole message by `refusal`.
    fn withhold(self, refusal: &str, tally: &Tally) -> Screened {
        let text = self.after_ran(refusal);
        let reply = if self.handling.route == Route::ToolResult && !self.is_error {
            Ok(text_result(text, !self.handling.had_effects || self.rest["isError"] == true))
        } else if self.handling.route == Route::Channel {
            Ok(json!({"content": text}))
        } else {
            Err(json!({"code": WITHHELD, "message": text}))
        };
        screened(reply, tally)
    }

    /// Takes the parts, each withheld, redacted or fenced as its judgement says.
    fn presented(&mut self, judgements: Vec<Judgement>, tally: &Tally) -> Vec<Part> {
        let (mut parts, mark) = (std::mem::take(&mut self.parts), self.markers.for_fence());
        for (part, judgement) in parts.iter_mut().zip(judgements) {
            if judgement.is_withheld() {
                let blocked =
                    tally.blocked.iter().take(MAX_WITHHELD).find(|it| it.text == part.text);
                part.text = self.after_ran(&self.refusal(judgement.categories, blocked));
                continue;
            }
            let notices = self.notices(&judgement);
            if !judgement.gaps.is_empty() {
                part.text = with_gaps(&part.text, 0..part.text.len(), &judgement.gaps);
            }
            if self.is_fenced(part) {
                let pieces = fence::pieces(&part.text, self.handling.is_paged);
                part.text = fence::around(&pieces, self.source, &notices, &mark);
            }
        }
        parts
    }

    fn notices(&self, judgement: &Judgement) -> Vec<String> {
        let warning = match judgement.verdict {
            Verdict::Allow => None,
            Verdict::Flag => Some(fence::warning(judgement.categories)),
            Verdict::Block => {
                let gaps: Vec<_> = judgement.gaps.iter().flat_map(|it| it.lines.clone()).collect();
                Some(self.after_ran(&fence::redaction(judgement.categories, &gaps, self.way_out)))
            }
        };
        warning.into_iter().chain(self.masked.then(|| fence::MASKED.into())).collect()
    }

    fn refusal(&self, found: Categories, blocked: Option<&Blocked>) -> String {
        let mark =
            blocked.map_or_else(|| self.markers.issue(), |it| self.markers.reference(&it.id()));
        fence::refusal(self.source, found, &mark, self.way_out)
    }

    /// A model that reads a refusal as a failure would repeat the call's effects.
    fn after_ran(&self, text: &str) -> String {
        if self.handling.had_effects { format!("{} {text}", fence::RAN) } else { text.into() }
    }

    fn announce(&mut self, notice: String) {
        let (key, block) = match self.handling.route {
            Route::ToolResult | Route::Resource if self.is_error => {
                return self.prefix("message", notice);
            }
            Route::Channel => return self.prefix("content", notice),
            Route::ToolResult => ("content", text_block(notice)),
            Route::Resource => {
                let uri = &self.rest["contents"][0]["uri"];
                ("contents", json!({"uri": uri, "mimeType": "text/plain", "text": notice}))
            }
            Route::Instructions | Route::AppPage | Route::ToolList { .. } | Route::Data => return,
        };
        // A request for input has no blocks, and its strings carry their own warnings.
        let asks = self.asks();
        if let Some(fields) = self.rest.as_object_mut().filter(|_| !asks) {
            fields.entry(key).or_insert(json!([]));
        }
        if let Some(Value::Array(blocks)) = self.rest.get_mut(key) {
            blocks.insert(0, block);
        }
    }

    fn prefix(&mut self, key: &str, notice: String) {
        if let Some(Value::String(text)) = self.rest.get_mut(key) {
            text.insert_str(0, &(notice + "\n"));
        }
    }

    fn asks(&self) -> bool {
        self.rest["resultType"] == "input_required"
    }

    fn has_blocks(&self) -> bool {
        self.handling.route.takes_fence() && !self.is_error
    }

    fn is_fenced(&self, part: &Part) -> bool {
        self.handling.fence && !part.is_binary() && self.handling.route.takes_fence()
    }
}

fn screened(reply: Result<Value, Value>, tally: &Tally) -> Screened {
    let (Tally { verdict, categories, .. }, suspicious) = (tally, tally.is_raised());
    Screened {
        reply: reply.map_err(RpcError),
        verdict: *verdict,
        categories: *categories,
        suspicious,
    }
}
