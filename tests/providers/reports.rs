//! Failures that people reported in other clients.

use serde_json::json;

use super::*;
use crate::support::assert_contains;
use crate::support::provider::signature;

const RECOVER: &[&str] = &["--recover-text-calls"];
const READ_A: &str = r#"{"path":"a.txt"}"#;
const READ_B: &str = r#"{"path":"b.txt"}"#;

// https://github.com/tidyverse/ellmer/issues/228
#[test]
fn a_call_with_no_arguments_may_stream_an_empty_string() {
    let call = anthropic_call(
        json!({"name": "list_allowed_directories", "input": {}}),
        &[""],
        "tool_use",
    );
    let provider = then_answers(Wire::Anthropic, call);
    assert_eq!(outcomes(run(&project(), &provider, &[])), ["ok"]);
    assert_eq!(provider.history()[1]["content"][0]["input"], json!({}));
}

// https://github.com/open-webui/computer/issues/224
#[test]
fn a_call_may_have_no_index_and_its_signature_apart_and_end_in_stop() {
    let extra = json!({"extra_content": {"google": {"thought_signature": signature(&json!({"path": "a.txt"}))}}});
    let (a, b) = (
        chat_call(None, "", "read_file", READ_A),
        chat_call(None, "", "read_file", READ_B),
    );
    let apart = json!({"tool_calls": [extra]});
    for deltas in [[&a, &apart, &b], [&apart, &a, &b], [&a, &b, &extra]] {
        let provider = then_answers(Wire::Chat, chat(deltas.map(Value::clone), "stop"));
        assert_eq!(
            outcomes(run_as(&project(), &provider, "gemini", &[])),
            ["ok", "ok"]
        );
        assert_eq!(
            provider.history()[1]["tool_calls"][0]["extra_content"],
            extra["extra_content"]
        );
    }
}

// https://github.com/vercel/ai/pull/14277
#[test]
fn two_ids_at_one_index_are_two_calls() {
    let calls = [
        chat_call(Some(0), "one", "read_file", READ_A),
        chat_call(Some(0), "two", "read_file", READ_B),
    ];
    let provider = then_answers(Wire::Chat, chat(calls, "tool_calls"));
    assert_eq!(outcomes(run(&project(), &provider, &[])), ["ok", "ok"]);
    assert_eq!(
        provider.history()[2],
        json!({"role": "tool", "tool_call_id": "one", "content": NOTE})
    );
    assert_eq!(provider.history()[3]["tool_call_id"], "two");
}

fn cut_off_write() -> Reply {
    chat(
        [chat_call(
            Some(0),
            "one",
            "write_file",
            r#"{"path":"new.txt","content":"ha"#,
        )],
        "tool_calls",
    )
}

// https://github.com/vllm-project/vllm/issues/53269
#[test]
fn a_cut_off_call_is_not_run_though_the_server_reports_success() {
    let project = project();
    let provider = then_answers(Wire::Chat, cut_off_write());
    assert_eq!(
        outcomes(run(&project, &provider, &[])),
        ["invalid-arguments"]
    );
    assert_contains(&provider.history()[2].to_string(), &["cut off"]);
    // Arguments that the server closed look whole, and only the count of tokens tells.
    for (most, outcome) in [("7", "invalid-arguments"), ("8", "ok")] {
        assert!(!project.exists("new.txt"));
        let provider = Provider::start(
            Wire::Chat,
            [write(), chat([json!({"content": "Done."})], "stop")],
        );
        assert_eq!(
            outcomes(run(&project, &provider, &["--max-tokens", most])),
            [outcome]
        );
    }
}

// https://github.com/MiaAI-Lab/DeepSeek-v4-Flash-DSpark-2x-DGX-Spark/issues/55
#[test]
fn broken_arguments_are_not_replayed() {
    let project = project();
    let provider = Provider::start(
        Wire::Chat,
        [
            cut_off_write(),
            Reply::text("Sorry."),
            Reply::text("Hello."),
        ],
    );
    for _ in 0..2 {
        run(&project, &provider, &["--session", "session.json"]).success();
        assert_eq!(
            provider.history()[1]["tool_calls"][0]["function"]["arguments"],
            "{}"
        );
    }
}

