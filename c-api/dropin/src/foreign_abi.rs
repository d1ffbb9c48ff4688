//! Tells from the functions that a process imports that it was built for another ABI.

use std::ffi::{CStr, c_char, c_int, c_void};

use libc::{Elf64_Sym, dl_phdr_info};
use urma_abi::Abi;

const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const STB_GLOBAL: u8 = 1;

/// Names an import that `abi` lacks, and the ABIs that have it.
pub(crate) fn sign(abi: Abi) -> Option<String> {
    let has = |abi: Abi, name: &str| abi.functions().any(|function| function == name);
    imports().iter().find_map(|name| {
        let owners = Abi::ALL.iter().filter(|&&other| has(other, name));
        let owners: Vec<_> = owners.map(|abi| format!("`{abi}`")).collect();
        (!owners.is_empty() && !has(abi, name))
            .then(|| format!("it imports {name}, which only {} has", owners.join(" or ")))
    })
}

/// The `urma_` symbols that the loaded objects require.
fn imports() -> Vec<String> {
    unsafe extern "C" fn visit(object: *mut dl_phdr_info, _: usize, names: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object that it keeps mapped, and `names` is ours.
        unsafe { collect(&*object, &mut *names.cast()) };
        0
    }
    let mut names = Vec::<String>::new();
    // SAFETY: `visit` takes what is passed here.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut names).cast()) };
    names
}

/// # Safety
/// `object` must describe a loaded object.
unsafe fn collect(object: &dl_phdr_info, names: &mut Vec<String>) -> Option<()> {
    // SAFETY: these are the tables by which the loader itself linked the object.
    unsafe {
        let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        let dynamic = headers
            .iter()
            .find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let dynamic = object.dlpi_addr.wrapping_add(dynamic.p_vaddr) as *const [u64; 2];
        let table = |wanted| {
            let mut entries = (0..)
                .map(|i| *dynamic.add(i))
                .take_while(|&[tag, _]| tag != 0);
            let [_, address] = entries.find(|&[tag, _]| tag == wanted)?;
            // The loader has made these addresses absolute, unless their section is read-only.
            Some(match address < object.dlpi_addr {
                true => object.dlpi_addr + address,
                false => address,
            })
        };
        // The second word counts all symbols in one table; in GNU's, those that precede the hashed
        // ones, which is where the linker puts imports.
        let hash = table(DT_HASH).or_else(|| table(DT_GNU_HASH))? as *const u32;
        let symbols = table(DT_SYMTAB)? as *const Elf64_Sym;
        let strings = table(DT_STRTAB)? as *const c_char;
        for symbol in std::slice::from_raw_parts(symbols, *hash.add(1) as usize) {
            // A weak import is how a program serves several ABIs on purpose.
            if symbol.st_shndx == 0 && symbol.st_info >> 4 == STB_GLOBAL {
                let name = CStr::from_ptr(strings.add(symbol.st_name as usize)).to_string_lossy();
                names.extend(name.starts_with("urma_").then(|| name.into_owned()));
            }
        }
    }
    Some(())
}
