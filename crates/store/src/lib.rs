//! Guardrails Kit's state and audit trail on SQLite or PostgreSQL.
