//! `serve`, from outside: real HTTP on one side and real processes on the other.

#[path = "../common/mod.rs"]
mod common;
#[path = "../team/mod.rs"]
mod team;

mod access;
mod agents;
mod approvers;
mod jwt;
mod operation;
mod processes;
mod remote;
mod wire;

use common::Home;
use team::{Backend, Served};

/// A gateway in front of the server `mail`, for the usual people.
struct Team {
    served: Served,
    backend: Backend,
    home: Home,
}

impl Team {
    fn start(more_policy: &str) -> Self {
        Self::start_with(more_policy, |_| {})
    }

    fn start_with(more_policy: &str, adjust: impl FnOnce(&mut std::process::Command)) -> Self {
        let (home, backend) = (Home::new(), Backend::start());
        let policy = format!("{more_policy}{}{}", team::people(), backend.policy("mail"));
        let mut command = team::command(&home, &policy);
        adjust(&mut command);
        Self { served: Served::start(&mut command), backend, home }
    }
}

/// Calls that need a person come back pending at once.
const NO_WAIT: &str = "limits.approval_wait_seconds = 0\n";
