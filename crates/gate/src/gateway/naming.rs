//! A request's targets and arguments, as the audit trail keeps them: masked, and cut short.

use serde_json::Value;

use super::Gateway;
use super::granting::MAX_SHOWN;
use super::known_tool::KnownTool;
use crate::ledger::NamedTarget;
use crate::store::Result;
use crate::targets::{Reading, Target};
use crate::visible::shortened;
use crate::{Call, json, without_stalling};

/// How much is kept of a call's arguments, and of each text among them if they have more.
const MAX_ARGUMENT_BYTES: usize = 4096;
const MAX_TEXT_BYTES: usize = 512;
/// How many characters of a target are kept.
const MAX_TARGET: usize = 300;
/// How much is kept of all that a read names. An agent can cause any number of reads.
const MAX_PLAIN_BYTES: usize = 2048;
/// A longer value names nothing, and is not worth masking.
const MAX_NAME_BYTES: usize = 8192;

impl<T: Sync> Gateway<T> {
    fn named(&self, argument: &str, written: &str) -> NamedTarget {
        let argument = if argument.len() < MAX_NAME_BYTES { argument } else { "…" };
        let name = argument.rsplit('.').next().unwrap_or_default();
        let value = match written.len() {
            bytes @ MAX_NAME_BYTES.. => format!("({bytes} bytes)"),
            _ => {
                let masked = self.secrets.masked_arguments(name, &written.into());
                shortened(masked.as_str().unwrap_or_default(), MAX_TARGET).into()
            }
        };
        NamedTarget {
            argument: shortened(&self.secrets.masked(argument), 64).into(),
            value,
            from: None,
        }
    }

    /// What a call names that changes nothing, or did not run: all but its longer texts. Working out
    /// each argument's role would slow every read.
    pub(super) fn plain_targets(&self, call: &Call) -> Vec<NamedTarget> {
        let mut targets = Vec::new();
        self.add_plain("", call.arguments(), &mut targets);
        let mut bytes = 0;
        let fits = |target: &&NamedTarget| {
            bytes += target.argument.len() + target.value.len();
            bytes <= MAX_PLAIN_BYTES
        };
        let fitting = targets.iter().take_while(fits).count();
        first(fitting, targets)
    }

    fn add_plain(&self, name: &str, value: &Value, targets: &mut Vec<NamedTarget>) {
        let is_name = |text: &str| text.len() <= MAX_TARGET || !text.contains([' ', '\n']);
        match value {
            _ if targets.len() > MAX_SHOWN => {}
            Value::String(text) if is_name(text) => targets.push(self.named(name, text)),
            Value::Number(number) => targets.push(self.named(name, &number.to_string())),
            Value::Array(items) => items.iter().for_each(|it| self.add_plain(name, it, targets)),
            Value::Object(fields) => {
                fields.iter().for_each(|(key, it)| self.add_plain(key, it, targets))
            }
            _ => {}
        }
    }

    /// The targets of a call that acts or asks, as it writes them, each with the read that
    /// supplied it. `page` is where it lands if it acts on a browser's page.
    pub(super) async fn traced_targets(
        &self,
        call: &Call,
        tool: &KnownTool,
        page: Option<&Target>,
    ) -> Result<Vec<NamedTarget>> {
        let written = without_stalling(call.size(), || {
            let mut aim = Reading::new(call.tool(), &tool.rules)
                .with_paths_as_written()
                .aim(call.arguments(), tool.schema());
            aim.add_mentions();
            aim.targets
        });
        let mut targets = Vec::new();
        for Target { argument, written, .. } in page.into_iter().chain(&written).take(MAX_SHOWN + 1)
        {
            let target = self.named(argument, written);
            targets.push(NamedTarget {
                from: self.source_of(written, &target.value).await?,
                ..target
            });
        }
        Ok(first(MAX_SHOWN, targets))
    }

    /// The strings among the targets of a host's own tool.
    pub(super) fn host_targets(&self, targets: &Value) -> Vec<NamedTarget> {
        let strings = json::named_strings("", targets).into_iter().take(MAX_SHOWN + 1);
        first(MAX_SHOWN, strings.map(|(name, text)| self.named(name, text)).collect())
    }

    /// Long texts are cut first, so that they do not push out the arguments after them.
    pub(super) fn recorded_arguments(&self, call: &Call) -> String {
        let cut = |text: &str, room| {
            let kept = text.floor_char_boundary(room);
            (kept < text.len())
                .then(|| format!("{}… ({} more bytes)", &text[..kept], text.len() - kept))
        };
        without_stalling(call.size(), || {
            let mut masked = self.secrets.masked_arguments("", call.arguments());
            if call.size() > MAX_ARGUMENT_BYTES {
                json::rewrite(&mut masked, &mut |_, text| cut(text, MAX_TEXT_BYTES));
            }
            let text = masked.to_string();
            cut(&text, MAX_ARGUMENT_BYTES).unwrap_or(text)
        })
    }
}

/// At most `count` of `targets`, and then one that says if there were more.
fn first(count: usize, mut targets: Vec<NamedTarget>) -> Vec<NamedTarget> {
    let count = count.min(MAX_SHOWN);
    if targets.len() > count {
        targets.truncate(count);
        targets.push(NamedTarget {
            argument: "others".into(),
            value: "(not kept)".into(),
            from: None,
        });
    }
    targets
}
