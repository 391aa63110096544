//! Finds the settings files that Claude Code merges.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::home::System;
use crate::kit::Kit;
use crate::locate::claude_folder;

/// An administrator's files, and the copy of what an organization sets online.
pub fn managed(kit: &Kit) -> Vec<PathBuf> {
    let folder = match kit.platform.system {
        System::Linux => "/etc/claude-code".into(),
        System::MacOs => "/Library/Application Support/ClaudeCode".into(),
        System::Windows => {
            let programs = kit.platform.folder_in("ProgramFiles");
            programs.unwrap_or(r"C:\Program Files".into()).join("ClaudeCode")
        }
    };
    let parts = fs::read_dir(folder.join("managed-settings.d")).into_iter().flatten().flatten();
    let mut files: Vec<_> = parts.map(|part| part.path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    files.push(folder.join("managed-settings.json"));
    files.push(claude_folder(kit).join("remote-settings.json"));
    files
}

/// The user's file and the files of `project`, with the one that wins first.
pub fn unmanaged(project: &Path, kit: &Kit) -> [PathBuf; 3] {
    let project = project.join(".claude");
    [
        project.join("settings.local.json"),
        project.join("settings.json"),
        claude_folder(kit).join("settings.json"),
    ]
}

/// An environment variable as Claude Code has it in every project.
pub fn variable(name: &str, kit: &Kit) -> Option<String> {
    let mut files = managed(kit).into_iter().chain([claude_folder(kit).join("settings.json")]);
    let in_settings = files.find_map(|file| match &kit.settings(&file)["env"][name] {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    });
    in_settings.or_else(|| Some(kit.platform.variable(name)?.to_str()?.into()))
}
