//! One suite for every store. `.ci/postgres` runs the part that needs a database server.

use std::collections::HashSet;
use std::sync::Arc;

use guardrails_gate::Verdict;
use guardrails_gate::ledger::{Decision, Event, NamedTarget, Query};
use guardrails_gate::store::{
    Batch, Change, MemoryStore, RECORD_LIMITS, Result, Row, Store, Stored,
};
use guardrails_store::SqlStore;
use jiff::{SignedDuration, Timestamp};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;
use tokio::task::JoinSet;

const KIND: &str = "thing";

/// Somewhere that stores are opened on, as each process opens its own.
enum Place {
    Memory(Arc<MemoryStore>),
    Sqlite(TempDir),
    Postgres(String),
}

impl Place {
    async fn memory() -> Self {
        Self::Memory(Arc::default())
    }

    async fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    async fn postgres() -> Self {
        let server = std::env::var("TEST_POSTGRES_URL").expect("run this through .ci/postgres");
        let name = format!("suite_{:x}", rand::random::<u64>());
        execute(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}")).await;
        Self::Postgres(format!("{server}/{name}"))
    }

    async fn open(&self) -> Arc<dyn Store> {
        match self {
            Self::Memory(store) => store.clone(),
            Self::Sqlite(_) | Self::Postgres(_) => Arc::new(self.open_sql().await),
        }
    }

    async fn open_sql(&self) -> SqlStore {
        match self {
            Self::Memory(_) => unreachable!("the test is for SQL stores"),
            Self::Sqlite(folder) => {
                SqlStore::sqlite(&folder.path().join("state.db")).await.unwrap()
            }
            Self::Postgres(url) => SqlStore::postgres(url).await.unwrap(),
        }
    }
}

async fn execute(url: &str, sql: &str) {
    PgConnection::connect(url).await.unwrap().execute(AssertSqlSafe(sql)).await.unwrap();
}

