use serde_json::{Value, json};

use crate::support::{Project, assert_contains};

/// Each table is a plugin of its own, named and prefixed `a`, `b` and so on. No tool is called.
fn plugins(tables: &[&str]) -> Project {
    let project = Project::new();
    project.install("contract", "contract.wasm");
    ["docs", "out/sub", "other"]
        .iter()
        .for_each(|directory| project.mkdir(directory));
    let table = |(name, table)| {
        format!("[plugins.{name}]\nsource = 'contract.wasm'\nprefix = '{name}'\n{table}\n")
    };
    project.write(
        "toolcell.toml",
        ('a'..).zip(tables).map(table).collect::<String>(),
    );
    project
}

fn flags(tables: &[&str]) -> Value {
    plugins(tables)
        .run(&["policy:show", "--json", "--trust"])
        .success()
        .json()["flags"]
        .clone()
}

const READER: &str = "only = ['anything']\nread = ['docs']";
const SENDER: &str = "only = ['anything']\nhttp = ['api.example.com']";

#[test]
fn the_table_shows_what_is_in_force() {
    let project = plugins(&[
        "only = ['offline', 'anything', 'reader', 'fetcher', 'zoned', 'peek', 'signed']\nread = ['docs']\nwrite = ['out']\n\
         deny = ['*.db']\nhttp = ['api.example.com']\nstate = true\ntools.reader.ask = true\n\
         secrets.token = { from-env = 'TOKEN', send-to = 'api.example.com' }",
        "only = ['online', 'zoned']\npass-env = ['TZ']\nhttp = ['*']\nwrite = ['.vscode']",
    ])
    .with_env("TOKEN", "hush-hush");
    project.run(&["policy:trust", "a", "--yes"]).success();
    let shown = project.run(&["policy:show"]).success().stdout;
    assert!(
        shown.lines().all(|line| line.chars().count() <= 100),
        "{shown}"
    );
    insta::assert_snapshot!(shown, @r#"
    a (contract.wasm), sandbox: wasm
      --------------------------------------------------------------------------------------------------
      a_offline                           nothing
      --------------------------------------------------------------------------------------------------
      a_anything                          read    docs
                                          write   out
                                          deny    *.db
                                          http    https://api.example.com
                                          state   write
                                          !       can send files out, with other tools: see below
      --------------------------------------------------------------------------------------------------
      a_reader                            read    docs
                                                  out
                                          deny    *.db
                                          bound   read {path}, filled in for each call
                                          ask     a person approves each call
                                          !       can send files out, with other tools: see below
      --------------------------------------------------------------------------------------------------
      a_fetcher                           http    GET,HEAD https://api.example.com
                                          bound   http {url}, filled in for each call
      --------------------------------------------------------------------------------------------------
      a_zoned                             lacks   env TZ (not-granted)
      --------------------------------------------------------------------------------------------------
      a_peek                              state   read
                                          !       can send files out, with other tools: see below
      --------------------------------------------------------------------------------------------------
      a_signed                            http    https://api.example.com
                                          secret  token to https://api.example.com
                                                    in header X-Key as "Key {}"

    b (contract.wasm), sandbox: wasm
      --------------------------------------------------------------------------------------------------
      b_online                            lacks   http * (untrusted)
      --------------------------------------------------------------------------------------------------
      b_zoned                             lacks   env TZ (untrusted)
      --------------------------------------------------------------------------------------------------
      waiting for `toolcell policy:trust b`, and not counted above:
        write .vscode
        http *
        pass-env TZ

    !  Together these can read files, and send them to a named host:
       read files:  a_anything, a_reader
       reach hosts: a_anything
       linked by the state of a:
                    a_anything, a_peek
       linked by writing and reading out:
                    a_anything, a_reader

    The rule across calls is in mode guard.
       by what each call does:
          a_offline, a_reader, a_zoned, a_peek, b_online, b_zoned
       by what each call does; a request other than GET or HEAD writes; a response is strangers' text:
          a_anything, a_signed
       by what each call does; a response is strangers' text:
          a_fetcher
    "#);
    assert_contains(
        &project
            .run(&["policy:show", "b", "--trust"])
            .success()
            .stdout,
        &["env     TZ"],
    );
    assert_contains(
        &project.run(&["policy:show", "c"]).refused(),
        &["no plugin named `c`"],
    );
}

#[test]
fn reading_and_reaching_a_host_is_flagged_and_a_wildcard_more_so() {
    assert_eq!(flags(&[READER, SENDER]), json!([]));
    for (rule, wildcard, mark) in [
        ("example.com", false, "\n!  Each"),
        ("*.example.com", true, "\n!! Each"),
    ] {
        let table = format!("{READER}\nhttp = ['{rule}']");
        let one = ["a_anything"];
        assert_eq!(
            flags(&[&table]),
            json!([{"tools": one, "readers": one, "senders": one, "wildcard": wildcard, "links": []}])
        );
        assert_contains(
            &plugins(&[&table])
                .run(&["policy:show", "--trust"])
                .success()
                .stdout,
            &[mark],
        );
    }
}

#[test]
fn shared_state_links_tools() {
    let project = Project::with("contract", "");
    project.mkdir("docs");
    let linked = |state: bool| {
        let table = format!(
            "only = ['anything', 'keep', 'online']\nread = ['docs']\nhttp = ['example.com']\nstate = {state}"
        );
        project.configure("contract", &table);
        project
            .run(&["policy:show", "--json", "--trust"])
            .success()
            .json()["flags"][0]["links"]
            .clone()
    };
    assert_eq!(
        linked(true),
        json!([{"through": "state", "name": "contract", "tools": ["anything", "keep"]}])
    );
    assert_eq!(linked(false), json!([]));
}

#[test]
fn written_paths_link_tools_across_plugins_and_through_others() {
    let chain = |middle: &str| {
        let middle = format!("only = ['anything']\nread = ['{middle}']\nwrite = ['other']");
        let project = plugins(&[
            &format!("{READER}\nwrite = ['out']"),
            &middle,
            &format!("{SENDER}\nread = ['other']"),
        ]);
        project
            .run(&["policy:show", "a", "--trust"])
            .success()
            .stdout
    };
    assert_contains(
        &chain("out/sub"),
        &[
            "reach hosts: c_anything",
            "reading out/sub:",
            "reading other:",
        ],
    );
    assert!(!chain("docs").contains('!'));
}

#[test]
fn a_closed_path_is_not_shown_as_open() {
    let writes = |more: &str| {
        let table = format!(
            "only = ['anything']\nwrite = ['out']\ntools.anything.write = ['out/sub']\n{more}"
        );
        plugins(&[&table])
            .run(&["policy:show", "--json"])
            .success()
            .json()["tools"][0]["write"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(
        ["", "read = ['out/sub']", "deny = ['sub/']"].map(writes),
        [1, 0, 0]
    );
}

#[test]
fn text_from_the_file_stays_text() {
    let project = plugins(&[&format!("{READER}\ndeny = [\"a\\u001b[2Jb]\"]")]);
    let refusal = project.run(&["policy:show"]).refused();
    assert!(
        refusal.contains("[2J") && !refusal.contains('\x1b'),
        "{refusal}"
    );

    let project = plugins(&[&format!("{READER}\nwrite = ['odd']")]);
    project.mkdir("a\x1b[2Jb");
    project.link("odd", "a\x1b[2Jb");
    let shown = project.run(&["policy:show"]).success().stdout;
    assert!(shown.contains("[2J") && !shown.contains('\x1b'), "{shown}");
}
