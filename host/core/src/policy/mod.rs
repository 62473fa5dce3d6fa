//! What a call may do. Paths here are real: absolute, with no links and no `..`.

mod address;
mod authority;
mod deny;
mod files;
mod grantable;
mod http;
mod http_rule;
mod narrow;
mod need;
mod protected;
mod remedy;
pub mod secret;
mod trust;
mod want;

pub use address::is_reachable;
pub use authority::{Authority, Grant};
pub use deny::DenyRules;
pub use files::{Access, FileAuthority, FileGrant, GrantedPath, Scope};
pub use grantable::Grantable;
pub use http::{HttpAuthority, HttpGrant, HttpScope, Redirects, request_line};
pub use http_rule::HttpRule;
pub use narrow::{Bounds, Locate, Located, Refusal, ToolPolicy};
pub use need::{Delivery, MAX_NEEDS, Need, Target};
pub use protected::{HOLDING_PREFIX, OffLimits, is_protected};
pub use remedy::Remedy;
pub use trust::Reach;
