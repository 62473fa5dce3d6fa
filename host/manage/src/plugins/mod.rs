//! Adding, updating, listing, removing and syncing a project's plugins.

mod add;
mod files;
mod labels;
mod list;
mod login;
mod offers;
mod remove;
pub(crate) mod review;
mod source;
mod sync;
mod unmet;
mod update;

pub use add::{AddRequest, Added, Addition};
pub use list::{Listed, Status, list};
pub use login::NamedServer;
pub use offers::Offer;
pub use remove::{Removal, Removed, remove};
pub use sync::{Synced, sync};
pub use unmet::UnmetNeeds;
pub use update::{Update, Updates};
