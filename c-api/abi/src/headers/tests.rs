//! Has a C compiler compare the declarations with headers: the generated ones, and upstream's.
//!
//! The checks are only compiled, never run, so a cross-compiler can do them for aarch64.

use std::{collections::BTreeSet, env, fs, path::Path, process::Command};

use super::{syntax::*, *};
use crate::meta::{Arch, BitField, Field};

const UNTAGGED_UPSTREAM: &[&str] = &["opt_map_t", "urma_field_target_t"];

/// A C source file that compiles only if the headers agree with the declarations.
struct Checks {
    abi: Abi,
    arch: Arch,
    lines: Vec<String>,
}

impl Checks {
    fn source(abi: Abi, arch: Arch) -> String {
        let mut checks = Checks {
            abi,
            arch,
            lines: vec!["#include <stddef.h>".into()],
        };
        for header in headers(abi) {
            checks.lines.push(format!("#include \"{}\"", header.name));
        }
        let all = TOPICS.iter().flat_map(|(_, items)| *items);
        all.filter(|item| Syntax(abi).has(item))
            .for_each(|item| checks.item(item));
        for (name, signature) in function_groups().flat_map(|group| group.functions) {
            if signature.presence.exists(abi) {
                checks.same_type(
                    &format!("&{}", c_name(name)),
                    &Syntax(abi).function("(*)", signature),
                );
            }
        }
        checks.lines.join("\n")
    }

    fn holds(&mut self, condition: String) {
        self.lines
            .push(format!("_Static_assert({condition}, \"{condition}\");"));
    }

    fn same_type(&mut self, expression: &str, ty: &str) {
        let ty = ty.replace("URMA_ATOMIC_ULONG", "atomic_ulong");
        self.holds(format!(
            "__builtin_types_compatible_p(__typeof__({expression}), {ty})"
        ));
    }

    fn item(&mut self, item: &Item) {
        let (syntax, name) = (Syntax(self.abi), item.name);
        let tagged = tagged(item);
        let has_tag = name.ends_with("_t") && !UNTAGGED_UPSTREAM.contains(&name);
        let tagged = match UNTAGGED_UPSTREAM.contains(&name) {
            true => Some(name.to_owned()),
            false => tagged,
        };
        if let Some(tagged) = tagged.as_ref().filter(|_| has_tag) {
            self.same_type(name, tagged);
        }
        match (&item.kind, tagged) {
            (Kind::Record { size, fields, .. }, Some(ty)) => {
                self.size(&ty, size.on(self.abi, self.arch));
                self.fields(&ty, "", 0, fields);
            }
            (
                Kind::Flags {
                    word,
                    size,
                    bits,
                    wider,
                },
                Some(ty),
            ) => {
                self.size(&ty, size.on(self.abi, self.arch));
                self.same_type(&format!("(({ty} *)0)->value"), &syntax.declare(word, ""));
                self.fields(&ty, "", 0, wider);
                bits.iter()
                    .for_each(|field| self.bit_field(&ty, "bs.", field));
            }
            (Kind::BitRecord { size, members }, Some(ty)) => {
                self.size(&ty, size.on(self.abi, self.arch));
                members
                    .iter()
                    .for_each(|member| self.bit_field(&ty, "", member));
            }
            (Kind::Enum(values), Some(ty)) => {
                self.size(&ty, Some(4));
                syntax
                    .values(values)
                    .for_each(|(name, n)| self.holds(format!("{name} == {n}")));
            }
            (Kind::Constants(suffix, values), _) => {
                for (name, value) in syntax.values(values) {
                    self.holds(format!("{name} == {value}{suffix}"));
                    self.same_type(name, &format!("__typeof__({value}{suffix})"));
                }
            }
            (Kind::Alias(ty), _) => self.same_type(name, &syntax.declare(ty, "")),
            (
                Kind::Callback {
                    inner: false,
                    signature,
                },
                _,
            ) => {
                self.same_type(name, &syntax.function("(*)", signature));
            }
            _ => {} // Inner types are checked where they are used.
        }
    }

    fn size(&mut self, ty: &str, size: Option<i64>) {
        self.holds(format!("sizeof({ty}) == {}", size.unwrap()));
    }

    fn fields(&mut self, record: &str, prefix: &str, base: i64, fields: &[Field]) {
        for field in fields {
            let Some(offset) = field.offset.on(self.abi, self.arch) else {
                continue;
            };
            let (path, offset) = (format!("{prefix}{}", c_name(field.name)), base + offset);
            let member = format!("(({record} *)0)->{path}");
            let (element, length) = split_array(field.ty);
            match find_item(element)
                .filter(|item| tagged(item).is_none())
                .map(|item| &item.kind)
            {
                Some(Kind::Record { form, fields, .. }) if form.is_anonymous() => {
                    self.fields(record, prefix, offset, fields);
                }
                Some(Kind::Record { fields, .. }) => {
                    let index = if length.is_some() { "[0]" } else { "" };
                    self.size(&member, Some(field.size[self.abi as usize] as i64));
                    self.fields(record, &format!("{path}{index}."), offset, fields);
                }
                _ => {
                    self.holds(format!("offsetof({record}, {path}) == {offset}"));
                    self.same_type(&member, &Syntax(self.abi).declare(field.ty, ""));
                }
            }
        }
    }

