//! Reads the methods of an `#[agent_tools]` block into tools. A mistake in one method does not hide
//! those in the others.

use syn::ext::IdentExt;
use syn::{
    Attribute, Error, Expr, ExprLit, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, Lit, Meta, Pat,
    PatType, ReceiverKind, Result, ReturnType, Safety, Signature, Type,
};

use crate::attributes::{is_named, take_attributes, take_value};
use crate::needs::{self, Need};

const LONGEST_NAME: usize = 64;

pub struct Tool {
    pub method: Ident,
    pub name: String,
    pub description: String,
    /// The method's `#[cfg]` attributes.
    pub conditions: Vec<Attribute>,
    pub is_async: bool,
    pub access: Access,
    pub parameters: Vec<Parameter>,
    pub returns: Type,
    pub needs: Vec<Need>,
    pub largest_result: Option<Expr>,
}

pub struct Parameter {
    pub name: String,
    pub description: String,
    pub ty: Type,
    pub default: Option<Expr>,
}

/// What a method does with `self`.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    None,
    Read,
    Write,
}

/// Reads every tool, and takes out the attributes that only this macro understands.
pub fn take_all(block: &mut ItemImpl, errors: &mut Vec<Error>) -> Vec<Tool> {
    errors.extend(check_block(block).err());
    let shared = needs::parse(&take_attributes(&mut block.attrs, "requires"));
    let shared = shared
        .map_err(|error| errors.push(error))
        .unwrap_or_default();
    let methods = block.items.iter_mut().filter_map(|item| match item {
        ImplItem::Fn(method) => Some(method),
        _ => None,
    });
    methods
        .filter_map(|method| {
            take(method, &shared)
                .map_err(|error| errors.push(error))
                .ok()
        })
        .collect()
}

fn check_block(block: &ItemImpl) -> Result<()> {
    if let Some((path, _)) = &block.trait_ {
        return Err(Error::new_spanned(
            path,
            "`#[agent_tools]` goes on a type's own `impl`, not a trait's",
        ));
    }
    let is_plain = |path: &syn::Path| {
        path.segments
            .iter()
            .all(|segment| segment.arguments.is_none())
    };
    if !matches!(&*block.self_ty, Type::Path(name) if is_plain(&name.path)) {
        return Err(Error::new_spanned(
            &block.self_ty,
            "a plugin is a struct with no generic parameters",
        ));
    }
    if !block
        .items
        .iter()
        .any(|item| matches!(item, ImplItem::Fn(_)))
    {
        return Err(Error::new_spanned(
            &block.self_ty,
            "a plugin needs a tool: add a method to this block",
        ));
    }
    Ok(())
}

fn take(method: &mut ImplItemFn, shared: &[Need]) -> Result<Tool> {
    // Our attributes are taken out before any check, or the compiler would report them as unknown
    // along with our error.
    let requires = take_attributes(&mut method.attrs, "requires");
    let largest_result = take_value(&mut method.attrs, "largest_result");
    let parameters: Vec<_> = (method.sig.inputs.iter_mut())
        .filter_map(|input| match input {
            FnArg::Typed(typed) => Some(take_parameter(typed)),
            FnArg::Receiver(_) => None,
        })
        .collect();

    let signature = &method.sig;
    check_signature(signature)?;
    let tool = Tool {
        method: signature.ident.clone(),
        name: signature.ident.unraw().to_string(),
        description: doc_text(&method.attrs)?,
        conditions: method
            .attrs
            .iter()
            .filter(|attribute| is_named(attribute, "cfg"))
            .cloned()
            .collect(),
        is_async: signature.asyncness.is_some(),
        access: access(signature)?,
        parameters: parameters.into_iter().collect::<Result<_>>()?,
        returns: match &signature.output {
            ReturnType::Default => syn::parse_quote!(()),
            ReturnType::Type(_, ty) => concrete(ty)?,
        },
        needs: [shared, &needs::parse(&requires)?].concat(),
        largest_result: largest_result?,
    };
    check_tool(&tool)?;
    Ok(tool)
}

fn check_signature(signature: &Signature) -> Result<()> {
    if !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &signature.generics,
            "a tool cannot be generic: name each type",
        ));
    }
    if let Safety::Unsafe(keyword) = &signature.safety {
        return Err(Error::new_spanned(
            keyword,
            "a tool cannot be `unsafe`: a model calls it",
        ));
    }
    Ok(())
}

fn check_tool(
    Tool {
        method,
        name,
        description,
        parameters,
        needs,
        ..
    }: &Tool,
) -> Result<()> {
    if name.len() > LONGEST_NAME
        || !name
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
    {
        let message =
            format!("a tool's name is at most {LONGEST_NAME} characters, from a-z, 0-9 and `_`");
        return Err(Error::new_spanned(method, message));
    }
    if description.is_empty() {
        let message = format!(
            "`{name}` needs a doc comment, which is all that a model knows of it. \
             If it is not a tool, move it to another `impl` block"
        );
        return Err(Error::new_spanned(method, message));
    }
    for need in needs {
        let is_unknown = |argument: &&String| {
            parameters
                .iter()
                .all(|parameter| parameter.name != **argument)
        };
        if let Some(unknown) = need.arguments.iter().find(is_unknown) {
            return Err(Error::new_spanned(
                &need.target,
                format!("`{name}` has no parameter `{unknown}`"),
            ));
        }
    }
    Ok(())
}

fn access(signature: &Signature) -> Result<Access> {
    let Some(receiver) = signature.receiver() else {
        return Ok(Access::None);
    };
    match receiver.kind {
        ReceiverKind::Reference(_, _, None) => Ok(Access::Read),
        ReceiverKind::Reference(_, _, Some(_)) => Ok(Access::Write),
        _ => Err(Error::new_spanned(
            receiver,
            "a tool takes `&self`, `&mut self` or no `self`",
        )),
    }
}

fn take_parameter(typed: &mut PatType) -> Result<Parameter> {
    let default = take_value(&mut typed.attrs, "default");
    let description = doc_text(&take_attributes(&mut typed.attrs, "doc"))?;
    let Pat::Ident(pattern) = &*typed.pat else {
        return Err(Error::new_spanned(
            &typed.pat,
            "a tool's parameter needs a name, not a pattern",
        ));
    };
    if let Type::Reference(_) = &*typed.ty {
        let message =
            "a tool's parameter cannot be a reference: use an owned type, such as `String`";
        return Err(Error::new_spanned(&typed.ty, message));
    }
    Ok(Parameter {
        name: pattern.ident.unraw().to_string(),
        description,
        ty: concrete(&typed.ty)?,
        default: default?,
    })
}

fn concrete(ty: &Type) -> Result<Type> {
    match ty {
        Type::ImplTrait(_) => Err(Error::new_spanned(
            ty,
            "a schema needs a named type, not `impl Trait`",
        )),
        _ => Ok(ty.clone()),
    }
}

fn doc_text(attributes: &[Attribute]) -> Result<String> {
    let mut lines = Vec::new();
    for attribute in attributes
        .iter()
        .filter(|attribute| is_named(attribute, "doc"))
    {
        let Meta::NameValue(doc) = &attribute.meta else {
            continue;
        };
        let Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) = &doc.value
        else {
            return Err(Error::new_spanned(
                &doc.value,
                "write this description as a doc comment",
            ));
        };
        let text = text.value();
        lines.extend(
            text.split('\n')
                .map(|line| line.strip_prefix(' ').unwrap_or(line).trim_end().to_owned()),
        );
    }
    Ok(lines.join("\n").trim().to_owned())
}
