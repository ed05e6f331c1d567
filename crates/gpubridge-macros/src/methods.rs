//! `impl` blocks and traits. Each method's body moves to a free function, with `Self` spelled out.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{
    Attribute, Block, FnArg, GenericParam, Generics, Ident, ImplItem, ItemFn, ItemImpl, ItemTrait,
    PathArguments, ReceiverKind, Result, Signature, TraitItem, Type, parse_quote,
};

use crate::function::{Function, arguments, output, simplify, twin};
use crate::operators;
use crate::options::Options;

/// What `Self` stands for, and the generic parameters that come with it.
struct Owner {
    generics: Generics,
    ty: Type,
    associated: Vec<(Ident, Type)>,
}

pub(crate) fn of_impl(options: &Options, mut item: ItemImpl) -> Result<TokenStream> {
    let associated = item.items.iter().filter_map(|item| match item {
        ImplItem::Type(alias) => Some((alias.ident.clone(), alias.ty.clone())),
        _ => None,
    });
    let (generics, ty) = (item.generics.clone(), turbofish(&item.self_ty));
    let owner = Owner { generics, ty, associated: associated.collect() };
    let implemented = item.trait_.as_ref().and_then(|(path, _)| path.segments.last());
    let operator = implemented.and_then(|name| operators::id(&name.ident.to_string()));
    let support = options.support();

    let (mut outside, mut inside) = (TokenStream::new(), Vec::new());
    for (position, member) in item.items.iter_mut().enumerate() {
        let ImplItem::Fn(method) = member else { continue };
        let marker = format_ident!("__Method{position}");
        let function =
            owner.free(options, marker, &mut method.attrs, &method.sig, &method.block)?;
        method.block = function.on_host(&mut method.sig);
        outside.extend(function.items(&parse_quote!(pub)));
        let marker = function.marker();
        if let Some(id) = operator {
            let (generics, _, bounds) = owner.generics.split_for_impl();
            let right = function.params.get(1).map_or(quote!(bool), |(_, ty)| quote!(#ty));
            let left = &owner.ty;
            outside.extend(quote! {
                impl #generics #support::Operator<#id, #right> for #left #bounds {
                    const OVERLOAD: #support::Overload = #support::overload::<#marker>();
                }
            });
        } else if item.trait_.is_some() {
            let (name, bounds) = (twin(&method.sig.ident), &method.sig.generics.where_clause);
            let generics = without_lifetimes(&method.sig.generics);
            inside.push(quote!(type #name #generics = #marker #bounds;));
        } else {
            inside.push(method_twin(options, &method.vis, &method.sig, &marker));
        }
    }
    item.items.extend(inside.into_iter().map(ImplItem::Verbatim));
    Ok(quote!(const _: () = { #outside #item };))
}

pub(crate) fn of_trait(options: &Options, mut item: ItemTrait) -> Result<TokenStream> {
    let (name, support) = (&item.ident, options.support());
    let (mut generics, (_, trait_arguments, _)) =
        (item.generics.clone(), item.generics.split_for_impl());
    generics.params.push(parse_quote!(Implementor: #name #trait_arguments));
    let owner = Owner { generics, ty: parse_quote!(Implementor), associated: Vec::new() };

    let (mut outside, mut inside) = (TokenStream::new(), Vec::new());
    for member in &mut item.items {
        let TraitItem::Fn(method) = member else { continue };
        let own = Vec::from_iter(arguments(&method.sig.generics).into_iter().cloned());
        let marker = if let Some(block) = &mut method.default {
            // A provided method has one definition, which is generic over `Self`.
            let marker = format_ident!("__{name}_{}", method.sig.ident.unraw());
            let function =
                owner.free(options, marker.clone(), &mut method.attrs, &method.sig, block)?;
            outside.extend(function.items(&item.vis));
            let host = function.on_host(&mut method.sig);
            *block = syn::parse2(rename(host.into_token_stream(), "Implementor", "Self"))?;
            method.sig.generics.make_where_clause().predicates.push(parse_quote!(Self: Sized));
            let outer = arguments(&item.generics);
            quote!(#marker<#(#outer,)* Self #(, #own)*>)
        } else {
            let (name, bounds) = (twin(&method.sig.ident), &method.sig.generics.where_clause);
            let generics = without_lifetimes(&method.sig.generics);
            inside.push(quote! {
                /// Written by `#[kernel]` on the `impl`.
                #[doc(hidden)]
                #[allow(non_camel_case_types)]
                type #name #generics: #support::Function #bounds;
            });
            quote!(Self::#name<#(#own),*>)
        };
        inside.push(method_twin(options, &syn::Visibility::Inherited, &method.sig, &marker));
    }
    item.items.extend(inside.into_iter().map(TraitItem::Verbatim));
    Ok(quote!(#item #outside))
}

/// The twin of a method: it calls the method, and names `marker` in its result.
fn method_twin(
    options: &Options,
    visibility: &syn::Visibility,
    method: &Signature,
    marker: &TokenStream,
) -> TokenStream {
    let (support, name, output) = (options.support(), &method.ident, output(method));
    let mut signature = method.clone();
    let (names, generics) = (simplify(&mut signature), arguments(&method.generics));
    signature.ident = twin(name);
    signature.output = parse_quote!(-> #support::Called<#marker, #output>);
    if matches!(method.receiver(), Some(this) if matches!(this.kind, ReceiverKind::Value)) {
        signature.generics.make_where_clause().predicates.push(parse_quote!(Self: Sized));
    }
    quote! {
        #[doc(hidden)]
        #[allow(clippy::all, dead_code, non_snake_case)]
        #[inline]
        #visibility #signature {
            #support::Called::new(Self::#name::<#(#generics),*>(#(#names),*))
        }
    }
}

impl Owner {
    /// Translates a method as a free function.
    fn free<'a>(
        &self,
        options: &'a Options,
        marker: Ident,
        attributes: &mut Vec<Attribute>,
        signature: &Signature,
        block: &Block,
    ) -> Result<Function<'a>> {
        let mut signature = signature.clone();
        if let Some(FnArg::Receiver(this)) = signature.inputs.first() {
            let ty = match &this.kind {
                ReceiverKind::Reference(_, lifetime, mutable) => {
                    // Only a method lends its receiver's lifetime to the result.
                    let lifetime = lifetime.clone().unwrap_or_else(|| parse_quote!('receiver));
                    let output = signature.output.to_token_stream();
                    signature.output = syn::parse2(name_lifetimes(output, &lifetime))?;
                    quote!(&#lifetime #mutable Self)
                }
                ReceiverKind::Typed(_, ty) => quote!(#ty),
                _ => quote!(Self),
            };
            let (mutable, name) = (this.mutability, Ident::new("_self", this.self_token.span));
            signature.inputs[0] = parse_quote!(#mutable #name: #ty);
        }
        let own = std::mem::replace(&mut signature.generics, self.generics.clone());
        signature.generics.params.extend(own.params);
        let bounds = own.where_clause.into_iter().flat_map(|clause| clause.predicates);
        signature.generics.make_where_clause().predicates.extend(bounds);
        let function = self.spell_out(quote!(#(#attributes)* #signature #block));
        let ItemFn { attrs, sig, block, .. } = syn::parse2(function)?;
        *attributes = attrs;
        Function::new(options, marker, attributes, &sig, &block)
    }

    /// Replaces `self`, `Self` and its associated types.
    fn spell_out(&self, tokens: TokenStream) -> TokenStream {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let (mut result, mut rest) = (TokenStream::new(), &tokens[..]);
        while let [token, after @ ..] = rest {
            rest = after;
            let member = match after {
                [TokenTree::Punct(a), TokenTree::Punct(b), next, ..] => {
                    (a.as_char() == ':' && b.as_char() == ':').then(|| next.to_string())
                }
                _ => None,
            };
            match token {
                TokenTree::Ident(name) if name == "Self" => {
                    match self.associated.iter().find(|(name, _)| member == Some(name.to_string()))
                    {
                        Some((_, ty)) => {
                            result.extend(self.spell_out(ty.to_token_stream()));
                            rest = &after[3..];
                        }
                        None => self.ty.to_tokens(&mut result),
                    }
                }
                TokenTree::Ident(name) if name == "self" && member.is_none() => {
                    Ident::new("_self", name.span()).to_tokens(&mut result);
                }
                TokenTree::Group(group) => {
                    result.extend([refill(group, self.spell_out(group.stream()))]);
                }
                _ => token.to_tokens(&mut result),
            }
        }
        result
    }
}

/// Writes `lifetime` wherever a type leaves one out.
fn name_lifetimes(ty: TokenStream, lifetime: &syn::Lifetime) -> TokenStream {
    let is = |token: Option<&TokenTree>, text| token.is_some_and(|token| token.to_string() == text);
    let (mut tokens, mut result) = (ty.into_iter().peekable(), TokenStream::new());
    while let Some(token) = tokens.next() {
        if let TokenTree::Group(group) = &token {
            result.extend([refill(group, name_lifetimes(group.stream(), lifetime))]);
        } else if is(Some(&token), "&") && !is(tokens.peek(), "'") {
            result.extend(quote!(#token #lifetime));
        } else if is(Some(&token), "'") && is(tokens.peek(), "_") {
            tokens.next();
            lifetime.to_tokens(&mut result);
        } else {
            result.extend([token]);
        }
    }
    result
}

fn rename(tokens: TokenStream, from: &str, to: &str) -> TokenStream {
    let rename = |token| match token {
        TokenTree::Ident(name) if name == from => Ident::new(to, name.span()).into(),
        TokenTree::Group(group) => refill(&group, rename(group.stream(), from, to)),
        token => token,
    };
    tokens.into_iter().map(rename).collect()
}

fn refill(group: &Group, contents: TokenStream) -> TokenTree {
    let mut refilled = Group::new(group.delimiter(), contents);
    refilled.set_span(group.span());
    refilled.into()
}

/// `Pair<T>` as `Pair::<T>`, which can stand wherever `Self` can.
fn turbofish(ty: &Type) -> Type {
    let mut ty = ty.clone();
    if let Type::Path(path) = &mut ty {
        for segment in &mut path.path.segments {
            if let PathArguments::AngleBracketed(arguments) = &mut segment.arguments {
                arguments.colon2_token.get_or_insert_default();
            }
        }
    }
    ty
}

fn without_lifetimes(generics: &Generics) -> TokenStream {
    let params = generics.params.iter().filter(|p| !matches!(p, GenericParam::Lifetime(_)));
    quote!(<#(#params),*>)
}
