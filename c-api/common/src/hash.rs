//! The parts of UMDK's hash table that its header does not inline.

/// MurmurHash3, but for the last few bytes, which are mixed as a whole word. The header's inline
/// functions must give the same values.
#[unsafe(no_mangle)]
unsafe extern "C" fn ub_hash_bytes(data: *const u8, len: u32, basis: u32) -> u32 {
    let bytes = match len {
        0 => &[],
        // SAFETY: the caller lends `len` bytes.
        _ => unsafe { std::slice::from_raw_parts(data, len as usize) },
    };
    let mut hash = basis;
    for chunk in bytes.chunks(4) {
        let word = chunk
            .iter()
            .rfold(0, |word, &byte| word << 8 | u32::from(byte));
        hash ^= word
            .wrapping_mul(0xcc9e_2d51)
            .rotate_left(15)
            .wrapping_mul(0x1b87_3593);
        hash = hash
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64);
    }
    hash ^= len;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}

#[repr(C)]
struct Node {
    next: *mut Node,
    hash: u32,
}

#[repr(C)]
struct Table {
    count: u32,
    mask: u32,
    buckets: *mut *mut Node,
}

/// Does nothing if the table does not hold the node.
#[unsafe(no_mangle)]
unsafe extern "C" fn ub_hmap_remove(table: *mut Table, node: *mut Node) {
    // SAFETY: the caller lends the table, its chains and the node.
    unsafe {
        let mut link = (*table)
            .buckets
            .add(((*node).hash & (*table).mask) as usize);
        while !(*link).is_null() && *link != node {
            link = &raw mut (**link).next;
        }
        if *link == node {
            *link = (*node).next;
            (*table).count = (*table).count.wrapping_sub(1);
        }
    }
}
