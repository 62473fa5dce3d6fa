use toolcell_sdk::prelude::*;

struct Opaque;

struct Tools;

#[agent_tools]
impl Tools {
    /// Takes what JSON cannot give.
    fn parameter(_value: Opaque) {}

    /// Gives what JSON cannot hold.
    fn result() -> Result<Opaque> {
        Ok(Opaque)
    }

    /// Fails with no message.
    fn failure() -> Result<(), u8> {
        Err(1)
    }

    /// Hides paths where the host cannot bind them.
    fn nested(_paths: (ReadPath, WritePath)) {}
}

fn main() {}
