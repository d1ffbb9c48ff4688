//! Tells from the notes and imports of a process that it was built for another ABI.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::slice::from_raw_parts;

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};
use urma_abi::Abi;

const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const STB_GLOBAL: u8 = 1;

/// An `Elf64_Rela`. The high half of its second word is the index of its symbol.
type Relocation = [u64; 3];

/// How the note starts that `urma sdk`'s headers leave, and the room for the ABI's name after it.
const NOTE: &[u8] = b"\x0a\0\0\0\x08\0\0\0\x01\0\0\0soft-urma\0\0\0";
const NAME_ROOM: usize = 8;

/// What the loaded objects show of how they were built.
#[derive(Default)]
struct Evidence {
    /// The ABIs in their notes.
    noted: Vec<Abi>,
    /// The `urma_` symbols that they require.
    imports: Vec<String>,
}

/// Says why the program cannot have been built for `abi`.
pub(crate) fn sign(abi: Abi) -> Option<String> {
    let Evidence { noted, imports } = gather();
    if let Some(other) = noted.iter().find(|&&other| other != abi) {
        return Some(format!("it was compiled for the `{other}` ABI"));
    }
    let has = |abi: Abi, name: &str| abi.functions().any(|function| function == name);
    imports.iter().find_map(|name| {
        let owners = Abi::ALL.iter().filter(|&&other| has(other, name));
        let owners: Vec<_> = owners.map(|abi| format!("`{abi}`")).collect();
        (!owners.is_empty() && !has(abi, name))
            .then(|| format!("it imports {name}, which only {} has", owners.join(" or ")))
    })
}

fn gather() -> Evidence {
    unsafe extern "C" fn visit(object: *mut dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object that it keeps mapped, and `found` is ours.
        unsafe {
            let found = &mut *found.cast::<Evidence>();
            collect_notes(&*object, &mut found.noted);
            collect_imports(&*object, &mut found.imports);
        }
        0
    }
    let mut found = Evidence::default();
    // SAFETY: `visit` takes what is passed here.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

/// # Safety
/// `object` must describe a loaded object.
unsafe fn collect_notes(object: &dl_phdr_info, abis: &mut Vec<Abi>) {
    // SAFETY: the caller's promise.
    let headers = unsafe { from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
    for notes in of_type(libc::PT_NOTE) {
        // A tool that rewrites a file may leave notes that are not loaded.
        let holds = |load: &Elf64_Phdr| {
            load.p_vaddr <= notes.p_vaddr
                && notes.p_vaddr.saturating_add(notes.p_memsz) <= load.p_vaddr + load.p_memsz
        };
        if notes.p_vaddr == 0 || !of_type(libc::PT_LOAD).any(holds) {
            continue;
        }
        let start = object.dlpi_addr.wrapping_add(notes.p_vaddr) as *const u8;
        // SAFETY: they lie within a loaded segment.
        let bytes = unsafe { from_raw_parts(start, notes.p_memsz as usize) };
        let names = bytes.windows(NOTE.len() + NAME_ROOM);
        abis.extend(names.filter_map(|note| {
            let name = CStr::from_bytes_until_nul(note.strip_prefix(NOTE)?).ok()?;
            name.to_str().ok()?.parse::<Abi>().ok()
        }));
    }
}

/// # Safety
/// `object` must describe a loaded object.
unsafe fn collect_imports(object: &dl_phdr_info, names: &mut Vec<String>) -> Option<()> {
    // SAFETY: these are the tables by which the loader itself linked the object.
    unsafe {
        let headers = from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let dynamic = headers
            .iter()
            .find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let dynamic = object.dlpi_addr.wrapping_add(dynamic.p_vaddr) as *const [u64; 2];
        let value = |wanted| {
            let mut entries = (0..)
                .map(|i| *dynamic.add(i))
                .take_while(|&[tag, _]| tag != 0);
            entries.find_map(|[tag, value]| (tag == wanted).then_some(value))
        };
        // The loader has made these addresses absolute, unless their section is read-only.
        let table = |wanted| match value(wanted)? {
            address if address < object.dlpi_addr => Some(object.dlpi_addr + address),
            address => Some(address),
        };
        let symbols = table(DT_SYMTAB)? as *const Elf64_Sym;
        let strings = table(DT_STRTAB)? as *const c_char;
        // Each import has a relocation. Nothing counts the symbols of an object that exports none,
        // as most programs on aarch64 do.
        for (start, size) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
            let (Some(start), Some(size)) = (table(start), value(size)) else {
                continue;
            };
            for index in 0..size as usize / size_of::<Relocation>() {
                let [_, info, _] = *(start as *const Relocation).add(index);
                let symbol = &*symbols.add((info >> 32) as usize);
                // A weak import is how a program serves several ABIs on purpose.
                if symbol.st_shndx == 0 && symbol.st_info >> 4 == STB_GLOBAL {
                    let name = CStr::from_ptr(strings.add(symbol.st_name as usize));
                    let name = name.to_string_lossy();
                    names.extend(name.starts_with("urma_").then(|| name.into_owned()));
                }
            }
        }
    }
    Some(())
}
