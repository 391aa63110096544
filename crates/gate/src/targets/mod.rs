//! A call's targets: the values that decide where its effect lands. The rest is content.
//!
//! A grant holds [`Allowed`] targets, and covers a call only if it covers every one of the call's.

mod aim;
pub(crate) mod folders;
pub(crate) mod numbers;
mod page;
mod roles;
pub(crate) mod sql;

use std::path::PathBuf;

pub(crate) use aim::{Aim, Reading};
pub(crate) use page::TabList;
pub use roles::Role;
use serde::{Deserialize, Serialize};

use crate::guards::links::{self, Link};
use crate::json::digest;
use crate::visible::shortened;
use crate::{Secrets, visible};

/// How much of a value a grant keeps to show.
const MAX_SHOWN: usize = 120;

/// One target that a grant holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Allowed {
    /// All that is under this folder, apart from files that run code or steer agents.
    Folder(PathBuf),
    /// This file alone.
    File(PathBuf),
    /// Any link with this scheme, host and port.
    Origin(String),
    /// This very value.
    Value {
        /// The argument that may have it. `None` is any.
        argument: Option<String>,
        /// What calls are compared by.
        digest: String,
        /// Its start, with secrets masked.
        shown: String,
    },
    /// An origin, address or number that content may hold. Nothing may be sent to it.
    Mention {
        /// What calls are compared by.
        digest: String,
        /// Its start, with secrets masked.
        shown: String,
    },
}

/// Why a grant cannot hold something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NotAllowable {
    /// It is no existing folder.
    #[error("{} is not a folder", .0.display())]
    NoFolder(PathBuf),
    /// It is a home folder, or above one.
    #[error("{} is a home folder or above one; name a folder inside it", .0.display())]
    TooWide(PathBuf),
    /// It is no origin.
    #[error("{0:?} is not an origin; write one like https://example.com, with no path")]
    NoOrigin(String),
}

impl Allowed {
    /// An existing folder, which may begin with `~`.
    pub fn folder(path: &str) -> Result<Self, NotAllowable> {
        let written = folders::with_home(path);
        let real = written.canonicalize().ok().filter(|real| real.is_dir());
        match real.ok_or(NotAllowable::NoFolder(written))? {
            real if folders::is_too_wide(&real) => Err(NotAllowable::TooWide(real)),
            real => Ok(Self::Folder(real)),
        }
    }

    /// An origin such as `https://example.com`. Without a scheme it is `https`.
    pub fn origin(written: &str) -> Result<Self, NotAllowable> {
        let rest = written.split_once("://").map_or(written, |(_, rest)| rest);
        let has_path = rest.trim_end_matches('/').contains(['/', '?', '#', '*']);
        let origin = links::origin(written).filter(|_| !has_path);
        origin.map(Self::Origin).ok_or_else(|| NotAllowable::NoOrigin(written.into()))
    }

    /// A value for one argument, or with `None` for any.
    pub fn value(argument: Option<&str>, value: &str) -> Self {
        let shown = shown_value(argument.unwrap_or_default(), value, &Secrets::default());
        Self::Value { argument: argument.map(Into::into), digest: value_digest(value), shown }
    }

    /// Short, and the same for the same target.
    pub fn id(&self) -> String {
        digest(&[&serde_json::to_string(self).unwrap_or_default()])[..6].into()
    }

    /// How a sentence names it: the words that lead up to it, and the thing itself.
    pub fn phrase(&self) -> (String, String) {
        let (lead, thing) = match self {
            Self::Folder(path) => ("under".into(), folders::shown(path)),
            Self::File(path) => ("of".into(), folders::shown(path)),
            Self::Origin(origin) => ("on".into(), origin.clone()),
            Self::Mention { shown, .. } => ("mentioning".into(), shown.clone()),
            Self::Value { argument, shown, .. } => {
                let lead = match argument.as_deref() {
                    Some("to" | "recipient" | "recipients") => "to".into(),
                    Some(name) => format!("with {}", visible(&shortened(name, MAX_SHOWN))),
                    None => "with".into(),
                };
                // Quotes keep a value's words from passing for ours.
                let is_plain = !shown.is_empty() && !shown.contains(char::is_whitespace);
                (lead, if is_plain { shown.clone() } else { format!("“{shown}”") })
            }
        };
        (lead, visible(&thing).into())
    }
}

