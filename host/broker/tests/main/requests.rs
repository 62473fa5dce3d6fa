//! Which requests leave the gate, what is added to them, and what comes back.

use std::sync::Arc;

use toolcell_broker::http::RequestError;
use toolcell_core::scrub::Scrubber;
use toolcell_core::{Capability, Cause, ErrorKind};
use toolcell_policy::secret::{Route, Secret};
use toolcell_policy::{Delivery, Grant};

use crate::harness::{Project, Server, causes, send, whole, with_http};

#[tokio::test]
async fn only_a_request_that_matches_a_rule_is_sent() {
    let project = Project::with(&[]);
    let server = Server::start().await;
    let other = Server::start().await;
    let allowed = server.url("/open");
    for (method, url) in [
        ("GET", server.url("/closed")),
        ("POST", allowed.clone()),
        ("GET", other.url("/open")),
    ] {
        let broker = project
            .broker(whole(with_http(
                Grant::default(),
                &[format!("GET {allowed}")],
            )))
            .await;
        assert_eq!(send(&broker, "GET", &allowed).await.unwrap().status(), 200);
        let error = send(&broker, method, &url).await.unwrap_err();
        assert!(matches!(error, RequestError::Denied), "{error}");
        let activity = broker.take_activity().unwrap_or_default();
        assert_eq!(
            causes(&activity.denials),
            [(
                Capability::Http,
                format!("{method} {url}"),
                Cause::NotGranted
            )]
        );
        assert_eq!(activity.requests, [format!("GET {allowed}")].into());
    }
    assert_eq!(server.requests(), ["GET /open"; 3]);
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn a_granted_post_is_refused_in_a_preview() {
    let project = Project::with(&[]);
    let server = Server::start().await;
    let url = server.url("/open");
    let mut authority = whole(with_http(Grant::default(), &[format!("POST {url}")]));
    let broker = project.broker(authority.clone()).await;
    assert_eq!(send(&broker, "POST", &url).await.unwrap().status(), 200);

    authority.preview();
    let why = "a dry run sends no POST, nor does a call whose changes are shown first";
    let broker = project.broker(authority).await;
    assert!(matches!(
        send(&broker, "POST", &url).await,
        Err(RequestError::Denied)
    ));
    let denials = broker.take_activity().unwrap_or_default().denials;
    assert_eq!(
        denials[0].to_string(),
        format!("http POST {url} is refused: {why}")
    );
    assert_eq!(
        causes(&denials),
        [(Capability::Http, format!("POST {url}"), Cause::Narrowed)]
    );
    assert_eq!(server.requests(), ["POST /open"]);
}

#[tokio::test]
async fn a_redirect_is_handed_to_the_tool_and_not_followed() {
    let project = Project::with(&[]);
    let server = Server::start().await;
    let broker = project
        .broker(whole(with_http(Grant::default(), &[server.url("")])))
        .await;
    let answer = send(&broker, "GET", &server.url("/redirect"))
        .await
        .unwrap();
    assert_eq!(answer.status(), 302);
    assert_eq!(answer.headers()["location"], "/target");
    assert_eq!(server.requests(), ["GET /redirect"]);
    assert_eq!(
        send(&broker, "GET", &server.url("/target"))
            .await
            .unwrap()
            .status(),
        200
    );
}

#[tokio::test]
async fn a_secret_goes_only_to_its_origin_and_is_masked_in_the_answer() {
    const VALUE: &str = "made-up-value-0123";
    let project = Project::with(&[]);
    let owner = Server::start().await;
    let other = Server::start().await;
    let delivery = Delivery {
        send_to: Some(owner.url("")),
        header: Some("x-key".into()),
        ..Delivery::default()
    };
    let route = Route::new(&delivery, None).unwrap();
    let secret = Secret {
        name: "key".into(),
        route,
        placeholder_env: None,
        value: Ok(VALUE.into()),
    };
    let scrubber = Scrubber::new([VALUE]).unwrap();
    let grant = Grant {
        secrets: vec![Arc::new(secret)],
        scrubber,
        ..Grant::default()
    };
    let broker = project
        .broker(whole(with_http(grant, &[owner.url(""), other.url("")])))
        .await;

    let answer = send(&broker, "GET", &owner.url("/echo")).await.unwrap();
    let head = &owner.heads()[0];
    assert!(head.contains(&format!("x-key: {VALUE}\r\n")), "{head}");
    let mask = "*".repeat(VALUE.len());
    assert_eq!(*answer.body(), head.replace(VALUE, &mask));
    assert_eq!(answer.headers()["x-echo"], mask);

    let answer = send(&broker, "GET", &other.url("/echo")).await.unwrap();
    assert_eq!(answer.headers()["x-echo"], "none");
    assert!(!other.heads()[0].contains(VALUE));
}

#[tokio::test]
async fn the_download_limit_counts_all_of_a_runs_answers_together() {
    let project = Project::with(&[]);
    let server = Server::start().await;
    let mut authority = whole(with_http(Grant::default(), &[server.url("")]));
    authority.limits.download = 6000;
    let broker = project.broker(authority).await;
    assert_eq!(
        send(&broker, "GET", &server.url("/large"))
            .await
            .unwrap()
            .body()
            .len(),
        4096
    );
    assert_eq!(broker.ledger().judge(Ok(())), Ok(()));

    let error = send(&broker, "GET", &server.url("/large"))
        .await
        .unwrap_err();
    assert!(
        matches!(error, RequestError::DownloadTooLarge { limit: 6000 }),
        "{error}"
    );
    let limit = broker.ledger().judge(Ok(())).unwrap_err();
    assert!(
        limit.kind == ErrorKind::Limit && limit.message.contains("download limit"),
        "{limit}"
    );
}
