//! Structs that are arguments, constants or shared memory.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ItemStruct, parse_quote};

use crate::guards;
use crate::options::Options;
use crate::tokens::field_name;

/// Implements `Plain`, by which a struct is taken apart into its numbers.
pub(crate) fn plain(options: &Options, item: &ItemStruct) -> TokenStream {
    let support = options.support();
    let mut generics = item.generics.clone();
    for param in generics.type_params_mut() {
        param.bounds.push(parse_quote!(#support::Element));
    }
    let (generics, arguments, bounds) = generics.split_for_impl();
    let members: Vec<_> = item.fields.members().collect();
    let names = members.iter().map(field_name);
    let types: Vec<_> = item.fields.iter().map(|field| &field.ty).collect();
    let name = &item.ident;
    let guard = guards::no_implicit_calls(quote!(#name { .. }), name.span());
    quote! {
        impl #generics #support::Plain<#support::Struct> for #name #arguments #bounds {
            fn shape() -> #support::Shape {
                use #support::{self as __k, Absent as _};
                if false {
                    let _: Self = #guard;
                }
                __k::Shape::Record(::std::vec![#((#names, <#types as __k::Plain<_>>::shape())),*])
            }

            #[inline]
            fn numbers(&self, _visit: &mut impl ::core::ops::FnMut(#support::Scalar)) {
                #(<#types as #support::Plain<_>>::numbers(&self.#members, _visit);)*
            }
        }
    }
}