// https://github.com/pipecat-ai/pipecat/pull/3420
#[test]
fn parallel_gemini_calls_go_back_in_one_content_with_only_the_first_signed() {
    let provider = then_answers(
        Wire::Gemini,
        read("a.txt").and_call("read_file", json!({"path": "b.txt"})),
    );
    assert_eq!(outcomes(run(&project(), &provider, &[])), ["ok", "ok"]);
    let history = provider.history();
    assert_eq!(
        history[1]["parts"][0]["thoughtSignature"],
        signature(&json!({"path": "a.txt"}))
    );
    assert_eq!(history[1]["parts"][1].get("thoughtSignature"), None);
    assert_eq!(
        history[2]["parts"][1]["functionResponse"]["id"],
        history[1]["parts"][1]["functionCall"]["id"]
    );
}

// https://github.com/anthropics/claude-code/issues/63284
#[test]
fn thinking_and_all_before_it_go_back_unchanged_even_from_a_file() {
    let (project, thinking) = (project(), " Hmm…\r\n\u{202e}\t\"read\" it.\n\n");
    let replies = [
        read("a.txt"),
        Reply::text("Read. "),
        read("b.txt"),
        Reply::text("Again."),
    ];
    let provider = Provider::start(
        Wire::Anthropic,
        replies.map(|reply| reply.reasoning(thinking)),
    );
    for _ in 0..2 {
        run_as(
            &project,
            &provider,
            "thinking",
            &["--session", "session.json", "--system", "Be brief."],
        )
        .success();
        // The conversation keeps the tools that it began with.
        project.write(
            "toolcell.toml",
            project
                .read("toolcell.toml")
                .replace("write =", "only = ['read_file']\nwrite ="),
        );
    }
    let blocks = &provider.history()[1]["content"];
    assert_eq!(
        [&blocks[0]["thinking"], &blocks[1]["type"]],
        [thinking, "redacted_thinking"]
    );
}

// https://github.com/earendil-works/pi/issues/3636
#[test]
fn reasoning_content_goes_back_with_every_reply() {
    let provider = Provider::start(
        Wire::Chat,
        [
            read("a.txt").reasoning("Lisons."),
            read("b.txt"),
            Reply::text("Done."),
        ],
    );
    assert_eq!(
        outcomes(run_as(&project(), &provider, "deepseek", &[])),
        ["ok", "ok"]
    );
    let history = provider.history();
    assert_eq!(
        [
            &history[1]["reasoning_content"],
            &history[3]["reasoning_content"]
        ],
        ["Lisons.", ""]
    );
}

#[track_caller]
fn is_refused_unless_recovered(printed: &str) {
    let project = project();
    let refusal = error(run(
        &project,
        &then_answers(Wire::Chat, Reply::text(printed)),
        &[],
    ));
    assert_contains(
        &refusal,
        &["not making native tool calls", "--recover-text-calls"],
    );
    let provider = then_answers(Wire::Chat, Reply::text(printed));
    assert_eq!(outcomes(run(&project, &provider, RECOVER)), ["ok"]);
    assert_eq!(provider.history()[2]["content"], NOTE);
}

// https://github.com/ollama/ollama/issues/16686
#[test]
fn a_call_printed_as_tags_is_no_answer() {
    is_refused_unless_recovered(
        "<function=read_file><parameter=path>a.txt</parameter></function></tool_call>",
    );
}

// https://github.com/QwenLM/Qwen3-VL/issues/1674
#[test]
fn a_call_printed_as_json_is_no_answer() {
    is_refused_unless_recovered(
        r#"<tool_call>{"name":"read_file","arguments":{"path":"a.txt"}}</tool_call>"#,
    );
}

// https://github.com/anomalyco/opencode/pull/6883
#[test]
fn a_call_inside_reasoning_is_reported_and_never_run() {
    let call =
        "<tool_call>read_file<arg_key>path</arg_key><arg_value>a.txt</arg_value></tool_call>";
    let ran = run(
        &project(),
        &then_answers(Wire::Chat, Reply::text("").reasoning(call)),
        RECOVER,
    );
    assert!(each(&ran, "tool_start", "name").is_empty());
    assert_contains(
        &error(ran),
        &["in its reasoning", "not making native tool calls"],
    );
    is_refused_unless_recovered(call);
}

// https://github.com/fw-ai-external/python-sdk/issues/119
#[test]
fn markup_in_a_name_gets_the_right_name_and_is_replayed_legally() {
    for wire in Wire::ALL {
        let replies = [
            Reply::call("read_file</arg_value>", json!({})),
            read("a.txt"),
            Reply::text("Done."),
        ];
        let provider = Provider::start(wire, replies);
        assert_eq!(
            outcomes(run(&project(), &provider, &[])),
            ["unknown-tool", "ok"]
        );
        assert_contains(
            &provider.history().to_string(),
            &["the nearest is `read_file`"],
        );
    }
}

