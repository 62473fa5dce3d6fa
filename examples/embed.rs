use serde_json::json;
use toolcell::{Call, Toolbox, Toolcell};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tools = Toolcell::builder().project(".").load().await?;
    for tool in tools.list().await?.iter() {
        println!("{}: {}", tool.name, tool.description);
    }
    let outcome = tools
        .call(Call::new("read_file", json!({ "path": "README.md" })))
        .await;
    println!("{:?}", outcome.result?);
    Ok(())
}
