use toolcell_sdk::prelude::*;
use toolcell_sdk::testing::TestHost;

type Sources = Option<Vec<ReadPath>>;
type Limit = Option<u32>;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

struct Shapes;

#[requires(env = "TZ")]
#[agent_tools]
impl Shapes {
    /// First line.
    ///
    /// Second line.
    fn plain(
        /// What to find.
        r#type: String,
        limit: Limit,
        anything: Value,
    ) -> String {
        format!("{type} {limit:?} {anything}")
    }

    /// Recursive.
    fn tree(&mut self, tree: Tree) -> Result<Tree> {
        Ok(tree)
    }

    /// Bound.
    fn bound(a: ReadPath, b: WritePath, c: FetchUrl, d: Sources) -> Image {
        Image::new(format!("{a}{b}{c}{d:?}"), "image/png")
    }

    /// Declared.
    #[requires(read = "docs", http = "GET https://a.example/{owner}/", env = "TZ")]
    #[requires(optional(write = "*", secret = "*"))]
    #[requires(secret(
        name = "key",
        send_to = "https://a.example",
        query = "k",
        format = "v{}"
    ))]
    fn declared(owner: String) {
        drop(owner);
    }

    /// Not built.
    #[cfg(not(test))]
    fn absent() {}
}

fn tool(name: &str) -> Value {
    let description = TestHost::start().describe::<Shapes>();
    description["tools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|tool| tool["name"] == name)
        .cloned()
        .unwrap_or_default()
}

#[test]
fn types_and_comments_describe_a_tool() {
    let expected = json!({
        "name": "plain",
        "description": "First line.\n\nSecond line.",
        "input_schema": {
            "type": "object",
            "properties": {
                "type": {"type": "string", "description": "What to find."},
                "limit": {"type": ["integer", "null"], "minimum": 0},
                "anything": {},
            },
            "required": ["type", "anything"],
            "additionalProperties": false,
        },
        "output_schema": {"type": "string"},
        "needs": [{"capability": "env", "target": "TZ"}],
    });
    assert_eq!(tool("plain"), expected);
    assert_eq!(tool("absent"), Value::Null);
    assert_eq!(tool("declared")["output_schema"], json!({"type": "null"}));
    assert_eq!(tool("bound").get("output_schema"), None);
}

#[test]
fn a_recursive_type_refers_within_its_own_schema() {
    let tool = tool("tree");
    for (schema, tree) in [
        (&tool["input_schema"], "/properties/tree"),
        (&tool["output_schema"], ""),
    ] {
        assert_eq!(
            schema.pointer(tree).unwrap()["properties"]["children"]["items"]["$ref"],
            "#/$defs/Tree"
        );
        assert_eq!(schema["$defs"]["Tree"]["type"], "object");
    }
}

#[test]
fn parameter_types_declare_needs() {
    let expected = json!([
        {"capability": "read", "target": "{a}"},
        {"capability": "write", "target": "{b}"},
        {"capability": "http", "target": "{c}"},
        {"capability": "read", "target": "{d}", "optional": true},
        {"capability": "env", "target": "TZ"},
    ]);
    assert_eq!(tool("bound")["needs"], expected);
    assert_eq!(
        tool("bound")["input_schema"]["required"],
        json!(["a", "b", "c"])
    );
}

#[test]
fn attributes_declare_needs() {
    let expected = json!([
        {"capability": "env", "target": "TZ"},
        {"capability": "read", "target": "docs"},
        {"capability": "http", "target": "GET https://a.example/{owner}/"},
        {"capability": "write", "target": "*", "optional": true},
        {"capability": "secret", "target": "*", "optional": true},
        {"capability": "secret", "target": "key", "send_to": "https://a.example", "query": "k", "format": "v{}"},
    ]);
    assert_eq!(tool("declared")["needs"], expected);
}

#[test]
fn a_struct_without_fields_needs_no_state() {
    assert_eq!(
        tool("tree")["needs"],
        json!([{"capability": "env", "target": "TZ"}])
    );
    let host = TestHost::start();
    host.call::<Shapes>("tree", json!({"tree": {"children": []}}))
        .unwrap();
    assert_eq!(host.stored_state(), None);
}

struct Extras;

#[agent_tools]
impl Extras {
    /// Extras.
    #[requires(each(read = "{items.path}"), optional(read = ".ignore above {top}"))]
    #[largest_result(70_000)]
    fn extras(
        #[default(".")] top: ReadPath,
        #[default(3)] depth: u32,
        items: Option<Value>,
    ) -> String {
        format!("{top} {depth} {}", items.is_some())
    }
}

#[test]
fn defaults_fields_and_the_largest_result_are_declared() {
    let host = TestHost::start();
    let tool = &host.describe::<Extras>()["tools"][0];
    let expected = json!([
        {"capability": "read", "target": "{top}"},
        {"capability": "read", "target": "{items.path}", "optional": true, "each": true},
        {"capability": "read", "target": ".ignore above {top}", "optional": true},
    ]);
    assert_eq!(
        (&tool["needs"], &tool["largest_result"]),
        (&expected, &json!(70_000))
    );
    assert_eq!(tool["input_schema"]["required"], json!([]));
    assert_eq!(tool["input_schema"]["properties"]["top"]["default"], ".");
    assert_eq!(
        host.call::<Extras>("extras", json!({"depth": 1})).unwrap(),
        ". 1 false"
    );
}
