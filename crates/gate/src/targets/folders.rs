//! Which folder a grant may be offered for, and which files inside one it leaves out.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use super::{Allowed, Kind, Target};
use crate::guards::paths::{self, MAX_PATH};
use crate::visible::is_hidden;
use crate::words::has;

const STEERS: &str = "such a file can run code or steer agents";

/// Nearly all settings, hooks and tasks have a name that starts with a dot, so any such name is
/// left out of a grant, apart from these.
const HARMLESS: &str = ".gitignore .gitkeep .keep .dockerignore .editorconfig .prettierignore \
    .eslintignore .env.example";
/// The names without a dot. With a `HEAD`, git takes any folder for a repository, and obeys its
/// settings.
const STEERING: &str = "agents.md agent.md agents.override.md claude.md claude.local.md gemini.md \
    qwen.md skill.md copilot-instructions.md mcp.json mcp_config.json claude_desktop_config.json \
    opencode.json opencode.jsonc jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml \
    appveyor.yml buildspec.yml cloudbuild.yaml lefthook.yml lefthook.yaml mise.toml config.fish \
    head";
const STEERING_ENDINGS: [&str; 3] = [".env", ".code-workspace", "profile.ps1"];
/// Folders of settings, which count wherever they stand in a path.
const SETTINGS: &str = ".git .github .gitlab .circleci .husky .claude .codex .cursor .gemini \
    .windsurf .vscode .idea .zed .devcontainer .config .ssh";
/// Folders at the top of a disk or a home that hold the system's settings and programs.
const SYSTEM: &str = "etc usr bin sbin lib boot library system windows appdata";

static HOME: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::home_dir().map(|home| paths::resolved(Path::new(""), &home)));

/// The targets of one path. Servers differ on whether `..` or a symbolic link counts first, so a
/// path that has both may have two.
pub fn targets(argument: &str, written: &str, from_working_folder: bool) -> Vec<Target> {
    let target = |kind| Target::new(argument, written, kind);
    let names: Vec<_> = written.split(['/', '\\']).filter(|it| !it.is_empty()).collect();
    let base = || std::env::current_dir().unwrap_or_default();
    // What a steering file's name leads to steers too, whatever that is called.
    let is_steering = names.last().is_some_and(|name| steers(name));
    match places(written, from_working_folder.then(base)) {
        Some(_) if is_steering && !with_home(written).is_dir() => {
            vec![target(Kind::Unsafe(STEERS))]
        }
        Some(places) => places.into_iter().map(Kind::Path).map(target).collect(),
        None if names.iter().any(|name| steers(name)) => vec![target(Kind::Unsafe(STEERS))],
        None => vec![Target::value(argument, written)],
    }
}

/// Everywhere that a server could take `written` to lead. `None` if that cannot be told.
pub fn places(written: &str, base: Option<PathBuf>) -> Option<Vec<PathBuf>> {
    // Servers trim spaces and quotes, undo escapes, expand variables and turn backslashes round.
    let lower = written.to_ascii_lowercase();
    let may_be_rewritten = written.trim().trim_matches(['"', '\'']) != written
        || ["%2e", "%2f", "%5c"].iter().any(|escape| lower.contains(escape))
        || written.contains(['$', '%']) && written.contains("..")
        || written.starts_with(['$', '%'])
        || written.contains(char::is_control)
        || written.contains("://")
        || cfg!(unix) && written.contains('\\');
    let path = with_home(written);
    if may_be_rewritten || written.len() > MAX_PATH || path.to_string_lossy().starts_with('~') {
        return None;
    }
    let path = if path.is_absolute() { path } else { base?.join(path) };
    let mut places = vec![paths::resolved(Path::new(""), &path)];
    if path.components().any(|part| part == Component::ParentDir) {
        places.push(paths::resolved(Path::new(""), &paths::tidied(&path)));
        places.dedup();
    }
    places.iter().all(|place| place.to_str().is_some()).then_some(places)
}

