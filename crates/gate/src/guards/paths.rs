//! Works out which file a path leads to.

use std::path::{Component, Path, PathBuf, Prefix};

/// No system opens a longer path.
pub const MAX_PATH: usize = 4096;
/// How many symbolic links to missing files are followed, one after another.
const MAX_LINKS: usize = 8;

/// Where `path` leads from the real folder `base`, through `..` and symbolic links. The file need
/// not exist.
pub fn resolved(base: &Path, path: &Path) -> PathBuf {
    resolve(base, path, MAX_LINKS)
}

fn resolve(base: &Path, path: &Path, links_left: usize) -> PathBuf {
    // Looking up `\\host\share` would have Windows contact a host that the agent chose.
    if let Some(Component::Prefix(prefix)) = path.components().next()
        && !matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_))
    {
        return tidied(path);
    }
    if let Ok(real) = base.join(path).canonicalize() {
        return real;
    }
    let (mut real, mut missing) = (base.to_owned(), 0_usize);
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                real.pop();
                missing = missing.saturating_sub(1);
            }
            Component::Normal(name) if missing == 0 => {
                let next = real.join(name);
                if let Ok(existing) = next.canonicalize() {
                    real = existing;
                    continue;
                }
                missing = 1;
                real = match next.read_link() {
                    Ok(target) if links_left > 0 => resolve(&real, &target, links_left - 1),
                    _ => next,
                };
            }
            Component::Normal(name) => {
                real.push(name);
                missing += 1;
            }
            Component::Prefix(_) | Component::RootDir => real.push(component),
        }
    }
    real
}

/// `path` without `.` and `..`, by its text alone. Many servers do this before they open a file,
/// and after a symbolic link it leads elsewhere than the system would go.
pub fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(tidy.pop()),
            other => tidy.push(other),
        }
    }
    tidy
}

/// The path in a `file:` link that leads to this machine.
pub fn of_file_link(link: &str) -> Option<PathBuf> {
    link.get(..5).filter(|scheme| scheme.eq_ignore_ascii_case("file:"))?;
    url::Url::parse(link).ok()?.to_file_path().ok()
}
