//! Hands a link to the person's browser, which gets none of our streams and no shell.

use std::env;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use tokio::process::Command;

/// An opener that has not failed by then is taken to be the browser itself, still running.
const FAILS_WITHIN: Duration = Duration::from_secs(3);
/// They would draw over the terminal that the host runs in.
const TEXT_BROWSERS: [&str; 8] =
    ["browsh", "carbonyl", "elinks", "links", "links2", "lynx", "w3m", "www-browser"];

/// The commands to try, in order.
pub struct Browser(Vec<Vec<String>>);

impl Browser {
    /// The commands in `BROWSER`, a list like `PATH`, or else the desktop's own opener.
    pub fn find() -> Self {
        let mut commands: Vec<_> = match env::var_os("BROWSER").filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).map(|entry| words(&entry)).collect(),
            None => desktop_opener().map(|opener| words(opener.as_ref())).into_iter().collect(),
        };
        commands.retain(|words| words.first().is_some_and(|program| !is_text_browser(program)));
        Self(commands)
    }

    /// Whether there is any command to try.
    pub fn exists(&self) -> bool {
        !self.0.is_empty()
    }

    /// The first of the commands whose program is installed.
    pub fn installed(&self) -> Option<&str> {
        let mut programs = self.0.iter().filter_map(|words| words.first());
        programs.find(|program| which::which(program).is_ok()).map(String::as_str)
    }

    /// Opens `link`. The error never holds the link.
    pub async fn open(&self, link: &str) -> anyhow::Result<()> {
        let mut outcome = Err(anyhow!("no graphical browser was found; set BROWSER to one"));
        for (program, arguments) in self.0.iter().filter_map(|words| words.split_first()) {
            let opened = run(program, arguments, link).await;
            outcome = opened.with_context(|| format!("cannot open a browser with `{program}`"));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

fn words(entry: &Path) -> Vec<String> {
    let text = entry.to_string_lossy();
    match entry.is_file() {
        true => vec![text.into()],
        false => text.split_whitespace().map(String::from).collect(),
    }
}

fn desktop_opener() -> Option<&'static str> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    if cfg!(target_os = "macos") {
        Some("/usr/bin/open")
    } else if cfg!(windows) {
        Some("rundll32 url.dll,FileProtocolHandler")
    } else {
        // Without a display, `xdg-open` turns to text browsers.
        (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")).then_some("xdg-open")
    }
}

fn is_text_browser(program: &str) -> bool {
    Path::new(program)
        .file_stem()
        .is_some_and(|name| TEXT_BROWSERS.iter().any(|text| name == *text))
}

async fn run(program: &str, arguments: &[String], link: &str) -> anyhow::Result<()> {
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|argument| argument.replace("%s", link)));
    if !arguments.iter().any(|argument| argument.contains("%s")) {
        command.arg(link);
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In its own group, it cannot read our terminal, and outlives a signal to the host's group.
    #[cfg(unix)]
    command.process_group(0);
    if let Ok(status) = tokio::time::timeout(FAILS_WITHIN, command.spawn()?.wait()).await {
        let status = status?;
        ensure!(status.success(), "it ended with {status}");
    }
    Ok(())
}
