//! Ties a call's new targets to the reads that supplied them.

use serde_json::Value;

use super::Gateway;
use crate::guards::links::{self, Link};
use crate::ledger::{Provenance, Standing};
use crate::store::Result;
use crate::targets::Target;
use crate::targets::folders;
use crate::visible::{plain_name, shortened};

/// How much of a read's arguments names it.
const MAX_SUBJECT: usize = 100;
/// A longer argument is no name, and is not worth masking.
const MAX_NAME: usize = 2048;

impl<T: Sync> Gateway<T> {
    pub(super) async fn trace(&self, targets: &[(Target, Standing)]) -> Result<Vec<Provenance>> {
        let mut traced: Vec<Provenance> = Vec::new();
        let new: Vec<_> = targets.iter().filter(|(_, it)| *it != Standing::Allowed).collect();
        if !new.is_empty() {
            self.ledger.catch_up().await?;
        }
        for (target, _) in new {
            let shown = target.shown(&self.secrets);
            let first = self.source_of(&target.written, &shown).await?;
            if !traced.iter().any(|earlier| earlier.item == shown) {
                traced.extend(first);
            }
        }
        Ok(traced)
    }

    /// The earliest result that held a value, which is `written` in a call and `shown` to a person.
    pub(super) async fn source_of(&self, written: &str, shown: &str) -> Result<Option<Provenance>> {
        let mut first = None;
        for key in [links::address_key(written), Link(written.into()).key()] {
            first = first.or(self.ledger.provenance(&self.agent, &key, shown).await?);
        }
        Ok(first.or_else(|| self.ledger.last_reads.provenance(&self.agent, written, shown)))
    }

    /// Which file, mail or page a call reads, going by its first short arguments.
    pub(super) fn subject(&self, arguments: &Value) -> String {
        let fields = arguments.as_object().into_iter().flatten();
        let named = fields.filter_map(|(name, value)| {
            let others = value.as_array().map_or(0, |items| items.len().saturating_sub(1));
            let value = value.as_array().and_then(|items| items.first()).unwrap_or(value);
            let is_name =
                value.is_number() || value.as_str().is_some_and(|it| it.len() <= MAX_NAME);
            let masked = is_name.then(|| self.secrets.masked_arguments(name, value))?;
            let first = match masked.as_str() {
                Some(text) => folders::shown(text.as_ref()),
                None => format!("{} {masked}", plain_name(name)),
            };
            Some(if others == 0 { first } else { format!("{first} and {others} more") })
        });
        shortened(&named.take(3).collect::<Vec<_>>().join(", "), MAX_SUBJECT).into()
    }
}
