//! What `plugin:add`, `plugin:update` and `policy:grant` share: showing offers, and getting a yes.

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

pub fn show_offers(offers: &[Offer]) {
    let those = |ordinary| offers.iter().filter(move |it| it.is_ordinary() == ordinary);
    section("Ordinary needs", those(true).flat_map(describe));
    section(
        "Needs that --yes does not grant",
        those(false).flat_map(describe),
    );
}

/// The offers that are accepted. Without `yes` there is one question for all the ordinary ones, and one for each risky one.
pub fn choose(offers: &[Offer], yes: bool) -> Vec<&Offer> {
    let mut accepted = Vec::from_iter(offers.iter().filter(|offer| offer.is_ordinary()));
    if yes {
        return accepted;
    }
    if !accepted.is_empty() && !prompt::confirm("Grant the ordinary needs?") {
        accepted.clear();
    }
    let risky = offers.iter().filter(|offer| offer.is_risky());
    accepted.extend(risky.filter(|offer| {
        print::notes(describe(offer));
        prompt::confirm(&format!("Grant {}?", offer.grant))
    }));
    accepted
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
