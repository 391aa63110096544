//! The steps of screening one message. The gateway does the recording between them.

use guardrails_scan::Surface;
use serde_json::{Value, json};

use super::fence;
use super::inspect::{Inspector, Judgement, Replacements, Tally};
use super::parts::{self, Form, Part};
use super::{Route, Screened, Untrusted, text_block, text_result};
use crate::ledger::Releases;
use crate::policy::Rules;
use crate::{Categories, Ledger, Secrets, Verdict, json};

/// The JSON-RPC error code of a withheld message, outside the range that MCP reserves.
const WITHHELD: i64 = -31001;

/// A message with its secrets masked and its parts taken out.
pub struct Screening<'a> {
    source: &'a str,
    route: Route,
    rules: &'a Rules,
    ledger: &'a Ledger,
    /// Whether it is the result of a call with side effects.
    had_effects: bool,
    is_error: bool,
    masked: bool,
    parts: Vec<Part>,
    rest: Value,
}

/// What scanning a message found.
pub struct Findings {
    pub tally: Tally,
    parts: Vec<Judgement>,
    rest: Option<Replacements>,
    rest_verdict: Verdict,
}

impl<'a> Screening<'a> {
    pub fn new(
        Untrusted(reply): Untrusted,
        (source, route): (&'a str, Route),
        rules: &'a Rules,
        (ledger, secrets): (&'a Ledger, &Secrets),
        had_effects: bool,
    ) -> Self {
        let is_error = reply.is_err();
        let mut rest = reply.unwrap_or_else(|error| error);
        if route == Route::ToolResult && rules.fence && !is_error {
            parts::fold(&mut rest);
        }
        let mut parts = parts::take(&mut rest, route, is_error);
        let placeholder = || ledger.marks.secret();
        let mut masked = secrets.mask_value(&mut rest, &placeholder);
        for part in &mut parts {
            if let Some(text) = secrets.mask(&part.text, &placeholder) {
                (part.text, masked) = (text, true);
                if matches!(part.form, Form::Binary(_)) {
                    part.form = Form::Uninspectable;
                }
            }
        }
        Self { source, route, rules, ledger, had_effects, is_error, masked, parts, rest }
    }

    pub fn inspect(&self, releases: &Releases) -> Findings {
        let (enabled, marks) = (self.rules.scan, &self.ledger.marks);
        let mut inspector = Inspector { enabled, marks, releases, tally: Tally::default() };
        // A server's forms and sampling requests are meant as instructions.
        let instructs = self.route == Route::Instructions;
        let asks = self.asks();
        let surface =
            |instructs| if instructs { Surface::ToolDescription } else { Surface::Content };
        // Data keeps its strings as they are, and gets its warning in a block of its own.
        let warn_in_place = asks || !self.has_blocks();
        let rest = inspector.value(&self.rest, surface(instructs || asks), warn_in_place);
        let rest_verdict = inspector.tally.verdict;
        let parts = inspector.parts(&self.parts, surface(instructs));
        Findings { tally: inspector.tally, parts, rest, rest_verdict }
    }

    /// The texts that links are learnt from, each with the verdict on it.
    pub fn texts<'s>(&'s self, findings: &'s Findings) -> impl Iterator<Item = (&'s str, Verdict)> {
        // A resource's error and its other fields repeat the request, which the agent wrote.
        let is_call = self.route == Route::ToolResult;
        let parts = if is_call || !self.is_error { &self.parts[..] } else { &[] };
        let rest = if is_call { json::strings(&self.rest) } else { Vec::new() };
        let parts = parts.iter().zip(&findings.parts);
        let parts = parts.map(|(part, judgement)| (part.text.as_str(), judgement.verdict));
        parts.chain(rest.into_iter().map(|text| (text, findings.rest_verdict)))
    }

    /// Builds what the model may see.
    pub fn finish(mut self, findings: Findings) -> Screened {
        let Findings { tally, parts: judgements, rest, rest_verdict } = findings;
        let mark = self.ledger.marks.issue();
        let mut judged = self.parts.iter().zip(&judgements);
        let blocks_binary = judged.any(|(part, judgement)| {
            matches!(part.form, Form::Binary(_)) && judgement.verdict == Verdict::Block
        });
        let Some(mut replacements) = rest.filter(|_| !blocks_binary) else {
            let refusal = self.refusal(tally.categories, &mark);
            return self.withhold(&refusal, &tally);
        };
        if self.parts.iter().any(|part| matches!(part.form, Form::Uninspectable)) {
            return self
                .withhold(fence::UNINSPECTABLE, &Tally { verdict: Verdict::Block, ..tally });
        }

        let all_withheld = !judgements.is_empty() && judgements.iter().all(Judgement::is_withheld);
        // A notice that the first block does not carry itself goes in a block before it.
        let mut unannounced = rest_verdict;
        let mut parts = std::mem::take(&mut self.parts);
        for (index, (part, judgement)) in parts.iter_mut().zip(judgements).enumerate() {
            let is_fenced = self.is_fenced() && !matches!(part.form, Form::Binary(_));
            // A model may never be shown a blob, so a refusal inside one is also said in the clear.
            let carries_notice =
                if judgement.is_withheld() { matches!(part.form, Form::Text) } else { is_fenced };
            let must_lead = self.had_effects && judgement.verdict == Verdict::Block && index > 0;
            if !carries_notice || must_lead {
                unannounced = unannounced.max(judgement.verdict);
            }
            self.present(part, judgement, is_fenced, &mark);
        }
        parts::put_back(&mut self.rest, self.route, self.is_error, parts);
        if !replacements.is_empty() {
            let mut indices = 0..;
            json::rewrite(&mut self.rest, &mut |_| replacements.remove(&indices.next()?));
        }
        let notices = self.notices(&Judgement::new(unannounced, tally.categories));
        if unannounced != Verdict::Allow {
            self.announce(notices.join("\n"));
        }
        let is_refusal = all_withheld && !self.had_effects && self.route == Route::ToolResult;
        if let Some(result) = self.rest.as_object_mut().filter(|_| is_refusal && !self.is_error) {
            // A refusal is text only, since clients validate `structuredContent` even on errors.
            result.insert("isError".into(), true.into());
            result.shift_remove("structuredContent");
        }
        let reply = if self.is_error { Err(self.rest) } else { Ok(self.rest) };
        screened(reply, &tally)
    }

    /// For when the findings could not be recorded.
    pub fn withhold_unrecorded(self, findings: Findings) -> Screened {
        self.withhold(fence::UNRECORDED, &Tally { verdict: Verdict::Block, ..findings.tally })
    }

    /// Replaces the whole message by `refusal`.
    fn withhold(self, refusal: &str, tally: &Tally) -> Screened {
        let text = self.after_ran(refusal);
        let reply = if self.route == Route::ToolResult && !self.is_error {
            Ok(text_result(text, !self.had_effects || self.rest["isError"] == true))
        } else {
            Err(json!({"code": WITHHELD, "message": text}))
        };
        screened(reply, tally)
    }

    fn present(&self, part: &mut Part, judgement: Judgement, is_fenced: bool, mark: &str) {
        if judgement.is_withheld() {
            part.text = self.after_ran(&self.refusal(judgement.categories, mark));
            return;
        }
        let notices = self.notices(&judgement);
        if let Some(redacted) = judgement.redacted {
            part.text = redacted;
        }
        if is_fenced {
            part.text = fence::around(&part.text, self.source, &notices, mark);
        }
    }

    fn notices(&self, judgement: &Judgement) -> Vec<String> {
        let warning = match judgement.verdict {
            Verdict::Allow => None,
            Verdict::Flag => Some(fence::warning(judgement.categories)),
            Verdict::Block => Some(self.after_ran(&fence::redaction(judgement.categories))),
        };
        warning.into_iter().chain(self.masked.then(|| fence::MASKED.into())).collect()
    }

    fn refusal(&self, found: Categories, mark: &str) -> String {
        fence::refusal(self.source, found, mark, self.ledger.is_shared())
    }

    /// A model that reads a refusal as a failure would repeat the call's effects.
    fn after_ran(&self, text: &str) -> String {
        if self.had_effects { format!("{} {text}", fence::RAN) } else { text.into() }
    }

    fn announce(&mut self, notice: String) {
        let (key, block) = match self.route {
            Route::ToolResult | Route::Resource if self.is_error => {
                if let Some(Value::String(message)) = self.rest.get_mut("message") {
                    message.insert_str(0, &format!("{notice}\n"));
                }
                return;
            }
            Route::ToolResult => ("content", text_block(notice)),
            Route::Resource => {
                let uri = &self.rest["contents"][0]["uri"];
                ("contents", json!({"uri": uri, "mimeType": "text/plain", "text": notice}))
            }
            Route::Instructions | Route::Aside => return,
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

    fn asks(&self) -> bool {
        self.rest["resultType"] == "input_required"
    }

    fn has_blocks(&self) -> bool {
        matches!(self.route, Route::ToolResult | Route::Resource) && !self.is_error
    }

    fn is_fenced(&self) -> bool {
        self.rules.fence && matches!(self.route, Route::ToolResult | Route::Resource)
    }
}

fn screened(reply: Result<Value, Value>, tally: &Tally) -> Screened {
    let Tally { verdict, categories, suspicious, .. } = *tally;
    Screened { reply, verdict, categories, suspicious }
}
