//! How JavaScript calls in. An export has no parameters and no result of its own: it takes its
//! arguments from the host one by one, and gives its reply in the same way. The conversions are
//! then shared, where wasm-bindgen would repeat them in each export and again in its JavaScript.

mod argument;
mod failure;
mod object;
mod reply;
mod scratch;

pub use tallygrad_core::{Error, Result};
pub use wasm_bindgen::JsValue;

pub(crate) use self::reply::tuple;
pub use self::{
    argument::{Argument, Changed, Deadline, Elements, Later, List, Text, zeros},
    failure::{end, invalid, out_of_memory, thrown},
    object::{Made, Mut, Ref},
    reply::{Done, Outcome, Reply, Sent, bytes, list},
    scratch::{Call, Scratch},
};

#[wasm_bindgen::prelude::wasm_bindgen(typescript_custom_section)]
const TYPES: &str = include_str!("types.d.ts");

/// Exports functions whose arguments are [`Argument`]s and whose result is an [`Outcome`].
///
/// Each signature is also written out as TypeScript, where `types.d.ts` says what its types
/// stand for. So they must be names, such as `Ref<Model>`, and not `&Model`.
macro_rules! exports {
    ($($(#[$meta:meta])* fn $name:ident($($arg:ident: $ty:ty),* $(,)?) $(-> $out:ty)? $body:block)*) => {$(
        $(#[$meta])*
        #[wasm_bindgen::prelude::wasm_bindgen(skip_typescript)]
        pub fn $name() {
            #[wasm_bindgen::prelude::wasm_bindgen(typescript_custom_section)]
            const SIGNATURE: &str = concat!(
                "export interface Exports { ", stringify!($name), "(",
                $(stringify!($arg), "_: ", stringify!($ty), ", ",)*
                "): Reply<", $(stringify!($out), ", ",)? "void>; }"
            );
            #[allow(clippy::too_many_arguments, reason = "they cross one by one")]
            #[inline(always)]
            fn body($($arg: $ty),*) $(-> $out)? $body
            $crate::call::Call::run(|_call| {
                $(let $arg = $crate::call::Argument::pull(_call)?;)*
                $crate::call::Outcome::end(body($($arg),*))
            });
        }
    )*};
}

pub(crate) use exports;
