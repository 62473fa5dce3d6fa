//! A history that outgrows the model's context, or holds an image that the provider refuses.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::script::{Script, calls, events, refuses, says};
use crate::support::provider::{Provider, Reply, Wire, signature};
use crate::support::{Project, Run, Server, assert_contains};

const TASK: &str = "Read every page, and then say so.";
const LEFT_OUT: &str = "[This result was left out to make room in the context.]";
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

/// A project with the pages `a`, `b` and `c` of 2,000 bytes each, and `huge` of 60,000.
fn project() -> Project {
    let project = Project::with("probe", "read = ['.']\nonly = ['read_file']");
    for name in ["a", "b", "c"] {
        project.write(name, format!("page of {name} ").repeat(200));
    }
    project.write("huge", "huge pagé ".repeat(5455));
    project
}

fn read(path: &str) -> Reply {
    calls([("read_file", json!({"path": path}))]).reasoning(&format!("Thinking of {path}."))
}

fn refusal(message: &str) -> Reply {
    Reply::status(400, json!({"error": {"message": message}}))
}

fn too_long() -> Reply {
    refusal("prompt is too long: 9 tokens > 8")
}

fn run_at(project: &Project, model: &str, url: &str, rest: &[&str]) -> Run {
    let arguments = ["agent:run", "--model", model, "--base-url", url];
    let session = ["--session", "s.json", "--max-turns", "100"];
    project.run(&[&arguments, &session[..], rest].concat())
}

fn run(project: &Project, provider: &Provider, rest: &[&str]) -> Run {
    let model = format!("{}/m", provider.wire.provider());
    run_at(project, &model, &provider.url(), rest)
}

