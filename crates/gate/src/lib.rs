//! Permission tiers, confirmation and quarantine for an agent's tools.
