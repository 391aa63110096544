//! Ends a server's process group if the gateway is killed before it can do that itself.
//!
//! Linux's parent-death signal would reach only the server and not its children, and macOS has no
//! such signal. So a shell waits on a pipe, which the system closes however the gateway ends.
//! Windows needs none of this, since there the server's job object ends with the gateway.

use std::io::{self, PipeWriter, Write};
use std::process::Stdio;

use tokio::process::{Child, Command};

const SCRIPT: &str = r#"read -r group || exit
read -r never_sent
kill -s TERM -- "-$group" || exit
sleep 1
kill -s KILL -- "-$group""#;

/// Ends the group that it watches when it is dropped or this process dies, unless it is dismissed.
pub struct Watchdog {
    shell: Child,
    lifeline: PipeWriter,
}

impl Watchdog {
    /// Call this before the server starts, so that the server is never left unwatched for long.
    pub fn start() -> io::Result<Self> {
        let (input, lifeline) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env_clear().stdin(input);
        shell.stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it survives a host that kills the gateway's whole group.
        shell.process_group(0);
        Ok(Self { shell: shell.spawn()?, lifeline })
    }

    /// Names the group, by the process id of its leader.
    pub fn watch(mut self, group: u32) -> io::Result<Self> {
        self.lifeline.write_all(format!("{group}\n").as_bytes())?;
        Ok(self)
    }

    /// Stops watching. Call it once the group has ended, since the system may reuse the group's
    /// number.
    pub async fn dismiss(mut self) {
        let _ = self.shell.kill().await;
    }
}
