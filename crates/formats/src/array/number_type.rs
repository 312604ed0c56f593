//! Stored numeric types and their conversion to sample types.

use sca::SampleType;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum NumberKind {
    Signed,
    Unsigned,
    Float,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NumberType {
    pub kind: NumberKind,
    pub size: usize,
    big_endian: bool,
}

impl NumberType {
    pub const BYTE: Self = Self { kind: NumberKind::Unsigned, size: 1, big_endian: false };
    pub const F32: Self = Self { kind: NumberKind::Float, size: 4, big_endian: cfg!(target_endian = "big") };

    /// Parses a type name such as "i16", or "i16be" for big-endian.
    pub fn from_name(name: &str) -> Option<Self> {
        let base_name = name.strip_suffix("be");
        let kinds = [NumberKind::Signed, NumberKind::Unsigned, NumberKind::Float].into_iter();
        let mut supported_types =
            kinds.flat_map(|kind| [1, 2, 4, 8].map(|size| Self::new(kind, size, base_name.is_some()))).flatten();
        supported_types.find(|number_type| number_type.name() == base_name.unwrap_or(name))
    }

    /// Returns `None` if `size`, in bytes, is not supported for `kind`.
    pub fn new(kind: NumberKind, size: u64, big_endian: bool) -> Option<Self> {
        let is_supported = matches!(size, 2 | 4 | 8) || size == 1 && kind != NumberKind::Float;
        is_supported.then_some(Self { kind, size: size as usize, big_endian: big_endian && size > 1 })
    }

    pub fn name(self) -> String {
        let letter = match self.kind {
            NumberKind::Signed => 'i',
            NumberKind::Unsigned => 'u',
            NumberKind::Float => 'f',
        };
        format!("{letter}{}", 8 * self.size)
    }

    /// Whether the type has more significant bits than `f32`.
    pub fn exceeds_f32_precision(self) -> bool {
        self.size == 8 || self.size == 4 && self.kind != NumberKind::Float
    }

    pub fn sample_type(self) -> SampleType {
        match (self.kind, self.size) {
            (NumberKind::Signed, 1) => SampleType::I8,
            (NumberKind::Unsigned, 1) => SampleType::U8,
            (NumberKind::Signed, 2) => SampleType::I16,
            (NumberKind::Unsigned, 2) => SampleType::U16,
            _ => SampleType::F32,
        }
    }

    /// Fills `out` with the values that start every `step` bytes in `stored`. `target` must be this type's own sample
    /// type or `F32`. For types that exceed `f32` precision, `dc_offset` is subtracted first.
    pub fn convert(self, stored: &[u8], step: usize, target: SampleType, dc_offset: f32, out: &mut [u8]) {
        let has_same_encoding =
            self.size == target.byte_size() && (target != SampleType::F32 || self.kind == NumberKind::Float);
        if has_same_encoding && step == self.size && self.big_endian == cfg!(target_endian = "big") {
            return out.copy_from_slice(&stored[..out.len()]);
        }
        let line = LineConverter { stored, step, big_endian: self.big_endian, out };
        let to_sample = |value: f64| (value - f64::from(dc_offset)) as f32;
        match (self.kind, self.size) {
            (_, 1) if has_same_encoding => line.map(|bytes: [u8; 1]| bytes),
            (_, 2) if has_same_encoding => line.map(|bytes| u16::from_le_bytes(bytes).to_ne_bytes()),
            (NumberKind::Signed, 1) => line.map_to_f32(|bytes| i8::from_le_bytes(bytes).into()),
            (NumberKind::Signed, 2) => line.map_to_f32(|bytes| i16::from_le_bytes(bytes).into()),
            (NumberKind::Signed, 4) => line.map_to_f32(|bytes| to_sample(i32::from_le_bytes(bytes).into())),
            (NumberKind::Signed, _) => line.map_to_f32(|bytes| to_sample(i64::from_le_bytes(bytes) as f64)),
            (NumberKind::Unsigned, 1) => line.map_to_f32(|bytes| u8::from_le_bytes(bytes).into()),
            (NumberKind::Unsigned, 2) => line.map_to_f32(|bytes| u16::from_le_bytes(bytes).into()),
            (NumberKind::Unsigned, 4) => line.map_to_f32(|bytes| to_sample(u32::from_le_bytes(bytes).into())),
            (NumberKind::Unsigned, _) => line.map_to_f32(|bytes| to_sample(u64::from_le_bytes(bytes) as f64)),
            (NumberKind::Float, 2) => line.map_to_f32(|bytes| half::f16::from_le_bytes(bytes).into()),
            (NumberKind::Float, 4) => line.map_to_f32(f32::from_le_bytes),
            (NumberKind::Float, _) => line.map_to_f32(|bytes| to_sample(f64::from_le_bytes(bytes))),
        }
    }
}

struct LineConverter<'a> {
    stored: &'a [u8],
    step: usize,
    big_endian: bool,
    out: &'a mut [u8],
}

impl LineConverter<'_> {
    /// Calls `convert` with the bytes of each value in little-endian order.
    fn map<const INPUT_SIZE: usize, const OUTPUT_SIZE: usize>(
        self,
        convert: impl Fn([u8; INPUT_SIZE]) -> [u8; OUTPUT_SIZE],
    ) {
        for (index, out) in self.out.as_chunks_mut().0.iter_mut().enumerate() {
            let mut bytes = [0; INPUT_SIZE];
            bytes.copy_from_slice(&self.stored[index * self.step..][..INPUT_SIZE]);
            if self.big_endian {
                bytes.reverse();
            }
            *out = convert(bytes);
        }
    }

    fn map_to_f32<const INPUT_SIZE: usize>(self, decode: impl Fn([u8; INPUT_SIZE]) -> f32) {
        self.map(|bytes| decode(bytes).to_ne_bytes());
    }
}
