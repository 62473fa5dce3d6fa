//! The SDK's native tests.

mod calls;
mod describe;
mod http;
mod other_tools;
mod published;
mod state;

#[test]
fn mistakes_are_compile_errors_at_the_spot() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
