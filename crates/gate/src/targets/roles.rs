//! An argument's role, going by its name and schema. A description never counts, since it is the
//! server's own words. What is not clearly something else is exact, so a mistake costs a question.

use serde::Deserialize;
use serde_json::Value;

use crate::words::has;

/// What an argument decides about a call, and so how much of it one grant covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Nothing about where the call lands. A grant covers any value.
    Content,
    /// A file or folder on this machine. A grant covers a folder.
    Path,
    /// A link. A grant covers an origin.
    Link,
    /// A grant covers this very value.
    Exact,
}

/// The last words of arguments' names.
const CONTENT: &str = "body subject title text content contents message description summary \
    comment note notes memo reason caption markdown html thought date time day timezone";
const PATHS: &str = "path paths filepath file files filename dir directory folder source \
    destination src dest cwd";
const LINKS: &str = "url urls uri link links href";
/// Content too, in a tool that searches.
const SEARCH_OPTIONS: &str = "query q keyword keywords term limit offset page size count cursor \
    results sort order";

/// Anywhere in the name of a tool or an argument, these say that its text is run or obeyed.
const CODE: &str = "exec execute run eval evaluate shell bash terminal tmux powershell command cmd \
    script code sql python js javascript repl process stdin keys prompt instruction instructions \
    cron config hook webhook workflow";
/// These say that a file is sent away. Its folder would let all of its neighbours follow.
const UPLOADS: &str = "upload attach attachment attachments";
/// In a tool's name, these say that a title or a date picks what is destroyed.
const DESTROYS: &str = "delete remove drop purge clear destroy erase wipe cancel revoke kill";
/// In an argument's name, these say that it refers to a message or note, and is not its text.
const REFERS: &str = "to from id parent target source";

/// Lists of these are sets, whose items can be allowed one by one. Any other list, such as a
/// command's arguments, means something only as a whole.
const SETS: &str = "to cc bcc recipients participants attendees invitees users members assignees \
    reviewers emails addresses channels ids names labels tags";

/// What a tool's name says about its arguments.
pub struct ToolName(Vec<String>);

impl ToolName {
    pub fn new(name: &str) -> Self {
        Self(words(name))
    }

    fn has_any(&self, list: &str) -> bool {
        self.0.iter().any(|word| has(list, word))
    }

    /// The role of a string or a number, or of a list of them.
    pub fn role_of(&self, argument: &str, schema: &Value) -> Role {
        let words = words(argument);
        let says = |list| self.has_any(list) || words.iter().any(|word| has(list, word));
        let ends_in = |list| words.last().is_some_and(|word| has(list, word));
        let has_format = |list| {
            let variants = ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array());
            let mut schemas = variants.flatten().chain([schema, &schema["items"]]);
            schemas.any(|it| it["format"].as_str().is_some_and(|format| has(list, format)))
        };
        if says(CODE) || has_format("email idn-email uuid password") {
            return Role::Exact;
        }
        if ends_in(PATHS) {
            return if says(UPLOADS) { Role::Exact } else { Role::Path };
        }
        if self.has_any(DESTROYS) {
            return Role::Exact;
        }
        if ends_in(LINKS) || has_format("uri url iri") {
            return Role::Link;
        }
        let searches = self.has_any("search find list") && !self.has_any("and replace update");
        let is_text =
            ends_in(CONTENT) && !self.has_any("query") || searches && ends_in(SEARCH_OPTIONS);
        let refers = words.iter().any(|word| has(REFERS, word));
        match is_text && !refers || has_format("date date-time time") {
            true => Role::Content,
            false => Role::Exact,
        }
    }
}

pub fn is_set(argument: &str) -> bool {
    words(argument).last().is_some_and(|word| has(SETS, word))
}

/// `["reply", "to", "url"]` for `replyTo_URL`.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in name.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        previous = c;
    }
    spaced.split_whitespace().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_frees_an_argument_only_where_nothing_says_that_it_aims_the_call() {
        for (tool, argument, role) in [
            ("post", "text", Role::Content),
            ("run_script", "text", Role::Exact),
            ("post", "commandText", Role::Exact),
            ("add_note", "title", Role::Content),
            ("delete_note", "title", Role::Exact),
            ("reply", "message", Role::Content),
            ("reply", "parent_message", Role::Exact),
            ("reply", "message_id", Role::Exact),
            ("search_notes", "query", Role::Content),
            ("find_and_archive", "query", Role::Exact),
            ("database", "query", Role::Exact),
            ("save", "filePath", Role::Path),
            ("upload", "filePath", Role::Exact),
            ("post", "page_url", Role::Link),
            ("post", "webhook_url", Role::Exact),
            ("post", "context", Role::Exact),
        ] {
            assert_eq!(
                ToolName::new(tool).role_of(argument, &json!({})),
                role,
                "{tool} {argument}"
            );
        }
        let role = |schema| ToolName::new("book").role_of("until", &schema);
        assert_eq!(role(json!({"anyOf": [{"format": "date"}]})), Role::Content);
        assert_eq!(role(json!({"description": "Free text, such as a date."})), Role::Exact);
    }
}
