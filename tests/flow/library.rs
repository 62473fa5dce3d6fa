//! The rule as an embedder has it.

use std::sync::Arc;

use serde_json::json;
use toolcell::agent::Conversation;
use toolcell::{Approval, Call, Cause, Flow, Label, Output, Returns, Tool, Toolbox, Toolcell};

use crate::support::Project;

async fn mail(project: &Project, sends_to: &str) -> Result<Toolcell, toolcell::Error> {
    let tool = |name| {
        Tool::new(
            name,
            "",
            json!({"type": "object", "properties": {"to": {"type": "string"}}}),
        )
    };
    let done = |_| async { Ok(Output::Json("done".into())) };
    Toolcell::builder()
        .config(&project.root, "version = 1")
        .home(project.beside("toolcell-home"))
        .labelled_native(
            tool("inbox"),
            Label::default().returns(Returns::Outside),
            done,
        )
        .labelled_native(tool("send"), Label::default().sends_to([sends_to]), done)
        .load()
        .await
}

#[tokio::test]
async fn calls_that_are_given_one_flow_are_one_conversation() {
    let project = Project::new();
    assert!(
        mail(&project, "too")
            .await
            .is_err_and(|it| it.to_string().contains("`too`"))
    );
    let tools = mail(&project, "to").await.unwrap();
    let mut conversation = Conversation::new(None, &[]);
    conversation.say("Answer Ann (ann@acme.example).");
    let (flow, copy) = (conversation.flow(), conversation.clone());
    let send = |to: &str, flow: &Arc<Flow>| {
        Call::new("send", json!({"to": to})).in_conversation(flow.clone())
    };

    tools
        .call(Call::new("inbox", json!({})).in_conversation(flow.clone()))
        .await
        .result
        .unwrap();
    assert!(flow.is_exposed() && !copy.flow().is_exposed());
    assert_eq!(
        tools.call(send("eve@evil.example", &flow)).await.denials[0].cause,
        Cause::Flow
    );
    for call in [
        send("ANN@acme.example", &flow),
        send("eve@evil.example", &copy.flow()),
        Call::new("send", json!({"to": "eve@evil.example"})),
        send("eve@evil.example", &flow).approve_with(|asked| async move {
            assert_eq!(asked.destinations, ["eve@evil.example"]);
            Approval::GrantedForConversation
        }),
        send("eve@evil.example", &flow),
    ] {
        tools.call(call).await.result.unwrap();
    }
}
