//! The docs and the contract state what the code holds.
//!
//! These are not unit tests, because a packaged crate cannot read files outside its own directory.

use toolcell_schema::contract::VERSION;

#[test]
fn the_docs_publish_every_protected_entry() {
    let docs = include_str!("../docs/configuration.md");
    for entry in toolcell_policy::protected_entries() {
        assert!(docs.contains(&format!("`{entry}`")), "{entry}");
    }
}

#[test]
fn the_host_provides_the_version_of_the_contract_in_wit() {
    assert!(
        include_str!("../wit/plugin.wit").contains(&format!("package toolcell:plugin@{VERSION};"))
    );
}
