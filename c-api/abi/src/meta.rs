//! The description of each declaration, from which headers and checks are generated.

use crate::Abi;

/// A size, offset or constant in each ABI, on x86_64 and on aarch64. `None` where an ABI lacks it.
#[derive(Clone, Copy)]
pub(crate) struct PerAbi([Option<[i64; 2]>; Abi::ALL.len()]);

/// Indexes the two architectures in a [`PerAbi`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    pub(crate) const HOST: Arch = match cfg!(target_arch = "aarch64") {
        true => Arch::Aarch64,
        false => Arch::X86_64,
    };
}

impl PerAbi {
    pub(crate) const fn all(value: Option<[i64; 2]>) -> Self {
        Self([value; Abi::ALL.len()])
    }

    pub(crate) const fn except(mut self, abi: Abi, value: Option<[i64; 2]>) -> Self {
        self.0[abi as usize] = value;
        self
    }

    pub(crate) const fn on(&self, abi: Abi, arch: Arch) -> Option<i64> {
        match self.0[abi as usize] {
            Some(values) => Some(values[arch as usize]),
            None => None,
        }
    }

    /// The value as a size or position on this machine.
    pub(crate) const fn get(&self, abi: Abi) -> Option<usize> {
        match self.on(abi, Arch::HOST) {
            Some(value) => Some(value as usize),
            None => None,
        }
    }

    pub(crate) const fn exists(&self, abi: Abi) -> bool {
        self.0[abi as usize].is_some()
    }
}

/// One entry of a `declare!` block.
pub(crate) struct Item {
    pub name: &'static str,
    pub doc: &'static str,
    pub kind: Kind,
}

pub(crate) enum Kind {
    Record {
        form: Form,
        size: PerAbi,
        fields: &'static [Field],
    },
    /// A union of bit-fields (`bs`), their `value` and, in one case, a wider member.
    Flags {
        word: &'static str,
        size: PerAbi,
        bits: &'static [BitField],
        wider: &'static [Field],
    },
    /// A packed struct that mixes bit-fields with other members, all placed in bits.
    BitRecord {
        size: PerAbi,
        members: &'static [BitField],
    },
    Enum(&'static [Constant]),
    /// Integer macros, and the suffix that gives them their C type.
    Constants(&'static str, &'static [Constant]),
    Alias(&'static str),
    /// A function pointer type. An inner one has no name in C.
    Callback {
        inner: bool,
        signature: Signature,
    },
}

/// How a record is written in C.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Form {
    Struct,
    Packed,
    Union,
    /// Has no type name in C: it is spelled out where it is used.
    InnerStruct,
    InnerUnion,
    /// Has no field name either: its members belong to the enclosing record.
    AnonymousStruct,
    AnonymousUnion,
}

impl Form {
    pub(crate) const fn is_anonymous(self) -> bool {
        matches!(self, Form::AnonymousStruct | Form::AnonymousUnion)
    }

    pub(crate) const fn is_union(self) -> bool {
        matches!(self, Form::Union | Form::InnerUnion | Form::AnonymousUnion)
    }
}

/// Types are kept as Rust spells them.
pub(crate) struct Field {
    pub name: &'static str,
    pub ty: &'static str,
    pub offset: PerAbi,
    pub size: [usize; Abi::ALL.len()],
    pub align: [usize; Abi::ALL.len()],
}

pub(crate) struct BitField {
    pub name: &'static str,
    pub ty: &'static str,
    pub width: usize,
    pub position: PerAbi,
}

pub(crate) struct Constant {
    pub name: &'static str,
    pub spelling: &'static str,
    pub value: PerAbi,
}

pub(crate) struct Signature {
    pub parameters: &'static [(&'static str, &'static str)],
    /// Empty for `void`.
    pub result: &'static str,
    pub presence: PerAbi,
}

/// Functions that one comment describes.
pub(crate) struct FunctionGroup {
    pub header: &'static str,
    pub doc: &'static str,
    pub functions: &'static [(&'static str, Signature)],
}

/// Lays `fields` out by C's rules in each ABI, and returns the record's alignments.
///
/// Panics, so fails the build, if an offset or the size is not the declared one.
pub(crate) const fn check_layout(
    form: Form,
    size: PerAbi,
    fields: &[Field],
) -> [usize; Abi::ALL.len()] {
    let mut aligns = [1; Abi::ALL.len()];
    let mut a = 0;
    while a < Abi::ALL.len() {
        let (mut end, mut f) = (0_usize, 0);
        while f < fields.len() && size.exists(Abi::ALL[a]) {
            let field = &fields[f];
            if let Some(offset) = field.offset.get(Abi::ALL[a]) {
                let align = if matches!(form, Form::Packed) {
                    1
                } else {
                    field.align[a]
                };
                let start = if form.is_union() {
                    0
                } else {
                    end.next_multiple_of(align)
                };
                assert!(start == offset, "a field is not at its declared offset");
                end = max(end, start + field.size[a]);
                aligns[a] = max(aligns[a], align);
            }
            f += 1;
        }
        if let Some(size) = size.get(Abi::ALL[a]) {
            assert!(end.next_multiple_of(aligns[a]) == size, "wrong record size");
        }
        a += 1;
    }
    aligns
}

/// A record's sizes, with 0 where an ABI lacks it.
pub(crate) const fn sizes(size: PerAbi) -> [usize; Abi::ALL.len()] {
    let mut sizes = [0; Abi::ALL.len()];
    let mut a = 0;
    while a < sizes.len() {
        if let Some(size) = size.get(Abi::ALL[a]) {
            sizes[a] = size;
        }
        a += 1;
    }
    sizes
}

/// The alignments of a flag word that shares its union with `wider` members.
pub(crate) const fn flag_aligns(word: usize, wider: &[Field]) -> [usize; Abi::ALL.len()] {
    let mut aligns = [word; Abi::ALL.len()];
    let mut a = 0;
    while a < aligns.len() {
        if matches!(wider, [field] if field.offset.exists(Abi::ALL[a])) {
            aligns[a] = max(word, wider[0].align[a]);
        }
        a += 1;
    }
    aligns
}

const fn max(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}
