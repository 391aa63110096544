//! Shows a plan, asks, and writes it.

use std::fs;
use std::io::{self, Write};
use std::process::ExitCode;

use anstream::{eprintln, print, println};
use anstyle::Style;
use anyhow::{Context, bail, ensure};
use guardrails_gate::visible;

use super::backup::{Backups, Occasion};
use super::kit::Kit;
use super::locate::{ConfigFile, Host, Role};
use super::plan::{Change, Direction, Plan};
use super::{diff, hand_over};

/// Whether to go ahead.
#[derive(clap::Args)]
pub struct Consent {
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
    /// Show the changes and make none
    #[arg(long)]
    dry_run: bool,
}

/// What came of a plan.
pub struct Applied {
    /// 1 if the user declined, and 2 if some file could not be read or written.
    pub exit: ExitCode,
    /// `false` if the user declined, or only wanted to look.
    pub is_in_force: bool,
}

/// Shows `plan`, and writes it if the user agrees.
pub fn carry_out(plan: &Plan, consent: &Consent, kit: &Kit) -> anyhow::Result<Applied> {
    let mut outcome = ExitCode::SUCCESS;
    let mut fail = |file: &ConfigFile, error: &anyhow::Error| {
        let message = format!("{} is left untouched: {error:#}", file.path.display());
        eprintln!("error: {}", visible(&message));
        outcome = ExitCode::from(2);
    };
    let mut pending = Vec::new();
    for (file, change) in &plan.files {
        match change {
            Ok(change) => {
                show(file, change);
                pending.extend((change.before != change.after).then_some((file, change)));
            }
            Err(error) => fail(file, error),
        }
    }

    if plan.starts_observing() {
        let agents = Vec::from_iter(plan.agents()).join(", ");
        println!("For a week, nothing will ask or be withheld in: {agents}.");
    } else if pending.is_empty() {
        let is_silent = |change: &anyhow::Result<Change>| {
            change.as_ref().is_ok_and(|change| change.notes.is_empty())
        };
        if plan.direction != Direction::Uninstall && plan.files.iter().all(|(_, c)| is_silent(c)) {
            println!("No MCP server was found. Add one to a host, or name a file with --config.");
        }
        println!("Nothing to change.");
        return Ok(Applied { exit: outcome, is_in_force: !consent.dry_run });
    }
    if plan.direction != Direction::Uninstall
        && pending.iter().any(|(file, _)| file.role == Role::Shared)
    {
        eprintln!("warning: this puts a path on your machine into a file that others may use.");
    }
    if consent.dry_run {
        println!("Dry run: nothing was changed.");
        return Ok(Applied { exit: outcome, is_in_force: false });
    }
    if !consent.yes && !ask(pending.len())? {
        println!("Nothing was changed.");
        return Ok(Applied { exit: ExitCode::FAILURE, is_in_force: false });
    }

    for (file, change) in &pending {
        check_unchanged(file, change)
            .with_context(|| format!("nothing was written: {}", file.path.display()))?;
    }
    let mut written = Vec::new();
    for (file, change) in pending {
        match write(file, change, plan.direction, kit) {
            Ok(()) => written.push(file),
            Err(error) => fail(file, &error),
        }
    }
    if !written.is_empty() {
        println!("Restart the host for this to take effect.");
    }
    if !written.is_empty() && plan.direction != Direction::Uninstall {
        if written.iter().any(|file| file.is(Host::Codex, Role::Hooks)) {
            println!("Codex will ask you to trust the new hooks, and skips them until you do.");
        }
        println!("`mcp-guardrails-kit doctor` checks that all works; `uninstall` undoes this.");
    }
    Ok(Applied { exit: outcome, is_in_force: true })
}

fn show(file: &ConfigFile, change: &Change) {
    if change.notes.is_empty() && change.before == change.after {
        return;
    }
    let bold = Style::new().bold();
    println!("{bold}{}: {}{bold:#}", file.agent(), visible(&file.path.to_string_lossy()));
    for (name, note) in &change.notes {
        println!("  {}: {}", visible(name), visible(note));
    }
    if change.before != change.after {
        diff::print(file, change.texts());
    }
    println!();
}

fn ask(files: usize) -> anyhow::Result<bool> {
    match files {
        0 => print!("Go ahead? [y/N] "),
        1 => print!("Change 1 file? [y/N] "),
        _ => print!("Change {files} files? [y/N] "),
    }
    io::stdout().flush()?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        println!();
        bail!("no answer, so nothing was changed; pass --yes to go ahead without being asked");
    }
    Ok(matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes"))
}

fn check_unchanged(file: &ConfigFile, change: &Change) -> anyhow::Result<()> {
    ensure!(
        file.read()? == change.before,
        "it changed since the diff was made; close the host and try again"
    );
    Ok(())
}

/// Backs the file up, then replaces it in one step, so that a host never reads half of it.
fn write(
    file: &ConfigFile,
    change: &Change,
    direction: Direction,
    kit: &Kit,
) -> anyhow::Result<()> {
    let path = file.real_path();
    let metadata = fs::metadata(&path).ok();
    ensure!(
        !metadata.as_ref().is_some_and(|metadata| metadata.permissions().readonly()),
        "it is read-only; make it writable, or make the change where the file comes from"
    );
    let occasion = match (direction, &change.before) {
        (Direction::Uninstall, _) => Occasion::Uninstall,
        (Direction::Install(_), Some(_)) => Occasion::Install,
        (Direction::Install(_), None) => Occasion::Create,
    };
    let [before, after] = change.texts();
    let backup = Backups::of(file, &kit.home)
        .save(occasion, before, after)
        .with_context(|| format!("cannot keep a backup in {}", kit.home.state.display()))?;
    hand_over::note_install(file, &kit.home).context("cannot note the time of this change")?;

    if change.after.is_none() {
        fs::remove_file(&path).context("cannot remove it")?;
    } else {
        let folder = path.parent().context("it is in no folder")?;
        fs::create_dir_all(folder).context("cannot make its folder")?;
        let mut draft =
            tempfile::NamedTempFile::new_in(folder).context("cannot write in its folder")?;
        draft.write_all(after.as_bytes())?;
        if let Some(metadata) = metadata {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                fchown(draft.as_file(), Some(metadata.uid()), Some(metadata.gid()))
                    .context("cannot keep its owner; run this as that user")?;
            }
            draft.as_file().set_permissions(metadata.permissions())?;
        }
        draft.as_file().sync_all()?;
        check_unchanged(file, change)?;
        draft.persist(&path).context("cannot replace it")?;
    }
    let shown = visible(&file.path.to_string_lossy()).into_owned();
    match occasion {
        Occasion::Create => println!("Created {shown}"),
        _ => println!("Changed {shown} (backup: {})", backup.display()),
    }
    Ok(())
}
