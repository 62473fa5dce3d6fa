//! `builtin:time`.

use std::time::{Duration, SystemTime};

use super::*;

fn convert(time: &str, from: &str, to: &str) -> Outcome {
    let arguments = json!({"time": time, "from": from, "to": to});
    let outcome = project_with("time", "").call("convert_time", arguments);
    assert_eq!(outcome.json["denials"], json!([]));
    outcome
}

#[test]
fn the_current_time_is_the_machines() {
    let project = project_with("time", "");
    let before = SystemTime::now() - Duration::from_secs(1);
    let now = project.call("current_time", json!({})).ok();
    let told = humantime::parse_rfc3339(&now["time"].as_str().unwrap().replace("+00:00", "Z"));
    assert!(
        (before..SystemTime::now()).contains(&told.unwrap()),
        "{now}"
    );
    let there = project
        .call("current_time", json!({"zone": "asia/kathmandu"}))
        .ok();
    assert_eq!(there["zone"], "Asia/Kathmandu");
    assert!(there["time"].as_str().unwrap().ends_with("+05:45"));
}

#[test]
fn a_time_is_converted_by_the_rules_of_its_own_date() {
    for (time, from, to, expected) in [
        (
            "2026-01-15T09:00",
            "America/New_York",
            "Europe/Paris",
            "2026-01-15T15:00:00+01:00",
        ),
        (
            "2026-03-15 09:00",
            "America/New York",
            "Europe/Paris",
            "2026-03-15T14:00:00+01:00",
        ),
        (
            "2026-07-01T23:30:15",
            "UTC",
            "+05:30",
            "2026-07-02T05:00:15+05:30",
        ),
        (
            "2026-07-01T12:00",
            "GMT-8",
            "UTC",
            "2026-07-01T20:00:00+00:00",
        ),
        (
            "2026-11-01T01:30-05:00",
            "America/New_York",
            "UTC",
            "2026-11-01T06:30:00+00:00",
        ),
    ] {
        let converted = convert(time, from, to).ok();
        assert_eq!(
            (&converted["to"]["time"], &converted["note"]),
            (&json!(expected), &Value::Null)
        );
    }
    for time in ["14:30", "2:30 PM"] {
        assert_contains(
            &convert(time, "Asia/Tokyo", "UTC").ok()["to"].to_string(),
            &["T05:30:00"],
        );
    }
}

#[test]
fn a_skipped_or_repeated_time_is_said_to_be_so() {
    let note = |time, zone| convert(time, zone, "UTC").ok()["note"].to_string();
    assert_contains(
        &note("2026-03-08T02:30", "America/New_York"),
        &["skipped", "03:30:00-04:00"],
    );
    assert_contains(
        &note("2026-11-01T01:30", "America/New_York"),
        &["repeated", "06:30:00+00:00"],
    );
    assert_contains(&note("2011-12-30T12:00", "Pacific/Apia"), &["skipped"]);
}

#[test]
fn what_is_no_zone_or_no_time_is_refused_with_advice() {
    for (time, zone, advice) in [
        ("12:00", "Tokyo", "did you mean Asia/Tokyo?"),
        ("12:00", "EST", "America/New_York"),
        ("12:00", "../../etc/passwd", "is not a time zone"),
        ("2026-02-30T12:00", "UTC", "is not a time that exists"),
        ("2026-02-03T12:00[Asia/Tokyo]", "UTC", "is not a time"),
    ] {
        assert_contains(
            &convert(time, zone, "UTC").error("invalid-arguments"),
            &[advice],
        );
    }
}
