//! Opens a gateway's approvals in the browser, in as few tabs as will bring them to notice.

use std::time::Duration;

use guardrails_gate::Ledger;
use guardrails_gate::ledger::{Approval, Decision, MAX_PENDING, Query};
use guardrails_gate::store::Result;
use guardrails_relay::Notifier;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{mpsc, watch};

use super::pages::newest_event;
use super::{Browser, Loopback};

const POLL: Duration = Duration::from_millis(250);
/// The pause after a tab that nobody answered. It doubles with each such tab.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);
/// A call that is repeated this long after its tab gets another, in case the first was closed.
const REMINDER: SignedDuration = SignedDuration::from_mins(5);

/// A gateway's way to the browser. Nothing listens until an approval needs a tab.
pub struct Tabs {
    approvals: mpsc::Sender<Approval>,
    asked_for: mpsc::Sender<Approval>,
    has_browser: watch::Receiver<bool>,
}

/// The task behind [`Tabs`].
pub struct Opener {
    approvals: mpsc::Receiver<Approval>,
    /// Those that a person asked to see, which no pause holds back.
    asked_for: mpsc::Receiver<Approval>,
    has_browser: watch::Sender<bool>,
    ledger: Ledger,
    browser: Browser,
    console: Option<Loopback>,
    /// When a page last showed all that was waiting.
    shown: Timestamp,
    last_tab: Option<Tab>,
}

struct Tab {
    at: Timestamp,
    pause: SignedDuration,
    /// The newest audit event when it was opened.
    sequence: i64,
}

impl Tabs {
    /// The [`Opener`] has to be run.
    pub fn new(ledger: Ledger) -> (Self, Opener) {
        let [(to_notice, approvals), (to_show, asked_for)] =
            [(); 2].map(|()| mpsc::channel(MAX_PENDING));
        let browser = Browser::find();
        let has_browser = watch::Sender::new(browser.exists());
        let tabs =
            Self { approvals: to_notice, asked_for: to_show, has_browser: has_browser.subscribe() };
        let (console, shown, last_tab) = (None, Timestamp::UNIX_EPOCH, None);
        (
            tabs,
            Opener { approvals, asked_for, has_browser, ledger, browser, console, shown, last_tab },
        )
    }
}

impl Notifier for Tabs {
    fn notify(&self, approval: &Approval) {
        // When the queue is full, the tab for those in it lists this one too.
        let _ = self.approvals.try_send(approval.clone());
    }

    fn show(&self, approval: &Approval) {
        let _ = self.asked_for.try_send(approval.clone());
    }

    fn has_browser(&self) -> watch::Receiver<bool> {
        self.has_browser.clone()
    }
}

impl Opener {
    /// Works until `stop` completes, and then closes the console.
    pub async fn run(mut self, stop: impl Future) {
        let work = async {
            loop {
                let opened = tokio::select! {
                    biased;
                    Some(approval) = self.asked_for.recv() => self.open(&approval, FIRST_PAUSE).await,
                    Some(approval) = self.approvals.recv() => self.bring_to_notice(&approval).await,
                    else => return,
                };
                if let Err(error) = opened {
                    self.has_browser.send_replace(false);
                    tracing::warn!("{error:#}");
                }
            }
        };
        tokio::select! {
            () = work => {}
            _ = stop => {}
        }
        if let Some(console) = self.console {
            console.close().await;
        }
    }

    async fn bring_to_notice(&mut self, approval: &Approval) -> anyhow::Result<()> {
        let asked = approval.at.max(Timestamp::now() - REMINDER);
        while self.browser.exists()
            && self.shown < asked
            && self.ledger.is_pending(approval).await?
        {
            // A watcher from before the question may be a tab that has just been closed.
            if let Some(watched) = self.ledger.last_watched().await? {
                self.shown = self.shown.max(watched);
            } else if let Some(pause) = self.pause_after_next_tab().await? {
                return self.open(approval, pause).await;
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// `None` while it is too soon for another tab.
    async fn pause_after_next_tab(&self) -> Result<Option<SignedDuration>> {
        let Some(tab) = &self.last_tab else { return Ok(Some(FIRST_PAUSE)) };
        for decision in [Decision::Approved, Decision::Denied] {
            let (after, decision) = (Some(tab.sequence), Some(decision));
            let answers = Query { after, decision, limit: Some(1), ..Query::default() };
            if !self.ledger.events(&answers).await?.is_empty() {
                return Ok(Some(FIRST_PAUSE));
            }
        }
        Ok((Timestamp::now() > tab.at + tab.pause).then(|| (tab.pause * 2).min(LONGEST_PAUSE)))
    }

    async fn open(&mut self, approval: &Approval, pause: SignedDuration) -> anyhow::Result<()> {
        let console = match &mut self.console {
            Some(console) => console,
            unstarted => unstarted.insert(Loopback::start(self.ledger.clone(), 0).await?),
        };
        self.shown = Timestamp::now();
        let sequence = newest_event(&self.ledger).await?;
        self.last_tab = Some(Tab { at: self.shown, pause, sequence });
        self.has_browser.send_replace(true);
        self.browser.open(&console.link(Some(&approval.id))).await
    }
}
