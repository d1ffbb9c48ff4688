//! Searching and comparing arrays of bits. A search that finds nothing gives the array's length.

/// The first bit from `begin` to `end` that equals `target`.
#[unsafe(no_mangle)]
unsafe extern "C" fn ub_bitmap_scan(
    words: *const u64,
    target: bool,
    begin: usize,
    end: usize,
) -> usize {
    let mut at = begin;
    while at < end {
        // SAFETY: the caller lends `end` bits.
        let word = unsafe { *words.add(at / 64) };
        let hits = if target { word } else { !word } >> (at % 64);
        if hits != 0 {
            return end.min(at + hits.trailing_zeros() as usize);
        }
        at = (at | 63).saturating_add(1);
    }
    end
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ub_bitmap_equal(a: *const u64, b: *const u64, bits: usize) -> bool {
    (0..bits.div_ceil(64)).all(|index| {
        // SAFETY: the caller lends `bits` bits of each.
        let difference = unsafe { *a.add(index) ^ *b.add(index) };
        difference == 0 || index * 64 + difference.trailing_zeros() as usize >= bits
    })
}

macro_rules! searches {
    ($($first:ident, $next:ident = $target:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $first(words: *const u64, bits: usize) -> usize {
            // SAFETY: the caller lends `bits` bits.
            unsafe { ub_bitmap_scan(words, $target, 0, bits) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $next(words: *const u64, bits: usize, from: usize) -> usize {
            // SAFETY: the caller lends `bits` bits.
            unsafe { ub_bitmap_scan(words, $target, from, bits) }
        }
    )*};
}

searches! {
    ub_find_first_bit, ub_find_next_bit = true;
    ub_find_first_zero_bit, ub_find_next_zero_bit = false;
}
