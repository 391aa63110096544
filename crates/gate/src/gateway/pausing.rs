//! For a program that pauses for a person in its own way, apart from running the call.

use super::Gateway;
use super::trail::Trail;
use crate::ledger::{Approval, Choice};
use crate::{Call, Outcome, Refusal, Unconfirmed};

impl Gateway {
    /// Puts the question that `call` needs, if it needs one. The call does not run, and an answer
    /// that waits for it is left for [`invoke`](Self::invoke).
    pub async fn question(&self, call: &Call) -> Option<Approval> {
        let is_answered = self.asked_about(call).await.ok()?.is_some_and(|it| it.answer.is_some());
        if is_answered || self.is_observing().await.ok()? {
            return None;
        }
        match self.authorize(call, &Unconfirmed, &mut Trail::start(self, call)).await {
            Err(Outcome::Pending { approval, .. }) => Some(*approval),
            _ => None,
        }
    }

    /// Refuses `call` because a person said no, even if a grant or another answer would let it run.
    pub async fn decline(&self, call: &Call, by: &str) -> Outcome {
        let mut trail = Trail::start(self, call);
        let declined = async {
            if let Some(asked) = self.asked_about(call).await? {
                trail.follow(&asked.id);
                self.ledger.answer(&asked, Choice::Deny, by).await?;
                self.ledger.withdraw(&asked).await?;
            }
            Ok(Refusal::Declined)
        };
        let outcome = Outcome::Refused(declined.await.unwrap_or_else(|refusal| refusal));
        trail.close(self, call, &outcome).await;
        outcome
    }

    async fn asked_about(&self, call: &Call) -> Result<Option<Approval>, Refusal> {
        let tool = self.pinned(call).await?;
        Ok(self.ledger.get(&self.approval_key(&self.call_digest(call), &tool, None)).await?)
    }
}
