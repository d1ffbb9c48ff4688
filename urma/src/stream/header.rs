//! The immediate value of a stream's messages. `docs/connections.md` has both formats.

/// Receives beyond the window, for messages without data. Credits go alone only by half windows, so
/// at most two such messages are unread; the third is the end.
pub(super) const CONTROL_RECEIVES: u32 = 3;
/// Send slots beyond the window: two for credits, and one each for the probe and the end.
pub(super) const CONTROL_SENDS: u32 = 4;

/// The first byte of an offer's private data has this bit if its sender knows the short format.
pub(super) const KNOWS_SHORT: u8 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Header {
    /// Counts the messages of one direction. Only some of its bits travel.
    pub(super) number: u32,
    /// No data follows.
    pub(super) end: bool,
    /// With the end: the sender's jetty is about to go, so anything sent to it would fail.
    pub(super) leaving: bool,
    /// In the format's [units](Format::credit_unit).
    pub(super) credits: u32,
}

/// From the lowest bit up, the fields are credits, leaving, end and number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Format {
    credit_bits: u32,
    number_bits: u32,
}

impl Format {
    /// Release 0.1.0's, of 64 bits.
    pub(super) const WIDE: Self = Self {
        credit_bits: 30,
        number_bits: 32,
    };
    /// 16 bits, which is all that every bonding device carries.
    pub(super) const SHORT: Self = Self {
        credit_bits: 8,
        number_bits: 6,
    };

    /// How many receives one credit stands for, so that the whole of a receiver's `window` fits.
    pub(super) fn credit_unit(self, window: u32) -> u32 {
        window.div_ceil(mask(self.credit_bits)).max(1)
    }

    /// What is left of a message's number when it arrives.
    pub(super) fn wrap(self, number: u32) -> u32 {
        number & mask(self.number_bits)
    }

    pub(super) fn encode(self, header: Header) -> u64 {
        let flags = u64::from(header.end) << 1 | u64::from(header.leaving);
        let upper = u64::from(self.wrap(header.number)) << 2 | flags;
        upper << self.credit_bits | u64::from(header.credits)
    }

    pub(super) fn decode(self, imm: u64) -> Header {
        let upper = imm >> self.credit_bits;
        Header {
            number: self.wrap((upper >> 2) as u32),
            end: upper & 2 != 0,
            leaving: upper & 1 != 0,
            credits: imm as u32 & mask(self.credit_bits),
        }
    }
}

fn mask(bits: u32) -> u32 {
    u32::MAX >> (u32::BITS - bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_have_the_documented_bits() {
        let header = Header {
            number: 0x25,
            end: true,
            leaving: false,
            credits: 0xc3,
        };
        for (format, imm) in [(Format::WIDE, 0x25_8000_00c3), (Format::SHORT, 0x96c3)] {
            assert_eq!(format.encode(header), imm);
            assert_eq!(format.decode(imm), header);
        }
    }

    #[test]
    fn the_short_format_fits_16_bits_and_keeps_to_two_unread_credit_messages() {
        for window in 1..=u32::from(u16::MAX) {
            let unit = Format::SHORT.credit_unit(window);
            let fullest = Header {
                number: u32::MAX,
                end: true,
                leaving: true,
                credits: window / unit,
            };
            assert!(fullest.credits < 1 << 8 && Format::SHORT.encode(fullest) < 1 << 16);
            let fewest_sent_alone = window.div_ceil(2) / unit * unit;
            assert!(3 * fewest_sent_alone > window, "window {window}");
        }
    }
}