macro_rules! run_on {
    ($place:ident $(#[$attribute:meta])?: $tests:tt) => {
        mod $place {
            run_on!(@each $place [$(#[$attribute])?] $tests);
        }
    };
    (@each $place:ident $attributes:tt [$($test:ident)*]) => {
        $(run_on!(@one $place $attributes $test);)*
    };
    (@one $place:ident [$(#[$attribute:meta])?] $test:ident) => {
        #[tokio::test(flavor = "multi_thread")]
        $(#[$attribute])?
        async fn $test() {
            super::$test(super::Place::$place().await).await;
        }
    };
}

macro_rules! suite {
    (all: $($all:ident)*; sql: $($sql:ident)*) => {
        run_on!(memory: [$($all)*]);
        run_on!(sqlite: [$($all)* $($sql)*]);
        run_on!(postgres #[ignore = "needs PostgreSQL: run .ci/postgres"]: [$($all)* $($sql)*]);
    };
}

suite! {
    all:
        a_record_changes_only_from_the_value_that_was_read
        an_expired_record_is_the_same_as_none
        a_list_has_the_kinds_records_under_a_prefix
        any_text_comes_back_as_it_was
        a_batch_adds_and_never_replaces
        a_batch_with_a_late_change_writes_nothing
        what_is_published_is_found_after_catching_up
        of_those_who_race_one_wins
        racing_increments_all_count
        queued_writes_keep_their_order
        queries_select_and_page
        a_search_of_many_lines_finds_what_reading_them_all_would
        a_follower_of_several_writers_misses_nothing
        surplus_records_go_soonest_to_expire_first;
    sql:
        processes_may_open_a_new_database_together
        old_routine_events_go_long_before_the_rest
        a_gap_in_time_ages_everything_by_one_day
        the_chain_holds_across_writers_and_pruning
}

fn row(id: &str, value: &str) -> Row {
    let stored = Stored { value: value.into(), expires: Timestamp::MAX };
    Row { kind: KIND, id: id.into(), owner: String::new(), stored }
}

fn expiring(mut row: Row, hours: i64) -> Row {
    row.stored.expires = hours_from_now(hours);
    row
}

/// The store's operations, one record at a time.
trait Records: Store {
    async fn value(&self, kind: &'static str, id: &str) -> Result<Option<String>> {
        Ok(self.get(kind, id).await?.map(|stored| stored.value))
    }

    async fn values(&self, kind: &'static str, prefix: &str) -> Result<Vec<String>> {
        Ok(self.list(kind, prefix).await?.into_iter().map(|stored| stored.value).collect())
    }

    async fn add(&self, batch: Batch) -> Result<()> {
        self.write(batch).await.map(|is_written| assert!(is_written))
    }

    async fn swap(&self, old: Option<&str>, new: Row) -> Result<bool> {
        self.write(changes([Change::Set { old: old.map(String::from), new }])).await
    }

    async fn remove(&self, kind: &'static str, id: &str, old: &str) -> Result<bool> {
        self.write(changes([Change::Remove { kind, id: id.into(), old: old.into() }])).await
    }
}

impl<S: Store + ?Sized> Records for S {}

fn changes(changes: impl IntoIterator<Item = Change>) -> Batch {
    Batch { changes: changes.into_iter().collect(), needs_sync: true, ..Batch::default() }
}

fn hours_from_now(hours: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(hours)
}

fn event(reason: impl ToString) -> Event {
    Event::new("ann", "mail", "read", Decision::Ran, &reason.to_string())
}

fn rows(rows: impl IntoIterator<Item = Row>) -> Batch {
    Batch { rows: rows.into_iter().collect(), ..Batch::default() }
}

fn events(events: impl IntoIterator<Item = Event>) -> Batch {
    Batch { events: events.into_iter().collect(), ..Batch::default() }
}

fn all() -> Query {
    Query::default()
}

async fn reasons(store: &dyn Store, query: Query) -> Vec<String> {
    store.events(&query).await.unwrap().into_iter().map(|(_, event)| event.reason).collect()
}

async fn a_record_changes_only_from_the_value_that_was_read(place: Place) {
    let (store, other) = (place.open().await, place.open().await);
    assert!(!store.swap(Some("1"), row("a", "2")).await.unwrap());
    assert!(store.swap(None, row("a", "1")).await.unwrap());
    assert!(!store.swap(None, row("a", "2")).await.unwrap());
    assert!(!store.swap(Some("0"), row("a", "2")).await.unwrap());
    assert!(store.swap(Some("1"), row("a", "2")).await.unwrap());
    assert_eq!(other.value(KIND, "a").await.unwrap().as_deref(), Some("2"));
    assert_eq!(other.value(KIND, "A").await.unwrap(), None);
    assert_eq!(other.value("other", "a").await.unwrap(), None);
    assert!(!other.remove(KIND, "a", "1").await.unwrap());
    assert!(other.remove(KIND, "a", "2").await.unwrap());
    assert_eq!(store.value(KIND, "a").await.unwrap(), None);
}

async fn an_expired_record_is_the_same_as_none(place: Place) {
    let store = place.open().await;
    let expiring = |id, hours| expiring(row(id, "old"), hours);
    store.add(rows([expiring("a", -1), expiring("b", -1), expiring("c", 1)])).await.unwrap();
    assert_eq!(store.value(KIND, "a").await.unwrap(), None);
    assert_eq!(store.values(KIND, "").await.unwrap(), ["old"]);
    assert!(!store.remove(KIND, "a", "old").await.unwrap());
    assert!(!store.swap(Some("old"), row("a", "new")).await.unwrap());
    assert!(store.swap(None, row("a", "new")).await.unwrap());
    store.add(rows([row("b", "new")])).await.unwrap();
    assert!(store.swap(Some("old"), expiring("c", -1)).await.unwrap());
    assert_eq!(store.values(KIND, "").await.unwrap(), ["new", "new"]);
}

async fn a_list_has_the_kinds_records_under_a_prefix(place: Place) {
    let store = place.open().await;
    let ids = ["", "a", "a/", "a/0", "a/f", "a0", "af/1", "b"];
    store.add(rows(ids.iter().rev().map(|id| row(id, id)))).await.unwrap();
    store.add(rows([Row { kind: "other", ..row("a/1", "other") }])).await.unwrap();
    assert_eq!(store.values(KIND, "").await.unwrap(), ids);
    assert_eq!(store.values(KIND, "a/").await.unwrap(), ["a/", "a/0", "a/f"]);
    assert!(store.values(KIND, "c").await.unwrap().is_empty());
}

async fn any_text_comes_back_as_it_was(place: Place) {
    let store = place.open().await;
    for text in ["'); DROP TABLE records; --", "$1 ? %_ \\", "\u{1f642}\u{202e}é\r\n", "a\0b"] {
        let value = serde_json::to_string(&text.repeat(50_000)).unwrap();
        assert!(store.swap(None, row("a", &value)).await.unwrap());
        assert!(store.value(KIND, "a").await.unwrap() == Some(value.clone()));
        assert!(store.remove(KIND, "a", &value).await.unwrap());
        // An id can come from a form.
        assert_eq!(store.value(KIND, text).await.unwrap(), None);

        let written = Event { agent: text.into(), arguments: Some(text.into()), ..event(text) };
        store.add(events([written.clone()])).await.unwrap();
        let found = store.events(&Query { agent: Some(text.into()), ..all() }).await.unwrap();
        assert_eq!(found.into_iter().map(|(_, event)| event).collect::<Vec<_>>(), [written]);
    }
}

async fn a_batch_adds_and_never_replaces(place: Place) {
    let store = place.open().await;
    store.add(rows([row("a", "first"), row("a", "second")])).await.unwrap();
    let many = (0..77).map(|n| row(&format!("b/{n:02}"), "new"));
    store.add(rows(many.chain([row("a", "third")]))).await.unwrap();
    assert_eq!(store.values(KIND, "a").await.unwrap(), ["first"]);
    assert_eq!(store.values(KIND, "b/").await.unwrap().len(), 77);
}

async fn of_those_who_race_one_wins(place: Place) {
    let stores = [place.open().await, place.open().await];
    for step in (0..25).flat_map(|_| ["create", "change", "remove"]) {
        let old = stores[0].value(KIND, "a").await.unwrap();
        let racers = (0..8).map(|racer| {
            let (store, old) = (stores[racer % 2].clone(), old.clone());
            async move {
                match (step, old) {
                    ("remove", Some(old)) => store.remove(KIND, "a", &old).await,
                    (_, old) => {
                        store.swap(old.as_deref(), row("a", &format!("{step} {racer}"))).await
                    }
                }
            }
        });
        let results = JoinSet::from_iter(racers).join_all().await;
        assert_eq!(results.into_iter().map(Result::unwrap).filter(|&won| won).count(), 1, "{step}");
    }
}

async fn racing_increments_all_count(place: Place) {
    let stores = [place.open().await, place.open().await];
    let racers = [0, 1, 0, 1].map(|index| stores[index].clone()).map(async |store| {
        let mut added = 0;
        while added < 25 {
            let old = store.value(KIND, "count").await.unwrap();
            let new = old.as_ref().map_or(0, |old| old.parse().unwrap()) + 1;
            added +=
                u8::from(store.swap(old.as_deref(), row("count", &new.to_string())).await.unwrap());
        }
    });
    JoinSet::from_iter(racers).join_all().await;
    assert_eq!(stores[0].value(KIND, "count").await.unwrap().as_deref(), Some("100"));
}

async fn queued_writes_keep_their_order(place: Place) {
    let (store, other) = (place.open().await, place.open().await);
    for n in 0..5000 {
        store.append_later(event(n));
        if n % 100 == 0 {
            store.publish(vec![row("a", &n.to_string())]).await;
        }
    }
    store.check_backlog().unwrap();
    store.add(events([event(5000)])).await.unwrap();
    assert!(reasons(&*other, all()).await.into_iter().eq((0..=5000).map(|n| n.to_string())));
    assert_eq!(other.value(KIND, "a").await.unwrap().as_deref(), Some("0"));
}

async fn queries_select_and_page(place: Place) {
    let store = place.open().await;
    let written = [
        Event { at: hours_from_now(-2), ..event("old") },
        Event { agent: "bob".into(), ..event("agent") },
        Event { server: "files".into(), ..event("server") },
        Event { tool: "write".into(), ..event("tool") },
        Event { decision: Decision::Denied, ..event("decision") },
        Event { verdict: Some(Verdict::Flag), ..event("verdict") },
    ];
    store.add(events(written)).await.unwrap();
    let third = Some(store.events(&all()).await.unwrap()[2].0);
    for (query, expected) in [
        (Query { agent: Some("bob".into()), ..all() }, &["agent"][..]),
        (Query { agent: Some("BOB".into()), ..all() }, &[]),
        (Query { server: Some("files".into()), ..all() }, &["server"]),
        (Query { tool: Some("write".into()), ..all() }, &["tool"]),
        (Query { tool: Some("write".into()), agent: Some("bob".into()), ..all() }, &[]),
        (Query { decision: Some(Decision::Denied), ..all() }, &["decision"]),
        (Query { verdict: Some(Verdict::Flag), ..all() }, &["verdict"]),
        (Query { since: Some(hours_from_now(-1)), before: third, ..all() }, &["agent"]),
        (Query { limit: Some(2), ..all() }, &["decision", "verdict"]),
        (Query { limit: Some(2), after: third, ..all() }, &["tool", "decision"]),
        (Query { limit: Some(1), before: third, ..all() }, &["agent"]),
        (Query { limit: Some(0), ..all() }, &[]),
    ] {
        assert_eq!(reasons(&*store, query.clone()).await, expected, "{query:?}");
    }
}

/// There are enough for a SQL store to tally most of them.
async fn a_search_of_many_lines_finds_what_reading_them_all_would(place: Place) {
    let store = place.open().await;
    let line = |n: i64| Event {
        at: hours_from_now(n / 1000 - 9),
        agent: if n == 17 { "quiet" } else { "ann" }.into(),
        tool: format!("tool{}", n / 3000),
        decision: if n % 2500 == 0 { Decision::Asked } else { Decision::Ran },
        call: (n % 2500 < 2).then(|| (n / 2500).to_string()),
        targets: vec![NamedTarget {
            argument: "path".into(),
            value: format!("ΟΔΟΣ/{n}_%.md"),
            from: None,
        }],
        ..event(n)
    };
    for start in (0..9000).step_by(500) {
        store.add(events((start..start + 500).map(line))).await.unwrap();
    }
    let lines = store.events(&all()).await.unwrap();
    let target = |text: &str| Query { target: Some(text.into()), ..all() };
    for (query, count) in [
        (Query { agent: Some("quiet".into()), ..all() }, 1),
        (Query { decision: Some(Decision::Asked), ..all() }, 4),
        (Query { tool: Some("tool1".into()), ..target("99_") }, 30),
        (
            Query { since: Some(lines[2040].1.at), until: Some(lines[5000].1.at), ..target("/4") },
            1000,
        ),
        (Query { calls: vec!["0".into(), "3".into()], ..all() }, 4),
        (target("οδος/8999_%"), 1),
        (target("/1__"), 0),
    ] {
        let matching: Vec<_> = lines.iter().filter(|(_, it)| query.matches(it)).cloned().collect();
        assert_eq!(
            (&store.events(&query).await.unwrap(), matching.len()),
            (&matching, count),
            "{query:?}"
        );
        let last = store.events(&Query { limit: Some(3), ..query.clone() }).await.unwrap();
        assert_eq!(last, matching[count.saturating_sub(3)..], "{query:?}");
        let first =
            Query { after: matching.first().map(|it| it.0), limit: Some(2), ..query.clone() };
        assert!(
            store.events(&first).await.unwrap().iter().eq(matching.iter().skip(1).take(2)),
            "{query:?}"
        );
    }
    let callers = store.callers().await.unwrap().into_iter().map(|it| it.agent + " " + &it.tool);
    assert_eq!(Vec::from_iter(callers), ["ann tool0", "ann tool1", "ann tool2", "quiet tool0"]);
    let tallies = store.tallies(lines[3000].1.at).await.unwrap();
    assert_eq!(tallies.iter().map(|it| it.count).sum::<u64>(), 6000);
}

async fn the_chain_holds_across_writers_and_pruning(place: Place) {
    let (store, mut writers) = (place.open_sql().await, JoinSet::new());
    store.add(days_of_use((1..400).rev())).await.unwrap();
    let kept = store.verify(None).await.unwrap().head;
    for _ in 0..3 {
        let store = place.open_sql().await;
        writers.spawn(async move {
            for _ in 0..20 {
                store.add(days_of_use([0; 30].into_iter())).await.unwrap();
            }
        });
    }
    store.prune().await.unwrap();
    writers.join_all().await;
    store.prune().await.unwrap();
    let found = store.verify(Some(&kept)).await.unwrap();
    assert_eq!((found.faults, found.chained, found.unchained), (vec![], 3600 + 365 + 30, 0));
    if let Place::Postgres(url) = &place {
        execute(url, "UPDATE events SET event = replace(event, 'write 200', 'write 2')").await;
        assert_eq!(store.verify(None).await.unwrap().faults.len(), 1);
    }
}

/// As `log --follow` does. It needs events to become visible in the order of their numbers.
async fn a_follower_of_several_writers_misses_nothing(place: Place) {
    let follower = place.open().await;
    let mut writers = JoinSet::new();
    for size in [1, 7, 31, 61] {
        let store = place.open().await;
        writers.spawn(async move {
            for _ in 0..40 {
                store.add(events((0..size).map(event))).await.unwrap();
            }
        });
    }
    let (mut seen, mut last) = (HashSet::new(), 0);
    loop {
        writers.try_join_next().transpose().unwrap();
        for (sequence, _) in follower.events(&Query { after: Some(last), ..all() }).await.unwrap() {
            last = sequence;
            assert!(seen.insert(sequence));
        }
        if writers.is_empty() {
            break assert_eq!(seen.len(), 4000);
        }
        tokio::task::yield_now().await;
    }
}

async fn surplus_records_go_soonest_to_expire_first(place: Place) {
    let (kind, limit) = RECORD_LIMITS.into_iter().min_by_key(|(_, limit)| *limit).unwrap();
    let store = place.open().await;
    let records = (1..=limit + 1).flat_map(|n| {
        let unlimited = expiring(row(&n.to_string(), &n.to_string()), n as i64 + 1);
        [Row { kind, ..unlimited.clone() }, unlimited]
    });
    let anothers = Row { kind, owner: "bob".into(), ..expiring(row("bob", "kept"), 1) };
    store.add(rows([anothers].into_iter().chain(records))).await.unwrap();
    store
        .add(rows((0..2 * limit).map(|n| Row { kind: "filler", ..row(&n.to_string(), "") })))
        .await
        .unwrap();
    // In memory, that many records bring it about.
    if !matches!(place, Place::Memory(_)) {
        place.open_sql().await.prune().await.unwrap();
    }
    assert_eq!(store.values(kind, "").await.unwrap().len(), limit + 1);
    assert!(store.value(kind, "bob").await.unwrap().is_some());
    assert_eq!(store.value(kind, "1").await.unwrap(), None);
    assert_eq!(store.values(KIND, "").await.unwrap().len(), limit + 1);
}

async fn processes_may_open_a_new_database_together(place: Place) {
    let place = Arc::new(place);
    let openers = (0..8).map(|n| {
        let place = place.clone();
        async move { place.open().await.add(events([event(n)])).await.unwrap() }
    });
    JoinSet::from_iter(openers).join_all().await;
    assert_eq!(reasons(&*place.open().await, all()).await.len(), 8);
}

/// A read and a write on each of these days.
fn days_of_use(days_ago: impl Iterator<Item = i64>) -> Batch {
    events(days_ago.flat_map(|days| {
        let aged =
            |what| Event { at: hours_from_now(-24 * days), ..event(format!("{what} {days}")) };
        [aged("read"), Event { call: Some("id".into()), ..aged("write") }]
    }))
}

async fn old_routine_events_go_long_before_the_rest(place: Place) {
    let store = place.open_sql().await;
    store.add(days_of_use((0..400).rev())).await.unwrap();
    store.prune().await.unwrap();
    let kept = reasons(&store, all()).await;
    let oldest = |what| kept.iter().find(|reason| reason.starts_with(what)).unwrap();
    assert_eq!([oldest("write"), oldest("read")], ["write 365", "read 30"]);
    assert_eq!(kept.len(), 366 + 31);
}

async fn a_gap_in_time_ages_everything_by_one_day(place: Place) {
    let store = place.open_sql().await;
    store.add(days_of_use((400..410).rev().chain([0]))).await.unwrap();
    store.prune().await.unwrap();
    assert_eq!(reasons(&store, all()).await.len(), 22);
}

async fn a_batch_with_a_late_change_writes_nothing(place: Place) {
    let store = place.open().await;
    let set = |id| Change::Set { old: None, new: row(id, "new") };
    let with_event =
        |ids: [&'static str; 2]| Batch { events: vec![event(ids[1])], ..changes(ids.map(set)) };
    assert!(store.write(with_event(["a", "b"])).await.unwrap());
    assert!(!store.write(with_event(["c", "a"])).await.unwrap());
    assert_eq!(store.value(KIND, "c").await.unwrap(), None);
    assert_eq!(reasons(&*store, all()).await, ["b"]);
}

async fn what_is_published_is_found_after_catching_up(place: Place) {
    let (store, other) = (place.open().await, place.open().await);
    for id in (0..10).map(|n| n.to_string()) {
        store.publish(vec![row(&id, "seen")]).await;
        other.catch_up().await.unwrap();
        assert!(other.value(KIND, &id).await.unwrap().is_some());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/postgres"]
async fn postgres_faults_are_named_without_the_password() {
    let Place::Postgres(url) = Place::postgres().await else { unreachable!() };
    let fault = async |url: &str| SqlStore::postgres(url).await.err().unwrap().to_string();
    let wrong = fault(&url.replace("test:", "test:hunter2")).await;
    assert!(
        wrong.contains("password authentication failed") && !wrong.contains("hunter2"),
        "{wrong}"
    );
    assert!(fault(&format!("{url}_missing")).await.contains("does not exist"));

    SqlStore::postgres(&url).await.unwrap();
    execute(&url, "INSERT INTO migrations VALUES (1000)").await;
    assert!(fault(&url).await.contains("a newer release"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run .ci/postgres"]
async fn postgres_needs_no_right_to_create_once_the_tables_exist() {
    let Place::Postgres(url) = Place::postgres().await else { unreachable!() };
    SqlStore::postgres(&url).await.unwrap();
    let role = format!("role_{:x}", rand::random::<u64>());
    let grants = format!(
        "CREATE ROLE {role} LOGIN PASSWORD 'p'; GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {role};
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}"
    );
    execute(&url, &grants).await;
    let limited = format!("postgres://{role}:p@{}", url.split_once('@').unwrap().1);
    SqlStore::postgres(&limited).await.unwrap().add(events([event("")])).await.unwrap();
}
