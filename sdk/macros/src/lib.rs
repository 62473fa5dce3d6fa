//! The macros of `toolcell-sdk`. Use them through that crate.
//!
//! For `#[agent_tools]`, `tool` reads the methods of the block, `needs` and `rules` read their
//! `#[requires]`, and `expand` writes the plugin's `describe` and `call`. A mistake becomes a
//! compile error at the spot where it was made.
//!
//! For `published_types!`, `published` finds a WIT package and `wit_types` writes its Rust types.

mod attributes;
mod expand;
mod needs;
mod published;
mod rules;
mod tool;
mod wit_types;

use proc_macro::TokenStream;
use proc_macro2::{Span, TokenStream as Tokens};
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Error, ItemImpl, LitStr, Token};

use crate::attributes::is_named;

/// Makes each method of an `impl` block a tool, and the crate a plugin.
///
/// Doc comments describe the tools and their parameters, and types give the schemas. A method may be
/// `async`, may take `&self` or `&mut self`, and may return a value or a `Result`. A crate has one
/// such block.
#[proc_macro_attribute]
pub fn agent_tools(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut block) = syn::parse::<ItemImpl>(item.clone()) else {
        return refuse("`#[agent_tools]` goes on an `impl` block", item);
    };
    let mut errors = Vec::new();
    if !arguments.is_empty() {
        errors.push(Error::new_spanned(
            Tokens::from(arguments),
            "`#[agent_tools]` takes no arguments",
        ));
    }
    let tools = tool::take_all(&mut block, &mut errors);
    let plugin = if errors.is_empty() {
        expand::plugin(&block.self_ty, &tools)
    } else {
        Tokens::new()
    };
    let errors = errors.iter().map(Error::to_compile_error);
    quote!(#block #plugin #(#errors)*).into()
}

/// Declares what a tool needs. On the `impl` block, it holds for every tool.
///
/// It takes `read = "PATH"`, `write = "PATH"`, `http = "RULE"`, `env = "NAME"`,
/// `secret(name = …, send_to = …, header = … or query = …, format = …)`, and `optional(…)` around
/// any of them. `"*"` is whatever is granted, and `{parameter}` is that argument's value.
#[proc_macro_attribute]
pub fn requires(arguments: TokenStream, item: TokenStream) -> TokenStream {
    // `agent_tools` removes each `requires` below it before that is expanded. So this one is either
    // above `agent_tools`, and is moved below it, or is misplaced.
    match syn::parse::<ItemImpl>(item.clone()) {
        Ok(mut block)
            if block
                .attrs
                .iter()
                .any(|attribute| is_named(attribute, "agent_tools")) =>
        {
            let arguments = Tokens::from(arguments);
            block.attrs.push(syn::parse_quote!(#[requires(#arguments)]));
            quote!(#block).into()
        }
        _ => refuse(
            "`#[requires]` goes on an `#[agent_tools]` block or on one of its methods",
            item,
        ),
    }
}

/// Generates the types of a WIT package that `toolcell schema:add` fetched.
///
/// `published_types!("acme:geo@1.0.0")` makes the module `acme_geo`, with a module for each interface.
/// The version may be left out if there is only one. A second argument names another directory of
/// `.wit` files than `wit/deps`, relative to `Cargo.toml`.
#[proc_macro]
pub fn published_types(arguments: TokenStream) -> TokenStream {
    let arguments =
        syn::parse_macro_input!(arguments with Punctuated::<LitStr, Token![,]>::parse_terminated);
    if !matches!(arguments.len(), 1 | 2) {
        return refuse(
            r#"name one package, as in `published_types!("acme:geo")`"#,
            TokenStream::new(),
        );
    }
    published::expand(&arguments[0], arguments.get(1))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

fn refuse(message: &str, mut item: TokenStream) -> TokenStream {
    item.extend(TokenStream::from(
        Error::new(Span::call_site(), message).to_compile_error(),
    ));
    item
}
