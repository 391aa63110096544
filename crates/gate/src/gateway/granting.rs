//! Sets a call's targets against the agent's grants, and works out the one grant to offer.

use std::collections::BTreeSet;

use super::Gateway;
use super::known_tool::KnownTool;
use crate::guards::links::{self, Link};
use crate::ledger::{Allowance, Concern, Grant, Scope, Standing};
use crate::targets::{Kind, Reading, Target};
use crate::{Call, network};

/// No grant is offered for more new targets than a person would read.
pub const MAX_SHOWN: usize = 50;

/// How far an agent's grants go towards a call.
pub struct Coverage<'g> {
    /// The concerns that they leave.
    pub open: Vec<Concern>,
    /// One of the grants that settled a concern.
    pub used: Option<&'g Grant>,
    pub targets: Vec<(Target, Standing)>,
    /// The tools that a grant for this call would be for, with no targets yet.
    frame: Allowance,
}

impl<T: Sync> Gateway<T> {
    /// `page` is where the call lands if it acts on a browser's page.
    pub(super) fn coverage<'g>(
        &self,
        call: &Call,
        tool: &KnownTool,
        page: Option<&Target>,
        mut open: Vec<Concern>,
        grants: &'g [Grant],
    ) -> Coverage<'g> {
        let mut used = None;
        open.retain(|concern| {
            let grant = grants.iter().find(|grant| self.covers_whole(grant, concern, call, tool));
            used = used.or(grant);
            grant.is_none()
        });
        let (targets, frame) = match open.contains(&Concern::Sensitive) {
            true => self.targets(call, tool, page),
            false => unknown_links(call, &open),
        };
        let fitting = grants.iter().filter_map(|grant| {
            let allowance = grant.allowance()?;
            let fits = grant.is_for_server(&self.server, &self.server_id)
                && allowance.is_for(call.tool())
                && (frame.is_for_links || !allowance.is_for_links);
            fits.then_some((grant, allowance))
        });
        let fitting: Vec<_> = fitting.collect();
        let covers = |allowance: &Allowance, target: &Target| {
            allowance.targets.iter().any(|allowed| target.is_covered_by(allowed))
        };
        let is_given = |argument: &String| {
            let declared = tool.schema()["properties"].as_object().filter(|all| !all.is_empty());
            frame.always_given.contains(argument)
                || declared.is_some_and(|all| !all.contains_key(argument))
        };
        // A grant for all of a server's tools is about its targets, and covers no call without one.
        let basis = fitting.iter().find(|(_, it)| match it.is_for_all_tools() {
            true => targets.iter().any(|target| target.aims() && covers(it, target)),
            false => it.always_given.iter().all(is_given),
        });
        let standing = |target: Target| {
            let is_covered = fitting.iter().any(|(_, allowance)| covers(allowance, &target));
            (target, if is_covered { Standing::Allowed } else { Standing::New })
        };
        let targets: Vec<_> = targets.iter().cloned().map(standing).collect();
        if let Some((grant, _)) = basis
            && targets.iter().all(|(_, standing)| *standing == Standing::Allowed)
        {
            open.retain(|concern| !is_about_targets(concern));
            used = Some(grant);
        }
        Coverage { open, used, targets, frame }
    }

    /// The grant that would spare the person this question next time, if there is one. It marks the
    /// targets that stand in the way of any, and puts those first.
    pub(super) fn offer(&self, coverage: &mut Coverage) -> Option<Allowance> {
        let (mut offer, mut new) = (coverage.frame.clone(), 0);
        for (target, standing) in &mut coverage.targets {
            match target.allowance(&self.secrets) {
                Ok(allowed) if offer.targets.contains(&allowed) => {}
                Ok(allowed) => {
                    new += usize::from(*standing == Standing::New);
                    offer.targets.push(allowed);
                }
                Err(why) if *standing == Standing::New => {
                    *standing = Standing::AlwaysAsks(why.into())
                }
                Err(_) => {}
            }
        }
        coverage.targets.sort_by(|(_, a), (_, b)| a.cmp(b));
        let is_barred = matches!(coverage.targets.first(), Some((_, Standing::AlwaysAsks(_))));
        let settles = |it: &Concern| is_about_targets(it) || matches!(it, Concern::Changed { .. });
        let helps = coverage.open.iter().any(is_about_targets) && coverage.open.iter().all(settles);
        (helps && !is_barred && new <= MAX_SHOWN).then_some(offer)
    }

    /// The targets of a call that has effects.
    fn targets(
        &self,
        call: &Call,
        tool: &KnownTool,
        page: Option<&Target>,
    ) -> (Vec<Target>, Allowance) {
        let reading = Reading::new(call.tool(), &tool.rules);
        let mut aim = reading.aim(call.arguments(), tool.schema());
        let given =
            aim.targets.iter().filter(|it| !matches!(it.kind, Kind::Origin(_) | Kind::Mention(_)));
        let given = given.filter_map(|target| target.argument.split('.').next());
        let always_given: BTreeSet<_> = given.map(String::from).collect();

        let only_files = !aim.targets.is_empty()
            && aim.targets.iter().all(|target| matches!(target.kind, Kind::Path(_)));
        let is_local = tool.rules.local.unwrap_or(only_files && !tool.is_open_world());
        if !is_local && !page.is_some_and(is_on_this_machine) {
            aim.add_mentions();
        }
        let has_content = !aim.content.is_empty() || reading.takes_content(tool.schema());
        let mut targets = aim.into_targets();
        targets.splice(..0, page.cloned());
        // The owner has said that links to these hosts carry nothing to a stranger.
        targets.retain(|target| {
            let host = || Link(target.written.clone()).host();
            target.aims()
                || !target.is_link()
                || !tool.rules.hosts.iter().any(|it| it.matches(host().as_deref()))
        });
        let (name, tools) = match tool.rules.catalogued.as_ref().and_then(|it| it.family()) {
            Some((name, tools)) => (name.clone(), tools.clone()),
            None => (call.tool().into(), vec![call.tool().into()]),
        };
        (targets, Allowance { name, tools, has_content, always_given, ..Allowance::default() })
    }

    /// Whether a grant from stored format 1 settles `concern`, wherever the call lands.
    fn covers_whole(
        &self,
        grant: &Grant,
        concern: &Concern,
        call: &Call,
        tool: &KnownTool,
    ) -> bool {
        match (&grant.scope, concern) {
            (Scope::Tool | Scope::ReadOnly, Concern::Sensitive) => {
                (&grant.server_id, grant.tool.as_str(), grant.pin.as_str())
                    == (&self.command_id, call.tool(), tool.pin())
            }
            (Scope::Host(granted), Concern::Link { host, .. }) => host.as_ref() == Some(granted),
            _ => false,
        }
    }
}

/// A call that needs no approval of its own has only its unknown links for targets.
fn unknown_links(call: &Call, concerns: &[Concern]) -> (Vec<Target>, Allowance) {
    let mut aim = crate::targets::Aim::default();
    for concern in concerns {
        if let Concern::Link { link, .. } = concern {
            let link = Link(link.clone());
            let is_web = links::origin(link.bare()).is_some();
            aim.add_link("link", if is_web { link.bare() } else { &link.0 });
        }
    }
    let frame = Allowance::new(Some(call.tool()), Vec::new());
    (aim.into_targets(), Allowance { is_for_links: true, has_content: false, ..frame })
}

fn is_about_targets(concern: &Concern) -> bool {
    matches!(concern, Concern::Sensitive | Concern::Link { .. })
}

fn is_on_this_machine(page: &Target) -> bool {
    Link(page.written.clone()).host().is_some_and(|host| network::is_loopback(&host))
}
