//! What `install` would do to one file.

use anyhow::ensure;
use serde_json::Value;

use super::{Change, Extras, GUARDED, OWN_PROMPT, UPDATE, WRAP};
use crate::backup::{Backups, Originals};
use crate::document::Document;
use crate::entry;
use crate::hand_over::{self, gemini};
use crate::hooks::settings::{Hooks, Purpose};
use crate::hooks::{BUILT_IN_TOOLS, HookHost};
use crate::kit::Kit;
use crate::locate::{ConfigFile, Host, Selection, Slot};

/// A file's settings as they are being changed.
struct Draft<'a> {
    file: &'a ConfigFile,
    kit: &'a Kit,
    extras: Extras,
    config: Value,
    notes: Vec<(String, String)>,
    involves_kit: bool,
}

/// `has_gateway` says whether one of the user's own servers in this host will be wrapped.
pub fn plan(
    file: &ConfigFile,
    extras: Extras,
    has_gateway: bool,
    selection: &Selection,
    kit: &Kit,
) -> anyhow::Result<Change> {
    let before = file.read()?;
    let document = file.parse(before.as_deref())?;
    let config = document.value().clone();
    let mut draft = Draft { file, kit, extras, config, notes: Vec::new(), involves_kit: false };
    draft.wrap_servers(&document);
    if let Some(host) = HookHost::configured_in(file) {
        let hooks = Hooks { host, kit };
        draft.guard_built_in_tools(hooks, selection.host.is_some() || host.is_in_use(kit))?;
        draft.hand_over_by_hook(hooks, has_gateway)?;
    }
    let Draft { config, notes, involves_kit, .. } = draft;
    ensure!(
        selection.config.is_none() || !notes.is_empty(),
        "it lists no server under `mcpServers`; check the path after --config"
    );
    let after =
        if config == *document.value() { before.clone() } else { Some(document.edited(&config)?) };
    Ok(Change { before, after, notes, involves_kit })
}

impl Draft<'_> {
    fn wrap_servers(&mut self, document: &Document) {
        let Self { file, kit, .. } = *self;
        let originals = gemini::applies_to(file)
            .then(|| Originals::of(file, &Backups::of(file, &kit.home).installs()));
        let mut has_wrapped = false;
        for (slot, wrapped) in wrap_all(file, document, kit) {
            let Some(entry) = self.config.pointer_mut(&slot.pointer) else { continue };
            let mut wrapped = match wrapped {
                Ok(wrapped) => wrapped,
                Err(reason) => {
                    self.notes.push((slot.label(), format!("left alone: {reason}")));
                    continue;
                }
            };
            let was_guarded = entry::kit_command(entry, kit).is_some();
            let mut prompt = None;
            if let Some(originals) = &originals {
                let original =
                    if was_guarded { originals.entry(&slot, kit) } else { Some(&*entry) };
                let stays = match gemini::has_rule(&slot.name, file, document.value(), kit) {
                    true => Some("a rule of yours may cover this server"),
                    false => self
                        .extras
                        .observe
                        .then_some("nothing else asks; run `install` after the week"),
                };
                prompt = gemini::hand_over(&mut wrapped, original, stays, file, kit);
            }
            let note = match (was_guarded, wrapped == *entry) {
                (_, true) => GUARDED,
                (true, false) => UPDATE,
                (false, false) => WRAP,
            };
            let prompt = prompt.filter(|_| note != GUARDED).map(|it| format!("; {it}"));
            self.notes.push((slot.label(), format!("{note}{}", prompt.unwrap_or_default())));
            has_wrapped |= note == WRAP;
            self.involves_kit = true;
            *entry = wrapped;
        }
        if has_wrapped && !hand_over::is_possible_in(file) {
            let why = "stays, since a rule that skips it could cover an unguarded server too";
            self.notes.push((OWN_PROMPT.into(), why.into()));
        }
    }

    fn guard_built_in_tools(&mut self, hooks: Hooks, is_in_use: bool) -> anyhow::Result<()> {
        let (before, had_hooks) =
            (self.config.clone(), hooks.any(&self.config, Purpose::Guard).is_some());
        hooks.refresh(&mut self.config, Purpose::Guard)?;
        if self.extras.hooks && is_in_use {
            hooks.add(&mut self.config, Purpose::Guard)?;
        }
        let note = match (had_hooks, self.config != before) {
            (false, false) => return Ok(()),
            (false, true) => "add hooks",
            (true, true) => UPDATE,
            (true, false) => GUARDED,
        };
        self.notes.push((BUILT_IN_TOOLS.into(), note.into()));
        self.involves_kit = true;
        Ok(())
    }

    fn hand_over_by_hook(&mut self, hooks: Hooks, has_gateway: bool) -> anyhow::Result<()> {
        let before = self.config.clone();
        hooks.refresh(&mut self.config, Purpose::HandOver)?;
        if has_gateway && matches!(self.file.host, Some(Host::ClaudeCode | Host::Codex)) {
            hooks.add(&mut self.config, Purpose::HandOver)?;
        }
        if self.config != before {
            let when = if self.extras.observe { "after the week, " } else { "" };
            let note =
                format!("{when}skipped for wrapped servers; your ask and deny rules still apply");
            self.notes.push((OWN_PROMPT.into(), note));
        }
        Ok(())
    }
}

/// Each server in `document`, with its wrapped entry or the reason why it cannot be wrapped.
pub fn wrap_all(
    file: &ConfigFile,
    document: &Document,
    kit: &Kit,
) -> Vec<(Slot, Result<Value, String>)> {
    let config = document.value();
    let wrap = |slot: Slot| {
        let wrapped = entry::wrap(&slot.name, config.pointer(&slot.pointer)?, file, kit);
        Some((slot, wrapped))
    };
    let mut servers: Vec<_> = file.slots(config).into_iter().filter_map(wrap).collect();
    keep_comments(document, &mut servers);
    servers
}

/// Refuses the entries whose wrapping would lose a comment. Each check edits the whole file, so
/// this finds them by halving the list instead of trying each entry.
fn keep_comments(document: &Document, servers: &mut [(Slot, Result<Value, String>)]) {
    let mut config = document.value().clone();
    for (slot, wrapped) in servers.iter() {
        if let (Some(entry), Ok(wrapped)) = (config.pointer_mut(&slot.pointer), wrapped) {
            entry.clone_from(wrapped);
        }
    }
    if !document.would_lose_comment(&config) {
        return;
    }
    if let [(_, wrapped)] = servers {
        *wrapped = Err("a comment in it would be lost; move the comment above the entry".into());
    } else {
        let (first, second) = servers.split_at_mut(servers.len() / 2);
        keep_comments(document, first);
        keep_comments(document, second);
    }
}
