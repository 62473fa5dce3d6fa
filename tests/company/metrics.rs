//! The counts by tool and client.

use serde_json::json;

use super::{Company, STAFF};
use crate::support::{Issuer, Project, assert_contains};

#[test]
fn names_are_shown_only_to_a_scraper_with_its_token_and_never_a_subject() {
    let [scraper, operator, intern] = [
        "the-token-of-the-scraper",
        "the-token-of-the-operator",
        "the-token-of-the-intern",
    ];
    let project = (Project::new().trusted())
        .with_env("TOOLCELL_METRICS_TOKEN", scraper)
        .with_env("TOOLCELL_TOKEN", operator)
        .with_env("INTERN", intern);
    let company = Company::start_with(
        Issuer::start(),
        project,
        &format!("{STAFF}[clients.intern]\ntoken-env = 'INTERN'"),
    );
    for (subject, tool, path) in [
        ("annabel", "read_file", "shared/plan.txt"),
        ("bob", "read_file", "shared/plan.txt"),
        ("bob", "read_file", "toolcell.toml"),
        ("bob", "made_up", ""),
        ("bob", "made_up_too", ""),
    ] {
        company.call(subject, tool, json!({"path": path}));
    }
    let scrape = |token: &str| {
        company
            .server
            .send(
                "GET /metrics",
                &format!("authorization: Bearer {token}\r\n"),
                "",
            )
            .1
    };
    for token in [scraper, operator] {
        let counts = scrape(token);
        assert_contains(
            &counts,
            &[
                "toolcell_tool_calls_total{client=\"staff\",tool=\"read_file\",outcome=\"ok\"} 2\n",
                "toolcell_tool_calls_total{client=\"staff\",tool=\"read_file\",outcome=\"denied\"} 1\n",
                "toolcell_tool_calls_total{client=\"staff\",tool=\"(other)\",outcome=\"unknown-tool\"} 2\n",
                "toolcell_tool_call_duration_seconds_count{client=\"staff\",tool=\"read_file\"} 3\n",
            ],
        );
        assert!(
            !counts.contains("annabel") && !counts.contains("made_up"),
            "{counts}"
        );
    }
    for token in [
        "",
        "not-a-token-of-anyone",
        intern,
        &company.issuer.token("bob"),
    ] {
        let counts = scrape(token);
        assert_contains(
            &counts,
            &[
                "toolcell_calls_total{outcome=\"ok\"} 2\n",
                "TOOLCELL_METRICS_TOKEN",
            ],
        );
        assert!(
            !counts.contains("staff") && !counts.contains("read_file"),
            "{counts}"
        );
    }
    assert_eq!(super::list_with(&company.server, scraper).0, 401);
}
