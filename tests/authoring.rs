//! `plugin:new` and `plugin:build`.
