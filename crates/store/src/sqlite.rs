//! The SQLite file that all of one person's gateways share.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use guardrails_gate::store::{Result, StoreError};
use rusqlite::types::{ToSql, ToSqlOutput};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior, params_from_iter};

use crate::chain::Head;
use crate::lines::Line;
use crate::schema::{self, Dialect};
use crate::statement::{Parameter, Rows, Statement};
use crate::{failure, files};

const DIALECT: Dialect = Dialect {
    bytewise_text: "TEXT",
    serial_key: "INTEGER PRIMARY KEY AUTOINCREMENT",
    find: "instr",
};
/// How long to wait for another process's write.
const BUSY: Duration = Duration::from_secs(5);
/// How long to wait for another process's upgrade, which takes seconds on a long audit trail.
const UPGRADING: Duration = Duration::from_secs(60);
const SETTINGS: &str = "PRAGMA cache_size = -1000; PRAGMA journal_size_limit = 8000000";

/// What a connection is for. Each role has its own, so that a slow search holds up no look-up.
#[derive(Clone, Copy)]
pub enum Role {
    LookUp,
    Search,
    Write,
}

pub struct Sqlite {
    pub path: PathBuf,
    open: Mutex<Arc<Open>>,
}

/// Connections to the files that were at the path when it was opened.
struct Open {
    files: Files,
    /// By role, each made at its first use.
    connections: [Mutex<Option<Connection>>; 3],
}

/// Which files the database, its journal and the journal's index are.
type Files = [Option<files::Identity>; 3];

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), open: Mutex::new(Arc::new(Open::new(path)?)) })
    }

    pub fn select<const TEXTS: usize>(
        &self,
        role: Role,
        statement: &Statement,
    ) -> Result<Rows<TEXTS>> {
        self.with_connection(role, |connection| select(connection, statement))
    }

    pub fn write(
        &self,
        mut statements: Vec<Statement>,
        lines: &[Line],
        needs_sync: bool,
    ) -> Result<Option<u64>> {
        self.with_connection(Role::Write, |connection| {
            let synchronous = if needs_sync { "FULL" } else { "NORMAL" };
            connection.pragma_update(None, "synchronous", synchronous).map_err(failure)?;
            let transaction = connection
                .transaction_with_behavior(TransactionBehavior::Immediate)
                .map_err(failure)?;
            if !lines.is_empty() {
                statements
                    .extend(Head::from_rows(select(&transaction, &Head::select())?)?.append(lines));
            }
            let mut total = 0;
            for Statement { sql, values, must_change } in statements {
                let prepared = transaction.prepare_cached(&sql);
                let changed = prepared
                    .and_then(|mut it| it.execute(params_from_iter(values)))
                    .map_err(failure)?;
                if must_change && changed == 0 {
                    return Ok(None);
                }
                total += changed as u64;
            }
            transaction.commit().map(|()| Some(total)).map_err(failure)
        })
    }

    fn with_connection<T>(
        &self,
        role: Role,
        work: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let open = self.current()?;
        let mut slot =
            open.connections[role as usize].lock().unwrap_or_else(PoisonError::into_inner);
        let connection = match &mut *slot {
            Some(connection) => connection,
            None => slot.insert(connect(&self.path).map_err(failure)?),
        };
        work(connection)
    }

    /// The connections to the files that are at the path now. If those were deleted, SQLite would
    /// go on writing to them, and nobody would ever read the records.
    fn current(&self) -> Result<Arc<Open>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let now = files_at(&self.path);
        if now != open.files {
            // A new database beside an old journal, or the reverse, would be corrupted.
            if now.iter().zip(&open.files).any(|(now, then)| now == then) {
                let path = self.path.display();
                return Err(failure(format!(
                    "{path} or its journal was removed or replaced; restart"
                )));
            }
            tracing::warn!(path = %self.path.display(), "the database was removed; starting anew");
            *open = Arc::new(Open::new(&self.path)?);
        }
        Ok(open.clone())
    }
}

impl Open {
    fn new(path: &Path) -> Result<Self> {
        create(path).map_err(failure)?;
        let mut connection = connect(path).map_err(failure)?;
        if version(&connection).ok() != Some(schema::LATEST) {
            migrate(&mut connection)?;
        }
        let connections = [Some(connection), None, None].map(Mutex::new);
        Ok(Self { files: files_at(path), connections })
    }
}

fn select<const TEXTS: usize>(
    connection: &Connection,
    statement: &Statement,
) -> Result<Rows<TEXTS>> {
    let mut prepared = connection.prepare_cached(&statement.sql).map_err(failure)?;
    let rows = prepared.query_map(params_from_iter(&statement.values), |row| {
        let mut texts = [const { String::new() }; TEXTS];
        for (text, column) in texts.iter_mut().zip(1..) {
            *text = row.get::<usize, _>(column)?;
        }
        Ok((row.get(0)?, texts))
    });
    rows.and_then(Iterator::collect).map_err(failure)
}

fn files_at(path: &Path) -> Files {
    ["", "-wal", "-shm"].map(|ending| {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        files::identity(name.as_ref())
    })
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

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY)?;
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

fn version(connection: &Connection) -> rusqlite::Result<i64> {
    connection.query_row(schema::COUNT_VERSIONS, [], |row| row.get(0))
}

fn migrate(connection: &mut Connection) -> Result<()> {
    // If another process is changing the journal mode too, SQLite fails at once instead of waiting.
    let start = Instant::now();
    while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) if start.elapsed() < BUSY => std::thread::yield_now(),
            Some(ErrorCode::DatabaseBusy) => return Err(StoreError::TimedOut),
            _ => return Err(failure(error)),
        }
    }
    connection.busy_timeout(UPGRADING).map_err(failure)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate);
    let transaction = transaction.map_err(failure)?;
    transaction.busy_timeout(BUSY).map_err(failure)?;
    transaction.execute_batch(schema::CREATE_VERSIONS).map_err(failure)?;
    let script = schema::upgrade(version(&transaction).map_err(failure)?, &DIALECT)?;
    transaction.execute_batch(&script).and_then(|()| transaction.commit()).map_err(failure)
}

impl ToSql for Parameter {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self {
            Self::Number(number) => number.to_sql(),
            Self::Text(text) => text.to_sql(),
        }
    }
}