impl std::fmt::Display for Allowed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (lead, thing) = self.phrase();
        write!(f, "{lead} {thing}")
    }
}

/// One target of a call.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub argument: String,
    /// As the call gives it.
    pub written: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    /// Where the path really leads.
    Path(PathBuf),
    Origin(String),
    /// With the value's digest.
    Value(String),
    /// An origin, address or number inside content.
    Mention(String),
    /// No grant covers it, for this reason.
    Unsafe(&'static str),
}

impl Target {
    pub fn new(argument: &str, written: &str, kind: Kind) -> Self {
        Self { argument: argument.into(), written: written.into(), kind }
    }

    pub fn value(argument: &str, written: &str) -> Self {
        Self::new(argument, written, Kind::Value(value_digest(written)))
    }

    /// A link with no plain origin, such as `file:` or `javascript:`, counts as an exact value.
    pub fn link(argument: &str, written: &str) -> Self {
        match links::origin(written) {
            Some(origin) => Self::new(argument, written, Kind::Origin(origin)),
            None => Self::value(argument, written),
        }
    }

    pub fn mentioned_link(argument: &str, link: &Link) -> Self {
        let mention = links::origin(link.bare()).unwrap_or_else(|| link.0.clone());
        Self::new(argument, &link.0, Kind::Mention(mention))
    }

    /// Whether the call lands on it, and does not just mention it.
    pub fn aims(&self) -> bool {
        !matches!(self.kind, Kind::Mention(_))
    }

    pub fn is_link(&self) -> bool {
        matches!(&self.kind, Kind::Origin(it) | Kind::Mention(it) if it.contains("://"))
    }

    pub fn is_covered_by(&self, allowed: &Allowed) -> bool {
        match (&self.kind, allowed) {
            (Kind::Path(path), Allowed::Folder(folder)) => folders::covers(folder, path),
            (Kind::Path(path), Allowed::File(file)) => path == file,
            (Kind::Origin(it) | Kind::Mention(it), Allowed::Origin(origin)) => it == origin,
            (Kind::Value(it), Allowed::Value { argument, digest, .. }) => {
                it == digest && argument.as_ref().is_none_or(|name| *name == self.argument)
            }
            (
                Kind::Mention(it),
                Allowed::Value { digest, .. } | Allowed::Mention { digest, .. },
            ) => value_digest(it) == *digest,
            _ => false,
        }
    }

    /// What a grant would have to hold to cover it, or why none may be offered.
    pub fn allowance(&self, secrets: &Secrets) -> Result<Allowed, &'static str> {
        match &self.kind {
            Kind::Path(path) => folders::allowance(path),
            Kind::Origin(origin) => Ok(Allowed::Origin(origin.clone())),
            Kind::Value(digest) => Ok(Allowed::Value {
                argument: Some(self.argument.clone()),
                digest: digest.clone(),
                shown: self.shown(secrets),
            }),
            Kind::Mention(it) => Ok(Allowed::Mention {
                digest: value_digest(it),
                shown: shown_value("", it, secrets),
            }),
            Kind::Unsafe(why) => Err(why),
        }
    }

    /// For a person. A path is shown where it really leads.
    pub fn shown(&self, secrets: &Secrets) -> String {
        match &self.kind {
            Kind::Path(path) => secrets.masked(&folders::shown(path)),
            Kind::Unsafe(_) => {
                shown_value(&self.argument, &folders::shown(self.written.as_ref()), secrets)
            }
            _ => shown_value(&self.argument, &self.written, secrets),
        }
    }
}

/// An address is the same in any letter case. No other value is.
fn value_digest(value: &str) -> String {
    match links::addresses(value).next() == Some(value) {
        true => digest(&[&value.to_ascii_lowercase()]),
        false => digest(&[value]),
    }
}

fn shown_value(argument: &str, value: &str, secrets: &Secrets) -> String {
    let name = argument.rsplit('.').next().unwrap_or_default();
    let masked = secrets.masked_arguments(name, &value.into());
    shortened(masked.as_str().unwrap_or_default(), MAX_SHOWN).into()
}
