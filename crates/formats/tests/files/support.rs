use sca::{Code, TraceSource};
use serde::Deserialize;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::{cell::Cell, fs, process::Command, rc::Rc, sync::LazyLock};
use stillpoint_formats::{Bytes, FileSource, InputFile, Inspection, Mapping, Requirement};

pub fn get_repository_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub static FIXTURE_DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let fixtures = get_repository_root().join("tests/fixtures");
    let status = Command::new("python").arg(fixtures.join("write_cases.py")).arg("native").status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "the generator failed: run scripts/test, or source scripts/env"
    );
    fixtures.join("generated/native")
});

/// A generated test case. `tests/fixtures/cases.py` documents the fields under their JSON names.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    pub files: Vec<String>,
    pub mapping: Mapping,
    #[serde(rename = "truth")]
    pub reference: Option<String>,
    #[serde(rename = "has")]
    pub optional_fields: Vec<String>,
    #[serde(rename = "split")]
    pub has_test_set: bool,
    #[serde(rename = "corner")]
    pub window_origin: Option<[usize; 2]>,
    pub warnings: Vec<String>,
    pub code: Option<Code>,
    #[serde(rename = "says")]
    pub expected_message: String,
    #[serde(rename = "inspects")]
    pub is_inspectable: bool,
    #[serde(rename = "opens")]
    pub is_openable: bool,
}

impl Case {
    pub fn load_all() -> Vec<Self> {
        serde_json::from_slice(&fs::read(FIXTURE_DIRECTORY.join("cases.json")).unwrap()).unwrap()
    }

    pub fn from_name(name: &str) -> Self {
        Self::load_all().into_iter().find(|case| case.name == name).unwrap()
    }

    pub fn open_files(&self) -> Vec<InputFile> {
        self.open_monitored_files(&Rc::default())
    }

    pub fn open_monitored_files(&self, monitor: &Rc<ReadMonitor>) -> Vec<InputFile> {
        self.files.iter().map(|path| open_monitored(&FIXTURE_DIRECTORY.join(path), monitor)).collect()
    }
}

/// Records read statistics, and makes reads fail after `read_limit` reads.
#[derive(Default)]
pub struct ReadMonitor {
    pub read_count: Cell<u64>,
    pub byte_count: Cell<u64>,
    pub max_read_length: Cell<usize>,
    pub read_limit: Cell<Option<u64>>,
}

struct MonitoredFile(fs::File, Rc<ReadMonitor>);

impl Bytes for MonitoredFile {
    fn length(&self) -> u64 {
        self.0.metadata().unwrap().len()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> sca::Result<()> {
        let (mut file, monitor) = (&self.0, &self.1);
        sca::ensure!(
            monitor.read_limit.get().is_none_or(|limit| monitor.read_count.get() < limit),
            UnreadableFile,
            "Simulated I/O error."
        );
        monitor.read_count.update(|read_count| read_count + 1);
        monitor.byte_count.update(|total| total + out.len() as u64);
        monitor.max_read_length.update(|max_read_length| max_read_length.max(out.len()));
        file.seek(SeekFrom::Start(offset)).unwrap();
        file.read_exact(out).expect("the read range is within the file");
        Ok(())
    }
}

fn open_monitored(path: &Path, monitor: &Rc<ReadMonitor>) -> InputFile {
    let bytes = Rc::new(MonitoredFile(fs::File::open(path).unwrap(), monitor.clone()));
    InputFile { name: path.file_name().unwrap().to_string_lossy().into(), bytes }
}

/// Opens the file at `path`, or all its files if it is a directory.
pub fn open_path(path: &Path) -> Vec<InputFile> {
    let paths = match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| entry.unwrap().path()).collect(),
        Err(_) => vec![path.to_path_buf()],
    };
    paths.iter().map(|path| open_monitored(path, &Rc::default())).collect()
}

pub fn to_floats(traces: &sca::Traces) -> Vec<f32> {
    let mut values = vec![0.0; traces.row_count() * traces.width];
    for (row, out) in values.chunks_mut(traces.width).enumerate() {
        traces.read_row(row, out);
    }
    values
}

/// Opens `files` and reads at most the first 1,000 rows and 100 samples.
pub fn open_and_read(files: &[InputFile], mapping: &Mapping) -> sca::Result<()> {
    let source = open(files, mapping)?;
    let shape = source.shape();
    let rows = 0..shape.row_count.min(1_000);
    source.read_traces(rows.clone(), 0..shape.sample_count.min(100), &mut |_| ())?;
    source.read_metadata(rows).map(drop)
}

/// Runs `check` on all `cases`, of which there must be at least `min_count`, and reports every failing case.
pub fn check_all_cases(cases: impl Iterator<Item = Case>, min_count: usize, check: fn(&Case)) {
    let cases: Vec<Case> = cases.collect();
    assert!(cases.len() >= min_count);
    let panics = |case: &&Case| std::panic::catch_unwind(|| check(case)).is_err();
    let failed: Vec<&String> = cases.iter().filter(panics).map(|case| &case.name).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

pub fn open(files: &[InputFile], mapping: &Mapping) -> sca::Result<FileSource> {
    stillpoint_formats::open(files, mapping, Requirement::TracesAndKey)
}

pub fn inspect(files: &[InputFile], mapping: &Mapping) -> sca::Result<Inspection> {
    stillpoint_formats::inspect(files, mapping, Requirement::TracesAndKey)
}
