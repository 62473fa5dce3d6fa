//! Two people on one server.

use std::thread;

use serde_json::{Value, json};

use super::{Company, STAFF};
use crate::support::{
    Issuer, Project, Server, assert_contains, call_of, text_of, total, wait_until,
};

fn write(company: &Company, subject: &str, path: &str) -> Value {
    company.call(
        subject,
        "write_file",
        json!({"path": path, "content": format!("by {subject}")}),
    )
}

fn with_fixture(name: &str, table: &str, clients: &str) -> Company {
    let project = Project::new().trusted();
    project.install(name, "own.wasm");
    let tables = format!(
        "[flow]\nmode = 'off'\n[plugins.own]\nsource = 'own.wasm'\nprefix = 'own'\n{table}\n{clients}"
    );
    Company::start_with(Issuer::start(), project, &tables)
}

#[test]
fn each_has_a_folder_and_no_way_to_learn_of_the_others() {
    let script = "[plugins.script]\nsource = 'builtin:script'\ncalls = ['*']\n";
    let company = Company::start(&[STAFF, script].concat());
    company.project.write(".gitignore", "*.log");
    assert_eq!(
        write(&company, "ann", "home/ann/diary.txt")["isError"],
        false
    );
    let bob = |tool, arguments| company.call("bob", tool, arguments).to_string();
    assert_contains(
        &bob("read_file", json!({"path": "shared/plan.txt"})),
        &["the plan"],
    );
    assert!(company.project.exists("home/bob"));

    for (tool, arguments) in [
        ("read_file", json!({"path": "home/ann/diary.txt"})),
        ("read_file", json!({"path": "home/bob/../ann/diary.txt"})),
        ("list_directory", json!({"path": "home/ann"})),
        (
            "write_file",
            json!({"path": "shared/plan.txt", "content": ""}),
        ),
        ("write_file", json!({"path": "home/bobby/a", "content": ""})),
        ("delete_file", json!({"path": "home/ann/diary.txt"})),
        (
            "run_script",
            json!({"code": "return await tools.read_file({path: 'home/ann/diary.txt'})"}),
        ),
    ] {
        assert_contains(
            &bob(tool, arguments),
            &["denied", "this client may", "home/bob"],
        );
    }
    for (tool, arguments, found) in [
        ("list_directory", json!({"path": "home"}), "bob"),
        (
            "find_files",
            json!({"path": ".", "pattern": "*"}),
            "plan.txt",
        ),
        (
            "search_files",
            json!({"path": ".", "pattern": "by|plan"}),
            "the plan",
        ),
    ] {
        let result = bob(tool, arguments);
        assert!(
            result.contains(found) && !result.contains("ann") && !result.contains("diary"),
            "{result}"
        );
    }
    let refusal = |name: &str| {
        let result = company.call("bob", "read_file", json!({"path": format!("home/{name}")}));
        text_of(&result).replace(name, "")
    };
    assert_eq!(refusal("ann/diary.txt"), refusal("nobody/nothing.txt"));
    assert_eq!(company.project.read("home/ann/diary.txt"), "by ann");
    assert_eq!(company.project.read("shared/plan.txt"), "the plan");
}

#[test]
fn no_subject_can_name_another_place_or_lift_a_protection() {
    let company = Company::start(STAFF);
    for (subject, folder) in [
        ("auth0|Ann.b", "auth0%7C%41nn%2Eb"),
        ("..", "%2E%2E"),
        ("../other", "%2E%2E%2Fother"),
        ("client.ci", "client%2Eci"),
        (".git", "%2Egit"),
        ("é\n", "%C3%A9%0A"),
    ] {
        let path = format!("home/{folder}/a.txt");
        assert_eq!(
            write(&company, subject, &path)["isError"],
            false,
            "{subject}"
        );
        assert!(company.project.exists(&path));
        for path in [
            "home/a.txt",
            "a.txt",
            "shared/a.txt",
            &format!("home/{folder}/.env"),
        ] {
            assert_eq!(
                write(&company, subject, path)["isError"],
                true,
                "{subject} {path}"
            );
        }
        let token = format!(
            "authorization: Bearer {}\r\n",
            company.issuer.token(subject)
        );
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}});
        assert_contains(
            &company.server.post(&token, "initialize", hello).1,
            &[&format!("write `home/{folder}`")],
        );
    }
    company.project.link("home/eve", "%2E%2E");
    let through_link = company.call("eve", "read_file", json!({"path": "home/eve/a.txt"}));
    assert_contains(text_of(&through_link), &["denied"]);
}

#[test]
fn each_has_their_own_state_results_and_rate() {
    let clients = format!("[clients.leads]\nclaims = {{ groups = 'leads' }}\n{STAFF}rate = '3/h'");
    let company = with_fixture("contract", "state = true", &clients);
    let keep = |token: &str, add: u64, key: &str| {
        (company.server.client(token)).send(&call_of(
            "own_keep",
            json!({"add": add}),
            Some(json!(key)),
        ))
    };
    let [ann, bob] = ["ann", "bob"].map(|it| company.issuer.token(it));
    let totals = [
        keep(&ann, 1, "one"),
        keep(&bob, 10, "one"),
        keep(&ann, 1, "one"),
        keep(&ann, 1, "two"),
    ];
    assert_eq!(totals.each_ref().map(total), [1, 10, 1, 2]);
    // So many others come in between that the server forgets ann, but not what she has spent.
    for number in 0..300 {
        assert_eq!(
            super::list_with(&company.server, &company.issuer.token(&number.to_string())).0,
            200
        );
    }
    assert_contains(text_of(&keep(&ann, 1, "three")), &["overloaded", "3 calls"]);
    assert_eq!(total(&keep(&bob, 10, "two")), 20);
    let promoted = company
        .issuer
        .key
        .sign(&company.issuer.claims("ann", json!({"groups": "leads"})));
    assert_eq!(total(&keep(&promoted, 1, "four")), 3);

    let other = Issuer::start();
    let configuration = company
        .project
        .read("toolcell.toml")
        .replace(&company.issuer.name(), &other.name());
    company.project.write("toolcell.toml", configuration);
    assert_eq!(total(&keep(&other.token("ann"), 100, "one")), 100);
}

