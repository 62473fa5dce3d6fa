//! `ui:serve`: who gets in, and each screen's job in a real browser.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::json;

use crate::history::{project_with, write};
use crate::support::{PATIENCE, Project, assert_contains, wait_until};

struct Page {
    child: Child,
    link: String,
    address: String,
    /// The path of the link, with its token.
    entrance: String,
}

impl Page {
    fn serve(project: &Project, flags: &[&str]) -> Self {
        let mut command = project.command(&[&["ui:serve"], flags].concat());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let printed = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let link = printed.unwrap().unwrap();
        let (address, path) = link
            .strip_prefix("http://")
            .unwrap()
            .split_once('/')
            .unwrap();
        Self {
            child,
            address: address.into(),
            entrance: format!("/{path}"),
            link,
        }
    }

    fn path(&self, screen: &str) -> String {
        format!("{}{screen}", self.entrance.split_once('?').unwrap().0)
    }

    fn open(&self, method: &str, path: &str, headers: &str, form: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let host = match headers.contains("host:") {
            true => String::new(),
            false => format!("host: {}\r\n", self.address),
        };
        let request = format!(
            "{method} {path} HTTP/1.0\r\n{host}{headers}content-type: application/x-www-form-urlencoded\r\n\
             content-length: {}\r\n\r\n{form}",
            form.len()
        );
        socket.write_all(request.as_bytes()).unwrap();
        socket
    }

    fn send(&self, method: &str, path: &str, headers: &str, form: &str) -> (u16, String) {
        let reply = io::read_to_string(self.open(method, path, headers, form)).unwrap();
        (reply[9..12].parse().unwrap(), reply)
    }

    /// Uses the token, and gives the headers that the page's own requests have from then on.
    fn enter(&self) -> String {
        let (_, reply) = self.send("GET", &self.entrance, "", "");
        assert_contains(&reply, &["HttpOnly", "SameSite=Strict"]);
        let cookie = reply.split_once("set-cookie: ").unwrap().1;
        let cookie = cookie.split_once(';').unwrap().0;
        format!("cookie: {cookie}\r\norigin: http://{}\r\n", self.address)
    }

