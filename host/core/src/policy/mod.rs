//! What a call may do. Paths here are real: absolute, with no links and no `..`.

mod address;
mod authority;
mod deny;
mod files;
mod http;
mod http_rule;
mod protected;
mod remedy;
mod trust;

pub use address::is_reachable;
pub use authority::{Authority, Grant};
pub use deny::DenyRules;
pub use files::{Access, FileAuthority, FileGrant, GrantedPath, Scope};
pub use http::{HttpAuthority, HttpGrant, request_line};
pub use http_rule::HttpRule;
pub use protected::{OffLimits, is_protected};
pub use remedy::Remedy;
pub use trust::Reach;
