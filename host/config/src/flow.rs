//! Parses the `[flow]` table, and the keys that label a tool.

use toolcell_core::{Effect, Error, Label, Returns};
use toolcell_policy::flow::{FlowConfig, Mode, check_known};

use crate::deny;
use crate::reader::{Field, Table};

pub(crate) fn read(field: &Field<'_>) -> Result<FlowConfig, Error> {
    let table = field.table(&["mode", "known", "grants-vouch", "outside"])?;
    let modes = [Mode::Guard, Mode::Strict, Mode::Off];
    Ok(FlowConfig {
        mode: table
            .get("mode", |it| one_of(it, &modes))?
            .unwrap_or_default(),
        known: table.list("known", check_known)?,
        grants_vouch: table.get("grants-vouch", Field::boolean)? != Some(false),
        outside: table.get("outside", deny::patterns)?.unwrap_or_default(),
    })
}

pub(crate) fn label(tool: &Table<'_>) -> Result<Label, Error> {
    let mut label = Label::default();
    let effects = [Effect::Read, Effect::Write, Effect::Destroy];
    label.effect = tool.get("effect", |it| one_of(it, &effects))?;
    label.sends_to = tool.list("sends-to", |name| Ok(name.to_owned()))?;
    label.returns = tool.get("returns", |it| {
        one_of(it, &[Returns::Own, Returns::Outside])
    })?;
    Ok(label)
}

fn one_of<T: Copy + ToString>(field: &Field<'_>, choices: &[T]) -> Result<T, Error> {
    let written = field.item().as_str();
    let chosen = choices.iter().find(|it| written == Some(&it.to_string()));
    chosen.copied().ok_or_else(|| {
        let quoted = Vec::from_iter(choices.iter().map(|it| format!("{:?}", it.to_string())));
        field.error(format!("expected one of {}", quoted.join(", ")))
    })
}
