//! A script gets whole results or a failure, and never a page.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde_json::json;

use super::{FILES, MEMORY, project_with, result, script};
use crate::support::{Server, assert_contains, body};

#[test]
fn a_long_file_comes_whole_or_not_at_all() {
    let project = project_with(FILES);
    let text = "a line of text\r\n".repeat(20_000) + &"é".repeat(50_000);
    project.write("t/long", &text);
    project.write("t/huge", "line\n".repeat(1 << 20));
    let code = "const [text, [file]] = [await tools.read_file({path: 't/long'}), await tools.read_files({paths: ['t/long']})];
        await tools.write_file({path: 't/copy', content: text});
        return [file.path, file.text === text, await tools.read_file({path: 't/huge', start_line: 5, line_count: 2})];";
    assert_eq!(
        result(&project, code),
        json!(["t/long", true, "line\nline\n"])
    );
    assert!(project.read("t/copy") == text);
    for call in [
        "read_file({path: 't/huge'})",
        "read_files({paths: ['t/long', 't/huge']})",
        "search_files({path: 't/huge', pattern: 'l'})",
    ] {
        assert_contains(
            &script(&project, &format!("await tools.{call}")).error("limit"),
            &["output"],
        );
    }
    assert_contains(
        &script(
            &project,
            "await tools.read_files({paths: ['t/long', 't/none']})",
        )
        .error("failed"),
        &["t/none"],
    );
    assert_contains(
        project
            .call("read_file", json!({"path": "t/long"}))
            .ok()
            .as_str()
            .unwrap(),
        &["Continue with"],
    );
}

#[test]
fn lists_are_whole_arrays_of_names_that_can_be_used() {
    let project = project_with(FILES);
    for number in 0..1500 {
        project.write(&format!("t/many/{number}.md"), "needle");
    }
    let (odd, line) = (
        "t/a/b/c/d/line\nbreak.md",
        format!("{} needle", "x".repeat(1000)),
    );
    project.write(odd, format!("before\n{line}\n"));
    project.write("t/many/latin-1", b"caf\xe9");
    let code = r#"
        const found = await tools.find_files({path: "t", pattern: "*.md"});
        const search = (more) => tools.search_files({path: "t", pattern: "needle", ...more});
        return [
            found.length, found[0], (await tools.get_file_info({path: found[0]})).size,
            (await tools.list_directory({path: "t/many"})).length,
            await tools.list_directory({path: "t"}),
            await tools.list_directory({path: "t/a/b/c/d", sizes: true}),
            (await tools.directory_tree({path: "t"})).length,
            (await search({})).length, await search({limit: 1, context: 1}),
            (await search({output: "files"})).at(-1), (await search({output: "counts"})).at(-1),
            await tools.find_files({path: "t", pattern: "*.none"}),
            await tools.list_allowed_directories(),
        ];"#;
    let expected = json!([
        1501, odd, 1015,
        1501,
        ["a/", "many/"],
        [{"name": "line\nbreak.md", "size": 1015}],
        1507,
        1501, [{"path": odd, "line": 1, "text": "before", "matches": false}, {"path": odd, "line": 2, "text": line, "matches": true}],
        "t/many/999.md", {"path": "t/many/999.md", "count": 1},
        [],
        [{"path": "t", "writable": true}],
    ]);
    assert_eq!(result(&project, code), expected);

    std::fs::write(
        Path::new(&project.path("t/a")).join(OsStr::from_bytes(b"\xff.md")),
        "",
    )
    .unwrap();
    for call in [
        "find_files({path: 't', pattern: '*'})",
        "list_directory({path: 't/a'})",
        "search_files({path: 't/many', pattern: 'café'})",
    ] {
        assert_contains(
            &script(&project, &format!("await tools.{call}")).error("failed"),
            &["would not be whole"],
        );
    }
}

#[test]
fn pages_notes_and_rows_come_whole() {
    let site = Server::answering(|_, stream| body(stream, json!(vec!["word"; 50_000]).to_string()));
    let fetch = format!(
        "[plugins.fetch]\nsource = 'builtin:fetch'\nhttp = ['{}']\n",
        site.url("")
    );
    let project = project_with(
        &[
            MEMORY,
            &fetch,
            "[plugins.db]\nsource = 'builtin:sqlite'\nread = ['t']",
        ]
        .concat(),
    );
    let database = rusqlite::Connection::open(project.path("t/a.db")).unwrap();
    let fill = "CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) SELECT i FROM n";
    database.execute(fill, []).unwrap();
    let code = format!(
        "const query = async (sql, parameters) => (await tools.sqlite_query({{path: 't/a.db', sql, parameters}})).rows;
        for (let n = 0; n < 25; n++) await tools.remember({{text: 'note ' + n}});
        const [[text, blob, id]] = await query('SELECT hex(zeroblob(40000)), zeroblob(100), 9007199254740993');
        return [
            JSON.parse(await tools.fetch_url({{url: '{}'}})).length,
            (await tools.recall()).length, (await query('SELECT * FROM t')).length,
            text.length, blob.length, await query('SELECT ?', [id]),
        ];",
        site.url("/")
    );
    assert_eq!(
        result(&project, &code),
        json!([
            50_000,
            25,
            20_000,
            80_000,
            203,
            [[9_007_199_254_740_993_u64]]
        ])
    );
    script(
        &project,
        "await tools.sqlite_query({path: 't/a.db', sql: 'SELECT zeroblob(200) FROM t'})",
    )
    .error("limit");
}

mod external {
    use super::*;
    use crate::support::system_program;

    #[test]
    fn git_gives_every_commit_and_all_of_a_diff() {
        let project =
            project_with("[plugins.git]\nsource = 'builtin:git'\nread = ['.', '.git/objects']");
        let git = |words: &[&str]| {
            let mut command = project.program(system_program("git"));
            command
                .args(["-c", "user.name=A", "-c", "user.email=a@example.com"])
                .args(words);
            project.finish(&mut command).success().stdout
        };
        git(&["init"]);
        for number in 0..25 {
            project.write("t/a", format!("{number}\n").repeat(10_000));
            git(&["add", "t"]);
            git(&["commit", "-m", &format!("Commit {number}")]);
        }
        let code = "const log = await tools.git_log();
            const diff = await tools.git_diff({from: log.at(-1).id, to: 'HEAD'});
            return [log.length, log[0].id, log[0].subject, diff.match(/^\\+24$/gm).length];";
        assert_eq!(
            result(&project, code),
            json!([25, git(&["rev-parse", "HEAD"]).trim(), "Commit 24", 10_000])
        );
    }
}

#[test]
fn what_a_script_reads_is_only_the_text_of_any_number_of_files() {
    let project = project_with(FILES);
    project.write("t/marked", "\u{feff}a\n");
    project.write("t/image", b"\x89PNG\r\n\x1a\n");
    let prepend = |path: &str| {
        let code = format!(
            "const path = '{path}'; await tools.write_file({{path, content: '#' + await tools.read_file({{path}})}})"
        );
        script(&project, &code)
    };
    prepend("t/marked").ok();
    assert_eq!(project.read("t/marked"), "\u{feff}#a\n");
    assert_contains(&prepend("t/image").error("failed"), &["it is an image"]);

    (0..100).for_each(|number| project.write(&format!("t/many/{number}"), "x"));
    let code = "const paths = await tools.find_files({path: 't/many', pattern: '*'});
        return [(await tools.read_files({paths})).length, await tools.read_files({paths: []})]";
    assert_eq!(result(&project, code), json!([100, []]));
}
