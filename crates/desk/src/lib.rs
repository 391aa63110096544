//! A ticket-triage assistant built on Guardrails Kit.
