//! What a call may do. Paths here are real: absolute, with no links and no `..`.

mod address;
mod authority;
mod deny;
mod files;
mod grantable;
mod http;
mod http_rule;
mod links;
mod narrow;
mod need;
mod paths;
mod project_trust;
mod protected;
mod remedy;
pub mod secret;
mod terms;
mod trust;
mod want;

pub use address::is_reachable;
pub use authority::{Authority, Grant};
pub use deny::{Anchors, DenyRules};
pub use files::{FileAuthority, FileGrant, GrantedPath, Scope};
pub use grantable::Grantable;
pub use http::{HttpAuthority, HttpGrant, HttpScope, Redirects, request_line};
pub use http_rule::HttpRule;
pub use links::{FindLinks, Links};
pub use narrow::{Bounds, Locate, Located, Refusal, ToolPolicy};
pub use need::{Delivery, MAX_NEEDS, Need, Target};
pub use paths::{Access, PathEntry, PathList};
pub use project_trust::{ProjectReach, approved_server};
pub use protected::{HOLDING_PREFIX, OffLimits, holds_history, is_protected, may_lead_to_protected};
pub use remedy::Remedy;
pub use terms::{OnDisk, Terms};
pub use trust::{Approved, HISTORY_WARNING, InForce, Reach};
