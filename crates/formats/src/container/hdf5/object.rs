//! Reads the object header of a group or dataset. Messages are parsed lazily, so an unused invalid one causes no error.

use super::file::{File, make_malformed_error};
use hdf5_reader::error::{Error as Hdf5Error, Result as Hdf5Result};
use hdf5_reader::messages::shared::{self, SharedMessage};
use hdf5_reader::messages::{MSG_CONTINUATION, MSG_NIL, continuation};
use hdf5_reader::{Storage, checksum::jenkins_lookup3, io::Cursor};
use std::collections::BTreeSet;

const MAX_HEADER_SIZE: u64 = 64 << 20;
/// Flags of a version 2 header.
const HAS_CREATION_ORDER: u8 = 0x04;
const HAS_ATTRIBUTE_LIMITS: u8 = 0x10;
const HAS_TIMES: u8 = 0x20;
/// Message flag: the body is a reference to a shared message.
const IS_SHARED: u8 = 0x02;

/// Signature of `hdf5_reader`'s message parsers: cursor, offset size, length size and message length.
pub(super) type Parser<T> = fn(&mut Cursor, u8, u8, usize) -> Hdf5Result<T>;

pub(super) fn parse<T>(file: &File, bytes: &[u8], parser: Parser<T>) -> Hdf5Result<T> {
    parser(&mut Cursor::new(bytes), file.offset_size, file.length_size, bytes.len())
}

struct Message {
    kind: u16,
    is_shared: bool,
    bytes: Vec<u8>,
}

pub(super) struct Object {
    messages: Vec<Message>,
}

/// A contiguous part of a header. Its messages start after `prefix_length` bytes.
struct Block {
    address: u64,
    length: u64,
    prefix_length: usize,
}

impl Object {
    pub fn read(file: &File, address: u64) -> Hdf5Result<Self> {
        let (first, flags) = read_first_block(file, address)?;
        let (mut blocks, mut visited, mut total_length) = (vec![first], BTreeSet::new(), 0u64);
        let mut messages = Vec::new();
        while let Some(block) = blocks.pop() {
            total_length = total_length.saturating_add(block.length);
            if total_length > MAX_HEADER_SIZE || !visited.insert(block.address) {
                return Err(make_malformed_error());
            }
            let bytes = file.read_range(block.address, block.length as usize)?;
            let bytes = if flags.is_some() { verify_and_strip_checksum(&bytes)? } else { &bytes };
            for message in split_messages(bytes.get(block.prefix_length..).ok_or_else(make_malformed_error)?, flags)? {
                if message.kind == MSG_CONTINUATION {
                    let next = parse(file, &message.bytes, continuation::parse)?;
                    let prefix_length = if flags.is_some() { b"OCHK".len() } else { 0 };
                    blocks.push(Block { address: next.offset, length: next.length, prefix_length });
                } else if message.kind != MSG_NIL {
                    messages.push(message);
                }
            }
        }
        Ok(Self { messages })
    }

    pub fn has_message(&self, kind: u16) -> bool {
        self.messages.iter().any(|message| message.kind == kind)
    }

    /// Iterates over the non-shared messages of type `kind`.
    pub fn find_messages(&self, kind: u16) -> impl Iterator<Item = &[u8]> {
        self.messages
            .iter()
            .filter(move |message| message.kind == kind && !message.is_shared)
            .map(|message| &message.bytes[..])
    }

    /// Returns the first message of type `kind`, following the reference if it is shared (as for a named datatype).
    pub fn read_message(&self, file: &File, kind: u16) -> Hdf5Result<Option<Vec<u8>>> {
        let Some(Message { is_shared, bytes, .. }) = self.messages.iter().find(|message| message.kind == kind) else {
            return Ok(None);
        };
        if !is_shared {
            return Ok(Some(bytes.clone()));
        }
        match shared::parse(&mut Cursor::new(bytes), kind, file.offset_size, file.length_size, bytes.len())? {
            SharedMessage::SharedInOhdr { address, .. } => Ok(Some(
                Self::read(file, address)?.find_messages(kind).next().ok_or_else(make_malformed_error)?.to_vec(),
            )),
            SharedMessage::SharedInSohm { .. } => {
                Err(Hdf5Error::UnsupportedEncoding("a table of shared messages".into()))
            }
        }
    }

    pub fn parse_message<T>(&self, file: &File, kind: u16, parser: Parser<T>) -> Hdf5Result<Option<T>> {
        self.read_message(file, kind)?.map(|bytes| parse(file, &bytes, parser)).transpose()
    }
}

/// Returns the first block and the header flags, which exist only in version 2.
fn read_first_block(file: &File, address: u64) -> Hdf5Result<(Block, Option<u8>)> {
    let start = file.read_range(address, file.len().saturating_sub(address).min(34) as usize)?;
    let mut cursor = Cursor::new(&start);
    match start[..] {
        [1, ..] => {
            cursor.skip(8)?;
            Ok((Block { address, length: 16 + u64::from(cursor.read_u32_le()?), prefix_length: 16 }, None))
        }
        [b'O', b'H', b'D', b'R', 2, flags, ..] => {
            let optional_length = |flag: u8, length: usize| if flags & flag == 0 { 0 } else { length };
            cursor.skip(6 + optional_length(HAS_TIMES, 16) + optional_length(HAS_ATTRIBUTE_LIMITS, 4))?;
            let (length, prefix_length) = (cursor.read_uvar(1 << (flags & 3))?, cursor.position());
            Ok((
                Block {
                    address,
                    length: length.saturating_add(prefix_length + 4),
                    prefix_length: prefix_length as usize,
                },
                Some(flags),
            ))
        }
        _ => Err(make_malformed_error()),
    }
}

fn verify_and_strip_checksum(block: &[u8]) -> Hdf5Result<&[u8]> {
    let (content, checksum) = block.split_last_chunk().ok_or_else(make_malformed_error)?;
    let (expected, actual) = (u32::from_le_bytes(*checksum), jenkins_lookup3(content));
    if expected == actual { Ok(content) } else { Err(Hdf5Error::ChecksumMismatch { expected, actual }) }
}

fn split_messages(block: &[u8], header_flags: Option<u8>) -> Hdf5Result<Vec<Message>> {
    // A message header is the type, the length (2 bytes), the flags (1 byte) and `skipped_length` unused bytes.
    let (kind_size, skipped_length) = match header_flags {
        None => (2, 3),
        Some(flags) => (1, if flags & HAS_CREATION_ORDER == 0 { 0 } else { 2 }),
    };
    let mut cursor = Cursor::new(block);
    let mut messages = Vec::new();
    while cursor.remaining() >= (kind_size + 3 + skipped_length) as u64 {
        let (kind, length, flags) = (cursor.read_uvar(kind_size)? as u16, cursor.read_u16_le()?, cursor.read_u8()?);
        cursor.skip(skipped_length)?;
        let bytes = cursor.read_bytes(length.into())?.to_vec();
        messages.push(Message { kind, is_shared: flags & IS_SHARED != 0, bytes });
    }
    Ok(messages)
}
