use toolcell_sdk::calls::{self, Failure};
use toolcell_sdk::prelude::*;
use toolcell_sdk::testing::TestHost;
use toolcell_sdk::{ByCaller, Caller, caller};

struct Lines;

#[agent_tools]
impl Lines {
    /// Give the lines of a file.
    #[requires(calls = "read_*")]
    fn lines(path: String) -> Result<ByCaller<Vec<String>>> {
        let text: String = calls::call("read_file", json!({"path": path}))?;
        Ok(match caller() {
            Caller::Model => ByCaller::Model(text),
            Caller::Program { .. } => ByCaller::Program(text.lines().map(Into::into).collect()),
        })
    }
}

#[test]
fn a_tool_calls_what_the_test_provides_and_answers_each_kind_of_caller() {
    let host = TestHost::start();
    let lines = |path: &str| host.call::<Lines>("lines", json!({"path": path}));
    assert!(lines("a").unwrap_err().to_string().contains("provide_tool"));
    host.provide_tool("read_file", |arguments| match arguments["path"].as_str() {
        Some("a") => Ok(json!("1\n2")),
        Some("number") => Ok(json!(1)),
        _ => Err(Failure::new("denied", "not granted")),
    });
    assert_eq!(lines("a").unwrap(), "1\n2");
    assert_eq!(lines("b").unwrap_err().to_string(), "not granted");
    assert!(
        lines("number")
            .unwrap_err()
            .to_string()
            .contains("another type")
    );
    host.set_caller(Caller::Program { most_bytes: 100 });
    assert_eq!(lines("a").unwrap(), json!(["1", "2"]));

    let tool = &host.describe::<Lines>()["tools"][0];
    assert_eq!(
        tool["needs"],
        json!([{"capability": "calls", "target": "read_*"}])
    );
    assert_eq!(
        [
            &tool["output_schema"]["type"],
            &tool["program_schema"]["type"]
        ],
        ["string", "array"]
    );
}