/// A model with a real context, at four bytes a token. It reads `path` in each of `turns` replies.
struct Reader {
    server: Server,
    context: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum WhenFull {
    Refuses,
    /// As Ollama does.
    DropsTheOldest,
}

fn tokens(request: &Value) -> usize {
    (request["messages"].to_string().len() + request["tools"].to_string().len()) / 4
}

impl Reader {
    fn start(context: usize, when_full: WhenFull, path: &'static str, turns: usize) -> Self {
        let taken = AtomicUsize::new(0);
        let server = Server::answering(move |request, stream| {
            let mut request: Value = serde_json::from_str(&request.body)?;
            if tokens(&request) > context && when_full == WhenFull::Refuses {
                let body = json!({"error": {"message": "No.", "code": "context_length_exceeded"}});
                return write!(stream, "HTTP/1.1 400 \r\nconnection: close\r\n\r\n{body}");
            }
            while tokens(&request) > context && request["messages"][1].is_object() {
                request["messages"].as_array_mut().unwrap().remove(0);
            }
            let delta = if request["tools"].is_null() {
                json!({"content": format!("SUMMARY after {} turns.", taken.load(SeqCst))})
            } else if taken.fetch_add(1, SeqCst) < turns {
                let arguments = json!({"path": path}).to_string();
                let call =
                    json!({"index": 0, "function": {"name": "read_file", "arguments": arguments}});
                json!({"content": "I will read the next page now. ".repeat(8), "tool_calls": [call]})
            } else {
                json!({"content": "All read."})
            };
            let usage =
                json!({"prompt_tokens": tokens(&request).min(context), "completion_tokens": 9});
            let event =
                json!({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": usage});
            write!(
                stream,
                "HTTP/1.1 200 \r\nconnection: close\r\ncontent-type: text/event-stream\r\n\r\n\
                 data: {event}\n\ndata: [DONE]\n\n"
            )
        });
        Self { server, context }
    }

    fn run(&self, project: &Project, rest: &[&str]) -> Run {
        run_at(project, "openai-chat/m", &self.server.url(""), rest)
    }

    /// Every request so far. Each must hold the task, and each of its calls with its result.
    fn requests(&self) -> Vec<Value> {
        let requests = self.server.requests().into_iter().map(|request| {
            assert_contains(&request.body, &[TASK]);
            let request: Value = serde_json::from_str(&request.body).unwrap();
            let messages = request["messages"].as_array().unwrap();
            assert!(messages[0]["tool_call_id"].is_null());
            for (at, message) in messages.iter().enumerate() {
                let answered = &request["messages"][at + 1]["tool_call_id"];
                assert_eq!(&message["tool_calls"][0]["id"], answered);
            }
            request
        });
        requests.collect()
    }

    fn overflows(&self) -> usize {
        let requests = self.requests();
        (requests.iter().filter(|it| tokens(it) > self.context)).count()
    }
}

#[test]
fn a_long_job_drops_results_then_summarises_and_its_session_keeps_everything() {
    for (when_full, flags) in [
        (WhenFull::Refuses, &[][..]),
        (WhenFull::DropsTheOldest, &["--context-tokens", "3000"]),
    ] {
        let project = project();
        let reader = Reader::start(3000, when_full, "a", 60);
        let ran = reader.run(&project, &[&[TASK, "--stream"], flags].concat());
        let ran = ran.success();
        assert!(ran.stdout.ends_with("All read.\n") && !ran.stdout.contains("SUMMARY"));
        let first = |words| ran.stderr.find(words).expect(words);
        assert!(first("old tool result") < first("messages summarised"));
        assert!(!ran.stderr.contains("OLLAMA"), "{}", ran.stderr);
        assert_eq!(reader.overflows() > 0, when_full == WhenFull::Refuses);

        let requests = reader.requests();
        let summaries: Vec<_> = requests.iter().filter(|it| it["tools"].is_null()).collect();
        assert!((2..12).contains(&summaries.len()), "{}", summaries.len());
        assert_contains(&summaries[1].to_string(), &["SUMMARY after", "page of a"]);
        let last = requests.last().unwrap()["messages"].as_array().unwrap();
        assert_eq!(last[0]["content"], TASK);
        assert_eq!(last[1]["role"], "assistant");
        assert_contains(&last[1].to_string(), &["SUMMARY after"]);
        assert_eq!(last.last().unwrap()["content"], project.read("a"));
        assert_eq!(
            project.read("s.json").matches(&project.read("a")).count(),
            60
        );

        let script = Script::start([says("Yes.")]);
        let ran = script.run(&project, &["Sure?", "--session", "s.json"]);
        assert_eq!(ran.success().stderr, "");
        let continued = script.requests()[0]["messages"].clone();
        assert_eq!(continued.as_array().unwrap()[..last.len()], last[..]);
    }
}

#[test]
fn a_result_that_is_larger_than_the_context_is_cut() {
    for (when_full, flags) in [
        (WhenFull::Refuses, &[][..]),
        (WhenFull::DropsTheOldest, &["--context-tokens", "3000"]),
    ] {
        let reader = Reader::start(3000, when_full, "huge", 2);
        let ran = reader.run(&project(), &[&[TASK], flags].concat()).success();
        assert_contains(&ran.stderr, &["1 new tool result cut to"]);
        let last = reader.requests().pop().unwrap();
        assert!(tokens(&last) <= 3000);
        let result = last["messages"].as_array().unwrap().last().unwrap();
        let start = "huge pagé ".repeat(100);
        assert_contains(&result.to_string(), &[&start, "Ask for less"]);
    }
}

#[test]
fn a_server_that_drops_history_is_noticed_once_with_no_flag() {
    for (context, path, turns, warnings) in [
        (2000, "a", 8, 1),
        (2000, "huge", 1, 1),
        (100_000, "a", 8, 0),
        (100_000, "huge", 1, 0),
    ] {
        let project = project();
        let reader = Reader::start(context, WhenFull::DropsTheOldest, path, turns);
        // The second process has no earlier count to compare with.
        for _ in 0..2 {
            let stderr = reader.run(&project, &[TASK]).success().stderr;
            let found = stderr.matches("OLLAMA_CONTEXT_LENGTH").count();
            assert_eq!(found, warnings, "{context} {path}: {stderr}");
            assert_eq!(stderr.matches("--context-tokens").count(), warnings);
        }
    }
}

#[test]
fn a_count_that_falls_after_geminis_summed_usage_is_no_loss() {
    let reply = |part: Value, tokens: u32| {
        let candidate = json!({"content": {"parts": [part]}, "finishReason": "STOP"});
        Reply::events([
            json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": tokens}}),
        ])
    };
    let call = json!({"functionCall": {"name": "read_file", "args": {"path": "a"}}});
    let replies = [reply(call, 1500), reply(json!({"text": "Done."}), 1000)];
    let ran = run(&project(), &Provider::start(Wire::Gemini, replies), &[TASK]).success();
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}

#[test]
fn a_context_too_small_for_the_prompt_is_an_error_and_nothing_is_sent() {
    let script = Script::start([says("Fits.")]);
    let prompt = "word ".repeat(1000);
    let chat = |tokens| {
        let arguments = script.arguments("agent:chat", &["--context-tokens", tokens]);
        project().run_with_stdin(&arguments, &prompt)
    };
    assert_contains(&chat("0").refused(), &["--context-tokens"]);
    assert_contains(
        &chat("1000").exits(1).stderr,
        &[
            "cannot be made to fit a context of 1000",
            "--context-tokens",
        ],
    );
    assert_eq!(script.requests().len(), 0);
    assert_eq!(chat("2000").success().stdout, "Fits.\n");
}

#[test]
fn reasoning_after_a_change_is_left_out_and_later_reasoning_stays_valid() {
    for wire in Wire::ALL {
        let project = project();
        let replies = [
            read("a"),
            read("b"),
            too_long(),
            read("c"),
            says("Done."),
            says("Yes."),
        ];
        let provider = Provider::start(wire, replies);
        let ran = run(&project, &provider, &[TASK, "--json"]).success();
        let notices: Vec<_> = (events(&ran).into_iter())
            .filter(|event| event["event"] == "notice")
            .collect();
        assert_eq!(notices.len(), 1, "{notices:?}");
        assert_contains(&notices[0].to_string(), &["1 old tool result left out"]);

        run(&project, &provider, &["Sure?"]).success();
        let history = provider.history().to_string();
        assert_contains(&history, &[TASK, LEFT_OUT, "page of b", "page of c"]);
        assert!(!history.contains("page of a"), "{wire:?}");
        if wire == Wire::Anthropic {
            assert_contains(&history, &["Thinking of a.", "Thinking of c."]);
            assert!(!history.contains("Thinking of b."));
        }
    }
}

#[test]
fn a_call_keeps_the_signature_that_gemini_wants_in_chat_completions() {
    let signed = |path: &str| {
        let arguments = json!({"path": path});
        let call = json!({
            "id": path,
            "function": {"name": "read_file", "arguments": arguments.to_string()},
            "extra_content": {"google": {"thought_signature": signature(&arguments)}},
        });
        let choice = json!({"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"});
        Reply::events([json!({"choices": [choice]})])
    };
    let replies = [signed("a"), signed("b"), too_long(), says("Done.")];
    let provider = Provider::start(Wire::Chat, replies);
    run_at(&project(), "openai-chat/gemini", &provider.url(), &[TASK]).success();
    assert_contains(&provider.history().to_string(), &[LEFT_OUT]);
}

/// Two turns in which the model says much, so that only a summary can make room.
fn wordy_turns() -> [Reply; 2] {
    ["first", "second"].map(|word| read("none").after(&format!("{word} words ").repeat(120)))
}

#[test]
fn every_provider_takes_a_summary_and_the_request_for_it() {
    for wire in Wire::ALL {
        let project = project();
        let rest = [too_long(), says("In short."), read("a"), says("Done.")];
        let provider = Provider::start(wire, wordy_turns().into_iter().chain(rest));
        let ran = run(&project, &provider, &[TASK]).success();
        assert_eq!(ran.stdout, "Done.\n");
        assert_contains(&provider.requests()[3].to_string(), &[TASK, "first words"]);
        let history = provider.history().to_string();
        assert_contains(&history, &[TASK, "In short.", "second words", "page of a"]);
        assert!(!history.contains("first words"), "{wire:?}");
    }
}

#[test]
fn a_summary_that_fails_or_is_empty_loses_nothing() {
    for (summary, cause) in [
        (refuses(), "not today"),
        (says(" "), "no summary"),
        (read("a").after("Let me look."), "no summary"),
        (
            says(r#"<tool_call>{"name":"read_file","arguments":{"path":"a"}}</tool_call>"#),
            "no summary",
        ),
    ] {
        let project = project();
        let rest = [too_long(), summary, says("Done.")];
        let provider = Provider::start(Wire::Anthropic, wordy_turns().into_iter().chain(rest));
        let failed = run(&project, &provider, &[TASK]).exits(1);
        assert_contains(&failed.stderr, &[cause]);
        run(&project, &provider, &[]).success();
        assert_contains(&provider.history().to_string(), &["first words"]);
    }
}

#[test]
fn a_prompt_that_is_too_long_does_not_end_its_session() {
    for flags in [&[][..], &["--context-tokens", "2000"]] {
        let project = project();
        let reader = Reader::start(2000, WhenFull::Refuses, "a", 0);
        let say = |prompt: &str| reader.run(&project, &[&[prompt], flags].concat());
        say(TASK).success();
        say(&"word ".repeat(4000)).exits(1);
        assert_contains(
            &say("Short.").success().stderr,
            &["an earlier prompt left out"],
        );
        say("Again.").success();
        assert_contains(&project.read("s.json"), &["word word"]);
    }
}

#[test]
fn reductions_that_cure_nothing_are_taken_back() {
    let project = project();
    let replies = [read("a"), read("b")]
        .into_iter()
        .chain(vec![too_long(); 30]);
    let provider = Provider::start(Wire::Anthropic, replies);
    let failed = run(&project, &provider, &[TASK]).exits(1);
    assert_contains(&failed.stderr, &["left out", "too long"]);
    assert!(provider.requests().len() < 20);

    let larger = Provider::start(Wire::Anthropic, [says("Done.")]);
    run(&project, &larger, &[]).success();
    assert_eq!(larger.history(), provider.requests()[2]["messages"]);
}

fn project_with_a_picture() -> Project {
    let project = Project::new();
    project.write(
        "toolcell.toml",
        "version = 1\n[plugins.files]\nsource = 'builtin:files'\nread = ['.']\n",
    );
    project.write("p.png", BASE64_STANDARD.decode(PNG).unwrap());
    project
}

fn images(provider: &Provider) -> usize {
    provider.history().to_string().matches(PNG).count()
}

#[test]
fn a_refused_image_gives_way_to_a_note_and_accepted_ones_stay() {
    for wire in Wire::ALL {
        let project = project_with_a_picture();
        let replies = [
            read("p.png"),
            read("p.png"),
            refusal("Could not process image"),
            says("Done.").reasoning("Hm."),
            says("Yes."),
        ];
        let provider = Provider::start(wire, replies);
        let ran = run(&project, &provider, &["Look."]).success();
        assert_contains(&ran.stderr, &["refused an image", "1 image left out"]);
        assert_eq!(run(&project, &provider, &["Sure?"]).success().stderr, "");
        assert_eq!(images(&provider), 1, "{wire:?}");
        assert_contains(&provider.history().to_string(), &["An image was left out"]);
        assert_eq!(project.read("s.json").matches(PNG).count(), 2);
    }
}

#[test]
fn a_session_that_is_stuck_on_images_recovers() {
    let project = project_with_a_picture();
    let provider = Provider::start(Wire::Chat, [read("p.png"), read("p.png"), refuses()]);
    run(&project, &provider, &["Look."]).exits(1);

    let no_vision = || refusal("image input is not supported");
    let provider = Provider::start(
        Wire::Chat,
        [no_vision(), no_vision(), says("Done."), no_vision()],
    );
    run(&project, &provider, &["Again."]).success();
    assert_eq!(images(&provider), 0);
    // With no image left to take out, the refusal is final.
    let failed = run(&project, &provider, &["More."]).exits(1);
    assert_contains(&failed.stderr, &["image input is not supported"]);
    assert_eq!(provider.requests().len(), 4);
}

#[test]
fn among_many_images_the_old_ones_go_first() {
    let project = project_with_a_picture();
    let replies = [
        calls(vec![("read_file", json!({"path": "p.png"})); 20]),
        read("p.png"),
        refusal("max allowed size for many-image requests: 2000 pixels"),
        says("Done."),
    ];
    let provider = Provider::start(Wire::Anthropic, replies);
    let ran = run(&project, &provider, &["Look."]).success();
    assert_contains(&ran.stderr, &["20 images left out"]);
    assert_eq!(images(&provider), 1);
}

#[test]
fn a_frozen_session_keeps_its_reductions() {
    let project = project();
    let frozen = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/compat/reduced-session.json"
    );
    let frozen = std::fs::read_to_string(frozen).unwrap();
    project.write("s.json", &frozen);
    let script = Script::start([says("Yes.")]);
    let ran = script.run(&project, &["Sure?", "--session", "s.json"]);
    ran.success();
    assert_eq!(
        script.said("user"),
        [
            "Look at everything.",
            "[That was your summary of the work on the messages above, which no longer fitted in \
             the context. Go on from there.]",
            "Sure?"
        ]
    );
    assert_eq!(script.said("assistant"), ["In short.", "Done."]);
    let results = script.results();
    assert_eq!(results.len(), 3);
    assert_eq!(results[0], LEFT_OUT);
    assert!(results[1].ends_with(
        "\n[The rest of this result was left out to make room in the context. Ask for less at once.]"
    ));
    assert!(results[2].ends_with(
        "[An image was left out: the provider refused it, or another that was sent with it.]"
    ));
    // The rule across calls has not seen the file's results, and says so in it.
    let frozen = frozen.replacen(
        "\"tools\"",
        r#""flow":{"version":1,"facts":["unseen"]},"tools""#,
        1,
    );
    assert!(
        project
            .read("s.json")
            .starts_with(frozen.trim_end_matches("]}\n"))
    );

    project.write("s.json", frozen.replace("\"before\":", "\"before\":99"));
    assert_contains(
        &script
            .run(&project, &["Sure?", "--session", "s.json"])
            .refused(),
        &["not a saved conversation", "a reduction does not fit"],
    );
}
