//! Reads an object's links and attributes, from its header (compact storage) or an indexed heap (dense storage).

use super::file::{File, TOO_MANY_LINKS, make_malformed_error};
use super::object::{Object, parse};
use crate::container::MAX_ARRAYS;
use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::error::{Error as Hdf5Error, Result as Hdf5Result};
use hdf5_reader::fractal_heap::{FractalHeap, FractalHeapDirectBlockCache};
use hdf5_reader::messages::attribute::{self, AttributeMessage};
use hdf5_reader::messages::link::{self, LinkTarget};
use hdf5_reader::messages::symbol_table_msg::{self, SymbolTableMessage};
use hdf5_reader::messages::{MSG_ATTRIBUTE, MSG_ATTRIBUTE_INFO, MSG_LINK, MSG_LINK_INFO, MSG_SYMBOL_TABLE};
use hdf5_reader::messages::{attribute_info, link_info};
use hdf5_reader::{Storage, btree_v1, io::Cursor, local_heap::LocalHeap, symbol_table::SymbolTableNode};

const MAX_NAME_LENGTH: usize = 1 << 12;

/// Returns the name and address of each hard link, sorted by name.
pub(super) fn read_links(file: &File, group: &Object) -> Hdf5Result<Vec<(String, u64)>> {
    if let Some(table) = group.parse_message(file, MSG_SYMBOL_TABLE, symbol_table_msg::parse)? {
        return read_symbol_table(file, &table);
    }
    let mut links = Vec::new();
    let mut add_link = |bytes: &[u8]| {
        let link = parse(file, bytes, link::parse)?;
        if let LinkTarget::Hard { address } = link.target {
            links.push((link.name, address));
        }
        Ok(())
    };
    group.find_messages(MSG_LINK).try_for_each(&mut add_link)?;
    if let Some(info) = group.parse_message(file, MSG_LINK_INFO, link_info::parse)? {
        for_each_heap_message(
            file,
            info.fractal_heap_address,
            info.btree_name_index_address,
            MAX_ARRAYS,
            &mut |bytes| add_link(&bytes?),
        )?;
    }
    links.sort_unstable();
    Ok(links)
}

/// Reads the links of a group in the original file format, which is h5py's default.
fn read_symbol_table(file: &File, table: &SymbolTableMessage) -> Hdf5Result<Vec<(String, u64)>> {
    let (offset_size, length_size) = (file.offset_size, file.length_size);
    let heap = LocalHeap::parse_at_storage(file, table.heap_address, offset_size, length_size)?;
    let names = file.read_range(heap.data_segment_address, heap.data_segment_size.try_into().unwrap_or(usize::MAX))?;
    let nodes = btree_v1::collect_btree_v1_leaves_storage(
        file,
        table.btree_address,
        offset_size,
        length_size,
        None,
        &[],
        None,
    )?;
    let mut links = Vec::new();
    for (_, address) in nodes {
        let entry_count = Cursor::new(&file.read_range(address, 8)?[6..]).read_u16_le()?;
        let node = file.read_range(address, 8 + usize::from(entry_count) * (2 * usize::from(offset_size) + 24))?;
        for entry in SymbolTableNode::parse(&mut Cursor::new(&node), offset_size, length_size)?.entries {
            let rest = usize::try_from(entry.link_name_offset).ok().and_then(|start| names.get(start..));
            let name = rest
                .ok_or_else(make_malformed_error)?
                .iter()
                .copied()
                .take(MAX_NAME_LENGTH)
                .take_while(|&byte| byte != 0);
            // A soft link has no address.
            if file.is_defined(entry.object_header_address) {
                links.push((String::from_utf8_lossy(&name.collect::<Vec<_>>()).into(), entry.object_header_address));
            }
            if links.len() > MAX_ARRAYS {
                return Err(Hdf5Error::Other(TOO_MANY_LINKS.into()));
            }
        }
    }
    Ok(links)
}

/// Skips unreadable attributes, because the datasets do not depend on them.
pub(super) fn for_each_attribute(file: &File, object: &Object, on_attribute: &mut dyn FnMut(AttributeMessage)) {
    let mut add_attribute =
        |bytes: &[u8]| parse(file, bytes, attribute::parse).into_iter().for_each(&mut *on_attribute);
    object.find_messages(MSG_ATTRIBUTE).for_each(&mut add_attribute);
    if let Ok(Some(info)) = object.parse_message(file, MSG_ATTRIBUTE_INFO, attribute_info::parse) {
        let _ = for_each_heap_message(
            file,
            info.fractal_heap_address,
            info.btree_name_index_address,
            usize::MAX,
            &mut |bytes| {
                bytes.iter().for_each(|bytes| add_attribute(bytes));
                Ok(())
            },
        );
    }
}

type MessageCallback<'a> = &'a mut dyn FnMut(Hdf5Result<Vec<u8>>) -> Hdf5Result<()>;

fn for_each_heap_message(
    file: &File,
    heap: u64,
    index: u64,
    max_records: usize,
    on_message: MessageCallback,
) -> Hdf5Result<()> {
    if !file.is_defined(heap) {
        return Ok(());
    }
    let (offset_size, length_size) = (file.offset_size, file.length_size);
    let heap = FractalHeap::parse_at_storage(file, heap, offset_size, length_size)?;
    let index = BTreeV2Header::parse_at_storage(file, index, offset_size, length_size)?;
    if index.total_records > max_records as u64 {
        return Err(Hdf5Error::Other(TOO_MANY_LINKS.into()));
    }
    let mut blocks = FractalHeapDirectBlockCache::default();
    for record in collect_btree_v2_records_storage(file, &index, offset_size, length_size, None, &[], None)? {
        let (BTreeV2Record::LinkNameHash { heap_id, .. } | BTreeV2Record::AttributeNameHash { heap_id, .. }) = record
        else {
            return Err(make_malformed_error());
        };
        on_message(heap.get_object_storage_cached(&heap_id, file, offset_size, length_size, &mut blocks))?;
    }
    Ok(())
}
