use toolcell_sdk::prelude::*;

struct Hello;
#[agent_tools]
impl Hello {
    /// Greet someone by name.
    fn greet(&self, name: String) -> String {
        format!("Hello, {name}!")
    }
}
