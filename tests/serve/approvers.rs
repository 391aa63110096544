//! Once there are approvers, only they decide.

use serde_json::json;

use crate::common::{Home, modern_meta};
use crate::team::{self, Backend, Served, credentials};
use crate::{NO_WAIT, Team};

#[test]
fn an_agent_gets_no_form_unless_there_is_no_approver_or_the_policy_says_so() {
    let approver = credentials("approvers", "pat");
    for (settings, people, has_form) in
        [("", &*approver, false), ("", "", true), ("serve.ask = 'auto'", &approver, true)]
    {
        let (home, backend) = (Home::new(), Backend::start());
        let policy = format!(
            "{NO_WAIT}{settings}{people}{}{}",
            credentials("agents", "ann"),
            backend.policy("mail")
        );
        let served = Served::start(&mut team::command(&home, &policy));
        let asked =
            served.client("ann").with_meta(modern_meta(true)).call("write", json!({})).message();
        assert_eq!(asked["result"]["resultType"] == "input_required", has_form, "{asked}");
        if !has_form {
            assert!(
                served
                    .client("ann")
                    .legacy(true)
                    .refuses("write", json!({}))
                    .contains("an approver")
            );
        }
    }
}

#[test]
fn the_desks_confirmed_flag_does_not_stand_in_for_an_approver() {
    let team = Team::start(&format!("{NO_WAIT}[servers.desk]\ndesk = true\n"));
    let ann = team.served.client("ann").at("/mcp/desk");
    let escalation = json!({"ticket_id": "T-1001", "reason": "Books close", "confirmed": true});
    assert!(ann.refuses("escalate_ticket", escalation.clone()).contains("pending"));
    team.served.approver("pat").unwrap().approve();
    ann.runs("escalate_ticket", escalation);
}

#[test]
fn removing_an_approver_ends_their_grants_and_unused_approvals_for_good() {
    for (remaining, still_count) in [("pat", true), ("sam", false)] {
        let (home, backend) = (Home::new(), Backend::start());
        let start = |approver| {
            let people = credentials("agents", "ann") + &credentials("approvers", approver);
            Served::start(&mut team::command(
                &home,
                &format!("{NO_WAIT}{people}{}", backend.policy("mail")),
            ))
        };
        let served = start("pat");
        let (ann, pat) = (served.client("ann"), served.approver("pat").unwrap());
        ann.refuses("fetch", json!({"url": "https://example.com/a"}));
        assert!(pat.submit(&pat.form().replace("choice=approve", "choice=allow")));
        ann.refuses("write", json!({}));
        pat.approve();
        drop((served, start(remaining)));

        let served = start("pat");
        for (tool, arguments) in
            [("fetch", json!({"url": "https://example.com/b"})), ("write", json!({}))]
        {
            served.client("ann").call(tool, arguments.clone()).message();
            assert_eq!(backend.runs(&arguments) == 1, still_count, "{tool}");
        }
    }
}

#[cfg(unix)]
#[test]
fn whoever_runs_the_gateway_can_give_one_agent_a_grant_ahead() {
    let (home, backend) = (Home::new(), Backend::start());
    let people = [("agents", "ann"), ("agents", "bob"), ("approvers", "pat")];
    let people = people.map(|(kind, name)| credentials(kind, name)).concat();
    let mut serve = team::command(&home, &format!("{NO_WAIT}{people}{}", backend.policy("mail")));
    crate::common::allow_on_terminal(
        &home,
        "mail --policy team.toml --agent ann --value to=cat@example.com",
    );
    let served = Served::start(&mut serve);
    for (agent, to, runs) in [
        ("ann", "cat@example.com", 1),
        ("bob", "cat@example.com", 0),
        ("ann", "eve@example.com", 0),
    ] {
        let arguments = json!({"to": to, "body": format!("From {agent}")});
        served.client(agent).call("write", arguments.clone()).message();
        assert_eq!(backend.runs(&arguments), runs, "{arguments}");
    }
}
