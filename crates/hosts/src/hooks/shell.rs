//! Writes a command for the hosts that take only a line for a shell, and reads it back.

use anyhow::ensure;

use crate::home::System;

/// PowerShell takes each of these as a single quote.
const POWERSHELL_QUOTES: [char; 5] = ['\'', '‘', '’', '‚', '‛'];

/// The shell that Codex and Gemini CLI run a hook in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shell {
    Unix,
    Windows,
}

impl Shell {
    pub fn on(system: System) -> Self {
        if system == System::Windows { Self::Windows } else { Self::Unix }
    }

    /// The program and options that run a line.
    pub fn runner(self) -> &'static [&'static str] {
        match self {
            Self::Unix => &["/bin/sh", "-c"],
            Self::Windows => &["powershell.exe", "-NoProfile", "-NonInteractive", "-Command"],
        }
    }

    /// The line that runs exactly `words`.
    pub fn line(self, words: &[String]) -> anyhow::Result<String> {
        let quoted = words.iter().map(|word| self.quote(word));
        let line = quoted.collect::<anyhow::Result<Vec<_>>>()?.join(" ");
        // Without `&`, PowerShell prints a quoted program's name instead of running it.
        Ok(if self == Self::Windows && line.starts_with('\'') { format!("& {line}") } else { line })
    }

    /// The words of `line`, if [`Self::line`] could have written it.
    pub fn words(self, line: &str) -> Option<Vec<String>> {
        let (mut words, mut is_quoted) = (vec![String::new()], false);
        let mut chars = line.trim_start_matches("& ").chars().peekable();
        while let Some(c) = chars.next() {
            let word = words.last_mut()?;
            let is_doubled = self == Self::Windows && is_quoted && POWERSHELL_QUOTES.contains(&c);
            match c {
                _ if is_doubled && chars.next_if_eq(&c).is_some() => word.push(c),
                '\'' => is_quoted = !is_quoted,
                '\\' if self == Self::Unix && !is_quoted => word.push(chars.next()?),
                ' ' if !is_quoted => words.push(String::new()),
                _ => word.push(c),
            }
        }
        (self.line(&words).ok()? == line).then_some(words)
    }

    /// Gemini CLI fills in `$NAME` before the shell sees any quote, so none may be left whole.
    fn quote(self, word: &str) -> anyhow::Result<String> {
        let marks = if self == Self::Windows { r"_-./:\" } else { "_-./:" };
        if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        {
            return Ok(word.into());
        }
        let starts_name = |c: char| c.is_ascii_alphanumeric() || "_{".contains(c);
        ensure!(
            self == Self::Unix || !word.split('$').skip(1).any(|it| it.starts_with(starts_name)),
            "a hook's command cannot hold the `$` in {word}; use a folder without one"
        );
        let mut quoted = String::from('\'');
        for c in word.chars() {
            match self {
                // The fish shell gives a backslash meaning even inside quotes.
                Self::Unix if matches!(c, '\'' | '\\' | '$') => {
                    quoted.extend(['\'', '\\', c, '\'']);
                }
                Self::Windows if POWERSHELL_QUOTES.contains(&c) => quoted.extend([c, c]),
                _ => quoted.push(c),
            }
        }
        Ok(quoted + "'")
    }
}

#[cfg(test)]
mod tests {
    use super::Shell::Windows;

    #[test]
    fn powershell_is_given_each_path_as_text() {
        for (path, line) in [
            (r"C:\bin\kit.exe", r"C:\bin\kit.exe hook"),
            (r"C:\Ann Lee\kit.exe", r"& 'C:\Ann Lee\kit.exe' hook"),
            (r"C:\O'Neil;(x)\kit.exe", r"& 'C:\O''Neil;(x)\kit.exe' hook"),
            (r"\\wsl$\O’Neil\kit.exe", r"& '\\wsl$\O’’Neil\kit.exe' hook"),
        ] {
            let words = [path, "hook"].map(String::from);
            assert_eq!(Windows.line(&words).unwrap(), line);
            assert_eq!(Windows.words(line).unwrap(), words);
        }
        assert!(Windows.line(&[r"C:\$HOME\kit.exe".into()]).is_err());
        assert_eq!(Windows.words(r"C:\bin\kit.exe hook; other"), None);
    }
}
