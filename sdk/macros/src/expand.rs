//! Writes the plugin's `describe` and `call`.
//!
//! Code that depends on an author's type carries that type's span, so that its errors point there.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, Type};

use crate::needs::Need;
use crate::tool::{Access, Parameter, Tool};

pub fn plugin(plugin: &Type, tools: &[Tool]) -> TokenStream {
    let store = tools
        .iter()
        .any(|tool| tool.access != Access::None)
        .then(|| store(plugin));
    let descriptions = tools.iter().map(describe);
    let calls = tools.iter().map(call);
    quote! {
        const _: () = {
            use ::toolcell_sdk::glue::{self as __glue, AnyValue as _, NeverFails as _, Store as _};

            #store

            #[automatically_derived]
            impl __glue::Plugin for #plugin {
                fn tools() -> ::std::vec::Vec<__glue::Tool> {
                    ::std::vec::Vec::from([#(#descriptions),*])
                }

                fn call(
                    __name: &::core::primitive::str,
                    mut __arguments: __glue::Arguments,
                ) -> ::toolcell_sdk::Result<__glue::Output> {
                    match __name {
                        #(#calls)*
                        _ => ::core::result::Result::Err(__glue::unknown_tool(__name)),
                    }
                }
            }
        };
        ::toolcell_sdk::export_plugin!(#plugin);
    }
}

fn store(plugin: &Type) -> TokenStream {
    // This gives the type's value if it is a unit struct, and otherwise `NoUnit`: the inner import
    // hides the constant only if the type's name is also a value.
    let unit = quote!({
        const __UNIT: __glue::NoUnit = __glue::NoUnit;
        {
            use #plugin as __UNIT;
            __UNIT
        }
    });
    let has_fields = quote!({ ::core::mem::size_of::<#plugin>() != 0 });
    let store = quote_spanned!(plugin.span()=> __glue::store::<#plugin, _, #has_fields>(__unit));
    let unit = quote_spanned!(plugin.span()=> let __unit = #unit;);
    quote! {
        fn __store() -> impl __glue::Store<#plugin> {
            #unit
            #store
        }
    }
}

fn encoding(Tool { returns, .. }: &Tool) -> TokenStream {
    quote_spanned!(returns.span()=> __glue::Returns::<#returns>::TYPE.success().encoding())
}

fn describe(tool: &Tool) -> TokenStream {
    let Tool {
        name,
        description,
        conditions,
        access,
        ..
    } = tool;
    let parameters = tool.parameters.iter().map(|parameter| {
        let Parameter { name, description, ty, default } = parameter;
        let default = default.iter();
        quote!(__tool.parameter::<#ty, _>(#name, #description); #(__tool.default(#name, #default);)*)
    });
    let largest_result = tool.largest_result.iter();
    let needs = tool.needs.iter().map(|Need { capability, target, details, flags, .. }| {
        let details = details.iter().map(|(key, value)| quote!((#key, #value)));
        quote!(__tool.need(&[("capability", #capability), ("target", #target), #(#details),*], &[#(#flags),*]);)
    });
    let writes = *access == Access::Write;
    let state = (*access != Access::None).then(|| quote!(__store().declare(&mut __tool, #writes);));
    let encoding = encoding(tool);
    quote! {
        #(#conditions)*
        {
            let mut __tool = __glue::Tool::new(#name, #description, &#encoding);
            #(#parameters)*
            #(#needs)*
            #(__tool.largest_result = ::core::option::Option::Some(#largest_result);)*
            #state
            __tool
        }
    }
}

fn call(tool: &Tool) -> TokenStream {
    let Tool {
        method,
        name,
        conditions,
        returns,
        parameters,
        ..
    } = tool;
    let values: Vec<_> = (0..parameters.len())
        .map(|index| Ident::new(&format!("__value{index}"), Span::call_site()))
        .collect();
    let decoded = parameters.iter().map(
        |Parameter {
             name, ty, default, ..
         }| {
            let default = default.iter();
            quote!({ #(__arguments.default(#name, #default);)* __arguments.take::<#ty, _>(#name)? })
        },
    );
    let receiver = (tool.access != Access::None).then(|| quote!(__state,));
    let mut returned = quote!(Self::#method(#receiver #(#values),*));
    if tool.is_async {
        returned = quote!(__glue::block_on(#returned));
    }
    let result = quote_spanned!(returns.span()=> __glue::Returns::<#returns>::TYPE.into_result);
    let encoding = encoding(tool);
    let output = quote!(#result(#returned).and_then(#encoding.encode));
    let run = match tool.access {
        Access::None => output,
        Access::Read => quote!(let __state = &__store().read()?; #output),
        Access::Write => quote!(__store().update(|__state| #output)),
    };
    quote! {
        #(#conditions)*
        #name => {
            #(let #values = #decoded;)*
            __arguments.finish()?;
            #run
        }
    }
}
