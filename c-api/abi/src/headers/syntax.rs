//! Spells one declaration in C.

use crate::{
    Abi,
    c::{FUNCTIONS, TOPICS},
    meta::{Arch, BitField, Constant, Field, Form, Item, Kind, Signature},
};

/// Types whose C tag is not their name without `_t`.
const IRREGULAR_TAGS: &[(&str, &str)] = &[
    ("urma_opt_name_t", "urma_context_opt_name"),
    ("urma_perf_record_type_t", "urma_perf_type"),
    ("urma_user_tseg_t", "urma_user_target_seg"),
    ("uvs_topo_type", "uvs_topo_type_t"),
];

/// Types that C spells differently.
const C_NAMES: &[(&str, &str)] = &[
    ("", "void"),
    ("c_void", "void"),
    ("c_char", "char"),
    ("c_int", "int"),
    ("u8", "uint8_t"),
    ("u16", "uint16_t"),
    ("u32", "uint32_t"),
    ("u64", "uint64_t"),
    ("usize", "size_t"),
    ("atomic_ulong", "URMA_ATOMIC_ULONG"),
    ("in_addr", "struct in_addr"),
    ("in6_addr", "struct in6_addr"),
    // `urma_types.h` knows only the tags of these.
    ("urma_ops_t", "struct urma_ops"),
    ("urma_provider_ops_t", "struct urma_provider_ops"),
    ("urma_sysfs_dev", "struct urma_sysfs_dev"),
];

/// Writes C for one ABI.
#[derive(Clone, Copy)]
pub(super) struct Syntax(pub Abi);

impl Syntax {
    /// Whether the ABI has any of this item.
    pub(super) fn has(self, item: &Item) -> bool {
        match &item.kind {
            Kind::Record { size, .. } | Kind::Flags { size, .. } | Kind::BitRecord { size, .. } => {
                size.exists(self.0)
            }
            Kind::Enum(values) | Kind::Constants(_, values) => self.values(values).next().is_some(),
            Kind::Callback { signature, .. } => signature.presence.exists(self.0),
            Kind::Alias(ty) => find_item(ty).is_none_or(|target| self.has(target)),
        }
    }

    /// The typedef that names a record ahead of its definition.
    pub(super) fn forward(self, item: &Item) -> Option<String> {
        let tagged = tagged(item).filter(|_| !matches!(item.kind, Kind::Enum(_)))?;
        item.name
            .ends_with("_t")
            .then(|| format!("typedef {tagged} {};", item.name))
    }

    /// The definition of an item, unless it is spelled out where it is used.
    pub(super) fn item(self, item: &Item) -> Option<String> {
        let name = item.name;
        Some(match &item.kind {
            Kind::Record { form, fields, .. } => {
                let packed = if *form == Form::Packed {
                    " __attribute__((packed))"
                } else {
                    ""
                };
                format!("{} {}{packed};", tagged(item)?, braces(self.fields(fields)))
            }
            Kind::Flags {
                word, bits, wider, ..
            } => {
                let bs = self.bit_fields(bits, word, word_bits(word));
                let mut members = vec![format!("struct {} bs;", braces(bs))];
                members.extend(self.fields(wider));
                members.push(self.declare(word, "value") + ";");
                format!("{} {};", tagged(item)?, braces(members))
            }
            Kind::BitRecord { size, members } => {
                let members = braces(self.bit_fields(members, "u8", size.get(self.0)? * 8));
                format!(
                    "#pragma pack(push, 1)\n{} {members};\n#pragma pack(pop)",
                    tagged(item)?
                )
            }
            Kind::Enum(values) => {
                let lines = self
                    .values(values)
                    .map(|(name, value)| format!("{name} = {value},"));
                let definition = format!("{} {}", tagged(item)?, braces(lines.collect()));
                match name.ends_with("_t") {
                    true => format!("typedef {definition} {name};"),
                    false => format!("{definition};"),
                }
            }
            Kind::Constants(suffix, values) => {
                let define = |it: &Constant| {
                    let (name, value) = (it.name, it.value.on(self.0, Arch::HOST)?);
                    Some(match it.spelling.starts_with('(') {
                        true => format!("#define {name} ({value}{suffix})"),
                        false => format!("#define {name} {value}{suffix}"),
                    })
                };
                values
                    .iter()
                    .filter_map(define)
                    .collect::<Vec<_>>()
                    .join("\n")
            }
            Kind::Alias(ty) => format!("typedef {};", self.declare(ty, name)),
            Kind::Callback { inner: true, .. } => return None,
            Kind::Callback { signature, .. } => {
                format!(
                    "typedef {};",
                    self.function(&format!("(*{name})"), signature)
                )
            }
        })
    }

    pub(super) fn function(self, declarator: &str, signature: &Signature) -> String {
        let parameters = signature
            .parameters
            .iter()
            .map(|(name, ty)| self.declare(ty, name));
        let parameters = parameters.collect::<Vec<_>>().join(", ");
        let parameters = if parameters.is_empty() {
            "void"
        } else {
            &parameters
        };
        self.declare(signature.result, &format!("{declarator}({parameters})"))
    }

