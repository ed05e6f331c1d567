//! What every function becomes, be it a kernel, a helper or a method.
//!
//! Each gets a *marker*: a type with the function's generic parameters, whose `run` holds the body.
//! Given arguments, `run` computes the result on the host. Given none, it returns the definition.
//! A constant tells the two apart, so that the second has no stack frame for the body's arrays.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Attribute, Block, Error, ExprPath, FnArg, GenericParam, Generics, Ident, ItemFn, Pat, Result,
    ReturnType, Signature, Type, TypeParamBound, Visibility, parse_quote,
};

use crate::body::{self, refuse};
use crate::options::Options;

/// A function without a receiver, translated.
pub(crate) struct Function<'a> {
    options: &'a Options,
    marker: Ident,
    generics: Generics,
    pub(crate) params: Vec<(Pat, Type)>,
    output: Type,
    /// The attributes that set lint levels, which must follow the body.
    lints: Vec<Attribute>,
    /// The body of `run`.
    code: TokenStream,
}

impl<'a> Function<'a> {
    /// Translates a function, and takes from `attributes` those that belong to its body.
    pub(crate) fn new(
        options: &'a Options,
        marker: Ident,
        attributes: &mut Vec<Attribute>,
        signature: &Signature,
        block: &Block,
    ) -> Result<Self> {
        refuse_qualifiers(signature)?;
        let params = signature.inputs.iter().map(|input| match input {
            FnArg::Typed(param) => Ok(((*param.pat).clone(), (*param.ty).clone())),
            FnArg::Receiver(this) => refuse(this, "`self` here", "put `#[kernel]` on the `impl`"),
        });
        let params: Vec<_> = params.collect::<Result<_>>()?;
        let (pats, output) =
            (Vec::from_iter(params.iter().map(|p| p.0.clone())), output(signature));
        params.iter().try_for_each(|(_, ty)| nameable(ty).map(drop))?;
        if let Type::ImplTrait(_) = output {
            return refuse(output, "`impl Trait` as a result", "name the type");
        }

        let is_native = |a: &mut Attribute| options.library && a.path().is_ident("native");
        let native = attributes.extract_if(.., is_native).last();
        let translation = match native {
            Some(native) => native.parse_args().map(|native| body::native(&native, block)),
            None => {
                let file = (!options.library).then(|| signature.ident.span().unwrap().file());
                body::translate(&signature.ident, file, &params, block.clone())
            }
        };
        let support = options.support();
        // A body's error leaves the function declared, so that its callers raise no more.
        let code = translation.map_or_else(Error::into_compile_error, |translation| {
            let body::Translation { declarations, typed, callee } = translation;
            quote! {
                use #support as __k;
                #declarations
                if __HOST {
                    if let ::core::option::Option::Some((#(#pats,)*)) = __arguments {
                        let __result: #output = #typed;
                        #[allow(unreachable_code)]
                        return __k::Ok(__result);
                    }
                }
                __k::Err(#callee)
            }
        });

        let is_lint =
            |a: &Attribute| ["allow", "warn", "deny"].iter().any(|l| a.path().is_ident(l));
        let mut lints: Vec<_> = attributes.iter().filter(|a| is_lint(a)).cloned().collect();
        lints.extend(attributes.extract_if(.., |a| a.path().is_ident("expect")));
        let generics = signature.generics.clone();
        Ok(Self { options, marker, generics, params, output, lints, code })
    }

    /// The marker's type, in a form that is an expression's path too.
    pub(crate) fn marker(&self) -> TokenStream {
        let (marker, arguments) = (&self.marker, arguments(&self.generics));
        quote!(#marker::<#(#arguments),*>)
    }

    /// The marker and its `impl`s.
    pub(crate) fn items(&self, visibility: &Visibility) -> TokenStream {
        let Self { marker, output, lints, code, .. } = self;
        let (support, ty) = (self.options.support(), self.marker());
        let (generics, _, bounds) = self.generics.split_for_impl();
        let types = Vec::from_iter(self.params.iter().map(|(_, ty)| ty));
        let named = types.iter().flat_map(|ty| nameable(ty));
        let used = self.generics.type_params().map(|param| &param.ident);
        let declared = self.generics.params.iter().filter_map(|param| match param {
            GenericParam::Lifetime(_) => None,
            GenericParam::Type(syn::TypeParam { ident, .. }) => Some(quote!(#ident: ?Sized)),
            GenericParam::Const(syn::ConstParam { ident, ty, .. }) => {
                Some(quote!(const #ident: #ty))
            }
        });
        quote! {
            #[doc(hidden)]
            #[allow(dead_code, non_camel_case_types, unreachable_pub)]
            #visibility struct #marker<#(#declared),*> {
                generics: ::core::marker::PhantomData<fn(#(&#used),*)>,
            }

            impl #generics #ty #bounds {
                // Clippy's advice is for the host, and the typed body is not quite what was written.
                #[allow(clippy::all, clippy::pedantic, clippy::nursery, unused_braces, unused_lifetimes)]
                #(#lints)*
                #[inline]
                fn run<'receiver, const __HOST: bool>(
                    __arguments: ::core::option::Option<(#(#types,)*)>,
                ) -> ::core::result::Result<#output, #support::Callee> {
                    #code
                }
            }

            impl #generics #support::Function for #ty #bounds {
                fn callee() -> #support::Callee {
                    #support::definition(Self::run::<false>(::core::option::Option::None::<(#(#named,)*)>))
                }
            }
        }
    }

    /// A body that runs the function on the host, with the parameters of `signature`.
    pub(crate) fn on_host(&self, signature: &mut Signature) -> Block {
        let (support, marker, names) = (self.options.support(), self.marker(), simplify(signature));
        parse_quote!({ #support::result(#marker::run::<true>(::core::option::Option::Some((#(#names,)*)))) })
    }

    /// A free function that kernels and the host can call. Its marker shares its name, so that
    /// one `use` imports both.
    pub(crate) fn helper(&self, item: &ItemFn) -> TokenStream {
        let ItemFn { attrs, vis, sig, .. } = item;
        let mut signature = sig.clone();
        let host = self.on_host(&mut signature);
        let (items, marker, support) = (self.items(vis), self.marker(), self.options.support());
        let (generics, _, bounds) = self.generics.split_for_impl();
        let (names, output, inputs) = (simplify(&mut signature), &self.output, &signature.inputs);
        let twin = format_ident!("in_a_kernel", span = sig.ident.span());
        quote! {
            #(#attrs)* #vis #signature #host

            #items

            impl #generics #marker #bounds {
                #[doc(hidden)]
                #[allow(clippy::all, dead_code, non_snake_case, unreachable_pub)]
                #[inline]
                pub fn #twin(#inputs) -> #support::Called<Self, #output> {
                    #support::Called::new(#marker(#(#names),*))
                }
            }
        }
    }
}

/// The name of a method's twin, chosen to make sense in "no method named `..` found".
pub(crate) fn twin(name: &Ident) -> Ident {
    format_ident!("{}_in_a_kernel", name.unraw(), span = name.span())
}

/// The path of a free function's twin, from that of the function.
pub(crate) fn free_twin(mut path: ExprPath) -> ExprPath {
    if let Some(last) = path.path.segments.last_mut() {
        let span = last.ident.span().resolved_at(Span::call_site());
        last.ident.set_span(span);
        path.path.segments.push(format_ident!("in_a_kernel", span = span).into());
    }
    path
}

pub(crate) fn output(signature: &Signature) -> Type {
    match &signature.output {
        ReturnType::Default => syn::parse_quote_spanned!(signature.ident.span()=> ()),
        ReturnType::Type(_, ty) => (**ty).clone(),
    }
}

/// The names of the type and const parameters.
pub(crate) fn arguments(generics: &Generics) -> Vec<&Ident> {
    let names = generics.params.iter().filter_map(|param| match param {
        GenericParam::Lifetime(_) => None,
        GenericParam::Type(param) => Some(&param.ident),
        GenericParam::Const(param) => Some(&param.ident),
    });
    names.collect()
}

/// Gives each parameter a plain name, its own where it has one, and returns them.
pub(crate) fn simplify(signature: &mut Signature) -> Vec<TokenStream> {
    let simplify = |(position, input): (usize, &mut FnArg)| match input {
        FnArg::Receiver(this) => {
            this.mutability = None;
            this.self_token.to_token_stream()
        }
        FnArg::Typed(param) => {
            let name = match &*param.pat {
                Pat::Ident(pat) if !pat.ident.to_string().starts_with('_') => pat.ident.clone(),
                other => format_ident!("argument{position}", span = other.span()),
            };
            *param.pat = parse_quote!(#name);
            name.into_token_stream()
        }
    };
    signature.inputs.iter_mut().enumerate().map(simplify).collect()
}

/// A type that fits `ty`, which for `impl Fn(..)` cannot be inferred. Any closure's would do.
fn nameable(ty: &Type) -> Result<TokenStream> {
    let Type::ImplTrait(bounds) = ty else { return Ok(quote!(_)) };
    let call = bounds.bounds.iter().find_map(|bound| match bound {
        TypeParamBound::Trait(bound) => match &bound.path.segments.last()?.arguments {
            syn::PathArguments::Parenthesized(call) => Some(call),
            _ => None,
        },
        _ => None,
    });
    match call {
        Some(call) => Ok(quote!(fn #call)),
        None => refuse(ty, "`impl Trait` except for closures", "declare a generic parameter"),
    }
}

fn refuse_qualifiers(signature: &Signature) -> Result<()> {
    let Signature { constness, asyncness, safety, abi, .. } = signature;
    let qualifiers = quote!(#constness #asyncness #safety #abi);
    if qualifiers.is_empty() {
        return Ok(());
    }
    refuse(&qualifiers, &format!("`{qualifiers}` functions"), "write a plain `fn`")
}
