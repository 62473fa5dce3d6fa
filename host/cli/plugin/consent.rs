//! What `plugin:add` and `plugin:update` share: showing offers, and getting a yes.

use std::process::ExitCode;

use toolcell::Error;
use toolcell_core::text;
use toolcell_manage::plugins::Offer;

use crate::{print, prompt};

/// Writes a titled list to stderr, unless it is empty.
pub fn section(title: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    let lines: Vec<_> = lines
        .into_iter()
        .map(|line| format!("  {}", line.as_ref()))
        .collect();
    if !lines.is_empty() {
        print::notes([format!("{title}:")]);
        print::notes(lines);
    }
}

/// Describes an offer: what it grants and to which tools, and then why it calls for care.
pub fn describe(offer: &Offer) -> Vec<String> {
    let tools = offer.tools.join(", ");
    let caution = offer.caution.iter().map(|caution| format!("  {caution}"));
    [format!(
        "{} (for {})",
        offer.grant,
        text::shorten(&tools, 200)
    )]
    .into_iter()
    .chain(caution)
    .collect()
}

pub fn with_fix(offer: &Offer) -> impl Iterator<Item = String> {
    describe(offer)
        .into_iter()
        .chain(offer.fix.iter().map(|fix| format!("  to grant it: {fix}")))
}

pub fn is_given(yes: bool, question: &str) -> bool {
    yes || (prompt::is_possible() && prompt::confirm(question))
}

/// Ends a command that got no yes.
pub fn withheld() -> Result<ExitCode, Error> {
    if !prompt::is_possible() {
        return Err(Error::new(
            "there is no terminal to ask on: to accept the above, add --yes",
        ));
    }
    print::notes(["Nothing changed."]);
    Ok(ExitCode::FAILURE)
}
