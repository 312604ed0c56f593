//! Reads NumPy `.npy` files: a header that is a Python literal, followed by the elements.

use super::{ensure_field_limit, make_corruption_error};
use crate::array::{Array, Member, NumberKind, NumberType, Table, compute_byte_length, hex};
use crate::bytes::InputFile;
use sca::{Code, Error, Result};
use serde_json::Value;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// By default, NumPy rejects headers longer than 10,000 bytes.
const MAX_HEADER_LENGTH: u64 = 1 << 16;
const OBJECTS: &str = "Python objects";
const TEXT: &str = "text";
/// NumPy stores text as UTF-32.
const CHARACTER_SIZE: u64 = 4;

pub(crate) fn is_npy(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

pub(super) fn list_arrays(file: &InputFile) -> Result<Vec<Array>> {
    let (mut table, start) = read_header(file)?;
    // A pickled array is listed instead of rejected, because datasets often include one that is not needed.
    let storage = match detect_pickle(&table) {
        Some(error) => Err(error),
        None => Ok(table.open_contiguous(file, start)?),
    };
    let is_text: Vec<bool> = table.members.iter_mut().map(convert_to_character_codes).collect();
    let arrays = table.to_arrays(file, storage).into_iter().zip(is_text);
    Ok(arrays.map(|(array, is_text)| if is_text { hex::reject_non_hex_text(array) } else { array }).collect())
}

/// Retypes a text member as character codes for hex detection. Returns whether `member` is text.
fn convert_to_character_codes(member: &mut Member) -> bool {
    let is_text = member.number_type.as_ref().is_err_and(|name| name == TEXT);
    if let Some(code) = NumberType::new(NumberKind::Unsigned, CHARACTER_SIZE, false).filter(|_| is_text) {
        member.number_type = Ok(code);
    }
    is_text
}

pub(crate) fn detect_pickle(table: &Table) -> Option<Error> {
    table.members.iter().any(|member| member.number_type.as_ref().is_err_and(|name| name == OBJECTS)).then(|| {
        let hint = "Save it as a numeric array, with rows of one length.";
        let message = format!("{} is pickled. A pickle could run code, so it is never opened. {hint}", table.id);
        Error::new(Code::Pickled, message)
    })
}

/// Returns the array description and the file offset of its elements.
pub(crate) fn read_header(file: &InputFile) -> Result<(Table, u64)> {
    let header_error = || make_corruption_error(&file.name, "its NumPy header cannot be read");
    file.ensure_min_length(12)?;
    let (length, start) = match file.read_up_to(0, 12)?.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, _, _]) => (u64::from(u16::from_le_bytes([a, b])), 10),
        Some(&[2 | 3, _, a, b, c, d]) => (u64::from(u32::from_le_bytes([a, b, c, d])), 12),
        _ => return Err(make_corruption_error(&file.name, "its header names no version of NumPy's format")),
    };
    if length > MAX_HEADER_LENGTH {
        return Err(make_corruption_error(&file.name, "its NumPy header claims an impossible length"));
    }
    file.ensure_min_length(start + length)?;
    let text = file.read_up_to(start, length as usize)?;
    let table = parse_header(&file.name, &String::from_utf8_lossy(&text)).ok_or_else(header_error)?;
    ensure_field_limit(&file.name, table.members.len())?;
    Ok((table, start + length))
}

fn parse_header(id: &str, literal: &str) -> Option<Table> {
    let header: Value = serde_json::from_str(&convert_to_json(literal)).ok()?;
    let mut members = Vec::new();
    let element_size = add_members(header.get("descr")?, String::new(), 0, Vec::new(), &mut members)?;
    let (shape, column_major) = (parse_shape(header.get("shape")?)?, header.get("fortran_order")?.as_bool()?);
    Some(Table { id: id.into(), shape, element_size, members, column_major })
}

