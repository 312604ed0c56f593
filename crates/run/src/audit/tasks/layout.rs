//! Prepares a capture for an audit: selects its rows, fits the alignment and interprets the metadata.

use super::QUICK_SCAN_ROWS;
use super::reader::SEGMENT_SAMPLES;
use crate::audit::model::ProfileMetadata;
use crate::capture::{Capture, DefectCounts, Origin, View, duplicates};
use crate::settings::validate_range;
use crate::{Align, Settings};
use rustc_hash::FxHashSet;
use sca::alignment::Alignment;
use sca::second_order::estimate_clock_period;
use sca::{Block, Intermediate, Key, Metadata, Result, Target, Warning, ensure, format_thousands};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The minimum training set size. With fewer rows, CPA on all rows outperforms a template.
const MIN_PROFILING_ROWS: usize = 200;
/// The row limits of the training, validation and test sets. More rows would only add time.
const MAX_SET_ROWS: [usize; 3] = [50_000, 5_000, 20_000];
const MAX_POOLED_ROWS: usize = 200_000;
/// The number of samples, from the centre of each trace, used to screen rows.
const SCREENED_SAMPLES: usize = 400;
/// The maximum of rows times samples used to fit an alignment.
const PATTERN_SAMPLES: usize = 1 << 24;

/// The source of each row's cipher key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeySource {
    #[default]
    Stored,
    /// The stored key is the last round key.
    LastRoundKey,
    Recovered(Key),
}

/// The rows, samples, alignment and metadata interpretation that an audit uses.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DatasetLayout {
    pub origin: Origin,
    pub samples: Range<usize>,
    /// Sorted row indices. `train` and `validation` are empty if the capture is too small to split.
    pub train: Vec<usize>,
    pub validation: Vec<usize>,
    pub test: Vec<usize>,
    /// All rows with the attacked key, for non-profiled attacks.
    pub pooled_rows: Vec<usize>,
    /// Whether the source has a separate group of attack rows, so that the other rows may have another key.
    pub is_grouped: bool,
    /// Its sample indices are relative to `samples.start`.
    pub alignment: Option<Alignment>,
    /// Each row's shift, by row index. Empty until the shifts are measured.
    pub shifts: Vec<i32>,
    /// Whether the shift varies along a trace, as it does with random delays.
    pub has_delays: bool,
    pub clock_period: Option<usize>,
    /// Whether the stored plaintexts are the cipher's ciphertexts, and vice versa.
    pub are_texts_swapped: bool,
    pub key_source: KeySource,
    pub has_training_keys: bool,
    /// Whether a stored plaintext and its ciphertext confirm the key of the first training row.
    pub is_training_key_verified: bool,
    /// Whether the stored keys differ among the rows.
    pub has_many_keys: bool,
    /// Whether the first training rows are representative, that is, not sorted by their texts.
    pub is_shuffled: bool,
    pub attacked_row: AttackedRow,
    pub warnings: Vec<Warning>,
}

/// The metadata of the first attacked row.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AttackedRow {
    pub input: Option<Block>,
    pub output: Option<Block>,
    pub key: Option<Key>,
}

impl AttackedRow {
    /// Returns `Some(false)` if `key` encrypts `input` to `output`, `Some(true)` if it decrypts it, and otherwise
    /// `None`.
    pub fn is_decrypted_by(&self, key: &Key) -> Option<bool> {
        let (input, output) = self.input.zip(self.output)?;
        [(input, output), (output, input)]
            .iter()
            .position(|(plaintext, ciphertext)| key.encrypt(plaintext) == *ciphertext)
            .map(|direction| direction == 1)
    }

    /// Whether both a plaintext and its ciphertext are stored, which a key can be tested against.
    pub fn has_text_pair(&self) -> bool {
        self.input.and(self.output).is_some()
    }

    /// Returns the possible cipher keys: the stored key and, if it has 16 bytes, the key whose last round key it is.
    pub fn get_key_interpretations(&self) -> impl Iterator<Item = (KeySource, Key)> + use<> {
        let as_last_round_key =
            self.key.filter(Key::is_aes_128).map(|key| Key::from_last_round_key(&key.first_round_key()));
        [(KeySource::Stored, self.key), (KeySource::LastRoundKey, as_last_round_key)]
            .into_iter()
            .filter_map(|(key_source, key)| Some((key_source, key?)))
    }

