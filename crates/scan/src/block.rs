//! Tests many bytes at once.

use wide::u8x16;

/// Sixty-four bytes, ready to be compared all at once.
#[derive(Clone, Copy)]
pub struct Block([u8x16; 4]);

impl Block {
    #[inline(always)]
    pub fn new(bytes: &[u8; 64]) -> Self {
        let parts = bytes.as_chunks().0;
        Self([0, 1, 2, 3].map(|part| u8x16::from_array(parts[part])))
    }

    /// A bit for each byte that passes `test`, the first byte's lowest.
    #[inline(always)]
    pub fn mask(self, test: impl Fn(u8x16) -> u8x16) -> u64 {
        let bits = |part: usize| u64::from(test(self.0[part]).to_bitmask()) << (16 * part);
        bits(0) | bits(1) | bits(2) | bits(3)
    }
}

/// Which of `bytes` are among `wanted`.
#[inline(always)]
pub fn any_of<const N: usize>(bytes: u8x16, wanted: [u8; N]) -> u8x16 {
    wanted.into_iter().fold(u8x16::ZERO, |found, byte| found | bytes.simd_eq(u8x16::splat(byte)))
}

/// Which of `bytes` are from `low` to `high`.
#[inline(always)]
pub fn within(bytes: u8x16, low: u8, high: u8) -> u8x16 {
    let above = bytes - u8x16::splat(low);
    above.min(u8x16::splat(high - low)).simd_eq(above)
}
