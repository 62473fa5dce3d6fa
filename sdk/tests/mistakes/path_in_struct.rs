use toolcell_sdk::prelude::*;

#[derive(JsonSchema)]
struct Options {
    path: ReadPath,
}

fn main() {}
