//! The PostgreSQL database that replicas share.

use std::time::Duration;

use guardrails_gate::store::{Result, StoreError};
use sqlx::postgres::{PgArguments, PgPoolOptions};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Connection, Executor, PgPool, Row};

use crate::failure;
use crate::schema::{self, Dialect};
use crate::statement::{Parameter, Statement};

const DIALECT: Dialect =
    Dialect { bytewise_text: "TEXT COLLATE \"C\"", serial_key: "BIGSERIAL PRIMARY KEY" };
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

    pub async fn select(&self, statement: Statement) -> Result<Vec<(i64, String)>> {
        let rows = in_time(query(statement).fetch_all(&self.0)).await?;
        let columns = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        columns.collect::<sqlx::Result<_>>().map_err(explained)
    }

    pub async fn write(&self, statements: Vec<Statement>, needs_sync: bool) -> Result<Option<u64>> {
        in_time(async {
            let begin = [BEGIN, if needs_sync { "" } else { WITHOUT_SYNC }].concat();
            let mut transaction = self.0.begin_with(AssertSqlSafe(begin)).await?;
            let mut total = 0;
            for statement in statements {
                let must_change = statement.must_change;
                let changed = query(statement).execute(&mut *transaction).await?.rows_affected();
                if must_change && changed == 0 {
                    return transaction.rollback().await.map(|()| None);
                }
                total += changed;
            }
            transaction.commit().await.map(|()| Some(total))
        })
        .await
    }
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