    /// A bit-field has no offset to assert, so this fills it and lets the optimiser look at the bytes.
    fn bit_field(&mut self, record: &str, prefix: &str, field: &BitField) {
        let Some(position) = field.position.get(self.abi) else {
            return;
        };
        let (path, id) = (format!("{prefix}{}", field.name), self.lines.len());
        if is_whole(field) {
            self.size(
                &format!("(({record} *)0)->{path}"),
                Some(field.width as i64 / 8),
            );
            return self.holds(format!("offsetof({record}, {path}) * 8 == {position}"));
        }
        let (first, mask) = (position / 8, ((1_u64 << field.width) - 1) << (position % 8));
        let bytes = mask
            .to_le_bytes()
            .into_iter()
            .take_while(|&byte| byte != 0)
            .enumerate();
        let wrong: Vec<_> = bytes
            .map(|(i, byte)| format!("u.bytes[{}] != {byte}", first + i))
            .collect();
        let wrong = wrong.join(" || ");
        self.lines.push(format!(
            "void wrong{id}(void) __attribute__((error(\"{record}: {path} is misplaced\")));\n\
             void check{id}(void) {{\n\
                 union {{ uint8_t bytes[128]; {record} record; }} u = {{{{0}}}};\n\
                 u.record.{path}--;\n\
                 if ({wrong}) wrong{id}();\n\
             }}"
        ));
    }
}

/// Compiles `source`, and returns the compiler's complaints if it fails.
fn compile(compiler: &str, include: &Path, source: &str) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("check.c"), source).unwrap();
    let mut words = compiler.split_whitespace();
    let output = Command::new(words.next().unwrap())
        .args(words)
        .args(["-O1", "-S", "-Wall", "-Wextra", "-Werror", "check.c", "-I"])
        .arg(include.canonicalize().unwrap())
        .current_dir(folder.path())
        .output()
        .unwrap_or_else(|error| panic!("cannot run {compiler}: {error}"));
    match output.status.success() {
        true => Ok(()),
        false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
    }
}

fn assert_compiles(abi: Abi, compiler: &str, include: &Path, source: &str) {
    if let Err(complaints) = compile(compiler, include, source) {
        panic!("{compiler} disagrees with the {abi} ABI:\n{complaints}");
    }
}

fn generated(abi: Abi) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for header in headers(abi) {
        fs::write(folder.path().join(header.name), header.text).unwrap();
    }
    folder
}

#[test]
fn generated_headers_agree_with_the_rust_layouts() {
    for &abi in Abi::ALL {
        assert_compiles(
            abi,
            "cc",
            generated(abi).path(),
            &Checks::source(abi, Arch::HOST),
        );
    }
}

#[test]
fn checks_notice_the_headers_of_another_abi() {
    let source = Checks::source(Abi::V25_12, Arch::HOST);
    let complaints = compile("cc", generated(Abi::B081).path(), &source).unwrap_err();
    assert!(
        complaints.contains("sizeof(struct urma_rjetty) == 48"),
        "{complaints}"
    );
}

#[test]
fn checks_notice_two_swapped_bits() {
    let folder = generated(Abi::Current);
    let types = folder.path().join("urma_types.h");
    let text = fs::read_to_string(&types).unwrap();
    let swapped = text
        .replace(" fence :", " @")
        .replace(" udf :", " fence :")
        .replace(" @", " udf :");
    fs::write(types, swapped).unwrap();
    let source = Checks::source(Abi::Current, Arch::HOST);
    let complaints = compile("cc", folder.path(), &source).unwrap_err();
    assert!(complaints.contains("bs.fence is misplaced"), "{complaints}");
}

#[test]
fn each_header_stands_alone_in_c_and_cpp() {
    for &abi in Abi::ALL {
        let folder = generated(abi);
        for header in headers(abi) {
            let source = format!("#include \"{0}\"\n#include \"{0}\"\n", header.name);
            assert_compiles(abi, "cc -std=c11", folder.path(), &source);
            assert_compiles(abi, "c++ -std=c++11 -xc++", folder.path(), &source);
        }
    }
}

#[test]
fn eid_macros_fit_printf() {
    let source = "#include <stdio.h>\n#include \"urma_api.h\"\n\
        _Static_assert(URMA_GET_VERSION(0, 9) == URMA_API_VERSION, \"version\");\n\
        void show(urma_context_t *ctx) { printf(EID_FMT, EID_ARGS(ctx->eid)); }";
    assert_compiles(Abi::Current, "cc", generated(Abi::Current).path(), source);
}

