//! A secret that its server echoes is masked, however each of its characters is escaped.

use serde_json::json;

use crate::support::{Project, Server};

const VALUE: &str = "fake&se\"cret/é 4711";

/// What a request for `/` asks for, once the host has added the secret.
fn target(value: &str) -> String {
    format!(
        "/?key={}",
        url::form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>()
    )
}

fn project(site: &Server, value: &str) -> Project {
    let origin = site.url("");
    let secret = format!("{{ from-env = 'TOKEN', send-to = '{origin}', query = 'key' }}");
    let table = format!("read = ['.']\nhttp = ['{origin}']\nsecrets.token = {secret}");
    Project::with("probe", &table)
        .trusted()
        .with_env("TOKEN", value)
}

/// Checks a response's header and body, and a result that no response had a part in.
#[track_caller]
fn assert_masked(value: &str, echoes: &[&str], others: &[&str]) {
    let masks: Vec<_> = echoes.iter().map(|echo| "*".repeat(echo.len())).collect();
    let text = format!("[{}] [{}]", echoes.join("] ["), others.join("] ["));
    let expected = format!("[{}] [{}]", masks.join("] ["), others.join("] ["));
    let site = Server::with_pages(&[(
        &target(value),
        &format!("200 OK\nx-echo: {text}"),
        text.as_bytes(),
    )]);
    let project = project(&site, value);
    let response = project.guest_fetch(&site.url("/")).ok();
    assert_eq!(response["body"], expected);
    assert!(
        response["headers"]
            .as_array()
            .unwrap()
            .contains(&json!(["x-echo", expected])),
        "{response}"
    );
    project.write("saved.txt", text);
    assert_eq!(project.guest_read("saved.txt").ok(), expected);
}

#[test]
fn each_character_may_be_escaped_in_any_of_its_formats_ways() {
    let echoes = [
        VALUE,
        r#"fake\u0026se\"cret/é 4711"#,
        r"\u0066ake&se\u0022cret\/\u00E9\u00204711",
        r#"fake&se\"cret/\u00c3\u00a9 4711"#,
        r#"fake\x26se"cret/\xc3\xa9 4711"#,
        "fake&amp;se&#34;cret/é 4711",
        "fake&#038;se&quot;cret&#x2F;&eacute; 471&#49;",
        "fake&AMP;se&#X22;cret&sol;&#233 4711",
        "fake&se%22cret/%C3%a9+4711",
        "%66ake%26se%22cret%2f%E9%204711",
    ];
    let others = [
        r#"fake\u0027se\"cret/é 4711"#,
        "fake&lt;se&#34;cret/é 4711",
        "fake&amp;se&#34;cret",
        r"%&#\u",
    ];
    assert_masked(VALUE, &echoes, &others);
}

#[test]
fn one_format_may_lie_inside_another() {
    let echoes = [
        r"fake\u0026amp;se\u0026#34;cret\/é 4711",
        r#"fake\\u0026se\\\"cret/\\u00e9 4711"#,
        r"fake&amp;se\&quot;cret/é 4711",
        "fake%2526se%2522cret%252F%25C3%25A9%2B4711",
        "fake%26amp%3Bse%26quot%3Bcret%2F%C3%A9%204711",
    ];
    assert_masked(
        VALUE,
        &echoes,
        &["fake%2527se%2522cret%252F%25C3%25A9%2B4711"],
    );
}

#[test]
fn base64_may_be_escaped_too() {
    let echoes = [
        "YWI/Y2Q+ZWZn",
        r"YWI\/Y2Q\u002BZWZn",
        "YWI%2FY2Q%2BZWZn",
        "YWI&#x2F;Y2Q&#43;ZWZn",
    ];
    assert_masked("ab?cd>efg", &echoes, &["YWI%2FY2Q%2CZWZn"]);
}

#[test]
fn the_guest_never_holds_an_escaped_echo() {
    let masked = format!("/{}", "*".repeat(18));
    let other = Server::with_pages(&[
        (&masked, "200 OK", b"masked"),
        ("/fak%65-secr%65t-47", "200 OK", b"seen"),
    ]);
    let site = Server::with_pages(&[(
        &target("fake-secret-47"),
        &format!("302 Found\nlocation: {}", other.url("/fak%65-secr%65t-47")),
        b"",
    )]);
    let project = project(&site, "fake-secret-47");
    project
        .run(&["policy:grant", "probe", "--allow-http", &other.url("")])
        .success();
    assert_eq!(
        project
            .call("fetch_following", json!({"url": site.url("/")}))
            .ok()["body"],
        "masked"
    );
}
