//! Finds calls that a model printed as text, where its server should have made native ones.
//!
//! This module only reads text. `reply` decides whether such a call is refused or run.

// The path is spelled out so that it also holds where the fuzzer includes this file by its path.
#[path = "text_calls/forms.rs"]
mod forms;

use toolcell_core::json::{self, MAX_VALUES};

use crate::ToolRequest;

/// How many openers may begin no call. The attempt to read each can search the whole text.
const MAX_FALSE_STARTS: usize = 100;

/// Calls that were printed in one text.
#[derive(Debug, Default)]
pub struct Printed {
    pub calls: Vec<ToolRequest>,
    /// The text with the calls taken out.
    pub rest: String,
    /// Whether something began as a call and could not be read, or is quoted as code.
    pub is_doubtful: bool,
}

impl Printed {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && !self.is_doubtful
    }
}

/// What follows the reasoning that some servers leave in the text.
pub fn after_thinking(text: &str) -> &str {
    text.rsplit_once("</think>")
        .map_or(text, |(_, answer)| answer)
}

/// Finds the calls in `text`. A tag that prose only mentions is not a call. Bare JSON or Python and
/// quoted code count only if `is_offered` knows the tool that they name.
pub fn find(text: &str, is_offered: impl Fn(&str) -> bool) -> Printed {
    let bare = text.trim().trim_start_matches("```json").trim_matches('`');
    if let Some((calls, _)) = forms::listed_calls(bare)
        .filter(|(calls, rest)| rest.trim().is_empty() && is_offered(&calls[0].name))
    {
        return Printed {
            calls,
            ..Printed::default()
        };
    }
    let mut printed = Printed::default();
    let mut kept_from = 0;
    let mut at = 0;
    let mut backticks = 0;
    let mut false_starts = 0;
    let mut values = 0;
    while let Some(offset) = text[at..].find(['<', '[', '`']) {
        at += offset;
        let here = &text[at..];
        backticks += usize::from(here.starts_with('`'));
        if !forms::has_opener(here) {
            at += 1;
            continue;
        }
        let is_code = backticks % 2 == 1;
        match forms::read(here) {
            Some((calls, rest)) if is_code => {
                printed.is_doubtful |= calls.iter().any(|call| is_offered(&call.name));
                at = text.len() - rest.len();
            }
            Some((calls, rest)) => {
                values += values_in(&calls);
                if values > MAX_VALUES {
                    printed.is_doubtful = true;
                    break;
                }
                printed.rest += &text[kept_from..at];
                printed.calls.extend(calls);
                at = text.len() - rest.len();
                kept_from = at;
            }
            None => {
                let starts_line = text[..at]
                    .trim_end_matches([' ', '\t'])
                    .chars()
                    .next_back()
                    .is_none_or(|c| c == '\n');
                false_starts += 1;
                if false_starts > MAX_FALSE_STARTS
                    || (!is_code && (starts_line || forms::looks_begun(here)))
                {
                    printed.is_doubtful = true;
                    break;
                }
                at += 1;
            }
        }
    }
    printed.rest += &text[kept_from..];
    printed
}

