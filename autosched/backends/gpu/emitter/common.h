FUNCTION f32 from_bfloat16(u16 x) { return float_of((u32)x << 16); }
FUNCTION u16 to_bfloat16(f32 x) { return x != x ? 0x7fc0 : (bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1)) >> 16; }
