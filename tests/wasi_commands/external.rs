//! Programs that their makers publish for WASI, on PyPI and npm.

use serde_json::json;

use crate::support::{Project, assert_contains, test_tool};

fn with(program: &str, table: &str) -> Project {
    let (project, source) = (
        Project::new(),
        test_tool(&format!("programs/{program}.wasm")),
    );
    let file = format!("version = 1\n[plugins.{program}]\nsource = '{source}'\n{table}");
    project.write("toolcell.toml", file);
    project
}

#[test]
fn boolector_says_sat_with_status_10() {
    let table = "read = ['.']\n[plugins.boolector.tools.solve]\nargs = ['{file}']\nread = ['{file}']\nexit-codes = [10, 20]";
    let project = with("boolector", table);
    let problem = |wanted: &str| {
        format!(
            "(set-logic QF_BV)(set-option :produce-models true)(declare-const x (_ BitVec 8))(assert (= {wanted} #x15))(check-sat)"
        )
    };
    project.write("yes.smt2", problem("(bvmul x #x03)") + "(get-value (x))");
    project.write("no.smt2", problem("(bvmul x #x02)"));
    assert_eq!(
        project.call("solve", json!({"file": "yes.smt2"})).ok(),
        json!({"exit_code": 10, "stdout": "sat\n((x #b00000111))\n", "stderr": ""})
    );
    assert_eq!(
        project.call("solve", json!({"file": "no.smt2"})).ok()["exit_code"],
        20
    );
}

#[test]
fn icepll_writes_a_module_or_fails_with_its_own_words() {
    let project = with("icepll", "write = ['.']");
    let run = |input| {
        project.call(
            "icepll",
            json!({"args": ["-i", input, "-o", "48", "-f", "pll.v"]}),
        )
    };
    assert_contains(&run("1").error("failed"), &["status 1", "outside range"]);
    assert!(!project.exists("pll.v"));
    assert_contains(run("12").ok()["stdout"].as_str().unwrap(), &["DIVF: 63"]);
    assert_contains(&project.read("pll.v"), &["DIVF"]);
}

#[test]
fn icebram_is_refused_for_its_exceptions() {
    let refusal = with("icebram", "").run(&["tool:list"]).refused();
    assert_contains(&refusal, &["uses exceptions", "-fno-exceptions"]);
}

#[test]
fn esbuild_which_is_written_in_go_bundles_a_project() {
    let table = "read = ['.']\nwrite = ['dist']\nlimits = { timeout = '5m', memory = '1GiB' }";
    let project = with("esbuild", table).with_env("TOOLCELL_COMPILE_TIMEOUT", "20m");
    let call = json!({"args": ["--loader=ts", "--minify"], "stdin": "let x: number = 1 + 2"});
    assert_eq!(project.call("esbuild", call).ok()["stdout"], "let x=3;\n");

    project.write(
        "src/a.ts",
        "import { two } from './b'; console.log(two as number)",
    );
    project.write("src/b.ts", "export const two = 1 + 1");
    let bundle =
        |to: &str| json!({"args": ["src/a.ts", "--bundle", "--minify", format!("--outfile={to}")]});
    project.call("esbuild", bundle("dist/a.js")).ok();
    assert_contains(&project.read("dist/a.js"), &["console.log(2)"]);
    project
        .call("esbuild", bundle("src/a.js"))
        .denied("not-granted");

    // Go's heap passes 128 MiB for this, so it would have run over anything that lay in its way.
    let large =
        Vec::from_iter((0..150_000).map(|n| format!("export const v{n} = [{n}, {{ a: {n} }}];")));
    project.write("src/large.js", large.join("\n"));
    let call = json!({"args": ["src/large.js", "--minify", "--outfile=dist/large.js"]});
    project.call("esbuild", call.clone()).ok();
    assert_contains(
        &project.read("dist/large.js"),
        &["v149999=[149999,{a:149999}]"],
    );
    project.write(
        "toolcell.toml",
        project.read("toolcell.toml").replace("1GiB", "128MiB"),
    );
    assert_contains(&project.call("esbuild", call).error("limit"), &["memory"]);
}