/// How many values the arguments of `calls` hold together.
fn values_in(calls: &[ToolRequest]) -> usize {
    calls
        .iter()
        .map(|call| json::values_in(&call.arguments))
        .sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(text: &str) -> Printed {
        find(text, |name| name == "f")
    }

    /// One call of `f` in each form.
    const FORMS: [&str; 20] = [
        r#"<tool_call>{"name":"f","arguments":{"p":"v"}}</tool_call>"#,
        r#"[TOOL_CALLS] [{"name":"f","arguments":"{\"p\":\"v\"}"}]"#,
        "<function=f>\n<parameter=p>\nv\n</parameter>\n</function>\n</tool_call>",
        r#"<tool_call><function=f>{"p":"v"}</function></tool_call>"#,
        "<tool_call>f<arg_key>p</arg_key><arg_value>v</arg_value></tool_call>",
        r#"<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>{"p":"v"}<|tool_call_end|><|tool_calls_section_end|>"#,
        "<minimax:tool_call>\n<invoke name=\"f\">\n<parameter name=\"p\">v</parameter>\n</invoke>\n</minimax:tool_call>",
        r#"<function_calls><invoke name="f"><parameter name="p">v</parameter></invoke></function_calls>"#,
        r#"<｜DSML｜tool_calls><｜DSML｜invoke name="f"><｜DSML｜parameter name="p" string="true">v</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜tool_calls>"#,
        r#"<｜DSML｜invoke name="f"><｜DSML｜parameter name="p" string="false">"v"</｜DSML｜parameter></｜DSML｜invoke>"#,
        r#"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{"p":"v"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"#,
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{\"p\":\"v\"}\n```<｜tool▁call▁end｜>",
        r#"<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"p":"v"}<|call|>"#,
        r#"<|start|>assistant to=functions.f<|channel|>commentary json<|message|>{"p":"v"}"#,
        r#"[TOOL_CALLS]f[ARGS]{"p":"v"}"#,
        r#"[TOOL_CALLS]f[CALL_ID]a1[ARGS]{"p":"v"}"#,
        r#"<|python_tag|>{"name":"f","parameters":{"p":"v"}}<|eom_id|>"#,
        r#"<|tool_call>call:f{p:<|"|>v<|"|>}<tool_call|>"#,
        "<|tool_call_start|>[f(p='v')]<|tool_call_end|>",
        "<seed:tool_call><function=f><parameter=p>v</parameter></function></seed:tool_call>",
    ];

    #[test]
    fn a_call_that_is_cut_or_quoted_is_never_found_in_any_form() {
        for call in FORMS {
            let value = ["\"v", ">v", "\nv", "'v"]
                .iter()
                .find_map(|it| call.find(it));
            let cut = found(&format!("So: {}", &call[..value.unwrap()]));
            assert!(cut.calls.is_empty() && cut.is_doubtful, "{call}");
            let quoted = found(&format!("It says `{call}`"));
            assert!(quoted.calls.is_empty() && quoted.is_doubtful, "{call}");
        }
    }

    #[test]
    fn values_keep_their_types_and_calls_their_order() {
        let arguments = json!({"a": [1, -2.5], "b": true, "c": "x:}), é"});
        let calls = [
            ToolRequest::new("", "f", arguments),
            ToolRequest::new("", "g", json!({})),
        ];
        for text in [
            r#"[f(a=[1, -2.5], b=True, c="x:}), é"), g()]"#,
            r#"<|tool_call>call:f{a:[1,-2.5],b:true,c:<|"|>x:}), é<|"|>}<tool_call|><|tool_call>call:g{}<tool_call|>"#,
        ] {
            let printed = found(text);
            assert_eq!(
                (&*printed.calls, &*printed.rest),
                (&calls[..], ""),
                "{text}"
            );
        }
    }

    #[test]
    fn each_format_gives_the_same_call() {
        for call in FORMS {
            let printed = found(&format!("Just a moment. {call}"));
            assert_eq!(
                printed.calls,
                [ToolRequest::new("", "f", json!({"p": "v"}))],
                "{call}"
            );
            assert_eq!(
                (&*printed.rest, printed.is_doubtful),
                ("Just a moment. ", false),
                "{call}"
            );
        }
        assert_eq!(
            found("```json\n{\"name\": \"f\", \"parameters\": {}}\n```")
                .calls
                .len(),
            1
        );
    }

    #[test]
    fn a_call_that_gives_an_argument_twice_is_not_run() {
        for call in [
            r#"<tool_call>{"name":"f","arguments":{"p":0,"KEY":""}}</tool_call>"#,
            r#"<function=f>{"p":0,"KEY":""}</function>"#,
            "<function=f><parameter=p>0</parameter><parameter=KEY>1</parameter></function>",
            "<tool_call>f<arg_key>p</arg_key><arg_value></arg_value><arg_key>KEY</arg_key><arg_value></arg_value></tool_call>",
        ] {
            let twice = found(&call.replace("KEY", "p"));
            assert!(twice.is_doubtful && twice.calls.is_empty(), "{call}");
            assert_eq!(found(&call.replace("KEY", "q")).calls.len(), 1, "{call}");
        }
    }

    #[test]
    fn the_search_gives_up_after_many_openers_that_begin_no_call() {
        let quoted = |count| found(&format!("`{}`", "<function=f><parameter=p>".repeat(count)));
        assert!(quoted(MAX_FALSE_STARTS).is_empty());
        assert!(quoted(MAX_FALSE_STARTS + 1).is_doubtful);
    }

    #[test]
    fn prose_is_no_call_and_half_a_call_is_no_answer() {
        for prose in [
            "Use a <tool_call> tag, é [1].",
            "MiniMax writes <minimax:tool_call> first.",
            "<|channel|>final<|message|>Hello.",
            "[g(p=1)]",
            "`<function=g></function>`",
            r#"{"name":"Ada","arguments":1}"#,
        ] {
            assert!(found(prose).is_empty(), "{prose}");
        }
        for doubtful in [
            r#"<tool_call>{"name":"f","argu"#,
            "So: <function=f><parameter=p>v",
            "It says `<function=f></function>`",
        ] {
            let printed = found(doubtful);
            assert!(
                printed.is_doubtful && printed.calls.is_empty(),
                "{doubtful}"
            );
        }
    }
}
