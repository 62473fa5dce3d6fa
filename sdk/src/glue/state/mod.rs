//! Gives a tool its `self`, and keeps what it changed.
//!
//! State is stored only if the tool succeeded and changed it, and only if it can be read back.
//! Stored state that cannot be read fails the call, and is never overwritten.

mod nested;
mod saved;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::saved::Saved;
use super::{Output, Tool};
use crate::{Context, Result, finite, host};

/// What the macro passes as `Unit` when the type's name is not also a value.
pub struct NoUnit;

/// How the plugin's value is made and kept.
///
/// The macro sees only the `impl` block. It learns whether the type has fields from its size, and
/// `Unit` is the value that has the type's name: for `struct Hello;`, a `Hello`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot hold a plugin's state",
    note = "a struct with fields needs `#[derive(Default, Serialize, Deserialize)]`",
    note = "one without needs nothing if it is written as `struct {Self};`"
)]
pub trait State<Unit, const HAS_FIELDS: bool>: Sized {
    fn read(unit: Unit) -> Result<Self>;

    fn update(unit: Unit, tool: impl FnOnce(&mut Self) -> Result<Output>) -> Result<Output> {
        tool(&mut Self::read(unit)?)
    }
}

#[diagnostic::do_not_recommend]
impl<T> State<T, false> for T {
    fn read(unit: T) -> Result<T> {
        Ok(unit)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Default> State<NoUnit, false> for T {
    fn read(_: NoUnit) -> Result<T> {
        Ok(T::default())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Default + Serialize + DeserializeOwned, Unit> State<Unit, true> for T {
    fn read(_: Unit) -> Result<T> {
        Ok(load()?.0)
    }

    fn update(_: Unit, tool: impl FnOnce(&mut T) -> Result<Output>) -> Result<Output> {
        let (mut state, saved) = load()?;
        let before = saved::to_json(&state)?;
        let output = tool(&mut state)?;
        finite::require(&state)
            .context("the new state could not be read back, so it was not stored")?;
        let after = saved::to_json(&state)?;
        if after != before {
            let bytes = serde_json::to_vec(&saved.replace::<T>(&before, after)?)?;
            // A type may write what it cannot read, which would fail every later call.
            decode::<T>(&bytes)
                .context("the new state could not be read back, so it was not stored")?;
            host::set_state(&bytes)?;
        }
        Ok(output)
    }
}

fn load<T: Default + Serialize + DeserializeOwned>() -> Result<(T, Saved)> {
    let Some(bytes) = host::get_state()? else {
        return Ok((T::default(), Saved::default()));
    };
    decode(&bytes).context(
        "this version of the plugin cannot read its stored state, which was kept. \
         Go back to the version that wrote it, or clear it with `toolcell plugin:remove PLUGIN --only-state`",
    )
}

fn decode<T: Default + Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<(T, Saved)> {
    let saved: Saved = serde_json::from_slice(bytes)?;
    Ok((saved.restore()?, saved))
}

pub trait Store<T> {
    fn declare(&self, tool: &mut Tool, writes: bool);
    fn read(self) -> Result<T>;
    fn update(self, tool: impl FnOnce(&mut T) -> Result<Output>) -> Result<Output>;
}

struct Chosen<Unit, const HAS_FIELDS: bool>(Unit);

pub fn store<T: State<Unit, HAS_FIELDS>, Unit, const HAS_FIELDS: bool>(
    unit: Unit,
) -> impl Store<T> {
    Chosen::<Unit, HAS_FIELDS>(unit)
}

impl<T: State<Unit, HAS_FIELDS>, Unit, const HAS_FIELDS: bool> Store<T>
    for Chosen<Unit, HAS_FIELDS>
{
    fn declare(&self, tool: &mut Tool, writes: bool) {
        if HAS_FIELDS {
            tool.need(
                &[
                    ("capability", "state"),
                    ("target", if writes { "write" } else { "read" }),
                ],
                if writes { &[] } else { &["optional"] },
            );
        }
    }

    fn read(self) -> Result<T> {
        T::read(self.0)
    }

    fn update(self, tool: impl FnOnce(&mut T) -> Result<Output>) -> Result<Output> {
        T::update(self.0, tool)
    }
}