/// Converts the header to JSON. They differ only in quotes, tuples, trailing commas and capitalization.
fn convert_to_json(literal: &str) -> String {
    let mut json = String::new();
    let mut quote = None;
    for character in literal.chars() {
        match (quote, character) {
            (None, '\'' | '"') => {
                quote = Some(character);
                json.push('"');
            }
            (Some(opening_quote), _) if opening_quote == character => {
                quote = None;
                json.push('"');
            }
            (Some(_), '"' | '\\') => json.extend(['\\', character]),
            (Some(_), _) => json.push(character),
            (None, '(') => json.push('['),
            (None, ')' | ']' | '}') => {
                json.truncate(json.trim_end_matches(',').len());
                json.push(if character == '}' { '}' } else { ']' });
            }
            // Python 2 appends an L to long integers.
            (None, 'L' | ' ') => {}
            (None, _) => json.push(character.to_ascii_lowercase()),
        }
    }
    json
}

fn parse_shape(tuple: &Value) -> Option<Vec<u64>> {
    tuple.as_array()?.iter().map(Value::as_u64).collect()
}

/// Flattens the dtype description `descr` into `members`. Returns its size in bytes.
fn add_members(
    descr: &Value,
    path: String,
    offset: u64,
    mut shape: Vec<u64>,
    members: &mut Vec<Member>,
) -> Option<u64> {
    let element_count = compute_byte_length("", &shape, 1).ok()?;
    let Some(code) = descr.as_str() else {
        let mut nested = Vec::new();
        let mut size = 0u64;
        for field in descr.as_array()? {
            let name = field.get(0)?;
            // A field name may be a (title, name) pair. Padding has an empty name.
            let name = name.get(1).unwrap_or(name).as_str()?;
            let shape = field.get(2).map_or(Some(Vec::new()), parse_shape)?;
            let target = if name.is_empty() { &mut Vec::new() } else { &mut nested };
            let field_size =
                add_members(field.get(1)?, format!("{path}/{name}"), offset.checked_add(size)?, shape, target)?;
            size = size.checked_add(field_size)?;
        }
        if element_count == 1 {
            members.extend(nested);
        } else {
            members.push(Member { path, offset, shape, number_type: Err("nested records".into()) });
        }
        return size.checked_mul(element_count);
    };
    let mut characters = code.trim_start_matches(['<', '>', '|', '=']).chars();
    let type_character = characters.next()?;
    let digits = characters.as_str().split('[').next()?;
    let size: u64 = if type_character == 'O' { 8 } else { digits.parse::<u32>().ok()?.into() };
    let number_type = |kind| NumberType::new(kind, size, code.starts_with('>'));
    let number_type = match type_character {
        'i' => number_type(NumberKind::Signed),
        'u' | 'b' => number_type(NumberKind::Unsigned),
        'f' => number_type(NumberKind::Float),
        'S' | 'V' => {
            shape.push(size);
            Some(NumberType::BYTE)
        }
        'U' => {
            shape.push(size);
            None
        }
        _ => None,
    };
    let name = match type_character {
        'O' => OBJECTS.into(),
        'U' if !code.starts_with('>') => TEXT.into(),
        'c' => "complex numbers".into(),
        _ => format!("values of type {code}"),
    };
    members.push(Member { path, offset, shape, number_type: number_type.ok_or(name) });
    (if type_character == 'U' { CHARACTER_SIZE * size } else { size }).checked_mul(element_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_headers_from_python_2_and_other_writers() {
        for literal in [
            "{'descr': '>i2', 'fortran_order': True, 'shape': (30L, 7L), }   \n",
            "{\"shape\":(30,7,),\"fortran_order\":True,\"descr\":\">i2\"}",
        ] {
            let table = parse_header("a", literal).unwrap();
            assert_eq!((table.shape, table.element_size, table.column_major), (vec![30, 7], 2, true));
            assert_eq!(table.members[0].number_type, Ok(NumberType::new(NumberKind::Signed, 2, true).unwrap()));
        }
    }

    #[test]
    fn flattens_records_with_text_and_padding() {
        let descr = "[('note', '<U3'), ('', '|V4'), (\"it's (L)\", [(('title', 'key'), '|u1', (16,))]), ('x', '<f8')]";
        let table = parse_header("a", &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': (5,)}}")).unwrap();
        let members: Vec<_> = table.members.iter().map(|member| (member.path.as_str(), member.offset)).collect();
        assert_eq!(members, [("/note", 0), ("/it's (L)/key", 16), ("/x", 32)]);
        assert_eq!(table.element_size, 40);
    }
}
