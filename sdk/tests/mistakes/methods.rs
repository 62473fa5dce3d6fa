use toolcell_sdk::prelude::*;

struct Tools;

#[agent_tools]
impl Tools {
    fn undocumented() {}

    /// A name that no provider takes.
    fn größe() {}

    /// Takes `self` away.
    fn consume(self) {}

    /// Has no one schema.
    fn generic<T>(_value: T) {}

    /// Has no name for its argument.
    fn pattern((_a, _b): (u8, u8)) {}

    /// Borrows.
    fn borrow(_text: &str) {}

    /// Hides its result.
    fn opaque() -> impl Sized {}
}

fn main() {}