    /// The interpretation of the stored key that the text pair confirms, and whether the device decrypts.
    pub fn verify_key(&self) -> Option<(KeySource, bool)> {
        self.get_key_interpretations().find_map(|(key_source, key)| Some((key_source, self.is_decrypted_by(&key)?)))
    }
}

impl DatasetLayout {
    /// Prepares `capture`. With `profile_metadata`, a saved profile is applied and no rows are reserved for training.
    pub fn new(
        capture: &Capture,
        settings: &Settings,
        profile_metadata: Option<ProfileMetadata>,
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<Self> {
        let (shape, subset) = (capture.origin.shape, settings.subset);
        let samples = profile_metadata
            .as_ref()
            .map_or(subset.samples, |profile| Some([profile.samples.start, profile.samples.end]));
        ensure!(
            profile_metadata.as_ref().is_none_or(|profile| profile.samples.end <= shape.sample_count),
            InvalidInput,
            "The profile reads up to sample {}, and these traces have {}. Use it on traces like those it was learnt from.",
            format_thousands(samples.unwrap_or_default()[1]),
            format_thousands(shape.sample_count)
        );
        let samples = validate_range(
            "samples",
            samples.unwrap_or([0, shape.sample_count]),
            shape.sample_count,
            "samples a trace",
        )?;
        let attack_rows = subset.test.or(shape.profiling_row_count.map(|first| [first, shape.row_count]));
        let is_grouped = attack_rows.is_some();
        let pooled_rows =
            validate_range("test", attack_rows.unwrap_or([0, shape.row_count]), shape.row_count, "traces")?;
        let split = match subset.resolve(&shape) {
            Err(error) if subset.train.or(subset.validation).is_some() => return Err(error),
            rows => rows.ok().filter(|rows| rows.train.len() >= MIN_PROFILING_ROWS && profile_metadata.is_none()),
        };
        let sets = split.map_or([0..0, 0..0, pooled_rows.clone()], |rows| [rows.train, rows.validation, rows.test]);

        let mut layout = Self {
            origin: capture.origin.clone(),
            samples,
            train: Vec::new(),
            validation: Vec::new(),
            test: Vec::new(),
            pooled_rows: Vec::new(),
            is_grouped,
            alignment: None,
            shifts: Vec::new(),
            has_delays: false,
            clock_period: None,
            are_texts_swapped: profile_metadata.as_ref().is_some_and(|profile| profile.is_decryption),
            key_source: KeySource::Stored,
            has_training_keys: false,
            is_training_key_verified: false,
            has_many_keys: false,
            is_shuffled: false,
            attacked_row: AttackedRow::default(),
            warnings: capture.source.warnings(),
        };
        layout.screen_rows(capture, sets, on_progress)?;
        layout.interpret_metadata(capture)?;
        match profile_metadata {
            Some(profile_metadata) => {
                layout.alignment = profile_metadata.alignment.filter(|_| settings.align == Align::Auto)
            }
            None => layout.estimate_timing(capture, settings.align)?,
        }
        Ok(layout)
    }

    /// Whether there are training rows with a known key.
    pub fn can_profile(&self) -> bool {
        !self.train.is_empty() && (self.has_training_keys || matches!(self.key_source, KeySource::Recovered(_)))
    }

    /// Whether a recovered key can label the training rows, which requires that they have the attacked key.
    pub fn can_train_on_recovered_key(&self) -> bool {
        !self.train.is_empty() && !self.is_grouped && !self.has_many_keys
    }

    /// Returns the sorted indices of all rows in use.
    pub fn rows(&self) -> Vec<usize> {
        let mut rows = [&self.train[..], &self.validation, &self.test, &self.pooled_rows].concat();
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    /// Returns the intermediate values that can be computed from the stored texts.
    pub fn available_values(&self, are_texts_swapped: bool) -> impl Iterator<Item = Intermediate> {
        let AttackedRow { input, output, .. } = self.attacked_row;
        Intermediate::ALL
            .into_iter()
            .filter(move |value| if value.is_last_round() == are_texts_swapped { input } else { output }.is_some())
    }

    /// Reads the metadata of `rows`. Missing keys are filled with zeros, so that a candidate is always an offset from a
    /// key.
    pub fn read_metadata(&self, capture: &Capture, rows: &[usize]) -> Result<Metadata> {
        let stored = capture.source.read_metadata(rows[0]..rows[rows.len() - 1] + 1)?;
        let mut metadata = stored.select(&rows.iter().map(|row| row - rows[0]).collect::<Vec<_>>());
        if self.are_texts_swapped {
            std::mem::swap(&mut metadata.plaintexts, &mut metadata.ciphertexts);
        }
        let keys = metadata.keys.get_or_insert_with(|| vec![Key::from([0; 16]); rows.len()]);
        match self.key_source {
            KeySource::Stored => {}
            KeySource::LastRoundKey => keys
                .chunk_by_mut(|a, b| a == b)
                .for_each(|equal_keys| equal_keys.fill(Key::from_last_round_key(&equal_keys[0].first_round_key()))),
            KeySource::Recovered(key) => keys.fill(key),
        }
        Ok(metadata)
    }

    /// Reads the key of the first attacked row, which scores refer to. Other rows keep their keys' XOR offsets from it.
    pub fn read_reference_key(&self, capture: &Capture) -> Result<Key> {
        Ok(self.read_metadata(capture, &self.test[..1])?.keys.expect("missing keys are filled with zeros")[0])
    }

    /// Fills the sets with the rows that are neither defective nor duplicates.
    fn screen_rows(
        &mut self,
        capture: &Capture,
        sets: [Range<usize>; 3],
        on_progress: &mut dyn FnMut(f32),
    ) -> Result<()> {
        let has_plaintexts = capture.source.read_metadata(sets[2].start..sets[2].start + 1)?.plaintexts.is_some();
        let target = Target {
            value: if has_plaintexts { Intermediate::Sbox } else { Intermediate::LastSbox },
            ..Target::default()
        };
        let margin = self.samples.len().saturating_sub(SCREENED_SAMPLES) / 2;
        let centre_samples = self.samples.start + margin..self.samples.end - margin;
        let sets = sets.map(|rows| rows.start..rows.end.min(rows.start + MAX_POOLED_ROWS));
        let (total_rows, mut rows_read) = (sets.iter().map(Range::len).sum::<usize>(), 0);
        let mut views = Vec::new();
        for rows in sets.clone().map(Vec::from_iter) {
            // An empty set gets the same metadata fields as the test set.
            let metadata = match rows[..] {
                [] => capture.source.read_metadata(sets[2].start..sets[2].start + 1)?.select(&[]),
                [first, ..] => capture.source.read_metadata(first..first + rows.len())?,
            };
            let on_part_progress =
                &mut |progress| on_progress((rows_read as f32 + progress * rows.len() as f32) / total_rows as f32);
            let traces = capture.read_raw(&rows, centre_samples.clone(), on_part_progress)?;
            rows_read += rows.len();
            views.push(View::from_screened_rows(rows, traces, metadata));
        }
        let Ok(mut views) = <[View; 3]>::try_from(views) else { unreachable!("there are three sets") };
        self.warnings
            .extend(views.iter().fold(DefectCounts::default(), |sum, view| sum.merge(view.defects)).warnings());
        let duplicates =
            duplicates::find_duplicates(views.each_ref().map(|view| (&view.metadata, Some(&view.traces))), &target)?;
        self.warnings.extend(duplicates.warnings.concat());
        views.iter_mut().zip(&duplicates.flags).for_each(|(view, flags)| _ = view.remove_rows(flags));
        self.has_training_keys = views[0].metadata.keys.is_some();
        let first_texts = || target.texts(&views[0].metadata).into_iter().flatten().take(QUICK_SCAN_ROWS);
        self.is_shuffled =
            (0..16).all(|byte| first_texts().map(|text| text[byte]).collect::<FxHashSet<_>>().len() > 240);
        let keys_vary = |views: &[View]| {
            let mut keys = views.iter().flat_map(|view| view.metadata.keys.iter().flatten());
            keys.next().is_some_and(|first| keys.any(|key| key != first))
        };
        self.has_many_keys = keys_vary(&views);
        let many_keys_message =
            "The traces under attack have many keys. They are attacked as if all had the first one's.";
        self.warnings.extend(keys_vary(&views[2..]).then(|| Warning::new("many-keys", many_keys_message)));

        // The training set retains some duplicates, which would inflate the significance of CPA.
        let empty_metadata = views[0].metadata.select(&[]);
        let [.., duplicate_flags] = duplicates::find_duplicates(
            [(&empty_metadata, None), (&empty_metadata, None), (&views[0].metadata, None)],
            &target,
        )?
        .flags;
        let sets = views.map(|view| view.rows);
        let unique_train_rows = sets[0]
            .iter()
            .zip(duplicate_flags)
            .filter(|(_, is_duplicate)| !is_duplicate)
            .map(|(&row, _)| row)
            .collect();
        self.pooled_rows = if self.is_grouped {
            sets[2].clone()
        } else {
            [unique_train_rows, sets[1].clone(), sets[2].clone()].concat()
        };
        self.pooled_rows.sort_unstable();
        self.pooled_rows.truncate(MAX_POOLED_ROWS);
        ensure!(
            !self.pooled_rows.is_empty(),
            InvalidSubset,
            "No trace under attack is usable: each is blank, damaged or a repeat."
        );
        let is_split = sets[0].len() >= MIN_PROFILING_ROWS / 2 && sets.iter().all(|rows| rows.len() >= 2);
        let mut sets = if is_split { sets } else { [Vec::new(), Vec::new(), self.pooled_rows.clone()] };
        sets.iter_mut().zip(MAX_SET_ROWS).for_each(|(rows, max_rows)| rows.truncate(max_rows));
        [self.train, self.validation, self.test] = sets;
        Ok(())
    }

    /// Determines the cipher direction and which round's key is stored, from a plaintext and its ciphertext.
    fn interpret_metadata(&mut self, capture: &Capture) -> Result<()> {
        let read_row = |row: usize| -> Result<AttackedRow> {
            let Metadata { plaintexts, ciphertexts, keys, .. } = capture.source.read_metadata(row..row + 1)?;
            let [input, output] = [plaintexts, ciphertexts].map(|field| field.map(|blocks| blocks[0]));
            Ok(AttackedRow { input, output, key: keys.map(|keys| keys[0]) })
        };
        self.attacked_row = read_row(self.test[0])?;
        if let Some(interpretation) = read_row(*self.train.first().unwrap_or(&self.test[0]))?.verify_key() {
            self.is_training_key_verified = true;
            (self.key_source, self.are_texts_swapped) = interpretation;
        }
        Ok(())
    }

    /// Fits the alignment pattern, detects random delays and estimates the clock period.
    fn estimate_timing(&mut self, capture: &Capture, align: Align) -> Result<()> {
        let rows = if self.train.is_empty() { &self.pooled_rows } else { &self.train };
        let rows = &rows[..rows.len().min((PATTERN_SAMPLES / self.samples.len()).clamp(128, Alignment::MAX_FIT_ROWS))];
        let mut traces = self.read(capture, rows, &[vec![self.samples.clone()]], &mut |_| ())?.remove(0);
        self.alignment = (align == Align::Auto).then(|| Alignment::fit(&traces)).flatten();
        self.alignment.iter().for_each(|alignment| _ = alignment.apply(&mut traces));
        let segments = (1..4).map(|quarter| quarter * traces.width / 4).filter(|_| traces.width > 2 * SEGMENT_SAMPLES);
        let segments = segments.map(|centre| traces.window(centre - SEGMENT_SAMPLES / 2..centre + SEGMENT_SAMPLES / 2));
        self.has_delays = align == Align::Auto && segments.filter_map(|segment| Alignment::fit(&segment)).count() >= 2;
        self.clock_period = estimate_clock_period(&traces.estimate_mean());
        Ok(())
    }
}
