//! Alternating estimation of the shifts and the pattern.

use super::matching::Matcher;
use super::rows::{Row, compute_energy, compute_percentile, compute_residual};

const MAX_ITERATIONS: usize = 6;

type ShiftSelector = fn(&mut Matcher, &[f32]) -> i32;

/// The estimated shift of each row.
#[derive(Clone)]
pub struct ShiftEstimates {
    pub shifts: Vec<i32>,
    pub max_shift: usize,
}

impl ShiftEstimates {
    /// Creates estimates with every shift 0.
    pub fn zeros(row_count: usize) -> Self {
        Self { shifts: vec![0; row_count], max_shift: 0 }
    }

    /// Subtracts the median from `shifts`, which minimises the samples lost at the edges. `max_shift` includes a margin
    /// for later iterations.
    pub fn from_shifts(mut shifts: Vec<i32>, shift_limit: usize) -> Self {
        let median = compute_percentile(shifts.iter().map(|&shift| shift as f32), 50) as i32;
        shifts.iter_mut().for_each(|shift| *shift -= median);
        Self { max_shift: shift_limit.min(2 * compute_robust_max_shift(&shifts) + 4), shifts }
    }

    /// Matches the even rows to the mean of the odd rows, then the reverse. A row is excluded from its pattern because
    /// it would match its own contribution and keep its initial shift.
    pub fn rematch_rows(&self, rows: &[Row], select_shift: ShiftSelector) -> Self {
        let mut updated = self.clone();
        for parity in 0..2 {
            let pattern = updated
                .average_rows(rows[0].len(), updated.pair_with_offsets(rows).skip(1 - parity).step_by(2).flatten());
            let mut matcher = Matcher::new(self.trim_margins(&pattern), self.max_shift);
            for (row, shift) in rows.iter().zip(&mut updated.shifts).skip(parity).step_by(2) {
                *shift = select_shift(&mut matcher, self.trim_margins(row));
            }
        }
        updated
    }

    /// Rematches until at most 1% of the shifts change, or for `MAX_ITERATIONS`.
    pub fn iterate_to_convergence(mut self, rows: &[Row], select_shift: ShiftSelector, shift_limit: usize) -> Self {
        for _ in 0..MAX_ITERATIONS {
            let previous = Self::from_shifts(self.shifts, shift_limit);
            self = previous.rematch_rows(rows, select_shift);
            let changed_count =
                self.shifts.iter().zip(&previous.shifts).filter(|(current, previous)| current != previous).count();
            if changed_count <= rows.len() / 100 {
                break;
            }
        }
        self
    }

    /// Reduces `max_shift` to what unseen traces may need. A larger value would allow matches at more distant clock
    /// cycles.
    pub fn shrink_max_shift(&mut self) {
        let robust_max = compute_robust_max_shift(&self.shifts);
        self.max_shift = self.max_shift.min(robust_max + robust_max / 10 + 10 * robust_max / self.shifts.len() + 1);
    }

    /// The number of samples at each end that are excluded from matching, so that a trace can be shifted slightly
    /// beyond all others.
    pub fn margin(&self) -> usize {
        self.max_shift / 4
    }

    /// Returns `values` without [`Self::margin`] samples at each end.
    pub fn trim_margins<'a>(&self, values: &'a [f32]) -> &'a [f32] {
        &values[self.margin()..values.len() - self.margin()]
    }

    /// Yields each row with its offset in the pattern, or `None` if its shift exceeds `max_shift`.
    fn pair_with_offsets<'a>(&self, rows: &'a [Row]) -> impl Iterator<Item = Option<(&'a Row, usize)>> {
        let to_offset = |shift: i32| {
            (shift.unsigned_abs() as usize <= self.max_shift).then(|| (self.max_shift as i32 - shift) as usize)
        };
        rows.iter().zip(&self.shifts).map(move |(row, &shift)| Some((row, to_offset(shift)?)))
    }

    /// Averages the rows at their offsets. A sample that no row covers is 0, the mean of a centred row.
    fn average_rows<'a>(&self, width: usize, rows_with_offsets: impl Iterator<Item = (&'a Row, usize)>) -> Vec<f32> {
        let length = width + 2 * self.max_shift;
        let (mut sums, mut counts) = (vec![0.0; length], vec![0.0f32; length]);
        for (row, offset) in rows_with_offsets {
            sums[offset..].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            counts[offset..][..width].iter_mut().for_each(|count| *count += 1.0);
        }
        sums.iter().zip(counts).map(|(sum, count)| sum / count.max(1.0)).collect()
    }

    /// Returns the mean of the aligned rows.
    pub fn compute_pattern(&self, rows: &[Row]) -> Vec<f32> {
        self.average_rows(rows[0].len(), self.pair_with_offsets(rows).flatten())
    }

    /// Returns the residual against the pattern of each row whose shift is within `max_shift`.
    pub fn compute_residuals(&self, rows: &[Row]) -> Vec<Row> {
        let pattern = self.compute_pattern(rows);
        self.pair_with_offsets(rows).flatten().map(|(row, offset)| compute_residual(row, &pattern[offset..])).collect()
    }

    /// Returns each row's reduction in log squared distance from the pattern of `other` to the pattern of `self`.
    pub fn compute_improvements(&self, other: &Self, rows: &[Row]) -> Vec<f32> {
        let residuals = [other, self].map(|estimates| estimates.compute_residuals(rows));
        let log_energy = |residual: &Row, row: &Row| {
            (compute_energy(residual) + 1e-6 * compute_energy(row) + f32::MIN_POSITIVE).ln()
        };
        let improvement = |((before, after), row)| log_energy(before, row) - log_energy(after, row);
        residuals[0].iter().zip(&residuals[1]).zip(rows).map(improvement).collect()
    }
}

/// Returns the 99th percentile of the absolute shifts, which ignores outliers.
fn compute_robust_max_shift(shifts: &[i32]) -> usize {
    compute_percentile(shifts.iter().map(|shift| shift.abs() as f32), 99) as usize
}
