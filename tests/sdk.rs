//! Plugins that are written with the SDK.
