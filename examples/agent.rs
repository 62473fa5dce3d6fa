use std::sync::Arc;

use toolcell::agent::{Agent, Conversation, ModelClient};
use toolcell::{CancellationToken, Toolbox, Toolcell};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tools = Toolcell::builder().project(".").load().await?;
    let model = ModelClient::new(&std::env::var("TOOLCELL_MODEL")?)?;
    let mut conversation = Conversation::new(None, &tools.list().await?);
    conversation.say("What does README.md say this project is?");
    let agent =
        Agent::new(Arc::new(model), Arc::new(tools)).on_event(|event| eprintln!("{event:?}"));
    let stop = agent
        .run(&mut conversation, &CancellationToken::new())
        .await?;
    println!(
        "{stop:?}: {:?}",
        conversation.messages().last().map(|last| last.text())
    );
    Ok(())
}
