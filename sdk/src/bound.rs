//! Parameter types that declare a need for just what the argument names.
//!
//! None of them implements `Deserialize` or `JsonSchema`. Only a parameter's type declares a need, so
//! one inside a struct has to be a compile error.

use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};

macro_rules! path_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// The host hands it over as a real absolute path. Use it as a parameter's type, alone or in
        /// an `Option` or a `Vec`; it cannot be a field of another argument.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub struct $name(PathBuf);

        impl $name {
            /// For calling a tool's method directly. It grants nothing.
            pub fn new(path: impl Into<PathBuf>) -> Self {
                Self(path.into())
            }
        }

        impl Deref for $name {
            type Target = Path;

            fn deref(&self) -> &Path {
                &self.0
            }
        }

        impl AsRef<Path> for $name {
            fn as_ref(&self) -> &Path {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.display().fmt(f)
            }
        }
    };
}

path_type! {
    /// A file or directory that the call may read.
    ReadPath
}

path_type! {
    /// A file or directory that the call may read and write.
    WritePath
}

/// A URL that the call may GET or HEAD, as it may the redirects from it.
///
/// Use it as a parameter's type, alone or in an `Option` or a `Vec`; it cannot be a field of
/// another argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FetchUrl(String);

impl FetchUrl {
    /// For calling a tool's method directly. It grants nothing.
    pub fn new(url: impl Into<String>) -> Self {
        Self(url.into())
    }

    /// The URL.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for FetchUrl {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for FetchUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
