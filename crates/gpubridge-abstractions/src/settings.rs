//! One way to declare a struct of settings.

/// Declares a struct that can gain fields, with a default and a chainable setter for each.
/// `field: Stored as Given` makes the setter take a type that converts to the field's.
macro_rules! settings {
    (
        $(#[$meta:meta])*
        pub struct $name:ident {
            $($(#[$doc:meta])* $field:ident: $ty:ty $(as $given:ty)? = $default:expr,)*
        }
    ) => {
        $(#[$meta])*
        #[non_exhaustive]
        pub struct $name {
            $($(#[$doc])* pub $field: $ty,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $name {
            $(settings!(@setter $field: $ty $(as $given)?);)*
        }
    };
    (@setter $field:ident: $ty:ty) => {
        settings!(@setter $field: $ty as $ty);
    };
    (@setter $field:ident: $ty:ty as $given:ty) => {
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, value: $given) -> Self {
            self.$field = value.into();
            self
        }
    };
}