    /// Declares `declarator` with a type given in Rust's spelling.
    pub(super) fn declare(self, ty: &str, declarator: &str) -> String {
        let ty = ty.trim();
        if let Some(pointee) = ty.strip_prefix("*mut") {
            return self.declare(pointee, &format!("*{declarator}"));
        }
        if let Some(pointee) = ty.strip_prefix("*const") {
            return format!("const {}", self.declare(pointee, &format!("*{declarator}")));
        }
        if let (element, Some(length)) = split_array(ty) {
            return self.declare(element, &format!("{declarator}[{length}]"));
        }
        if let Some(removed) = argument(ty, "Removed<") {
            return self.declare(removed, declarator);
        }
        if let Some(signature) = argument(ty, "Option<signature::").and_then(find_function) {
            return self.function(&format!("(*{declarator})"), signature);
        }
        if let Some((_, c_name)) = C_NAMES.iter().find(|(name, _)| *name == ty) {
            return format!("{c_name} {declarator}");
        }
        let item = find_item(ty);
        match (item.map(|item| &item.kind), item.and_then(tagged)) {
            (
                Some(Kind::Callback {
                    inner: true,
                    signature,
                }),
                _,
            ) => self.function(&format!("(*{declarator})"), signature),
            (Some(Kind::Record { form, fields, .. }), None) => {
                let record = format!("{} {}", keyword(*form), braces(self.fields(fields)));
                match form.is_anonymous() {
                    true => record,
                    false => format!("{record} {declarator}"),
                }
            }
            (_, Some(tagged)) if !ty.ends_with("_t") => format!("{tagged} {declarator}"),
            _ => format!("{ty} {declarator}"),
        }
    }

    pub(super) fn values(self, all: &[Constant]) -> impl Iterator<Item = (&'static str, i64)> {
        all.iter()
            .filter_map(move |it| Some((it.name, it.value.on(self.0, Arch::HOST)?)))
    }

    fn fields(self, fields: &[Field]) -> Vec<String> {
        let present = fields.iter().filter(|field| field.offset.exists(self.0));
        present
            .map(|field| self.declare(field.ty, c_name(field.name)) + ";")
            .collect()
    }

    /// The members in the order of their positions, and `reserved` for the rest of `total` bits.
    fn bit_fields(self, members: &[BitField], word: &str, total: usize) -> Vec<String> {
        let mut placed: Vec<_> = members
            .iter()
            .filter_map(|it| Some((it.position.get(self.0)?, it)))
            .collect();
        placed.sort_by_key(|(position, _)| *position);
        let end = placed
            .last()
            .map_or(0, |(position, it)| position + it.width);

        let member = |(_, it): &(usize, &BitField)| match is_whole(it) {
            true => self.declare(it.ty, it.name) + ";",
            false => format!("{} : {};", self.declare(it.ty, it.name), it.width),
        };
        let mut lines: Vec<_> = placed.iter().map(member).collect();
        lines.push(match total == word_bits(word) {
            true => format!("{} : {};", self.declare(word, "reserved"), total - end),
            false => format!("{}[{}];", self.declare(word, "reserved"), (total - end) / 8),
        });
        lines
    }
}

/// Whether a member of a bit record is an array or a whole integer, and so not a bit-field.
pub(super) fn is_whole(member: &BitField) -> bool {
    split_array(member.ty).1.is_some() || member.width == word_bits(member.ty)
}

/// `struct tag`, `union tag` or `enum tag`, for an item that has a tag.
pub(super) fn tagged(item: &Item) -> Option<String> {
    let keyword = match item.kind {
        Kind::Record {
            form: form @ (Form::Struct | Form::Packed | Form::Union),
            ..
        } => keyword(form),
        Kind::BitRecord { .. } => "struct",
        Kind::Flags { .. } => "union",
        Kind::Enum(_) => "enum",
        _ => return None,
    };
    let irregular = IRREGULAR_TAGS.iter().find(|(name, _)| *name == item.name);
    let regular = item.name.strip_suffix("_t").unwrap_or(item.name);
    Some(format!(
        "{keyword} {}",
        irregular.map_or(regular, |(_, tag)| tag)
    ))
}

pub(super) fn find_item(name: &str) -> Option<&'static Item> {
    TOPICS
        .iter()
        .flat_map(|(_, items)| *items)
        .find(|item| item.name == name)
}

/// Splits `[element; length]`. Any other type is its own element.
pub(super) fn split_array(ty: &str) -> (&str, Option<&str>) {
    let inside = ty.strip_prefix('[').and_then(|ty| ty.strip_suffix(']'));
    match inside.and_then(|inside| inside.rsplit_once(';')) {
        Some((element, length)) => (element.trim(), Some(length.trim())),
        None => (ty, None),
    }
}

/// A name without the escape of a Rust keyword, or the suffix of an older ABI.
pub(super) fn c_name(name: &str) -> &str {
    let name = name.trim_start_matches("r#");
    name.split_once("__").map_or(name, |(name, _)| name)
}

fn find_function(name: &str) -> Option<&'static Signature> {
    let mut all = FUNCTIONS.iter().flat_map(|group| group.functions);
    all.find(|(other, _)| *other == name)
        .map(|(_, signature)| signature)
}

fn argument<'a>(ty: &'a str, opening: &str) -> Option<&'a str> {
    ty.strip_prefix(opening)?.strip_suffix('>')
}

fn word_bits(word: &str) -> usize {
    word.trim_start_matches('u').parse().unwrap_or(0)
}

fn keyword(form: Form) -> &'static str {
    if form.is_union() { "union" } else { "struct" }
}

fn braces(members: Vec<String>) -> String {
    format!("{{\n    {}\n}}", members.join("\n").replace('\n', "\n    "))
}
