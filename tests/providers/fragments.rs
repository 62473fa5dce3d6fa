//! The ways in which servers cut a Chat Completions reply into pieces.

use serde_json::json;

use super::*;
use crate::support::assert_contains;

const READ_A: &str = r#"{"path":"a.txt"}"#;
const READ_B: &str = r#"{"path":"b.txt"}"#;

#[test]
fn content_may_be_a_list_of_which_only_the_text_counts() {
    let parts = json!([
        {"type": "thinking", "text": "No.", "thinking": [{"type": "text", "text": "No."}]},
        {"type": "text", "text": "at "},
        {"type": "text", "text": "noon"},
    ]);
    let deltas = [json!("High tide is "), parts, json!(".")].map(|it| json!({"content": it}));
    let ran = run(
        &project(),
        &Provider::start(Wire::Chat, [chat(deltas, "stop")]),
        &[],
    )
    .success();
    assert_eq!(joined(&ran, "text", "text"), "High tide is at noon.");
}

#[test]
fn reasoning_details_go_back_as_whole_blocks_even_from_a_file() {
    let text = |text: &str, signature: Option<&str>| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let sealed = |data: &str| json!({"type": "reasoning.encrypted", "index": 0, "data": data});
    let pieces = [
        text("First ", None),
        text("read.", None),
        text("", Some("one")),
        text("Then ", None),
        text("say.", Some("two")),
        sealed("a"),
        sealed("b"),
    ];
    let deltas =
        pieces.map(|piece| json!({"reasoning": piece["text"], "reasoning_details": [piece]}));
    let call = chat_call(Some(0), "one", "read_file", READ_A);
    let first = chat(deltas.into_iter().chain([call]), "tool_calls");
    let provider = Provider::start(
        Wire::Chat,
        [first, Reply::text("Done."), Reply::text("Again.")],
    );
    let project = project();
    for _ in 0..2 {
        run(&project, &provider, &["--session", "session.json"]).success();
        let reply = &provider.history()[1];
        assert_eq!(reply["reasoning"], "First read.Then say.");
        assert_eq!(
            reply["reasoning_details"],
            json!([
                text("First read.", Some("one")),
                text("Then say.", Some("two")),
                sealed("a"),
                sealed("b")
            ])
        );
    }
}

#[test]
fn with_no_finish_reason_a_call_runs_only_if_it_is_whole_and_the_stream_is_done() {
    let whole = r#"{"path":"new.txt","content":"new"}"#;
    let unfinished = |arguments: &str| {
        let deltas = [
            json!({"content": "So."}),
            chat_call(Some(0), "one", "write_file", arguments),
        ];
        let chunks = deltas.map(|delta| json!({"choices": [{"delta": delta}]}));
        Reply::events(
            chunks
                .into_iter()
                .chain([json!({"usage": {"completion_tokens": 7}})]),
        )
    };
    let project = project();
    for reply in [
        unfinished(&whole[..30]),
        unfinished(""),
        unfinished(whole).ended_early(),
    ] {
        let ran = run(&project, &then_answers(Wire::Chat, reply), &[]);
        assert!(each(&ran, "tool_start", "name").is_empty());
        assert_contains(&error(ran), &["broke off"]);
    }
    let provider = then_answers(Wire::Chat, unfinished(whole));
    assert_eq!(outcomes(run(&project, &provider, &[])), ["ok"]);
    assert_eq!(project.read("new.txt"), "new");
}

#[test]
fn surplus_pieces_make_no_more_calls_and_different_calls_stay_apart() {
    let piece = |index, id, arguments| chat_call(Some(index), id, "read_file", arguments);
    let nameless = |index, id, arguments| chat_call(Some(index), id, "", arguments);
    let (start, end) = READ_A.split_at(4);
    let project = project();
    for (deltas, expected) in [
        (
            vec![
                piece(0, "x", READ_A),
                piece(1, "x", READ_A),
                piece(2, "x", r#"{ "path": "a.txt" }"#),
            ],
            vec![READ_A],
        ),
        (
            vec![
                piece(0, "x", start),
                nameless(0, "", &READ_A[..11]),
                nameless(0, "", READ_A),
            ],
            vec![READ_A],
        ),
        (
            vec![
                piece(0, "", start),
                piece(0, "", READ_A),
                piece(0, "", READ_A),
            ],
            vec![READ_A],
        ),
        (
            vec![
                piece(0, "x", start),
                nameless(0, "", end),
                nameless(0, "", READ_A),
            ],
            vec![READ_A],
        ),
        (
            vec![piece(0, "x", start), nameless(1, "x", end)],
            vec![READ_A],
        ),
        (
            vec![piece(0, "x", READ_A), piece(1, "y", READ_A)],
            vec![READ_A, READ_A],
        ),
        (
            vec![piece(0, "x", READ_A), piece(1, "x", READ_B)],
            vec![READ_A, READ_B],
        ),
        (
            vec![
                piece(0, "x", start),
                piece(0, "x", READ_A),
                piece(0, "x", READ_B),
            ],
            vec![READ_A, READ_B],
        ),
        // A piece that only happens to begin as the arguments do is still a piece.
        (
            vec![
                piece(0, "x", r#"{"path":"#),
                nameless(0, "", READ_A),
                nameless(0, "", "}"),
            ],
            vec![r#"{"path":{"path":"a.txt"}}"#],
        ),
    ] {
        let ran = run(
            &project,
            &then_answers(Wire::Chat, chat(deltas, "tool_calls")),
            &[],
        )
        .success();
        let calls: Vec<_> = each(&ran, "tool_start", "arguments")
            .iter()
            .map(Value::to_string)
            .collect();
        assert_eq!(calls, expected);
    }
}
