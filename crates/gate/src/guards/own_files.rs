//! Recognises the gateway's own state and policy in a call's arguments.
//!
//! Each argument is read as a path, and as a command line whose words are paths. That cannot stop
//! a program which computes the path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;
use wildmatch::WildMatch;

use super::paths::{self, MAX_PATH};
use super::shell;

/// How many command lines, one quoted inside another, are read.
const MAX_NESTING: usize = 3;
/// Past this many paths in one call, only those with our name in them are looked up.
const MAX_LOOKUPS: usize = 200;
/// With fewer letters than this, as in `*`, a wildcard pattern is not aimed at our folder.
const FEWEST_LETTERS: usize = 3;

/// Paths that no call may name.
#[derive(Default)]
pub struct OwnFiles {
    /// Each path as given and with its links resolved, as [`folded`] parts.
    places: Vec<Vec<String>>,
    /// The same as text, and from the home folder on, to find inside code and prose.
    spellings: Vec<Finder<'static>>,
    names: Vec<String>,
    working_directory: PathBuf,
    works_inside: bool,
}

impl OwnFiles {
    /// `names` are file names that count wherever they stand.
    pub fn new(own_paths: &[PathBuf], names: &[&str]) -> Self {
        let working_directory = Path::new(".").canonicalize().unwrap_or_default();
        let home = std::env::home_dir();
        let mut spellings: Vec<_> = names.iter().map(|name| folded(name)).collect();
        let mut places = Vec::new();
        for path in own_paths.iter().filter_map(|path| std::path::absolute(path).ok()) {
            // A bare name such as `policy.toml` could be anyone's, so it keeps its `~/`.
            let from_home = home.as_ref().and_then(|home| path.strip_prefix(home).ok());
            let from_home = from_home.map(|rest| match rest.components().count() {
                0 | 1 if !rest.to_string_lossy().starts_with('.') => Path::new("~").join(rest),
                _ => rest.to_owned(),
            });
            let forms = [paths::resolved(&working_directory, &path), paths::tidied(&path)];
            places.extend(forms.iter().map(|form| parts(form)));
            spellings.extend(forms.iter().chain(&from_home).map(|f| folded(&f.to_string_lossy())));
        }
        spellings.sort();
        spellings.dedup();
        places.sort();
        places.dedup();
        let spellings = spellings.iter().map(|path| Finder::new(path).into_owned()).collect();
        let names = names.iter().map(|name| folded(name)).collect();
        let own = Self { places, spellings, names, working_directory, works_inside: false };
        Self { works_inside: own.hold(&own.working_directory), ..own }
    }

    /// Whether any of a call's `texts` names one.
    pub fn are_named_in(&self, texts: &[&str]) -> bool {
        if self.spellings.is_empty() {
            return false;
        }
        // Looking a path up costs system calls, so a long text is read only if it has our name in it.
        let mut worth_reading =
            texts.iter().filter(|text| text.len() <= MAX_PATH || self.may_be_in(text));
        let mut written = BTreeSet::new();
        if worth_reading.any(|text| self.collect_paths(text, MAX_NESTING, &mut written)) {
            return true;
        }
        // A folder above ours that the call names may be where it works, as after `cd`.
        let mut bases = vec![self.working_directory.clone()];
        let mut next_base = 0;
        while let Some(base) = bases.get(next_base).cloned() {
            for path in written.iter().filter(|path| next_base == 0 || path.is_relative()) {
                // From inside our own folder every sentence would be a path in it.
                if self.works_inside && path.is_relative() && !base.join(path).exists() {
                    continue;
                }
                let real = paths::resolved(&base, path);
                let tidy = paths::tidied(&base.join(path));
                let goes_up = path.iter().any(|part| part == "..");
                if self.hold(&real)
                    || self.hold(&tidy)
                    || goes_up && self.hold(&paths::resolved(&base, &tidy))
                {
                    return true;
                }
                if self.lie_under(&real) && !bases.contains(&real) {
                    bases.push(real);
                }
            }
            next_base += 1;
        }
        false
    }

    /// Adds the paths that `text` could mean. Returns `true` at once if it spells out one of ours.
    fn collect_paths(&self, text: &str, nesting: usize, written: &mut BTreeSet<PathBuf>) -> bool {
        if !text.contains(['/', '\\', '.', '~', '$', '%']) {
            return false;
        }
        if self.are_spelled_in(text) {
            return true;
        }
        let has_room = written.len() < MAX_LOOKUPS || self.may_be_in(text);
        if has_room && text.len() <= MAX_PATH && !text.contains('\n') {
            let path = || shell::expanded(text.trim()).replace('\\', "/").into();
            written.insert(paths::of_file_link(text).unwrap_or_else(path));
        }
        let has_words = text.contains(|c: char| c.is_whitespace() || "'\"\\=;|&<>(".contains(c));
        if nesting == 0 || !has_words {
            return false;
        }
        // On Windows a backslash separates folders, and elsewhere it escapes.
        let on_windows = text.contains('\\').then(|| shell::words(&text.replace('\\', "/")));
        let mut words = shell::words(text).into_iter().chain(on_windows.into_iter().flatten());
        words.any(|word| {
            let value = word.rsplit('=').next().unwrap_or_default();
            value != text && self.collect_paths(value, nesting - 1, written)
        })
    }

    /// Whether `text` has the last name of one of our paths in it, perhaps with quotes in between.
    fn may_be_in(&self, text: &str) -> bool {
        let mut plain = text.to_lowercase();
        plain.retain(|c| !matches!(c, '\'' | '"' | '\\'));
        self.places
            .iter()
            .filter_map(|own| own.last())
            .chain(&self.names)
            .any(|name| plain.contains(name))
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

    /// Whether `path`, which may have wildcards, is one of ours or inside one.
    fn hold(&self, path: &Path) -> bool {
        let path = parts(path);
        let matches = |(pattern, name): (&String, &String)| {
            pattern == name || pattern.contains(['*', '?']) && WildMatch::new(pattern).matches(name)
        };
        let is_aimed = |part: &String| part.replace(['*', '?'], "").len() >= FEWEST_LETTERS;
        self.places.iter().any(|own| {
            path.starts_with(own)
                || path.get(own.len() - 1).is_some_and(is_aimed)
                    && path.iter().zip(own).all(matches)
        })
    }

    fn lie_under(&self, folder: &Path) -> bool {
        let folder = parts(folder);
        self.places.iter().any(|own| own.starts_with(&folder))
    }
}

fn parts(path: &Path) -> Vec<String> {
    path.iter().map(|part| part.to_string_lossy().to_lowercase()).collect()
}

/// Lower case with forward slashes, since some file systems see no difference.
fn folded(text: &str) -> String {
    let text = text.to_lowercase();
    if text.contains('\\') { text.replace(r"\\", "/").replace('\\', "/") } else { text }
}