/// Whether `written` is the path of a file that runs code or steers agents.
pub fn is_steering(written: &str) -> bool {
    let is_barred = |target: &Target| match &target.kind {
        Kind::Path(path) => allowance(path) == Err(STEERS),
        kind => *kind == Kind::Unsafe(STEERS),
    };
    places(written, None).is_some() && targets("", written, false).iter().any(is_barred)
}

pub fn covers(folder: &Path, path: &Path) -> bool {
    path.strip_prefix(folder).is_ok_and(|inside| !names(inside).any(|name| steers(&name)))
}

/// The enclosing repository, else the file's own folder. Where that is too wide, the file alone.
pub fn allowance(path: &Path) -> Result<Allowed, &'static str> {
    let in_home = HOME.as_ref().and_then(|home| path.strip_prefix(home).ok());
    if in_home.and_then(|it| names(it).next()).is_some_and(|top| steers(&top) || is_system(&top)) {
        return Err(STEERS);
    }
    if is_too_wide(path) {
        return Err("a grant never covers a home folder");
    }
    let mut enclosing = path.ancestors().take_while(|folder| !is_too_wide(folder));
    if let Some(repository) = enclosing.find(|folder| folder.join(".git").exists()) {
        let is_covered = covers(repository, path);
        return is_covered.then(|| Allowed::Folder(repository.into())).ok_or(STEERS);
    }
    let mut tops = names(path).skip_while(|name| name == "private");
    if in_home.is_none() && tops.next().is_some_and(|top| is_system(&top))
        || names(path).any(|name| has(SETTINGS, &plain(&name)))
        || !path.is_dir() && names(path).last().is_some_and(|name| steers(&name))
    {
        return Err(STEERS);
    }
    let own = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    // A folder at the top of a disk, such as `/tmp`, is everyone's.
    let is_shared = names(own).filter(|name| name != "private").count() < 2;
    Ok(match is_shared || is_too_wide(own) {
        true => Allowed::File(path.into()),
        false => Allowed::Folder(own.into()),
    })
}

/// Whether `folder` is anyone's home, or above one.
pub fn is_too_wide(folder: &Path) -> bool {
    let names: Vec<_> = names(folder).map(|name| name.to_lowercase()).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    matches!(names[..], [] | ["root"] | ["home" | "users"] | ["home" | "users", _])
        || HOME.as_ref().is_some_and(|home| home.starts_with(folder))
}

/// Whether `name` is a picture's or a PDF's, has no folder, and would overwrite nothing here.
pub fn is_new_picture(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_ ".contains(c);
    let Some((stem, ending)) = name.rsplit_once('.') else { return false };
    stem.starts_with(char::is_alphanumeric)
        && stem.chars().all(is_plain)
        && has("png jpg jpeg webp pdf", ending)
        && Path::new(name).symlink_metadata().is_err()
}

pub fn with_home(written: &str) -> PathBuf {
    match (Path::new(written).strip_prefix("~"), &*HOME) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => written.into(),
    }
}

/// As a person would write it.
pub fn shown(path: &Path) -> String {
    match HOME.as_ref().and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => Path::new("~").join(rest).display().to_string(),
        None => path.display().to_string().trim_start_matches(r"\\?\").into(),
    }
}

fn steers(name: &str) -> bool {
    let name = plain(name);
    name.starts_with('.') && !has(HARMLESS, &name)
        || has(STEERING, &name)
        || STEERING_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn is_system(name: &str) -> bool {
    has(SYSTEM, &plain(name))
}

/// `name` without what some file system ignores: case, invisible letters, a stream, a last dot.
fn plain(name: &str) -> String {
    let mut name = name.split(':').next().unwrap_or(name).to_uppercase().to_lowercase();
    name.retain(|c| !is_hidden(c));
    name.trim_end_matches(['.', ' ', '"', '\'']).into()
}

fn names(path: &Path) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    path.components().filter_map(|part| match part {
        Component::Normal(name) => Some(name.to_string_lossy()),
        _ => None,
    })
}
