//! Recognises the gateway's own state and policy in a call's arguments.
//!
//! It reads names, so it cannot stop a shell command that computes the path.

use std::path::{Component, Path, PathBuf, Prefix};

use memchr::memmem::Finder;

const MAX_PATH: usize = 4096;

/// Paths that no call may name.
#[derive(Default)]
pub struct OwnFiles {
    /// Each path as given, with its links resolved, and from the home folder on; all [`folded`].
    spellings: Vec<Finder<'static>>,
    working_directory: PathBuf,
    works_inside: bool,
}

impl OwnFiles {
    pub fn new(paths: &[PathBuf], names: &[&str]) -> Self {
        let home = std::env::home_dir();
        let mut spellings: Vec<_> = names.iter().map(|name| folded(name)).collect();
        for path in paths.iter().filter_map(|path| std::path::absolute(path).ok()) {
            // A bare name such as `policy.toml` could be anyone's, so it keeps its `~/`.
            let from_home = home.as_ref().and_then(|home| path.strip_prefix(home).ok());
            let from_home = from_home.map(|rest| match rest.components().count() {
                0 | 1 if !rest.to_string_lossy().starts_with('.') => Path::new("~").join(rest),
                _ => rest.to_owned(),
            });
            let forms = [from_home, path.canonicalize().ok(), Some(normalised(&path))];
            spellings.extend(forms.iter().flatten().map(|form| folded(&form.to_string_lossy())));
        }
        spellings.sort();
        spellings.dedup();
        let spellings = spellings.iter().map(|path| Finder::new(path).into_owned()).collect();
        let working_directory = std::env::current_dir().unwrap_or_default();
        let own = Self { spellings, working_directory, works_inside: false };
        Self { works_inside: own.are_spelled_in(&own.working_directory.to_string_lossy()), ..own }
    }

    pub fn are_named_in(&self, text: &str) -> bool {
        if self.spellings.is_empty() {
            return false;
        }
        let decoded = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
        self.are_spelled_in(text)
            || decoded.len() != text.len() && self.are_spelled_in(&decoded)
            || self.are_reached_by(decoded.strip_prefix("file://").unwrap_or(&decoded))
    }

    fn are_spelled_in(&self, text: &str) -> bool {
        let text = folded(text);
        let continues_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
        self.spellings.iter().any(|path| {
            path.find_iter(text.as_bytes()).any(|at| {
                let after = &text[at + path.needle().len()..];
                !after.strip_prefix('.').unwrap_or(after).starts_with(continues_name)
            })
        })
    }

    /// Whether `text`, taken whole as a path, leads there through `..` or a symbolic link.
    fn are_reached_by(&self, text: &str) -> bool {
        if text.len() > MAX_PATH || text.contains('\n') || !text.contains(['/', '\\', '.']) {
            return false;
        }
        // Looking up `\\host\share` would have Windows contact a host that the agent chose.
        if let Some(Component::Prefix(prefix)) = Path::new(text).components().next()
            && !matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_))
        {
            return false;
        }
        let path = self.working_directory.join(text);
        // From inside our own folder every sentence would be a path in it, so it has to exist.
        if self.works_inside && Path::new(text).is_relative() && !path.exists() {
            return false;
        }
        // A file that is about to be created resolves through its folder.
        let resolved = path
            .canonicalize()
            .ok()
            .or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)));
        let mut forms = resolved.into_iter().chain([normalised(&path)]);
        forms.any(|form| self.are_spelled_in(&form.to_string_lossy()))
    }
}

/// Lower case with forward slashes, since some file systems see no difference.
fn folded(text: &str) -> String {
    let text = text.to_lowercase();
    if text.contains('\\') { text.replace(r"\\", "/").replace('\\', "/") } else { text }
}

fn normalised(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}
