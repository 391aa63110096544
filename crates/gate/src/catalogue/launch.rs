//! Reads from a server's command which package it starts.

use url::Url;

use crate::words::has;

/// Packages that run or reach some other server, and so say nothing about which one it is.
const RUNNERS: [&str; 10] = [
    "npm:tsx",
    "npm:ts-node",
    "npm:node",
    "npm:supergateway",
    "npm:dotenv-cli",
    "npm:@smithery/cli",
    "pypi:fastmcp",
    "pypi:mcp",
    "pypi:mcp-proxy",
    "pypi:python",
];

/// The options of npx and its like that take a value.
const NPM_VALUES: &str = "-p --package -c --call --prefix --cache --loglevel --registry -w";
const UV_VALUES: &str = "--from --spec -p --python -w --with --with-requirements --directory \
    --project --index --index-url --default-index --extra-index-url -i --env-file -c \
    --constraints --exclude-newer --cache-dir --prerelease --refresh-package --pip-args";
/// The options of `docker run` that take none.
const DOCKER_FLAGS: &str =
    "-i -t -it -ti -d -q --rm --init --interactive --tty --read-only --privileged --quiet";

/// What is started.
pub enum Source {
    /// `npm:NAME`, `pypi:NAME` or `docker:IMAGE`, with no version.
    Package(String),
    Program(String),
    /// A Python module.
    Module(String),
    /// Without its query.
    Url(String),
}

pub fn source(words: &[&str]) -> Option<Source> {
    let (first, rest) = words.split_first()?;
    if first.contains("://") {
        let url = Url::parse(first).ok()?;
        let path = url.path().trim_end_matches('/');
        return Some(Source::Url(url.origin().ascii_serialization() + path));
    }
    let program = program_name(first);
    let found = match (&*program, rest) {
        ("", _) => None,
        ("cmd", _) => source(after(rest, |word| word.starts_with('/'))),
        ("env", _) => source(after(rest, |word| word.contains('='))),
        ("npx" | "bunx" | "pnpx", rest)
        | ("npm" | "bun", ["exec" | "x", rest @ ..])
        | ("pnpm" | "yarn", ["dlx", rest @ ..]) => from_npm(rest),
        ("deno", ["run", rest @ ..]) => npm_package(operands(rest).first()?.strip_prefix("npm:")?),
        ("node" | "bun", _) => from_script(operands(rest).first()?),
        ("uvx", rest) | ("pipx", ["run", rest @ ..]) => from_pypi(rest),
        ("uv", _) => match Options::of(rest, |it| has(UV_VALUES, it)).operands {
            ["tool", "run", rest @ ..] => from_pypi(rest),
            ["run", rest @ ..] => source(Options::of(rest, |it| has(UV_VALUES, it)).operands),
            _ => None,
        },
        ("docker" | "podman", ["run", rest @ ..] | ["container", "run", rest @ ..]) => image(rest),
        (name, _) if name == "py" || name.starts_with("python") => {
            match after(rest, |word| word.starts_with('-') && word != "-m") {
                ["-m", module, ..] => Some(Source::Module((*module).into())),
                rest => Some(Source::Program(program_name(rest.first()?))),
            }
        }
        _ => Some(Source::Program(program)),
    };
    found.filter(|it| !matches!(it, Source::Package(name) if RUNNERS.contains(&name.as_str())))
}

/// A launcher's own options, and the words after them.
struct Options<'a> {
    values: Vec<(&'a str, &'a str)>,
    operands: &'a [&'a str],
}

impl<'a> Options<'a> {
    fn of(mut words: &'a [&'a str], takes_value: impl Fn(&str) -> bool) -> Self {
        let mut values = Vec::new();
        while let [option, rest @ ..] = words
            && option.starts_with('-')
        {
            words = rest;
            match (option.split_once('='), rest) {
                (Some(pair), _) => values.push(pair),
                (None, [value, rest @ ..]) if takes_value(option) => {
                    values.push((option, value));
                    words = rest;
                }
                (None, _) => {}
            }
        }
        Self { values, operands: words }
    }

    /// The package that one of `options` names, else the first operand. Of several, it is not known
    /// which one runs.
    fn package(&self, options: &str) -> Option<&'a str> {
        let named: Vec<_> = self.values.iter().filter(|(it, _)| has(options, it)).collect();
        match named[..] {
            [] => self.operands.first().copied(),
            [(_, package)] => Some(package),
            _ => None,
        }
    }
}

fn from_npm(words: &[&str]) -> Option<Source> {
    let options = Options::of(words, |option| has(NPM_VALUES, option));
    match npm_package(options.package("-p --package")?)? {
        Source::Package(name) if name == "npm:mcp-remote" => {
            source(&[options.operands.iter().find(|word| word.contains("://"))?])
        }
        package => Some(package),
    }
}

fn npm_package(written: &str) -> Option<Source> {
    let at = written.match_indices('@').map(|(at, _)| at).find(|&at| at > 0);
    let (name, version) = written.split_at(at.unwrap_or(written.len()));
    let is_from_registry = name.starts_with('@') || !name.contains(['/', '\\', ':']);
    (is_from_registry && is_version(version)).then(|| Source::Package(format!("npm:{name}")))
}

fn from_pypi(words: &[&str]) -> Option<Source> {
    let written = Options::of(words, |option| has(UV_VALUES, option)).package("--from --spec")?;
    let end = written.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    let (name, version) = written.split_at(end.unwrap_or(written.len()));
    let name = name.to_lowercase().replace(['_', '.'], "-");
    is_version(version).then(|| Source::Package(format!("pypi:{name}")))
}

/// In place of a version, a package can be given another's name or a repository to come from.
fn is_version(text: &str) -> bool {
    !text.contains([':', '/', '\\'])
}

fn from_script(path: &str) -> Option<Source> {
    let parts: Vec<_> = path.split(['/', '\\']).collect();
    match parts.iter().rposition(|part| *part == "node_modules").map(|at| &parts[at + 1..]) {
        Some([scope, name, ..]) if scope.starts_with('@') => {
            npm_package(&format!("{scope}/{name}"))
        }
        Some([name, ..]) if *name != ".bin" => npm_package(name),
        _ => Some(Source::Program(program_name(path))),
    }
}

fn image(words: &[&str]) -> Option<Source> {
    let options = Options::of(words, |option| !has(DOCKER_FLAGS, option));
    if options.values.iter().any(|(option, _)| *option == "--entrypoint") {
        return None;
    }
    let image = options.operands.first()?.split('@').next()?;
    let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let name = tagged.map_or(image, |(name, _)| name);
    Some(Source::Package(format!("docker:{}", name.trim_start_matches("docker.io/"))))
}

/// `npx` for `C:\nodejs\NPX.CMD`.
fn program_name(path: &str) -> String {
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path).to_lowercase();
    [".exe", ".cmd", ".bat"].iter().find_map(|it| file.strip_suffix(it)).unwrap_or(&file).into()
}

fn operands<'a>(words: &'a [&'a str]) -> &'a [&'a str] {
    after(words, |word| word.starts_with('-'))
}

fn after<'a>(words: &'a [&'a str], is_skipped: impl Fn(&str) -> bool) -> &'a [&'a str] {
    &words[words.iter().take_while(|word| is_skipped(word)).count()..]
}
