//! What `uninstall` would do to one file.

use serde_json::Value;

use super::{Change, OWN_PROMPT, UNWRAP};
use crate::backup::{Backups, Originals};
use crate::entry;
use crate::hand_over::gemini;
use crate::hooks::settings::{Hooks, Purpose};
use crate::hooks::{BUILT_IN_TOOLS, HookHost};
use crate::kit::Kit;
use crate::locate::ConfigFile;

pub fn plan(file: &ConfigFile, kit: &Kit) -> anyhow::Result<Change> {
    let before = file.read()?;
    let current = file.parse(before.as_deref())?;
    let installs = Backups::of(file, &kit.home).installs();
    let originals = Originals::of(file, &installs);

    // While the text is exactly what an `install` wrote, restore the backup from before that
    // `install`. Whatever is still wrapped after that is unwrapped by editing.
    let mut after = before.clone();
    for backup in installs {
        if after.as_deref().is_some_and(|text| backup.led_to(text)) {
            after = backup.before;
        }
    }
    if let Some(text) = &mut after {
        let document = file.parse(Some(text))?;
        *text = document.edited(&without_kit(document.value(), &originals, file, kit).0)?;
    }
    let (_, notes) = without_kit(current.value(), &originals, file, kit);
    Ok(Change { involves_kit: before != after, before, after, notes })
}

/// `config` with the kit taken out, and a note on each thing that this concerns.
fn without_kit(
    config: &Value,
    originals: &Originals,
    file: &ConfigFile,
    kit: &Kit,
) -> (Value, Vec<(String, String)>) {
    let (mut config, mut notes) = (config.clone(), Vec::new());
    for slot in file.slots(&config) {
        let Some(entry) = config.pointer_mut(&slot.pointer) else { continue };
        let original = originals.entry(&slot, kit);
        let mut untrusted = entry.clone();
        gemini::take_back(&mut untrusted, original, file, kit);
        match entry::unwrap(&untrusted, original.and_then(Value::as_object), file, kit) {
            Ok(plain) if plain == *entry => {}
            Ok(plain) => {
                *entry = plain;
                notes.push((slot.label(), UNWRAP.into()));
            }
            Err(reason) => notes.push((slot.label(), format!("left alone: {reason}"))),
        }
    }
    if let Some(host) = HookHost::configured_in(file) {
        let hooks = Hooks { host, kit };
        for (purpose, name, note) in [
            (Purpose::Guard, BUILT_IN_TOOLS, "remove hooks"),
            (Purpose::HandOver, OWN_PROMPT, "give it back"),
        ] {
            let with_hooks = config.clone();
            hooks.remove(&mut config, purpose);
            notes.extend((config != with_hooks).then(|| (name.into(), note.into())));
        }
    }
    (config, notes)
}
