//! `policy:show`, `policy:suggest`, and the fixes that denials carry.

mod fixes;
mod show;
mod suggest;