#[test]
fn values_have_the_names_that_upstream_prints() {
    let source = r#"#include "urma_types_str.h"
        void wrong(void) __attribute__((error("a name is wrong")));
        #define IS(name, text) if (__builtin_strcmp(name, text)) wrong();
        __attribute__((flatten)) void check(void) {
            IS(urma_mtu_to_string(URMA_MTU_4096), "MTU_4096")
            IS(urma_speed_to_string(URMA_SP_2_5G), "SP_2.5G")
            IS(urma_trans_mode_to_string(URMA_TM_RC), "RC(Reliable connection)")
            IS(urma_tp_type_to_string(URMA_TRANSPORT_UB), "UB")
            IS(urma_tp_type_to_string(URMA_TRANSPORT_MAX), "Invalid Value")
            IS(urma_congestion_ctrl_alg_to_string(URMA_TP_CC_DIP), "DIP")
            IS(urma_atomic_feat_to_string(2), "fetch_and_add")
            IS(urma_jetty_state_to_string(4), "Invalid Value")
        }"#;
    for &abi in Abi::ALL {
        assert_compiles(abi, "cc", generated(abi).path(), source);
    }
}

#[test]
fn a_program_may_define_the_unprefixed_macros_again() {
    let source = "#define EID_ARGS(eid) EID_RAW_ARGS((eid).raw)\n#define PORT_NUM (9)\n\
        #include \"urma_api.h\"\n#include \"uvs_api.h\"\n\
        #define EID_LEN (16)\n#define UVS_EID_SIZE 16\n";
    assert_compiles(Abi::Current, "cc", generated(Abi::Current).path(), source);
}

/// The folder of upstream's headers for `abi`, under `URMA_UPSTREAM_HEADERS`.
fn upstream(abi: Abi) -> std::path::PathBuf {
    let root = env::var_os("URMA_UPSTREAM_HEADERS").expect("URMA_UPSTREAM_HEADERS is not set");
    Path::new(&root).join(abi.name())
}

#[test]
#[ignore = "needs upstream's headers in $URMA_UPSTREAM_HEADERS/{current,b081,25.12}"]
fn upstream_headers_agree() {
    for &abi in Abi::ALL {
        assert_compiles(abi, "cc", &upstream(abi), &Checks::source(abi, Arch::HOST));
    }
}

#[test]
#[ignore = "needs $URMA_UPSTREAM_HEADERS, clang, and the C library's headers for both architectures"]
fn upstream_headers_agree_on_both_architectures() {
    for &abi in Abi::ALL {
        for (arch, target) in [(Arch::X86_64, "x86_64"), (Arch::Aarch64, "aarch64")] {
            let clang = format!(
                "clang --target={target}-linux-gnu -isystem /usr/{target}-linux-gnu/include"
            );
            let source = Checks::source(abi, arch);
            assert_compiles(abi, &clang, &upstream(abi), &source);
            assert_compiles(abi, &clang, generated(abi).path(), &source);
        }
    }
}

#[test]
#[ignore = "needs upstream's headers in $URMA_UPSTREAM_HEADERS/{current,b081,25.12}"]
fn upstream_application_headers_declare_the_same_names() {
    let names = |folder: &Path, header: &str| -> BTreeSet<String> {
        // Drops the comments and keeps the macros, without following includes.
        let mut cc = Command::new("cc");
        let output = cc
            .args(["-fpreprocessed", "-dD", "-E", "-P"])
            .arg(folder.join(header))
            .output();
        let text = String::from_utf8(output.unwrap().stdout).unwrap();
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let ours = |word: &&str| {
            let word = word.to_lowercase();
            ["urma_", "uvs_", "bondp_"]
                .iter()
                .any(|prefix| word.starts_with(prefix))
        };
        words.filter(ours).map(str::to_owned).collect()
    };
    for &abi in Abi::ALL {
        let all = |folder: &Path| -> BTreeSet<String> {
            let files = headers(abi)
                .into_iter()
                .filter(|it| !["urma_provider.h", "urma_cmd.h"].contains(&it.name));
            files
                .flat_map(|header| names(folder, header.name))
                .collect()
        };
        let (theirs, ours) = (all(&upstream(abi)), all(generated(abi).path()));
        let different: Vec<_> = theirs.symmetric_difference(&ours).collect();
        let expected: &[&str] = match abi {
            // That release's definition has a stray comma, so it is no constant.
            Abi::V25_12 => &["URMA_ATOMIC_ULONG", "URMA_EINPROGRESS"],
            _ => &["URMA_ATOMIC_ULONG"],
        };
        assert_eq!(different, expected, "in the {abi} ABI");
    }
}
