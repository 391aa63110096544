//! The PostgreSQL database that replicas share.

use std::time::Duration;

use guardrails_gate::store::{Result, StoreError};
use sqlx::postgres::{PgArguments, PgPoolOptions, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Connection, Executor, PgExecutor, PgPool, Row};

use crate::chain::Head;
use crate::failure;
use crate::lines::Line;
use crate::schema::{self, Dialect};
use crate::statement::{Parameter, Rows, Statement};

const DIALECT: Dialect = Dialect {
    bytewise_text: "TEXT COLLATE \"C\"",
    serial_key: "BIGSERIAL PRIMARY KEY",
    find: "strpos",
};
/// Begins a transaction and takes the lock that every writer needs. The time-out frees that lock if
/// a replica hangs or is cut off while it holds it.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 5000;
    SELECT pg_advisory_xact_lock(hashtext('mcp-guardrails-kit'))";
const WITHOUT_SYNC: &str = "; SET LOCAL synchronous_commit = off";
/// The pool tries a refused connection again for this long, and calls wait with it.
const CONNECT: Duration = Duration::from_secs(3);
/// A connection that worked this recently is not tested again, which saves a round trip.
const JUST_USED: Duration = Duration::from_millis(100);
/// No operation waits longer, so a database that hangs fails calls instead of holding them.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Postgres(PgPool);

impl Postgres {
    pub async fn open(url: &str) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(failure("its URL does not start with postgres://"));
        }
        let options = PgPoolOptions::new().max_connections(16).acquire_timeout(CONNECT);
        let options = options.test_before_acquire(false).before_acquire(|connection, pooled| {
            Box::pin(async move {
                if pooled.idle_for > JUST_USED {
                    connection.ping().await?;
                }
                Ok(true)
            })
        });
        let pool = in_time(options.connect(url)).await?;
        let version = || sqlx::query_scalar::<_, i64>(schema::COUNT_VERSIONS);
        // Tables are created only if some are missing, so a role without that right can still run.
        if in_time(version().fetch_one(&pool)).await.ok() != Some(schema::LATEST) {
            let mut transaction = in_time(pool.begin_with(BEGIN)).await?;
            in_time(transaction.execute(schema::CREATE_VERSIONS)).await?;
            let applied = in_time(version().fetch_one(&mut *transaction)).await?;
            let script = AssertSqlSafe(schema::upgrade(applied, &DIALECT)?);
            // An upgrade has no time limit, since it may rebuild a large index.
            transaction.execute(script).await.map_err(explained)?;
            in_time(transaction.commit()).await?;
        }
        Ok(Self(pool))
    }

    pub async fn select<const TEXTS: usize>(&self, statement: Statement) -> Result<Rows<TEXTS>> {
        in_time(select(&self.0, statement)).await
    }

    pub async fn write(
        &self,
        mut statements: Vec<Statement>,
        lines: &[Line],
        needs_sync: bool,
    ) -> Result<Option<u64>> {
        in_time(async {
            let begin = [BEGIN, if needs_sync { "" } else { WITHOUT_SYNC }].concat();
            let mut transaction = self.0.begin_with(AssertSqlSafe(begin)).await?;
            if !lines.is_empty() {
                match Head::from_rows(select(&mut *transaction, Head::select()).await?) {
                    Ok(head) => statements.extend(head.append(lines)),
                    Err(error) => return Ok(Err(error)),
                }
            }
            let mut total = 0;
            for statement in statements {
                let must_change = statement.must_change;
                let changed = query(statement).execute(&mut *transaction).await?.rows_affected();
                if must_change && changed == 0 {
                    return transaction.rollback().await.map(|()| Ok(None));
                }
                total += changed;
            }
            transaction.commit().await.map(|()| Ok(Some(total)))
        })
        .await?
    }
}

async fn select<const TEXTS: usize>(
    on: impl PgExecutor<'_>,
    statement: Statement,
) -> sqlx::Result<Rows<TEXTS>> {
    let read = |row: &PgRow| {
        let mut texts = [const { String::new() }; TEXTS];
        for (text, column) in texts.iter_mut().zip(1usize..) {
            *text = row.try_get(column)?;
        }
        Ok((row.try_get(0)?, texts))
    };
    query(statement).fetch_all(on).await?.iter().map(read).collect()
}

fn query(statement: Statement) -> Query<'static, sqlx::Postgres, PgArguments> {
    let query = sqlx::query(AssertSqlSafe(statement.sql));
    statement.values.into_iter().fold(query, |query, value| match value {
        Parameter::Number(number) => query.bind(number),
        Parameter::Text(text) => query.bind(text),
    })
}

async fn in_time<T>(operation: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    tokio::time::timeout(TIMEOUT, operation)
        .await
        .map_err(|_| StoreError::TimedOut)?
        .map_err(explained)
}

fn explained(error: sqlx::Error) -> StoreError {
    match error {
        sqlx::Error::PoolTimedOut => StoreError::TimedOut,
        // The full text would end with a line number in PostgreSQL's source, which helps nobody.
        sqlx::Error::Database(error) => failure(error.message()),
        other => failure(other),
    }
}
