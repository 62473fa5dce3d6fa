//! `builtin:sqlite`, beside a native SQLite that has the same databases open.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fs, thread};

use rusqlite::Connection;

use super::*;
use crate::support::text_of;

fn with_database(sql: &str) -> (Project, Connection) {
    let project = project_with("sqlite", "read = ['data']");
    project.mkdir("data");
    let database = Connection::open(project.path("data/a?b%.db")).unwrap();
    database.execute_batch(sql).unwrap();
    (project, database)
}

fn arguments(sql: &str) -> Value {
    json!({"path": "data/a?b%.db", "sql": sql})
}

#[track_caller]
fn rows(project: &Project, sql: &str) -> Value {
    let outcome = project.call("sqlite_query", arguments(sql));
    assert_eq!(outcome.json["denials"], json!([]));
    outcome.ok()["rows"].take()
}

/// Each file's name, size and time. Opening one here would drop the locks of this process's own connections.
fn stamps(project: &Project) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let stamp = |path| {
        fs::metadata(&path)
            .map(|it| (path, it.len(), it.modified().unwrap()))
            .unwrap()
    };
    project.files_under("data").into_iter().map(stamp).collect()
}

#[test]
fn values_keep_their_types_and_parameters_are_bound() {
    let (project, _database) = with_database(
        "CREATE TABLE t(a); CREATE VIRTUAL TABLE s USING fts5(x); INSERT INTO s VALUES ('red fox')",
    );
    let found = project
        .call(
            "sqlite_query",
            arguments("SELECT 9223372036854775807 n, 1.5, 'é', NULL, x'00ff', 1e999"),
        )
        .ok();
    assert_eq!(found["columns"][0], "n");
    assert_eq!(
        found["rows"],
        json!([[i64::MAX, 1.5, "é", null, "x'00ff'", "Infinity"]])
    );
    assert_eq!(
        rows(&project, "SELECT x FROM s WHERE s MATCH 'fox'; -- why"),
        json!([["red fox"]])
    );
    assert_eq!(rows(&project, "SELECT sqrt(4)"), json!([[2.0]]));
    assert_eq!(rows(&project, "PRAGMA table_info(t)")[0][1], "a");
    assert_ne!(
        rows(&project, "SELECT random()"),
        rows(&project, "SELECT random()")
    );

    let bound = |sql, parameters| {
        let mut arguments = arguments(sql);
        arguments["parameters"] = parameters;
        project.call("sqlite_query", arguments)
    };
    let given = json!([9007199254740993i64, "'; --", null]);
    assert_eq!(
        bound("SELECT ?, ?, ?", given.clone()).ok()["rows"],
        json!([given])
    );
    assert_eq!(
        bound("SELECT :b, @a", json!({"a": 1, ":b": true})).ok()["rows"],
        json!([[1, 1]])
    );
    assert_contains(
        &bound("SELECT ?, ?", json!([1])).error("invalid-arguments"),
        &["takes 2"],
    );
    assert_contains(
        &bound("SELECT nope FROM t", json!([])).error("failed"),
        &["no such column: nope"],
    );

    let schema = text(project.call("sqlite_schema", json!({"path": "data/a?b%.db"})));
    assert_eq!(
        schema,
        "CREATE TABLE t(a);\nCREATE VIRTUAL TABLE s USING fts5(x);\n"
    );
}

#[test]
fn a_blob_and_a_huge_result_are_cut_with_a_note() {
    let (project, _database) = with_database("CREATE TABLE t(a)");
    let large = project
        .call(
            "sqlite_query",
            arguments("SELECT zeroblob(1000000), hex(zeroblob(1000000))"),
        )
        .ok();
    assert!(large.to_string().len() < 36_000);
    assert_contains(
        &large.to_string(),
        &[
            "[1000000 bytes in all]",
            "[2000000 bytes in all]",
            "substr()",
        ],
    );

    let mut endless = arguments(
        "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n",
    );
    let first = project.call("sqlite_query", endless.clone()).ok();
    let (offset, digest) = next_page(first["note"].as_str().unwrap()).unwrap();
    assert_eq!(first["rows"].as_array().unwrap().len() as u64, offset);
    (endless["offset"], endless["digest"]) = (offset.into(), digest.into());
    assert_eq!(
        project.call("sqlite_query", endless.clone()).ok()["rows"][0][0],
        offset
    );
    endless["digest"] = "d0".into();
    assert_contains(
        &project.call("sqlite_query", endless).error("failed"),
        &["has changed"],
    );
}

