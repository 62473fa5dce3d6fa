//! `policy:show`, `policy:suggest`, and the fixes that denials carry.

mod fixes;
mod revoke;
mod show;
mod suggest;
