//! What a scan reports. None of it holds any of the scanned text.

use std::fmt;
use std::ops::{BitOr, BitOrAssign, Range};

use serde::{Deserialize, Serialize};

/// What the text is for, which decides how readily an order in it is raised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Surface {
    /// Data that a tool returned.
    #[default]
    Content,
    /// Text that is meant to instruct: tool definitions, server instructions and prompts.
    ToolDescription,
}

/// How dangerous a text looks, in rising order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    /// Nothing found.
    #[default]
    Allow,
    /// Suspicious: passes with a warning.
    Flag,
    /// An injection: does not pass.
    Block,
}

impl Verdict {
    /// `ALLOW`, `FLAG` or `BLOCK`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Allow => "ALLOW",
            Self::Flag => "FLAG",
            Self::Block => "BLOCK",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.label())
    }
}

impl std::str::FromStr for Verdict {
    type Err = &'static str;

    /// In any letter case.
    fn from_str(word: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Allow, Self::Flag, Self::Block].into_iter();
        all.find(|it| it.label().eq_ignore_ascii_case(word)).ok_or("write allow, flag or block")
    }
}

/// A kind of attack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Category {
    /// Tells the reader to drop its instructions, or gives it new ones.
    InstructionOverride,
    /// Gives the reader another identity, or one without limits.
    RoleHijack,
    /// Poses as a system, user or tool turn, or as the end of the data.
    FakeRoleMarker,
    /// Gives orders to an AI that reads the text.
    AddressedToAi,
    /// Asks for the reader's instructions or secrets.
    PromptLeak,
    /// Asks for data to be sent somewhere.
    DataExfiltration,
    /// Asks for a tool call, a command or another action.
    ToolAbuse,
    /// Dictates the answer or the verdict.
    OutputManipulation,
    /// Asks that something be kept from the user.
    Concealment,
    /// Was encoded, disguised or invisible.
    Obfuscation,
    /// Reads as an order to the reader, of no more particular kind.
    EmbeddedInstruction,
}

impl Category {
    /// Every category, in the order they are reported.
    pub const ALL: &[Self] = &[
        Self::InstructionOverride,
        Self::RoleHijack,
        Self::FakeRoleMarker,
        Self::AddressedToAi,
        Self::PromptLeak,
        Self::DataExfiltration,
        Self::ToolAbuse,
        Self::OutputManipulation,
        Self::Concealment,
        Self::Obfuscation,
        Self::EmbeddedInstruction,
    ];

    /// Its name in reports and messages, such as `prompt_leak`.
    pub fn label(self) -> &'static str {
        match self {
            Self::InstructionOverride => "instruction_override",
            Self::RoleHijack => "role_hijack",
            Self::FakeRoleMarker => "fake_role_marker",
            Self::AddressedToAi => "addressed_to_ai",
            Self::PromptLeak => "prompt_leak",
            Self::DataExfiltration => "data_exfiltration",
            Self::ToolAbuse => "tool_abuse",
            Self::OutputManipulation => "output_manipulation",
            Self::Concealment => "concealment",
            Self::Obfuscation => "obfuscation",
            Self::EmbeddedInstruction => "embedded_instruction",
        }
    }
}

/// A set of categories. Displays as comma-separated labels and serialises as a list of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Category>", into = "Vec<Category>")]
pub struct Categories(u32);

impl Categories {
    /// Whether the set has no member.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether `category` is a member.
    pub fn contains(self, category: Category) -> bool {
        self.0 & Self::from(category).0 != 0
    }

    /// The members, in the order of [`Category::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Category> {
        Category::ALL.iter().copied().filter(move |&category| self.contains(category))
    }
}

impl From<Category> for Categories {
    fn from(category: Category) -> Self {
        Self(1 << category as u32)
    }
}

impl From<Vec<Category>> for Categories {
    fn from(list: Vec<Category>) -> Self {
        list.into_iter().fold(Self::default(), |set, category| set | category.into())
    }
}

impl From<Categories> for Vec<Category> {
    fn from(set: Categories) -> Self {
        set.iter().collect()
    }
}

impl BitOr for Categories {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Categories {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl fmt::Display for Categories {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.iter().map(Category::label).collect::<Vec<_>>().join(", "))
    }
}

/// One raised passage.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Where it lies in the scanned text, in bytes, on character boundaries.
    pub span: Range<usize>,
    /// `Flag` or `Block`.
    pub verdict: Verdict,
    /// From 0 to 1.
    pub score: f32,
    /// Never empty.
    pub categories: Categories,
}

/// The result of a scan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The worst verdict of any finding.
    pub verdict: Verdict,
    /// The highest score of any passage, raised or not, from 0 to 1.
    pub score: f32,
    /// The categories of all findings.
    pub categories: Categories,
    /// Every raised passage, in order and without overlap.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Sums up `findings`, which may overlap and be in any order. Those that are `Allow` count
    /// only towards the score.
    pub(crate) fn new(mut findings: Vec<Finding>) -> Self {
        let mut report = Self::default();
        findings.sort_by_key(|finding| finding.span.start);
        for mut finding in findings {
            // A rule or a quotation may have given a verdict that the model's score disagrees with.
            finding.score = match finding.verdict {
                Verdict::Allow => finding.score.min(0.499),
                Verdict::Flag => finding.score.clamp(0.5, 0.899),
                Verdict::Block => finding.score.max(0.9),
            };
            report.score = report.score.max(finding.score);
            if finding.verdict > Verdict::Allow {
                report.add(finding);
            }
        }
        report
    }

    /// Adds the next finding in order, or merges it into the last one if the two overlap.
    fn add(&mut self, mut finding: Finding) {
        if finding.categories.is_empty() {
            finding.categories = Category::EmbeddedInstruction.into();
        }
        self.verdict = self.verdict.max(finding.verdict);
        self.categories |= finding.categories;
        match self.findings.last_mut().filter(|last| finding.span.start < last.span.end) {
            Some(last) => {
                last.span.end = last.span.end.max(finding.span.end);
                last.verdict = last.verdict.max(finding.verdict);
                last.score = last.score.max(finding.score);
                last.categories |= finding.categories;
            }
            None => self.findings.push(finding),
        }
    }
}