#[test]
fn no_statement_changes_anything_or_reaches_another_file() {
    let (project, _database) = with_database("CREATE TABLE t(a); INSERT INTO t VALUES (1); VACUUM");
    configure(&project, "sqlite", "write = ['.']");
    fs::copy(project.path("data/a?b%.db"), project.path("data/other.db")).unwrap();
    let before = stamps(&project);
    for sql in [
        "DELETE FROM t",
        "INSERT INTO t VALUES (2) RETURNING a",
        "WITH x AS (SELECT 1) UPDATE t SET a = 3",
        "CREATE TEMP TABLE u AS SELECT 1",
        "VACUUM INTO 'data/copy.db'",
        "ATTACH 'data/other.db' AS other",
        "PRAGMA journal_mode = WAL",
        "PRAGMA user_version = 3",
        "PRAGMA wal_checkpoint",
        "SELECT 1; DROP TABLE t",
    ] {
        project
            .call("sqlite_query", arguments(sql))
            .error("invalid-arguments");
    }
    project
        .call(
            "sqlite_query",
            arguments("SELECT load_extension('data/other.db')"),
        )
        .error("failed");
    assert_eq!(rows(&project, "SELECT a FROM t"), json!([[1]]));
    assert_eq!(stamps(&project), before);
}

#[test]
fn what_is_no_database_or_cannot_be_read_rightly_says_so() {
    let (project, _database) = with_database("CREATE TABLE t(a)");
    project.write("data/notes.txt", "only text");
    let schema = |path| project.call("sqlite_schema", json!({"path": path}));
    assert_contains(
        &schema("data/notes.txt").error("failed"),
        &["not a SQLite database"],
    );
    assert_contains(&schema("data/none.db").error("failed"), &["does not exist"]);
    configure(&project, "sqlite", "read = ['data']\ndeny = ['*-wal']");
    assert_contains(&schema("data/a?b%.db").error("denied"), &["-wal"]);
}

#[test]
fn a_database_that_is_granted_without_its_log_is_not_read_as_if_it_had_none() {
    let project = project_with("sqlite", "read = ['../outside/a.db']");
    let writer = Connection::open(project.beside("outside/a.db")).unwrap();
    writer
        .execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t(a)")
        .unwrap();
    let schema = || project.call("sqlite_schema", json!({"path": "../outside/a.db"}));
    assert_contains(
        &schema().json["error"].to_string(),
        &["Grant the database's folder"],
    );
    configure(&project, "sqlite", "read = ['../outside']");
    assert_eq!(text(schema()), "CREATE TABLE t(a);\n");
}

#[test]
fn an_open_transaction_is_never_seen_and_never_touched() {
    let large_update =
        "PRAGMA cache_size = 2; BEGIN; UPDATE t SET a = 2; INSERT INTO t VALUES (zeroblob(500000))";
    for mode in ["WAL", "DELETE", "PERSIST"] {
        let (project, writer) = with_database(&format!(
            "PRAGMA journal_mode = {mode}; CREATE TABLE t(a); INSERT INTO t VALUES (1)"
        ));
        assert_eq!(rows(&project, "SELECT a FROM t"), json!([[1]]));
        writer.execute_batch(large_update).unwrap();
        let before = stamps(&project);
        if mode == "WAL" {
            assert_eq!(rows(&project, "SELECT a FROM t"), json!([[1]]));
        } else {
            let refusal = project
                .call("sqlite_query", arguments("SELECT a FROM t"))
                .error("failed");
            assert_contains(&refusal, &["another program's transaction"]);
        }
        assert_eq!(stamps(&project), before);
        writer.execute_batch("COMMIT").unwrap();
        assert_eq!(
            rows(&project, "SELECT min(a), count(*) FROM t"),
            json!([[2, 2]])
        );
        drop(writer);
        assert_eq!(
            rows(&project, "SELECT min(a), count(*) FROM t"),
            json!([[2, 2]])
        );
    }
}

/// Each transaction moves an amount between two distant rows, so only a state that was committed sums to zero.
#[test]
fn beside_a_live_writer_an_answer_is_right_or_refused() {
    for mode in ["WAL", "DELETE"] {
        let (project, writer) = with_database(&format!(
            "PRAGMA journal_mode = {mode}; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 20; CREATE TABLE t(a, filler);
             WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000) INSERT INTO t SELECT 0, zeroblob(500) FROM n"
        ));
        let (is_done, mut client) = (&AtomicBool::new(false), project.serve(&[]));
        let (commits, answers) = thread::scope(|scope| {
            let writing = scope.spawn(move || {
                let transfer = "BEGIN; UPDATE t SET a = a - 1 WHERE rowid = 1; UPDATE t SET a = a + 1 WHERE rowid = 5000; COMMIT";
                let commits = (0..100_000).take_while(|_| !is_done.load(SeqCst)).map(|round| {
                    writer.execute_batch(transfer).unwrap();
                    thread::sleep(std::time::Duration::from_millis([1, 30, 1, 60, 1, 400][round % 6]));
                });
                commits.count()
            });
            let answers = Vec::from_iter((0..25).map(|_| {
                let id = client.start_call("sqlite_query", arguments("SELECT sum(a) FROM t"));
                client.result(id)
            }));
            is_done.store(true, SeqCst);
            (writing.join().unwrap(), answers)
        });
        for answer in &answers {
            let expected = if answer["isError"] == true {
                "another program"
            } else {
                r#""rows":[[0]]"#
            };
            assert_contains(text_of(answer), &[expected]);
        }
        assert_eq!(rows(&project, "SELECT max(a) FROM t"), json!([[commits]]));
        assert_eq!(rows(&project, "PRAGMA integrity_check"), json!([["ok"]]));
    }
}
