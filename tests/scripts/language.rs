//! The JavaScript that a script can use, and what it is told of its mistakes.

use serde_json::json;

use super::{FILES, project_with, result, script};
use crate::support::assert_contains;

#[test]
fn modern_javascript_runs_and_its_log_comes_back() {
    let code = r#"
        class Counter { #n = 0; next() { return ++this.#n; } }
        const groups = Object.groupBy([1, 2, 3], (n) => (n % 2 ? "odd" : "even"));
        console.log("found", groups, new Set([1]), undefined);
        console.error(new Error("only logged"));
        await new Promise((resolve) => setTimeout(resolve, 5));
        const { year } = "2026-01".match(/(?<year>\d+)/).groups;
        return [new Counter().next(), year, groups.none?.length ?? 0, new Map([["a", 2n ** 60n]]), "é😀".length];
    "#;
    let expected = json!({
        "result": [1, "2026", 0, {"a": 1_u64 << 60}, 3],
        "logs": [r#"found {"odd":[1,3],"even":[2]} [1] undefined"#, "Error: only logged"],
    });
    let project = project_with("");
    assert_eq!(script(&project, code).ok(), expected);
    assert_eq!(
        script(&project, "").ok(),
        json!({"result": null, "logs": []})
    );
    assert_eq!(result(&project, "return 1 // a comment at the end"), 1);
}

#[test]
fn an_error_gives_the_line_of_the_script() {
    let project = project_with(FILES);
    for (code, parts) in [
        (
            "const a = 1;\nconsole.log('so far');\na.b.c;",
            &["line 3: TypeError", "a.b.c;", "so far"][..],
        ),
        (
            "1;\r\nawait tools.read_file({path: 't/none'});",
            &["line 2: read_file: failed", "does not exist"],
        ),
        (
            "1;\n\nawait tools.read_fil({});",
            &["line 3", "unknown-tool", "the nearest is `read_file`"],
        ),
        (
            "await tools.read_file({});",
            &["line 1", "invalid-arguments", "path"],
        ),
        (
            "if (true) {\n1;",
            &["line 2: SyntaxError", "a bracket is open"],
        ),
        (
            "1;\nconst n: number = 1;",
            &["line 2", "leave out TypeScript's types"],
        ),
        ("new Set<string>([]);", &["leave out TypeScript's types"]),
        ("import fs from 'fs';", &["imports"]),
        ("require('fs');", &["no modules"]),
        ("await import('fs');", &["no modules"]),
        ("throw 'plain'", &["threw \"plain\""]),
        ("const f = () => f(); f();", &["RangeError"]),
        ("return [tools.list_directory()]", &["await it"]),
        ("return 'a' + tools.list_directory()", &["await it"]),
        (
            "for (const name of tools.list_directory()) {}",
            &["await it"],
        ),
        ("tools.list_directory().join()", &["`await tools.NAME"]),
        ("await read_file({path: 't/a'})", &["`await tools.NAME"]),
        (
            "await tools.read_file({path: 't/a', line_count: NaN})",
            &["`line_count` is NaN"],
        ),
        (
            "await tools.search_files({pattern: /a/i})",
            &["as a string"],
        ),
        (
            "async function main() { await tools.list_directory(); }",
            &["did nothing"],
        ),
        ("```js\nreturn 1;\n```", &["Markdown fences"]),
        ("await new Promise(() => {})", &["nothing will settle"]),
    ] {
        assert_contains(&script(&project, code).error("failed"), parts);
    }
}

#[test]
fn work_that_is_not_awaited_is_finished_and_its_failure_fails_the_script() {
    let project = project_with(FILES);
    let write = "(async (path) => { await new Promise((go) => setTimeout(go, 1)); await tools.write_file({path, content: ''}); })";
    script(&project, &format!("['t/a', '../closed'].forEach{write}")).error("denied");
    assert!(!project.exists("t/a"));
    result(&project, &format!("['t/a', 't/b'].forEach{write}"));
    assert!(project.exists("t/a") && project.exists("t/b"));
}

#[test]
fn a_flood_of_logs_is_cut_and_says_so() {
    let logs = script(
        &project_with(""),
        "for (let n = 0; n < 1e5; n++) console.log(n)",
    )
    .ok()["logs"]
        .take();
    assert!(logs.to_string().len() < 31_000);
    assert_contains(
        logs.as_array().unwrap().last().unwrap().as_str().unwrap(),
        &["more lines are left out"],
    );
}

#[test]
fn values_that_json_lacks_come_back_as_what_they_mean() {
    let code = r#"
        async function main() {
            const late = new Promise((_, fail) => setTimeout(fail, 3_600_000));
            const first = await Promise.race([late, 1]);
            return [first, new Map([["a", 1]]).keys(), new Map([[{}, 2]]), 10n ** 30n + 1n, "a😀".slice(0, 2)];
        }
        return main();
    "#;
    let expected = json!([
        1,
        ["a"],
        [[{}, 2]],
        "1000000000000000000000000000001",
        "a\u{fffd}"
    ]);
    assert_eq!(result(&project_with(""), code), expected);
}
