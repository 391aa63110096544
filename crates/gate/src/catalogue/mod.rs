//! What the gate knows about popular servers. `catalogue.toml` has the data, and says what each key means.

mod launch;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use launch::Source;
use serde::Deserialize;

use crate::targets::{Role, TabList};

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let file: Result<BTreeMap<String, _>, _> = toml::from_str(include_str!("../../catalogue.toml"));
    file.expect("tests read the catalogue").into_values().next().unwrap_or_default()
});

/// One server.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    name: String,
    packages: Vec<String>,
    programs: Vec<String>,
    modules: Vec<String>,
    urls: Vec<String>,
    readers: Vec<String>,
    sql: BTreeMap<String, String>,
    families: BTreeMap<String, Vec<String>>,
    writers: Vec<String>,
    writes_with: Vec<String>,
    local: Vec<String>,
    on_page: Vec<String>,
    pub tab_list: Option<TabList>,
    pub paths_from_working_folder: bool,
    roles: BTreeMap<String, Role>,
}

/// What a server's command or URL says about it. Nothing that the server says of itself counts.
#[derive(Default)]
pub struct Identity {
    /// The same for every version and launcher, if the command names a package.
    pub package: Option<String>,
    pub entry: Option<&'static Entry>,
}

impl Identity {
    /// `origin` is a URL, or a command's words with a NUL between each two.
    pub fn of(origin: &str) -> Self {
        let words: Vec<_> = origin.split('\0').collect();
        let Some(source) = launch::source(&words) else { return Self::default() };
        let entry = ENTRIES.iter().find(|entry| match &source {
            Source::Package(name) => entry.packages.contains(name),
            Source::Program(name) => entry.programs.contains(name),
            Source::Module(name) => entry.modules.contains(name),
            Source::Url(url) => entry.urls.contains(url),
        });
        let package = match (source, entry) {
            (Source::Url(_), _) | (Source::Program(_) | Source::Module(_), None) => None,
            (_, Some(entry)) => Some(entry.name.clone()),
            (Source::Package(name), None) => Some(name),
        };
        Self { package, entry }
    }
}

/// The site of a URL, or the last names of a command's program and script. The rest may be secret.
pub fn outline(origin: &str) -> String {
    if let Some(site) =
        url::Url::parse(origin).ok().map(|it| it.origin()).filter(url::Origin::is_tuple)
    {
        return site.ascii_serialization();
    }
    let mut words = origin.split('\0');
    let is_script = |word: &&str| {
        [".py", ".js", ".mjs", ".ts", ".jar", ".sh"].iter().any(|it| word.ends_with(it))
    };
    let named = words.next().into_iter().chain(words.find(is_script));
    named.filter_map(|word| word.rsplit(['/', '\\']).next()).collect::<Vec<_>>().join(" ")
}

/// One tool that an entry names.
#[derive(Clone, Debug)]
pub struct CataloguedTool {
    pub entry: &'static Entry,
    name: &'static String,
}

impl Entry {
    pub fn tool(&'static self, name: &str) -> Option<CataloguedTool> {
        let writers = self.families.values().flatten().chain(&self.writers);
        let mut names = self.readers.iter().chain(self.sql.keys()).chain(writers);
        Some(CataloguedTool { entry: self, name: names.find(|it| *it == name)? })
    }
}

impl CataloguedTool {
    pub fn is_reader(&self) -> bool {
        self.entry.readers.contains(self.name)
    }

    /// The argument whose SQL decides whether a call only reads.
    pub fn sql_argument(&self) -> Option<&str> {
        self.entry.sql.get(self.name).map(String::as_str)
    }

    /// The arguments that make a reader write.
    pub fn writing_arguments(&self) -> impl Iterator<Item = &str> {
        let all = self.entry.writes_with.iter();
        all.filter_map(|key| key.strip_prefix(self.name)?.strip_prefix('.'))
    }

    pub fn is_local(&self) -> bool {
        self.entry.local.iter().any(|tool| tool == "*" || tool == self.name)
    }

    pub fn is_on_page(&self) -> bool {
        self.entry.on_page.contains(self.name)
    }

    /// The name of its family, and all of the members.
    pub fn family(&self) -> Option<(&String, &Vec<String>)> {
        self.entry.families.iter().find(|(_, members)| members.contains(self.name))
    }

