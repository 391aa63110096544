//! Connects, and brings the schema up to date. All that differs between the databases is here.

use std::io;
use std::path::Path;
use std::time::Duration;

use guardrails_gate::store::{Result, StoreError};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, AssertSqlSafe, Executor};

use crate::{SqlStore, TIMEOUT, failure, files, in_time};

/// The schema's versions, in order. A released one is never edited.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE records (
        kind TEXT NOT NULL,
        id {BYTEWISE_TEXT} NOT NULL,
        expires BIGINT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (kind, id)
    );
    CREATE INDEX records_by_expiry ON records (kind, expires);
    CREATE TABLE events (
        sequence {SERIAL_KEY},
        at BIGINT NOT NULL,
        routine BIGINT NOT NULL,
        agent TEXT NOT NULL,
        server TEXT NOT NULL,
        tool TEXT NOT NULL,
        decision TEXT NOT NULL,
        verdict TEXT NOT NULL,
        event TEXT NOT NULL
    );
"];

struct Dialect {
    bytewise_text: &'static str,
    serial_key: &'static str,
    /// Begins a transaction that keeps other migrators and writers of events out. Events then
    /// become visible in the order of their numbers, which whoever follows the trail relies on.
    begin: &'static str,
}

const SQLITE: Dialect = Dialect {
    bytewise_text: "TEXT",
    serial_key: "INTEGER PRIMARY KEY AUTOINCREMENT",
    begin: "BEGIN IMMEDIATE",
};

const POSTGRES: Dialect = Dialect {
    bytewise_text: "TEXT COLLATE \"C\"",
    serial_key: "BIGSERIAL PRIMARY KEY",
    // The time-out frees the lock of a replica that has hung or been cut off.
    begin: "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 5000;
        SELECT pg_advisory_xact_lock(hashtext('mcp-guardrails-kit'))",
};

/// The pool tries a refused connection again for this long, and calls wait with it.
const POSTGRES_CONNECT: Duration = Duration::from_secs(3);

const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 5000; PRAGMA synchronous = FULL;
    PRAGMA cache_size = -1000; PRAGMA journal_size_limit = 8000000";

impl SqlStore {
    /// Opens a SQLite file, creating it and its folder for the owner only. A file that cannot be
    /// read is an error and is left as it is.
    pub async fn sqlite(path: &Path) -> Result<Self> {
        let opened = async {
            let name = path.to_str().ok_or_else(|| failure("its path is not UTF-8"))?;
            create(path).map_err(failure)?;
            let url = format!("sqlite:{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
            let pool = pool_options().max_connections(2).test_before_acquire(false);
            let pool = pool.after_connect(|connection, _| {
                Box::pin(async {
                    // The pool would retry a failure here in silence. The first query names it.
                    let _ = connection.execute(SQLITE_SETTINGS).await;
                    Ok(())
                })
            });
            let pool = in_time(pool.connect(&url)).await?;
            if in_time(version(&pool)).await.ok() != Some(MIGRATIONS.len()) {
                // Changing the journal mode fails at once, without waiting, if another is at it.
                let _lock =
                    files::lock(&path.with_extension("lock"), TIMEOUT).await.map_err(failure)?;
                in_time(pool.execute("PRAGMA journal_mode = WAL")).await?;
                migrate(&pool, &SQLITE).await?;
            }
            Ok(Self::new(pool, SQLITE.begin))
        };
        opened.await.map_err(|StoreError(cause)| {
            StoreError(format!("cannot open the database {}: {cause}", path.display()))
        })
    }

    /// Connects to a `postgres://` URL. The database must exist.
    pub async fn postgres(url: &str) -> Result<Self> {
        let opened = async {
            if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
                return Err(failure("its URL does not start with postgres://"));
            }
            let pool = pool_options().max_connections(16).acquire_timeout(POSTGRES_CONNECT);
            let pool = in_time(pool.connect(url)).await?;
            // With the schema in place, a role needs no right to create.
            if in_time(version(&pool)).await.ok() != Some(MIGRATIONS.len()) {
                migrate(&pool, &POSTGRES).await?;
            }
            Ok(Self::new(pool, POSTGRES.begin))
        };
        // The URL may hold a password, so it is not repeated.
        opened.await.map_err(|StoreError(cause)| {
            StoreError(format!("cannot open the PostgreSQL database: {cause}"))
        })
    }
}

fn pool_options() -> AnyPoolOptions {
    sqlx::any::install_default_drivers();
    AnyPoolOptions::new().acquire_timeout(Duration::from_secs(6))
}

async fn version<'c>(database: impl Executor<'c, Database = sqlx::Any>) -> sqlx::Result<usize> {
    let query = sqlx::query_scalar("SELECT COUNT(*) FROM migrations");
    query.fetch_one(database).await.map(|count: i64| count as usize)
}

async fn migrate(pool: &AnyPool, dialect: &Dialect) -> Result<()> {
    let mut transaction = in_time(pool.begin_with(dialect.begin)).await?;
    let create = "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)";
    in_time(transaction.execute(create)).await?;
    let applied = in_time(version(&mut *transaction)).await?;
    let missing = MIGRATIONS.get(applied..).ok_or_else(|| {
        failure(format!("a newer release wrote it (format {applied}); upgrade this program"))
    })?;
    for (migration, version) in missing.iter().zip(applied + 1..) {
        let sql = migration
            .replace("{BYTEWISE_TEXT}", dialect.bytewise_text)
            .replace("{SERIAL_KEY}", dialect.serial_key);
        let sql = format!("{sql} INSERT INTO migrations VALUES ({version});");
        transaction.execute(AssertSqlSafe(sql)).await.map_err(failure)?;
    }
    in_time(transaction.commit()).await
}

/// SQLite gives its journal files the permissions of the database.
fn create(path: &Path) -> io::Result<()> {
    files::create_private_folder(path.parent().unwrap_or(path))?;
    // Never opens an existing database: closing it would drop this process's locks on it.
    match files::private().create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
