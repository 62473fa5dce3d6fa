//! Gemini may leave a reply unfinished, with a token by which to ask for the rest.

use serde_json::json;

use super::*;
use crate::support::assert_contains;

fn piece(text: &str, reason: &str, token: &str) -> Reply {
    let content = json!({"parts": [{"text": text}]});
    Reply::events([
        json!({"candidates": [{"content": content, "continuationToken": token}]}),
        json!({"candidates": [{"finishReason": reason}], "usageMetadata": {"candidatesTokenCount": 5}}),
    ])
}

fn unfinished(token: &str) -> Reply {
    piece("On ", "CONTINUATION", token)
}

#[test]
fn the_same_request_goes_again_with_the_token_and_the_pieces_are_one_reply() {
    let busy = Reply::status(503, "").header("retry-after-ms", "1");
    let replies = [
        unfinished("one"),
        busy,
        unfinished("two"),
        read("a.txt"),
        piece("Done.", "STOP", "three"),
    ];
    let provider = Provider::start(Wire::Gemini, replies);
    let ran = run(&project(), &provider, &[]);
    assert_eq!(joined(&ran, "text", "text"), "On On Done.");
    assert_eq!(each(&ran, "usage", "output_tokens"), [17, 5]);
    assert_eq!(outcomes(ran), ["ok"]);
    let requests = provider.requests();
    for (request, token) in requests[1..].iter().zip(["one", "one", "two"]) {
        let mut expected = requests[0].clone();
        expected["continuationToken"] = token.into();
        assert_eq!(*request, expected);
    }
    assert_eq!(requests[4].get("continuationToken"), None);
    assert_eq!(provider.history()[1]["parts"].as_array().unwrap().len(), 3);
}

#[test]
fn a_reply_is_not_continued_for_ever() {
    let changing = |count: usize| {
        (0..count)
            .map(|token| unfinished(&token.to_string()))
            .collect()
    };
    for (mut replies, cause) in [
        (vec![unfinished("")], Some("CONTINUATION")),
        (vec![unfinished("same"); 2], Some("CONTINUATION")),
        (changing(17), Some("after 16 continuations")),
        (changing(16), None),
    ] {
        replies.push(Reply::text("Done."));
        let ran = run(&project(), &Provider::start(Wire::Gemini, replies), &[]);
        match cause {
            Some(cause) => assert_contains(&error(ran), &[cause]),
            None => assert_eq!(each(&ran, "done", "stop"), ["answered"]),
        }
    }
    let provider = Provider::start(Wire::Gemini, changing(3));
    let ran = run(&project(), &provider, &["--max-tokens", "10"]);
    assert_eq!(each(&ran, "done", "stop"), ["max-tokens"]);
    assert_eq!(provider.requests().len(), 2);
}
