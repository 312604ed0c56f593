//! Reads the outputs of an external model for one or more epochs.

use crate::InputFile;
use crate::array::{Matrix, NumberKind, Table, format_shape, squeeze_shape};
use crate::container::{HEAD_LENGTH, make_format_error, npy, zip};
use crate::text::{KeyRedactor, get_natural_sort_key};
use sca::{Code, Error, Result, ensure, format_thousands};

/// 1 GiB of `f32` values.
const MAX_VALUES_PER_EPOCH: u64 = 1 << 28;

/// Whether `row` is non-negative and sums to 1. The tolerance of 0.02 allows for 16-bit floats.
pub fn is_distribution(row: &[f32]) -> bool {
    row.iter().all(|&value| value >= 0.0) && (row.iter().sum::<f32>() - 1.0).abs() < 0.02
}

/// The epochs in one `.npy` file.
struct EpochFile {
    file: InputFile,
    epoch_count: usize,
    /// The concatenated rows of all epochs or, if `column_major`, one column per epoch.
    matrix: Matrix,
    column_major: bool,
}

/// A reader for per-epoch class scores of an external model.
pub struct Predictions {
    /// Whether the predictions are in an archive that also contains trace files.
    pub(crate) has_sibling_trace_files: bool,
    epoch_files: Vec<EpochFile>,
    row_count: usize,
    class_count: usize,
}

impl Predictions {
    /// Opens float arrays of shape traces x classes or epochs x traces x classes, from `.npy` or `.npz` files. Epochs
    /// follow the natural sort order of the file names: epoch2 before epoch10.
    pub fn open(files: &[InputFile]) -> Result<Self> {
        let (mut arrays, mut redactor) = (Vec::new(), KeyRedactor::default());
        let mut has_sibling_trace_files = false;
        for file in files {
            let file = &InputFile { name: redactor.redact(&file.name), bytes: file.bytes.clone() };
            if zip::is_zip(&file.read_up_to(0, HEAD_LENGTH)?) {
                let members = zip::list_members(file, &mut redactor)?;
                has_sibling_trace_files |= !members.trace_files.is_empty();
                for member in members.arrays {
                    arrays.push(member.open()?);
                }
            } else {
                arrays.push(file.clone());
            }
        }
        ensure!(!arrays.is_empty(), NoFile, "No predictions were given. Choose an .npy or .npz file of them.");
        let mut order: Vec<_> = arrays.iter().map(|file| get_natural_sort_key(&file.name)).zip(0..).collect();
        order.sort_unstable();

        let mut predictions = Self { has_sibling_trace_files, epoch_files: Vec::new(), row_count: 0, class_count: 0 };
        for (_, index) in order {
            predictions.add_file(&arrays[index])?;
        }
        Ok(predictions)
    }

    fn add_file(&mut self, file: &InputFile) -> Result<()> {
        let head = file.read_up_to(0, HEAD_LENGTH)?;
        if !npy::is_npy(&head) {
            return Err(make_format_error(file, &head, "a NumPy file"));
        }
        let (table, start) = npy::read_header(file)?;
        npy::detect_pickle(&table).map_or(Ok(()), Err)?;
        table.byte_length()?;
        let (name, shape) = (&file.name, format_shape(&table.shape));
        let (epoch_count, row_count, class_count) = match (&table.shape[..], &squeeze_shape(&table.shape)[..]) {
            (_, &[epoch_count, row_count, class_count]) => (epoch_count, row_count, class_count),
            (_, &[row_count, class_count]) | (&[row_count, class_count], _) => (1, row_count, class_count),
            _ => (0, 0, 0),
        };
        let is_float = matches!(&table.members[..], [member] if member.number_type.as_ref().is_ok_and(|number_type| number_type.kind == NumberKind::Float));
        ensure!(
            is_float && epoch_count * row_count * class_count > 0,
            NotPredictions,
            "{name}, of shape {shape}, does not hold predictions. They are floats: traces x classes, or epochs x \
             traces x classes."
        );
        ensure!(
            row_count * class_count <= MAX_VALUES_PER_EPOCH,
            TooLarge,
            "{name}, of shape {shape}, has more than the limit of {} values an epoch. Save fewer traces.",
            format_thousands(MAX_VALUES_PER_EPOCH)
        );
        let dimensions = (row_count as usize, class_count as usize);
        ensure!(
            self.epoch_files.is_empty() || dimensions == (self.row_count, self.class_count),
            WrongShape,
            "{name} has the shape {shape}, but the epochs before it have {} x {}. Give only one run's predictions.",
            format_thousands(self.row_count),
            format_thousands(self.class_count)
        );
        (self.row_count, self.class_count) = dimensions;

        let column_major = table.column_major;
        let shape = if column_major {
            vec![class_count * row_count, epoch_count]
        } else {
            vec![epoch_count * row_count, class_count]
        };
        let flat_table = Table { shape, column_major: false, ..table };
        let matrix = flat_table.to_arrays(file, flat_table.open_contiguous(file, start)).swap_remove(0).matrix?;
        // A single row is read as a column vector, so transpose it back.
        let matrix = if matrix.row_count as u64 == flat_table.shape[0] { matrix } else { matrix.transpose() };
        self.epoch_files.push(EpochFile {
            file: file.clone(),
            epoch_count: epoch_count as usize,
            matrix,
            column_major,
        });
        Ok(())
    }

    /// The number of epochs in all files.
    pub fn epoch_count(&self) -> usize {
        self.epoch_files.iter().fold(0, |sum, epoch_file| sum.saturating_add(epoch_file.epoch_count))
    }

    /// The number of traces per epoch.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The number of scores per trace.
    pub fn class_count(&self) -> usize {
        self.class_count
    }

    /// Reads at most `count` leading rows of the first epoch.
    pub(crate) fn read_first_rows(&self, count: usize) -> Result<Vec<f32>> {
        let (epoch_file, count, class_count) = (&self.epoch_files[0], count.min(self.row_count), self.class_count);
        if !epoch_file.column_major {
            return epoch_file.matrix.read_floats(0..count, 0..class_count);
        }
        let column =
            |class: usize| epoch_file.matrix.read_floats(class * self.row_count..class * self.row_count + count, 0..1);
        let columns = (0..class_count).map(column).collect::<Result<Vec<_>>>()?;
        Ok((0..count * class_count)
            .map(|flat_index| columns[flat_index % class_count][flat_index / class_count])
            .collect())
    }

    /// Reads the unmodified values of the zero-based epoch `index` in row-major order.
    pub fn read_epoch(&self, index: usize) -> Result<Vec<f32>> {
        let (row_count, class_count) = (self.row_count, self.class_count);
        let mut local_index = index;
        for epoch_file in &self.epoch_files {
            if local_index >= epoch_file.epoch_count {
                local_index -= epoch_file.epoch_count;
                continue;
            }
            let values = if epoch_file.column_major {
                let columns =
                    epoch_file.matrix.read_floats(0..row_count * class_count, local_index..local_index + 1)?;
                (0..row_count * class_count)
                    .map(|flat_index| columns[flat_index % class_count * row_count + flat_index / class_count])
                    .collect()
            } else {
                epoch_file.matrix.read_floats(local_index * row_count..(local_index + 1) * row_count, 0..class_count)?
            };
            epoch_file.file.bytes.verify()?;
            return Ok(values);
        }
        Err(Error::new(
            Code::OutOfRange,
            format!("There is no epoch {index} among the {} predicted.", self.epoch_count()),
        ))
    }
}