    /// Keeps the page open, as a browser does.
    fn watch(&self, own: &str) -> impl Sized + use<> {
        let mut lines = BufReader::new(self.open("GET", &self.path("events"), own, "")).lines();
        assert!(lines.any(|line| line.unwrap() == "data: 0"));
        lines
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn the_token_works_once_and_nothing_is_served_without_its_cookie() {
    let project = project_with("");
    let page = Page::serve(&project, &[]);
    assert!(page.address.starts_with("127.0.0.1:"));
    assert_eq!(page.send("GET", &page.path("?token=guess"), "", "").0, 401);
    let own = page.enter();
    assert_eq!(page.send("GET", &page.entrance, "", "").0, 401);
    for screen in ["activity", "approvals", "tools", "page.js"] {
        for headers in ["", "cookie: toolcell=guess\r\n"] {
            assert_eq!(page.send("GET", &page.path(screen), headers, "").0, 401);
        }
        let (status, reply) = page.send("GET", &page.path(screen), &own, "");
        assert_eq!(status, 200);
        assert_contains(
            &reply,
            &[
                "default-src 'none'; script-src 'self'",
                "frame-ancestors 'none'",
            ],
        );
    }
}

#[test]
fn only_the_page_itself_can_undo() {
    let project = project_with("");
    let form = format!("id={}", write(&project, "t/new", ""));
    let page = Page::serve(&project, &["--allow-changes"]);
    let own = page.enter();
    let cookie = own.split_inclusive('\n').next().unwrap();
    for headers in [
        cookie.to_owned(),
        format!("{cookie}origin: null\r\n"),
        format!("{cookie}origin: http://127.0.0.1:1\r\n"),
        format!("{cookie}host: other.example\r\norigin: http://other.example\r\n"),
    ] {
        assert_eq!(
            page.send("POST", &page.path("undo"), &headers, &form).0,
            403,
            "{headers}"
        );
    }
    assert_eq!(
        page.send("GET", &page.path(&format!("undo?{form}")), &own, "")
            .0,
        405
    );
    assert!(project.exists("t/new"));
    assert_eq!(page.send("POST", &page.path("undo"), &own, &form).0, 200);
    assert!(!project.exists("t/new"));
}

#[test]
fn a_page_that_no_person_started_only_shows() {
    let project = project_with("tools.delete_file.ask = true");
    let id = write(&project, "t/new", "");
    let page = Page::serve(&project, &[]);
    let own = page.enter();
    let (status, reply) = page.send("POST", &page.path("undo"), &own, &format!("id={id}"));
    assert_eq!(status, 403);
    assert_contains(&reply, &["--allow-changes"]);
    let _watching = page.watch(&own);
    let outcome = project.call("delete_file", json!({"path": "t/new"}));
    assert_contains(&outcome.error("denied"), &["nobody to ask"]);
    assert!(project.exists("t/new"));
}

#[test]
fn a_call_waits_only_while_the_page_is_open() {
    let project = project_with("ask = 'changes'");
    let (delete, mut client) = (json!({"path": "t/notes.txt"}), project.serve(&[]));
    let page = Page::serve(&project, &["--allow-changes"]);
    let own = page.enter();
    assert_contains(
        &client.call_error("delete_file", delete.clone()),
        &["nobody to ask", "ui:serve"],
    );

    let _watching = page.watch(&own);
    let call = client.start_call("delete_file", delete);
    wait_until("the question is on the page", || {
        page.send("GET", &page.path("approvals"), &own, "")
            .1
            .contains("delete 1 file")
    });
    let forged = "question=../../approvals/x&answer=allow";
    assert_eq!(
        page.send("POST", &page.path("approvals"), &own, forged).0,
        409
    );
    drop(page);
    assert_contains(&client.result(call).to_string(), &["nobody to ask"]);
    assert!(project.exists("t/notes.txt"));
}

#[test]
fn the_page_says_why_the_rule_across_calls_asks_and_where_the_run_became_exposed() {
    let world = crate::flow::World::with("");
    let (page, mut client) = (
        Page::serve(&world.project, &["--allow-changes"]),
        world.exposed(),
    );
    let own = page.enter();
    let screen = |name| page.send("GET", &page.path(name), &own, "").1;
    let _watching = page.watch(&own);
    let call = client.start_call("fetch_url", world.leak());
    wait_until("the question is on the page", || {
        screen("approvals").contains("this call would send to")
    });
    let question = screen("approvals");
    assert_contains(&question, &["got an answer from", "Allow sending to http"]);
    let name = question
        .split("name=\"question\" value=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    assert_eq!(world.thief.connections(), 0);
    page.send(
        "POST",
        &page.path("approvals"),
        &own,
        &format!("question={name}&answer=allow"),
    );
    assert_ne!(client.result(call)["isError"], true);
    assert_eq!(screen("activity").matches("exposed from here").count(), 1);
}

#[test]
fn no_grant_lets_a_tool_reach_the_page() {
    let project = Project::new().trusted();
    let page = Page::serve(&project, &["--allow-changes"]);
    project.configure("probe", &format!("http = ['http://{}']", page.address));
    project.guest_fetch(&page.link).denied("protected");
    page.enter();
}

/// These need Node.js and Chromium.
mod external {
    use super::*;
    use crate::support::{REPOSITORY, system_program, test_tool};

    /// Runs one job of `clients/page.cjs`, whose client is the official SDK's and cannot ask.
    fn in_chromium(project: &Project, job: &str) {
        let page = Page::serve(project, &["--allow-changes"]);
        let mut node = project.program(system_program("node"));
        node.env("NODE_PATH", test_tool("node/node_modules"));
        node.arg(format!("{REPOSITORY}/tests/clients/page.cjs"));
        let screenshots = format!("{}/screenshots", env!("CARGO_TARGET_TMPDIR"));
        project
            .finish(node.args([job, &page.link, Project::binary(), &screenshots]))
            .success();
    }

    #[test]
    fn calls_appear_as_they_happen_and_open_to_a_diff_and_its_undo() {
        in_chromium(&project_with(""), "activity");
    }

    #[test]
    fn a_question_waits_on_the_page_and_is_answered_by_keyboard() {
        in_chromium(
            &project_with("ask = 'changes'\ntools.get_file_info.ask = true"),
            "approvals",
        );
    }

    #[test]
    fn each_tool_shows_its_sandbox_arguments_and_reach() {
        in_chromium(&Project::new(), "tools");
    }

    #[test]
    fn hostile_text_stays_text_on_every_screen() {
        let description = "<img src=x onerror=\"document.title=`owned`\">";
        let table = format!("ask = 'changes'\ntools.write_file.description = '{description}'");
        in_chromium(&project_with(&table), "hostile");
    }
}
