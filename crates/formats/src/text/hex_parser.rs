//! Parses the hex notations used in source code, hex dumps and tables.

/// Returns the digits after a `0x` or `\x` prefix, or `None` if `token` has no prefix.
pub(crate) fn strip_hex_prefix(token: &[u8]) -> Option<&[u8]> {
    if let [b'0', b'x' | b'X', digits @ ..] | [b'\\', b'x', digits @ ..] = token { Some(digits) } else { None }
}

#[inline(always)]
pub(crate) fn parse_hex_byte(token: &[u8]) -> Option<u8> {
    match *strip_hex_prefix(token).unwrap_or(token) {
        [low] => parse_hex_pair([b'0', low]),
        [high, low] => parse_hex_pair([high, low]),
        _ => None,
    }
}

/// Does not branch between digits and letters, because that branch would be unpredictable.
#[inline(always)]
pub(crate) fn parse_hex_pair([high, low]: [u8; 2]) -> Option<u8> {
    let value = |digit: u8| (digit & 15) + 9 * (digit >> 6);
    (high.is_ascii_hexdigit() & low.is_ascii_hexdigit()).then(|| value(high) << 4 | value(low))
}

/// Splits a list in any common source code or hex dump notation into its values.
pub(crate) fn tokenize(cell: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    // ChipWhisperer prints a block as CWbytearray(b'2b 7e ...').
    let cell = cell.strip_prefix(b"CWbytearray(b").or(cell.strip_prefix(b"b'")).unwrap_or(cell);
    // A dash is a separator only in the pattern 2b-7e-...; otherwise it is a minus sign.
    let has_dashes = matches!(cell, [_, _, b'-', _, _, b'-', ..]);
    let is_separator = move |byte: u8| {
        matches!(byte, 0..=b' ' | b',' | b';' | b':' | b'[' | b']' | b'{' | b'}' | b'(' | b')' | b'\'' | b'"')
            || has_dashes && byte == b'-'
    };
    let runs = cell.chunk_by(move |&left, &right| !is_separator(left) && !is_separator(right) && right != b'\\');
    runs.filter(move |run| !is_separator(run[0]))
}

/// Parses a list of hex bytes, either packed or separated.
pub(crate) fn parse_hex_bytes(list: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for token in tokenize(list) {
        match (strip_hex_prefix(token), strip_hex_prefix(token).unwrap_or(token).as_chunks()) {
            // Python's `hex()` omits a leading zero.
            (Some([_]), _) => bytes.push(parse_hex_byte(token)?),
            (_, (pairs, [])) => pairs.iter().try_for_each(|&pair| parse_hex_pair(pair).map(|byte| bytes.push(byte)))?,
            _ => return None,
        }
    }
    Some(bytes)
}