#[test]
fn one_cannot_answer_the_others_question() {
    let company = with_fixture("probe", "ask = true", STAFF);
    let mut call = call_of("own_ping", json!({}), None);
    let send = |subject, call: &Value| {
        company
            .server
            .client(&company.issuer.token(subject))
            .send(call)
    };
    call["requestState"] = send("ann", &call)["requestState"].take();
    call["inputResponses"] = json!({"approval": {"action": "accept", "content": {"allow": true}}});
    assert!(send("bob", &call)["inputRequests"].is_object());
    assert_eq!(send("ann", &call)["isError"], false);
}

#[test]
fn the_operator_sees_who_did_what() {
    let company = Company::start(STAFF);
    write(&company, "ann", "home/ann/a.txt");
    write(&company, "bob", "home/ann/a.txt");
    let shown = company
        .project
        .run(&["audit:show", "--subject", "bob", "--json"])
        .success();
    let record: Value = serde_json::from_str(&shown.stdout).unwrap();
    assert_eq!(
        ["client", "subject", "issuer", "error"].map(|it| record[it].as_str().unwrap()),
        ["staff", "bob", &company.issuer.name(), "denied"]
    );
    assert_contains(
        &company.project.run(&["change:list"]).success().stdout,
        &["write_file for staff (ann)"],
    );
}

#[test]
fn http_narrows_to_the_callers_own_path() {
    let site = Server::start();
    let clients = format!("{STAFF}http = ['GET {}']", site.url("/users/{subject}/"));
    let company = with_fixture("probe", &format!("http = ['{}']", site.url("")), &clients);
    for (subject, path) in [
        ("Ann.b", "/users/Ann.b/mail"),
        ("Ann.b", "/users/bob/mail"),
        ("..", "/admin"),
        ("bob/mail", "/users/bob/mail"),
        ("client.ci", "/users/client.ci/mail"),
        ("{subject}", "/users/bob/mail"),
    ] {
        company.call(subject, "own_fetch", json!({"url": site.url(path)}));
    }
    assert_eq!(site.request_lines(), ["GET /users/Ann.b/mail"]);
}

#[test]
fn a_write_is_dropped_if_its_client_is_narrowed_while_it_runs() {
    for is_narrowed in [true, false] {
        let site = Server::start();
        let company = with_fixture(
            "contract",
            &format!("write = ['.']\nhttp = ['{}']", site.url("")),
            STAFF,
        );
        let arguments = json!({"get": site.url("/gather/2"), "write": "home/ann/a.txt"});
        let result = thread::scope(|scope| {
            let running = scope.spawn(|| company.call("ann", "own_anything", arguments));
            wait_until("the call runs", || site.requests().len() == 1);
            let edited = if is_narrowed {
                "write = []"
            } else {
                "write = ['home/{subject}']\nrate = '9/s'"
            };
            let text = company
                .project
                .read("toolcell.toml")
                .replace("write = ['home/{subject}']", edited);
            company.project.write("toolcell.toml", text);
            company.call("bob", "own_online", json!({"get": site.url("/release")}));
            running.join().unwrap()
        });
        assert_eq!(
            text_of(&result).contains("conflict"),
            is_narrowed,
            "{result}"
        );
        assert_eq!(company.project.exists("home/ann/a.txt"), !is_narrowed);
    }
}

#[test]
fn a_link_in_another_persons_folder_tells_nothing() {
    let company = Company::start(STAFF);
    for subject in ["ann", "bob"] {
        write(&company, subject, &format!("home/{subject}/secret.txt"));
        let project = &company.project;
        project.link(&format!("home/{subject}/latest"), "secret.txt");
        project.link(&format!("home/{subject}/common"), &project.path("shared"));
    }
    let said = |tool, path: &str| {
        let arguments = json!({"path": path, "paths": [path]});
        let key = if tool == "read_files" {
            "paths"
        } else {
            "path"
        };
        let result = company.call("bob", tool, json!({key: arguments[key]}));
        text_of(&result).replace(path, "PATH")
    };
    for tool in ["read_file", "read_files", "get_file_info"] {
        for path in ["home/ann/latest", "home/ann/common/plan.txt"] {
            assert_eq!(said(tool, path), said(tool, "home/ann/nothing"), "{tool}");
        }
    }
    assert_eq!(said("read_file", "home/bob/latest"), "by bob");
    assert_eq!(said("read_file", "home/bob/common/plan.txt"), "the plan");
}

#[test]
fn the_longest_subjects_have_folders_of_their_own() {
    let company = Company::start(STAFF);
    let folder_of = |subject: &str| {
        let listed = company.call(subject, "list_directory", json!({"path": "home"}));
        format!("home/{}", text_of(&listed).trim())
    };
    let [one, other] = ["A", "B"].map(|last| "A".repeat(254) + last);
    let file = folder_of(&one) + "a.txt";
    assert_eq!(write(&company, &one, &file)["isError"], false, "{file}");
    assert_eq!(write(&company, &other, &file)["isError"], true);
}
