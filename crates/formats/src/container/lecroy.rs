//! Reads LeCroy `.trc` files: a descriptor, optional blocks, and the samples of one channel.

use super::make_corruption_error;
use crate::array::{Array, NumberKind, NumberType, Table};
use crate::bytes::{ByteSlice, Bytes, InputFile};
use sca::{Result, SampleType, ensure, format_thousands};
use std::rc::Rc;

/// The descriptor may be preceded by a remote command echo and a length, as in `C1:WF ALL,#9000000346`.
const MAX_PREFIX_LENGTH: usize = 48;
const DESCRIPTOR_LENGTH: usize = 346;

// Byte offsets in the descriptor, named as in LeCroy's template.
const TEMPLATE_NAME: usize = 16;
const COMM_TYPE: usize = 32;
const COMM_ORDER: usize = 34;
/// The first of the length fields of the blocks before the samples: descriptor, user text, trigger times and others.
const WAVE_DESCRIPTOR: usize = 36;
const WAVE_ARRAY_1: usize = 60;
const WAVE_ARRAY_2: usize = 64;
const WAVE_ARRAY_COUNT: usize = 116;
const SUBARRAY_COUNT: usize = 144;
const VERTICAL_GAIN: usize = 156;
const VERTICAL_OFFSET: usize = 160;

/// Returns `None` if `file` is not a LeCroy file.
pub(super) fn list_arrays(file: &InputFile, head: &[u8]) -> Result<Option<Vec<Array>>> {
    let is_descriptor = |bytes: &[u8]| bytes.starts_with(b"WAVEDESC\0") && bytes[TEMPLATE_NAME..] == *b"LECROY_2";
    let Some(prefix_length) = head.windows(TEMPLATE_NAME + 8).take(MAX_PREFIX_LENGTH).position(is_descriptor) else {
        return Ok(None);
    };
    file.ensure_min_length((prefix_length + DESCRIPTOR_LENGTH) as u64)?;
    let descriptor = &head[prefix_length..];
    let (size, big_endian) = match (&descriptor[COMM_TYPE..][..2], &descriptor[COMM_ORDER..][..2]) {
        ([is_16_bit @ (0 | 1), 0], [1, 0]) => (u64::from(is_16_bit + 1), false),
        ([0, is_16_bit @ (0 | 1)], [0, 0]) => (u64::from(is_16_bit + 1), true),
        _ => (0, false),
    };
    let number_type = NumberType::new(NumberKind::Signed, size, big_endian)
        .ok_or_else(|| make_corruption_error(&file.name, "its header names no type of sample"))?;
    let from_bytes = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
    let read_u32 = |field_offset: usize| from_bytes(std::array::from_fn(|index| descriptor[field_offset + index]));
    let read_count = |field_offset: usize| u64::from(read_u32(field_offset));

    let (sample_count, segment_count) = (read_count(WAVE_ARRAY_COUNT), read_count(SUBARRAY_COUNT).max(1));
    let length = read_count(WAVE_ARRAY_1);
    if read_count(WAVE_DESCRIPTOR) < DESCRIPTOR_LENGTH as u64
        || length != sample_count * size
        || sample_count % segment_count != 0
    {
        return Err(make_corruption_error(&file.name, "the sizes in its header disagree"));
    }
    let start = prefix_length as u64 + (WAVE_DESCRIPTOR..WAVE_ARRAY_1).step_by(4).map(read_count).sum::<u64>();
    let end = start + length + read_count(WAVE_ARRAY_2);
    file.ensure_min_length(end)?;
    // A remote response ends with a line break. Longer trailing data could be additional waveforms.
    let trailing_length = file.bytes.length() - end;
    ensure!(
        trailing_length < DESCRIPTOR_LENGTH as u64,
        DamagedFile,
        "{} has {} bytes after its waveform. Save each waveform as a file of its own.",
        file.name,
        format_thousands(trailing_length)
    );

    let [gain, offset] = [VERTICAL_GAIN, VERTICAL_OFFSET].map(|field_offset| f32::from_bits(read_u32(field_offset)));
    if !gain.is_normal() || !offset.is_finite() {
        return Err(make_corruption_error(&file.name, "its header gives no vertical scale"));
    }
    let shape = if segment_count == 1 { vec![sample_count] } else { vec![segment_count, sample_count / segment_count] };
    let id = format!("{}/traces", file.name);
    if (gain, offset) == (1.0, 0.0) {
        return Ok(Some(vec![Table::from_number_type(id, shape, number_type, false).to_array_at(file, start)]));
    }
    let adc_codes = ByteSlice { source: file.bytes.clone(), start, length };
    let volts =
        InputFile { name: file.name.clone(), bytes: Rc::new(VoltageBytes { adc_codes, number_type, gain, offset }) };
    let float_type = NumberType::new(NumberKind::Float, VoltageBytes::SIZE as u64, cfg!(target_endian = "big"));
    Ok(float_type.map(|float_type| vec![Table::from_number_type(id, shape, float_type, false).to_array_at(&volts, 0)]))
}

/// Presents the stored ADC codes as `f32` voltages. Reads must be aligned to whole samples. Files of one capture can
/// have different vertical scales, so their samples are comparable only in volts.
struct VoltageBytes {
    adc_codes: ByteSlice,
    number_type: NumberType,
    gain: f32,
    offset: f32,
}

impl VoltageBytes {
    const SIZE: usize = size_of::<f32>();
}

impl Bytes for VoltageBytes {
    fn length(&self) -> u64 {
        self.adc_codes.length / self.number_type.size as u64 * Self::SIZE as u64
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let size = self.number_type.size;
        let mut adc_codes = vec![0; out.len() / Self::SIZE * size];
        self.adc_codes.read_at(offset / Self::SIZE as u64 * size as u64, &mut adc_codes)?;
        self.number_type.convert(&adc_codes, size, SampleType::F32, 0.0, out);
        for sample in out.as_chunks_mut().0 {
            *sample = (f32::from_ne_bytes(*sample) * self.gain - self.offset).to_ne_bytes();
        }
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        self.adc_codes.verify()
    }
}
