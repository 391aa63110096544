//! The entries in the navigation, and which of the inbox's items each one shows.

use guardrails_gate::ledger::{Inbox, Item};

pub struct Section {
    pub path: &'static str,
    pub title: &'static str,
    pub purpose: &'static str,
    /// An SVG path on a 24 by 24 grid.
    pub icon: &'static str,
}

pub const SECTIONS: [&Section; 8] =
    [&APPROVALS, &WITHHELD, &FALSE_ALARMS, &TOOLS, &GRANTS, &OVERVIEW, &TIMELINE, &SCANNER];

pub const APPROVALS: Section = Section {
    path: "approvals",
    title: "Approvals",
    purpose: "A call that needs your answer waits here, and does not run without it.",
    icon: "M4 13l2.5-8h11L20 13v6H4zM4 13h5l1 2.5h4l1-2.5h5",
};

pub const WITHHELD: Section = Section {
    path: "withheld",
    title: "Withheld",
    purpose: "The agent never saw the marked text. A stranger may have written it: do not act on it.",
    icon: "M3 12q9-12 18 0q-9 12-18 0M12 9.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5M5 20L19 4",
};

pub const FALSE_ALARMS: Section = Section {
    path: "false-alarms",
    title: "False alarms",
    purpose: "Passages that a person has called harmless. Undo one, and it counts again.",
    icon: "M6 17h12l-1.5-2.5V10a4.5 4.5 0 0 0-9 0v4.5zM10.5 20h3M4 4l16 16",
};

pub const TOOLS: Section = Section {
    path: "tools",
    title: "Tools",
    purpose: "Each tool is pinned at first sight. A change waits here until you accept it.",
    icon: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
};

pub const GRANTS: Section = Section {
    path: "grants",
    title: "Grants",
    purpose: "What runs without asking. An agent's grants pause once it has read flagged text.",
    icon: "M8 11a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M11.2 12.3L20 3.5M16.5 7l3 3",
};

pub const OVERVIEW: Section = Section {
    path: "overview",
    title: "Overview",
    purpose: "How much your agents did, and how often that needed you.",
    icon: "M4 20h16M7 16v-5M12 16V5M17 16V9",
};

pub const TIMELINE: Section = Section {
    path: "timeline",
    title: "Timeline",
    purpose: "Each agent's reads and calls, newest first. Open one for its steps.",
    icon: "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18M12 7.5V12l3 2",
};

pub const SCANNER: Section = Section {
    path: "scanner",
    title: "Scanner",
    purpose: "See what the scanner makes of a text. Nothing that you try here is stored.",
    icon: "M10.5 4a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13M15.2 15.2L20 20",
};

impl Section {
    /// The items that it has cards for.
    pub fn items<'a>(&self, inbox: &'a Inbox) -> impl Iterator<Item = Item<'a>> {
        let section_of = |item: &Item| match item {
            Item::Approval(_) => APPROVALS.path,
            Item::Withheld(_) => WITHHELD.path,
            Item::FalseAlarm(_) => FALSE_ALARMS.path,
            Item::Upgrade(_) => TOOLS.path,
            Item::Suspect(_) | Item::Proposal(_) | Item::Grant(_) => GRANTS.path,
        };
        inbox.items().filter(move |item| section_of(item) == self.path)
    }

    /// The number beside its name.
    pub fn count(&self, inbox: &Inbox) -> usize {
        self.items(inbox).filter(|item| !item.is_answered()).count()
    }
}
