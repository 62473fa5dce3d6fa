use toolcell_sdk::prelude::*;
use toolcell_sdk::testing::{Reply, TestHost, block_on};

fn redirect(status: u16, to: &str) -> Reply {
    Reply::new(status).header("Location", to)
}

#[test]
fn redirects_are_followed_only_as_far_as_asked() {
    let host = TestHost::start();
    host.respond("GET", "https://a.example/x/1", redirect(301, "../2"));
    host.respond("GET", "https://a.example/2", redirect(308, "//b.example/é"));
    host.respond("GET", "https://b.example/é", Reply::new(200));
    let get = |limit| block_on(http::get("https://a.example/x/1").follow_redirects(limit));
    assert_eq!(get(0).unwrap().status(), 301);
    assert_eq!(
        get(1).unwrap_err().to_string(),
        "GET https://a.example/2: more than 1 redirects"
    );
    assert_eq!(get(2).unwrap().url(), "https://b.example/%C3%A9");
}

#[test]
fn credentials_stay_with_their_origin_and_a_303_drops_the_body() {
    let host = TestHost::start();
    host.respond("POST", "https://a.example/1", redirect(307, "/2"));
    host.respond(
        "POST",
        "https://a.example/2",
        redirect(303, "https://a.example:8443/3"),
    );
    host.respond("GET", "https://a.example:8443/3", Reply::new(204));
    let request = http::post("https://a.example/1")
        .header("X-Key", "k")
        .header("Accept", "*/*")
        .json(&[1]);
    block_on(request.follow_redirects(2)).unwrap();
    let sent = host.requests();
    assert_eq!(
        (sent[0].headers.len(), sent[0].body.as_slice()),
        (3, b"[1]".as_slice())
    );
    assert_eq!(
        (&sent[1].headers, &sent[1].body),
        (&sent[0].headers, &sent[0].body)
    );
    assert_eq!(
        (&sent[2].headers, sent[2].body.len()),
        (&vec![("accept".into(), "*/*".into())], 0)
    );
}

#[test]
fn errors_name_the_request_without_its_credentials() {
    let host = TestHost::start();
    host.respond("GET", "https://a.example/?key=k", Reply::new(404));
    host.respond("GET", "https://a.example/away", redirect(302, "file:///a"));
    let refusal = Reply::new(403).body("no such\n  scope");
    host.respond("GET", "https://a.example/why", refusal);
    for (url, message) in [
        (
            "https://a.example/why",
            "GET https://a.example/why: the server answered with status 403: no such scope",
        ),
        (
            "https://a.example/?key=k",
            "GET https://a.example/: the server answered with status 404",
        ),
        (
            "https://a.example/away",
            "GET file:///a: the scheme must be http or https",
        ),
        (
            "https://u:k@a.example/",
            "GET https://a.example/: a URL cannot hold a user",
        ),
        ("mailto:a", "GET mailto:a: the scheme must be http or https"),
        ("a.example", "\"a.example\" is not a URL"),
    ] {
        let result =
            block_on(http::get(url).follow_redirects(1)).and_then(http::Response::error_for_status);
        let error = result.unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_body_is_read_whole_or_in_part() {
    TestHost::start().respond(
        "GET",
        "https://a.example/?q=a%26b",
        Reply::new(200).body("\u{feff}[1]"),
    );
    let get = || block_on(http::get("https://a.example").query("q", "a&b")).unwrap();
    assert_eq!(block_on(get().text()).unwrap(), "[1]");
    assert_eq!(block_on(get().json::<Vec<u8>>()).unwrap(), [1]);
    assert_eq!(
        block_on(get().bytes_up_to(4)).unwrap(),
        "\u{feff}[".as_bytes()
    );
    assert!(
        block_on(get().json::<String>())
            .unwrap_err()
            .to_string()
            .contains("not the JSON expected")
    );
}

#[test]
fn an_error_tells_its_cause_and_goes_into_any_error_type() {
    async fn helper(
        request: http::Request,
    ) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
        Ok(request.await?.error_for_status()?.text().await?)
    }
    TestHost::start().respond("GET", "https://a.example/", Reply::new(404));
    let cause = |request| {
        let error = block_on(helper(request))
            .unwrap_err()
            .downcast::<http::Error>()
            .unwrap();
        (error.status(), error.is_timeout(), error.is_denied())
    };
    assert_eq!(
        cause(http::get("https://a.example")),
        (Some(404), false, false)
    );
    assert_eq!(
        cause(http::get("https://a.example").timeout(std::time::Duration::ZERO)),
        (None, true, false)
    );
}

#[test]
fn a_body_that_json_cannot_hold_is_not_sent() {
    let host = TestHost::start();
    host.respond("POST", "https://a.example/", Reply::new(200));
    let post = |number: f64| block_on(http::post("https://a.example").json(&[Some(number), None]));
    assert!(
        post(f64::NAN)
            .unwrap_err()
            .to_string()
            .contains("NaN or infinite")
    );
    post(0.5).unwrap();
    assert_eq!(
        host.requests()
            .into_iter()
            .map(|request| request.body)
            .collect::<Vec<_>>(),
        [b"[0.5,null]"]
    );
}