// https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/1592
#[test]
fn a_mention_of_the_tag_is_no_call() {
    let reply = Reply::text("Models wrap calls in a <tool_call> tag.")
        .reasoning("I need no <tool_call> here.");
    assert!(
        outcomes(run(
            &project(),
            &Provider::start(Wire::Chat, [reply]),
            RECOVER
        ))
        .is_empty()
    );
}

// https://github.com/antirez/ds4/issues/569
#[test]
fn values_sent_as_strings_become_what_the_schema_wants() {
    let project = project();
    let calls = Reply::call("read_file", json!({"path": "b.txt", "start_line": "3"})).and_call(
        "edit_file",
        json!({"path": "b.txt", "edits": r#"[{"old_text":"one","new_text":"10"}]"#}),
    );
    let provider = then_answers(Wire::Chat, calls);
    assert_eq!(outcomes(run(&project, &provider, &[])), ["ok", "ok"]);
    assert!(
        provider.history()[2]["content"]
            .as_str()
            .unwrap()
            .starts_with("three")
    );
    assert_eq!(project.read("b.txt"), "10\ntwo\nthree\n");
}

// https://github.com/earendil-works/pi/pull/9569
#[test]
fn a_twice_encoded_object_is_decoded_but_a_string_stays_one() {
    let project = project();
    let edit = json!({"old_text": "one", "new_text": r#"{"k":1}"#}).to_string();
    let provider = then_answers(
        Wire::Chat,
        Reply::call("edit_file", json!({"path": "b.txt", "edits": [edit]})),
    );
    assert_eq!(outcomes(run(&project, &provider, &[])), ["ok"]);
    assert_eq!(project.read("b.txt"), "{\"k\":1}\ntwo\nthree\n");
}

// https://github.com/waybarrios/vllm-mlx/pull/95
#[test]
fn an_object_where_a_string_is_wanted_is_sent_back_to_the_model() {
    let project = project();
    let call = Reply::call(
        "write_file",
        json!({"path": "new.txt", "content": {"k": 1}}),
    );
    let provider = then_answers(Wire::Chat, call);
    assert_eq!(
        outcomes(run(&project, &provider, &[])),
        ["invalid-arguments"]
    );
    assert_contains(
        provider.history()[2]["content"].as_str().unwrap(),
        &["`content`: expected a string"],
    );
    assert!(!project.exists("new.txt"));
}

// https://github.com/anthropics/anthropic-sdk-python/issues/1258
#[test]
fn an_overload_inside_a_stream_is_retried_until_text_has_been_shown() {
    let overload =
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    let text = |text| json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": text}});
    let provider = then_answers(Wire::Anthropic, Reply::events([text(""), overload.clone()]));
    let ran = run(&project(), &provider, &[]).success();
    assert_contains(
        &joined(&ran, "notice", "message"),
        &["Overloaded", "attempt 2 of 3"],
    );
    assert_eq!(joined(&ran, "text", "text"), "Done.");

    let provider = then_answers(Wire::Anthropic, Reply::events([text("Half"), overload]));
    assert_contains(
        &error(run(&project(), &provider, &[])),
        &["Overloaded", "try again"],
    );
    assert_eq!(provider.requests().len(), 1);
}

// https://github.com/dcdpr/jp/pull/1061
#[test]
fn geminis_wait_is_read_from_the_body() {
    let details = json!([{"violations": []}, {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1.5s"}]);
    let refusal = Reply::status(
        429,
        json!({"error": {"code": 429, "message": "Quota", "details": details}}),
    );
    let ran = run(&project(), &then_answers(Wire::Gemini, refusal), &[]).success();
    assert_contains(
        &joined(&ran, "notice", "message"),
        &["429", "again in 1.5 s (attempt 2 of 5)"],
    );
}

#[test]
fn a_call_printed_in_another_models_markup_is_no_answer() {
    for printed in [
        r#"<|tool_calls_section_begin|><|tool_call_begin|>functions.read_file:0<|tool_call_argument_begin|>{"path":"a.txt"}<|tool_call_end|><|tool_calls_section_end|>"#,
        r#"<minimax:tool_call><invoke name="read_file"><parameter name="path">a.txt</parameter></invoke></minimax:tool_call>"#,
        r#"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read_file<｜tool▁sep｜>{"path":"a.txt"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"#,
        r#"[read_file(path="a.txt", start_line=1)]"#,
    ] {
        is_refused_unless_recovered(printed);
    }
}
