//! Structs that are arguments, constants or shared memory.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ItemStruct, parse_quote};

use crate::body::field_name;
use crate::options::Options;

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
    quote! {
        impl #generics #support::Plain<#support::Struct> for #name #arguments #bounds {
            fn data(_this: ::core::option::Option<&Self>) -> #support::Data {
                #support::Data::Record(::std::vec![#((
                    #names,
                    <#types as #support::Plain<_>>::data(_this.map(|this| &this.#members)),
                )),*])
            }
        }
    }
}
