//! Finds a WIT package among those that a project has fetched. It reads only local files.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use proc_macro2::TokenStream;
use quote::quote;
use syn::LitStr;
use wit_parser::{Resolve, UnresolvedPackageGroup};

use crate::wit_types;

pub fn expand(package: &LitStr, directory: Option<&LitStr>) -> syn::Result<TokenStream> {
    let directory = directory.map_or_else(|| "wit/deps".into(), LitStr::value);
    generate(&package.value(), &directory).map_err(|error| syn::Error::new(package.span(), error))
}

fn generate(wanted: &str, directory: &str) -> Result<TokenStream, Box<dyn Error>> {
    let missing = || {
        format!("{directory} has no package {wanted}; fetch it with: toolcell schema:add SOURCE")
    };
    let entries = fs::read_dir(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(directory));
    let mut files = Vec::new();
    let mut groups = Vec::new();
    for entry in entries.map_err(|_| missing())? {
        let path = entry?.path().display().to_string();
        if path.ends_with(".wit") {
            let text = fs::read_to_string(&path)
                .map_err(|error| format!("cannot read {path}: {error}"))?;
            groups.push(
                UnresolvedPackageGroup::parse(&path, &text)
                    .map_err(|(map, error)| error.render(&map))?,
            );
            files.push(path);
        }
    }
    let is_wanted = |group: &mut UnresolvedPackageGroup| {
        let name = group.main.name.to_string();
        name.split_once('@')
            .is_some_and(|(unversioned, _)| wanted == name || wanted == unversioned)
    };
    let mut found: Vec<_> = groups.extract_if(.., is_wanted).collect();
    let main = found.pop().ok_or_else(missing)?;
    if !found.is_empty() {
        return Err(format!(
            "{directory} has several versions of {wanted}; name one, as in {}",
            main.main.name
        )
        .into());
    }
    let mut resolve = Resolve::new();
    let package = resolve
        .push_groups(main, groups)
        .map_err(|error| format!("{directory}: {error}"))?;
    let module = wit_types::package(&resolve, package);
    Ok(quote! {
        // Including the files makes Cargo build again when one of them changes.
        #(const _: &[::core::primitive::u8] = ::core::include_bytes!(#files);)*
        #module
    })
}