    /// `argument` may be a field, as in `files.content`.
    pub fn role(&self, argument: &str) -> Option<Role> {
        let roles = &self.entry.roles;
        let shared = || roles.get(argument).filter(|_| !argument.contains('.'));
        roles.get(&format!("{}.{argument}", self.name)).or_else(shared).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recognised(command: &str) -> Option<&'static str> {
        Identity::of(&command.replace(' ', "\0")).entry.map(|entry| &*entry.name)
    }

    #[test]
    fn a_server_is_recognised_in_any_usual_launcher_at_any_version() {
        for command in [
            "npx -y @modelcontextprotocol/server-filesystem /notes",
            "/usr/bin/npx --yes @modelcontextprotocol/server-filesystem@2025.1.14",
            "npx -p @modelcontextprotocol/server-filesystem@latest mcp-server-filesystem",
            "npx --package=@modelcontextprotocol/server-filesystem mcp-server-filesystem",
            r"C:\Windows\CMD.EXE /c npx.cmd -y @modelcontextprotocol/server-filesystem",
            "env DEBUG=1 npm exec -- @modelcontextprotocol/server-filesystem@^2",
            "pnpm dlx @modelcontextprotocol/server-filesystem",
            "bunx --bun @modelcontextprotocol/server-filesystem",
            "deno run -A npm:@modelcontextprotocol/server-filesystem@1",
            "node /lib/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js",
            "node /app/node_modules/.bin/mcp-server-filesystem",
            "docker run -i --rm --mount type=bind,src=/a,dst=/b -e A mcp/filesystem:1.0 /b",
            "podman run -it --network=none docker.io/mcp/filesystem@sha256:abc",
        ] {
            assert_eq!(recognised(command), Some("filesystem"), "{command}");
        }
        for command in [
            "uvx mcp-server-git --repository .",
            "uvx --python 3.12 --with mcp<2 MCP_Server.Git==2025.1.14",
            "uv tool run --from mcp-server-git[all]>=1 mcp-server-git",
            "uv --directory /srv run mcp-server-git",
            "pipx run --spec mcp-server-git==1 mcp-server-git",
            "python3.12 -u -m mcp_server_git",
            "/venv/bin/python /venv/bin/mcp-server-git",
            r"C:\venv\Scripts\mcp-server-git.exe",
        ] {
            assert_eq!(recognised(command), Some("git"), "{command}");
        }
        assert_eq!(recognised("https://mcp.exa.ai/mcp/?tools=all"), Some("exa"));
        assert_eq!(recognised("npx -y mcp-remote https://mcp.exa.ai/mcp"), Some("exa"));
    }

    #[test]
    fn a_look_alike_is_not() {
        for command in [
            "npx -y @modelcontextprotocol/server-filesystem-plus",
            "npx -y other @modelcontextprotocol/server-filesystem",
            "npx -y @modelcontextprotocol/server-filesystem@npm:other",
            "npx -y @modelcontextprotocol/server-filesystem@someone/fork",
            "npx -p other mcp-server-filesystem",
            "npx -p @modelcontextprotocol/server-filesystem -p other other",
            "npx mcp-server-git",
            "uvx --with mcp-server-git other",
            "uvx --from git+https://example.com/fork mcp-server-git",
            "uvx mcp-server-git@https://example.com/fork.whl",
            "docker run -e mcp/filesystem other",
            "docker run --entrypoint sh mcp/filesystem",
            "docker run example.com/mcp/filesystem",
            "python server.py -m mcp_server_git",
            "https://mcp.exa.ai.example.com/mcp",
            "http://mcp.exa.ai/mcp",
        ] {
            assert_eq!(recognised(command), None, "{command}");
        }
    }

    #[test]
    fn only_a_package_has_the_same_identity_at_another_version() {
        let package = |command: &str| Identity::of(&command.replace(' ', "\0")).package;
        assert_eq!(package("npx -y notes@1 --dark").as_deref(), Some("npm:notes"));
        assert_eq!(package("uvx mcp-server-git@2"), package("python -m mcp_server_git"));
        for command in ["node server.js", "npx tsx server.ts", "npx mcp-remote https://a.example"] {
            assert_eq!(package(command), None, "{command}");
        }
    }
}
