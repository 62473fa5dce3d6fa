use toolcell_sdk::prelude::*;
use toolcell_sdk::testing::TestHost;
use toolcell_sdk::{Level, Reach};

#[derive(Default)]
struct Tools {}

#[agent_tools]
impl Tools {
    /// Fail in one of several ways.
    async fn fail(&self, how: u8) -> Result<()> {
        match how {
            0 => Err("a str")?,
            1 => Err(Box::<dyn std::error::Error>::from("a box"))?,
            2 => Err(std::io::Error::other("no disk")).context("saving"),
            3 => None.context("nothing"),
            4 => Err(Error::invalid_arguments("too big")).context("how"),
            _ => bail!("number {how}"),
        }
    }

    /// Has an error type that could also be written as JSON.
    fn halve(number: u8) -> Result<u8, String> {
        if number.is_multiple_of(2) {
            Ok(number / 2)
        } else {
            Err("odd".into())
        }
    }

    /// Draw.
    fn draw() -> Result<Image> {
        Ok(Image::new(*b"dot", "image/png"))
    }

    /// Report.
    fn report() -> String {
        progress(1.0, None, "");
        debug!("a");
        error!("b{}", 2);
        reach().env.concat()
    }
}

fn call(tool: &str, arguments: Value) -> Result<Value> {
    TestHost::start().call::<Tools>(tool, arguments)
}

#[test]
fn any_error_becomes_a_message() {
    let messages = [
        "a str",
        "a box",
        "saving: no disk",
        "nothing",
        "how: too big",
        "number 5",
    ];
    for (how, message) in messages.into_iter().enumerate() {
        let error = call("fail", json!({"how": how})).unwrap_err();
        assert_eq!(
            (error.to_string().as_str(), error.is_invalid_arguments()),
            (message, how == 4)
        );
    }
    assert_eq!(call("halve", json!({"number": 4})).unwrap(), 2);
    assert_eq!(
        call("halve", json!({"number": 3})).unwrap_err().to_string(),
        "odd"
    );
}

#[test]
fn bad_arguments_are_named() {
    for (arguments, message) in [
        (json!({}), "number is required"),
        (
            json!({"number": 300}),
            "number: invalid value: integer `300`, expected u8",
        ),
        (
            json!({"number": 2, "other": 1}),
            "there is no argument named \"other\"",
        ),
        (json!([]), "the arguments must be a JSON object"),
    ] {
        let error = call("halve", arguments).unwrap_err();
        assert_eq!(
            (error.to_string().as_str(), error.is_invalid_arguments()),
            (message, true)
        );
    }
    assert_eq!(
        call("nope", json!({})).unwrap_err().to_string(),
        "this plugin has no tool named \"nope\""
    );
}

#[test]
fn an_image_is_content() {
    let expected = json!([{"type": "image", "data": "ZG90", "mimeType": "image/png"}]);
    assert_eq!(call("draw", json!({})).unwrap(), expected);
}

#[test]
fn the_test_host_records_the_call() {
    let (host, mut reach) = (TestHost::start(), Reach::default());
    reach.env.push("TZ".into());
    host.set_reach(reach);
    assert_eq!(host.call::<Tools>("report", json!({})).unwrap(), "TZ");
    let reports: Vec<_> = host
        .progress()
        .into_iter()
        .map(|step| (step.done, step.total, step.message))
        .collect();
    assert_eq!(reports, [(1.0, None, None)]);
    let logs: Vec<_> = host
        .logs()
        .into_iter()
        .map(|line| (line.level, line.message))
        .collect();
    assert_eq!(
        logs,
        [(Level::Debug, "a".into()), (Level::Error, "b2".into())]
    );
}

struct Wide;

#[agent_tools]
impl Wide {
    /// Add, past 64 bits.
    fn add(a: i128, b: i128) -> i128 {
        a + b
    }
}

#[test]
fn an_integer_result_is_exact_or_refused() {
    let add = |a: Value, b: i8| TestHost::start().call::<Wide>("add", json!({"a": a, "b": b}));
    for (end, past) in [(json!(u64::MAX), 1), (json!(i64::MIN), -1)] {
        assert_eq!(add(end.clone(), 0).unwrap(), end);
        assert!(
            add(end, past)
                .unwrap_err()
                .to_string()
                .contains("return it as a string")
        );
    }
}

#[derive(Deserialize, JsonSchema)]
struct Word(#[schemars(length(min = 2))] String);

struct Logger;

#[agent_tools]
impl Logger {
    /// Log a word.
    fn say(word: Word) {
        info!("{}", word.0);
    }
}

#[test]
fn a_tool_does_not_run_with_arguments_that_its_schema_refuses() {
    let host = TestHost::start();
    let say = |word| host.call::<Logger>("say", json!({"word": word}));
    assert!(say("a").unwrap_err().is_invalid_arguments());
    assert!(host.logs().is_empty());
    say("ab").unwrap();
    assert_eq!(host.logs()[0].message, "ab");
}
