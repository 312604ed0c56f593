//! An LRU cache of open files. Each open file uses many megabytes of buffers, so only `MAX_OPEN_FILES` stay open.

use crate::array::{Array, Matrix, Storage, TileCallback};
use sca::Result;
use std::{cell::Cell, cell::RefCell, ops::Range, rc::Rc};

const MAX_OPEN_FILES: usize = 4;

/// Reopens a file and lists its arrays.
pub(super) type ArrayLoader = Rc<dyn Fn() -> Result<Vec<Array>>>;

/// In LRU order: the most recently read file is last.
#[derive(Clone, Default)]
pub(super) struct OpenFileCache(Rc<RefCell<Vec<OpenFile>>>);

type OpenFile = (ArrayLoader, Vec<Array>);

struct LazyStorage {
    files: OpenFileCache,
    load_arrays: ArrayLoader,
    array_index: usize,
    is_verified: Cell<bool>,
}

impl OpenFileCache {
    /// Returns a matrix with the type and shape of `template` that reads array `array_index` of `load_arrays` on
    /// demand.
    pub fn make_lazy_matrix(&self, load_arrays: ArrayLoader, array_index: usize, template: &Matrix) -> Matrix {
        let storage = LazyStorage { files: self.clone(), load_arrays, array_index, is_verified: Cell::default() };
        Matrix::from_storage(storage, template.number_type, template.row_count, template.column_count)
    }
}

impl Storage for LazyStorage {
    fn read(&self, rows: Range<usize>, span: Range<u64>, on_tile: TileCallback) -> Result<()> {
        let mut files = self.files.0.borrow_mut();
        let arrays = match files.iter().position(|(load_arrays, _)| Rc::ptr_eq(load_arrays, &self.load_arrays)) {
            Some(position) => files.remove(position).1,
            None => (self.load_arrays)()?,
        };
        let Array { matrix, file, .. } = &arrays[self.array_index];
        let matrix = matrix.clone()?;
        matrix.read_tiles(matrix.number_type, 0, rows, span, on_tile)?;
        if !self.is_verified.get() {
            file.verify()?;
            self.is_verified.set(true);
        }
        if files.len() == MAX_OPEN_FILES {
            files.remove(0);
        }
        files.push((self.load_arrays.clone(), arrays));
        Ok(())
    }

    fn is_cheap_to_read(&self) -> bool {
        false
    }
}
