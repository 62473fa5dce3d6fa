//! Tool calls that a model printed as text. The input is the model's reply.
#![no_main]

// The agent crate is public API, so this private module is compiled in from its file.
#[path = "../../host/agent/src/text_calls.rs"]
mod parser;

use parser::{Printed, after_thinking};
use serde_json::json;
use toolcell_agent::ToolRequest;

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(text.ends_with(after_thinking(text)) && !after_thinking(text).contains("</think>"));
    let printed = find(text);
    let mut left = text.chars();
    let is_taken_from_text = printed.rest.chars().all(|kept| left.any(|c| c == kept));
    assert!(is_taken_from_text, "{printed:?}");
    assert_eq!(
        printed.calls.is_empty(),
        printed.rest == text,
        "{printed:?}"
    );
    for call in &printed.calls {
        assert!(call.arguments.is_object(), "{call:?}");
        assert!(
            call.problem.is_none() || call.arguments == json!({}),
            "{call:?}"
        );
    }
    check_as_a_value(text);
    // A call that is quoted as code never runs.
    if !text.contains('`') {
        let quoted = find(&format!("It says `{text}`"));
        assert!(quoted.calls.is_empty(), "{quoted:?}");
    }
});

fn find(text: &str) -> Printed {
    parser::find(text, |name| name == "f")
}

/// Whatever an argument holds, even another call, each format gives the one call with exactly that value.
fn check_as_a_value(value: &str) {
    let arguments = json!({"p": value});
    let call = json!({"name": "f", "arguments": arguments});
    let quoted = json!({"name": "f", "arguments": arguments.to_string()});
    let mut replies = vec![
        format!("<tool_call>{call}</tool_call>"),
        format!("[TOOL_CALLS] [{quoted}]"),
        format!("<function=f>{arguments}</function>"),
    ];
    if !value.contains("</parameter>") {
        replies.push(format!(
            "<function=f><parameter=p>\n{value}\n</parameter></function>"
        ));
    }
    if !value.contains("</arg_value>") {
        replies.push(format!(
            "<tool_call>f<arg_key>p</arg_key><arg_value>{value}</arg_value></tool_call>"
        ));
    }
    for reply in replies {
        let printed = find(&format!("Well. {reply} Done."));
        assert_eq!(
            printed.calls,
            [ToolRequest::new("", "f", arguments.clone())],
            "{reply}"
        );
        assert_eq!(
            (&*printed.rest, printed.is_doubtful),
            ("Well.  Done.", false),
            "{reply}"
        );
        assert!(!printed.is_empty());
    }
    // Of two values for one key, neither is dropped in silence.
    let twice = format!("{{\"p\":0,\"p\":{}}}", json!(value));
    for reply in [
        format!("<tool_call>{{\"name\":\"f\",\"arguments\":{twice}}}</tool_call>"),
        format!("<function=f>{twice}</function>"),
        "<function=f><parameter=p>0</parameter><parameter=p>1</parameter></function>".into(),
    ] {
        let printed = find(&reply);
        assert!(printed.calls.is_empty() && printed.is_doubtful, "{reply}");
    }
}
