//! The attribute `#[boxed]`, which has an `async fn` compiled in its own crate.

use proc_macro::TokenStream;
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{ItemFn, Lifetime, ReceiverKind, ReturnType, parse_macro_input, parse_quote};

/// Makes an `async fn` return a boxed future. Callers await it as before.
///
/// The body of a plain `async fn` is compiled where it is awaited, with all that it awaits in turn. So each face would
/// compile the services and their queries again. Put this on a function of a service that the faces call.
///
/// `async-recursion` does the same, but takes neither `self: &Arc<Self>` nor a `'_`.
#[proc_macro_attribute]
pub fn boxed(_arguments: TokenStream, function: TokenStream) -> TokenStream {
    let mut function = parse_macro_input!(function as ItemFn);
    let signature = &mut function.sig;

    // The future may live as long as the shortest of its borrows, so one lifetime serves them all.
    signature.generics.params.insert(0, parse_quote!('call));
    for input in &mut signature.inputs {
        NameLifetimes.visit_fn_arg_mut(input);
    }
    if signature.receiver().is_some() {
        let bounds = signature.generics.make_where_clause();
        bounds.predicates.push(parse_quote!(Self: 'call));
    }

    let output = match &signature.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, output) => output.clone(),
    };
    signature.asyncness = None;
    signature.output = parse_quote! {
        -> std::pin::Pin<Box<dyn Future<Output = #output> + Send + 'call>>
    };

    let body = &function.block;
    function.block = parse_quote!({ Box::pin(async move #body) });
    function.into_token_stream().into()
}

/// Writes `'call` wherever a lifetime is left out.
struct NameLifetimes;

impl VisitMut for NameLifetimes {
    fn visit_receiver_mut(&mut self, receiver: &mut syn::Receiver) {
        if let ReceiverKind::Reference(_, lifetime, _) = &mut receiver.kind {
            lifetime.get_or_insert(parse_quote!('call));
        }
        visit_mut::visit_receiver_mut(self, receiver);
    }

    fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
        reference.lifetime.get_or_insert(parse_quote!('call));
        visit_mut::visit_type_reference_mut(self, reference);
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident == "_" {
            *lifetime = parse_quote!('call);
        }
    }
}
