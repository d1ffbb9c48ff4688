/// Declares an enum whose variants have liburma's numbers and names.
macro_rules! numbered_enum {
    (
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $value:literal $text:literal,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* $variant = $value,)*
        }

        impl $name {
            /// The variant that has this number in liburma's headers, if any.
            pub const fn from_raw(raw: u32) -> Option<Self> {
                match raw {
                    $($value => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The number in liburma's headers.
            pub const fn raw(self) -> u32 {
                self as u32
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $text,)*
                })
            }
        }
    };
}

/// Declares a status code that keeps values unknown to this crate.
macro_rules! status_code {
    (
        $(#[$meta:meta])*
        pub struct $name:ident($raw:ty) {
            $($(#[$constant_meta:meta])* $constant:ident = $value:literal,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $name($raw);

        impl $name {
            $($(#[$constant_meta])* pub const $constant: Self = Self($value);)*

            /// The code with this number, known or not.
            pub const fn from_raw(raw: $raw) -> Self {
                Self(raw)
            }

            /// The number in liburma's headers.
            pub const fn raw(self) -> $raw {
                self.0
            }

            /// The name of the constant, if this is one.
            pub const fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($value => Some(stringify!($constant)),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.name() {
                    Some(name) => f.pad(name),
                    None => write!(f, "{}({})", stringify!($name), self.0),
                }
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

/// Declares a set of flags with the usual derives.
macro_rules! flags {
    ($(#[$meta:meta])* pub struct $name:ident: $raw:ty { $($body:tt)* }) => {
        bitflags::bitflags! {
            $(#[$meta])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            pub struct $name: $raw { $($body)* }
        }
    };
}

/// Declares a record and its constructor, which takes the struct's own fields in order.
///
/// A released `new` can't take more, so later fields go in a `defaulted` block after the struct,
/// each with the constant that `new` gives it.
macro_rules! record {
    (
        $(#[$meta:meta])*
        pub struct $name:ident {
            $($(#[$field_meta:meta])* pub $field:ident: $ty:ty,)*
        }
        $(defaulted {
            $($(#[$later_meta:meta])* pub $later:ident: $later_ty:ty = $default:expr,)*
        })?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $ty,)*
            $($($(#[$later_meta])* pub $later: $later_ty,)*)?
        }

        impl $name {
            /// The record with these fields, and with defaults for any others.
            pub const fn new($($field: $ty),*) -> Self {
                Self {
                    $($field,)*
                    $($($later: $default,)*)?
                }
            }
        }
    };
}

#[cfg(test)]
#[allow(unreachable_pub)]
mod tests {
    record! {
        pub struct Grown {
            pub first: u32,
        }
        defaulted {
            pub limit: u32 = 7,
            pub names: Vec<String> = Vec::new(),
        }
    }

    #[test]
    fn a_defaulted_field_leaves_the_constructor_as_it_was() {
        const NEW: fn(u32) -> Grown = Grown::new;
        let grown = NEW(1);
        assert_eq!((grown.first, grown.limit), (1, 7));
        assert!(grown.names.is_empty());
    }
}
