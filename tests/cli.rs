//! What a newcomer meets first: help, the version and completions.

use std::process::{Command, Output};

const NAME: &str = "mcp-guardrails-kit";

fn run(args: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcp-guardrails-kit"));
    command.args(args).env_remove("CLICOLOR_FORCE").output().unwrap()
}

fn stdout(args: &[&str]) -> String {
    let output = run(args);
    assert!(output.status.success() && output.stderr.is_empty(), "{args:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Read from the help, so that a new command is held to the same standard.
fn commands() -> Vec<String> {
    let help = stdout(&["--help"]);
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = lines.map_while(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").map(String::from).collect();
    assert!(names.iter().any(|name| name == "wrap"), "{help}");
    names
}

#[test]
fn every_command_has_an_example_that_uses_its_real_options() {
    assert!(stdout(&["--help"]).contains("\nExample"));
    for command in commands() {
        let help = stdout(&[&command, "--help"]);
        assert!(!help.contains('\x1b'), "colour in a pipe: {help}");
        let (options, examples) =
            help.split_once("\nExample").unwrap_or_else(|| panic!("no example in:\n{help}"));
        let call = format!("{NAME} {command}");
        let calls: Vec<_> = examples.lines().filter_map(|line| line.split_once(&call)).collect();
        assert!(!calls.is_empty(), "no example runs `{call}`:\n{help}");
        for (_, arguments) in calls {
            let own = arguments.split_whitespace().take_while(|word| !["--", "|"].contains(word));
            for option in own.filter(|word| word.starts_with("--")) {
                let is_listed = options.split_whitespace().any(|word| word == option);
                assert!(is_listed, "`{call}` has no {option}");
            }
        }
    }
}

#[test]
fn the_version_is_the_packages() {
    assert_eq!(stdout(&["--version"]), format!("{NAME} {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_mistyped_command_fails_and_names_the_right_one() {
    let output = run(&["instal"]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("'install'"), "{output:?}");
}

#[test]
fn each_shells_completions_know_every_command() {
    let commands = commands();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = stdout(&["completions", shell]);
        for command in &commands {
            assert!(script.contains(command), "{shell} lacks {command}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_commands_options_and_values() {
    let complete = |typed: &str| {
        // Calls the registered function as bash does on Tab.
        let script = format!(
            r#"eval "$("$0" completions bash)"
            COMP_WORDS=({NAME} {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            function=$(complete -p {NAME} | sed 's/.*-F \([^ ]*\).*/\1/')
            "$function" {NAME} "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo -n "${{COMPREPLY[*]}}""#
        );
        let binary = env!("CARGO_BIN_EXE_mcp-guardrails-kit");
        let output = Command::new("bash").args(["-c", &script, binary]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(complete("unin"), "uninstall");
    assert_eq!(complete("install --dry"), "--dry-run");
    assert_eq!(complete("wrap --ask br"), "browser");
}
