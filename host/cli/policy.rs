//! The `policy:` commands, which show what tools may do and let a person change it.

mod edit;
mod show;
mod suggest;
mod trust;

pub use self::edit::{Edit, Grant};
pub use self::show::Show;
pub use self::suggest::Suggest;
pub use self::trust::{Trust, offer_trust, warn_of};
