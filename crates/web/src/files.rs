//! Random-access reads of the browser's `File` objects.

use crate::blob::read_into;
use crate::conversions::{get_error_message, to_js};
use crate::read_ahead::ReadAheadCache;
use formats::{Bytes, InputFile, KeyRedactor, LoadedCapture};
use sca::{Code, Error, Result, ensure};
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use web_sys::File;

#[wasm_bindgen]
extern "C" {
    type FileWithPath;
    #[wasm_bindgen(method, getter, js_name = webkitRelativePath)]
    fn relative_path(this: &FileWithPath) -> Option<String>;
}

/// Returns the relative path of `file`, because directories such as train/ and test/ can contain equal names.
fn get_relative_path(file: &File) -> String {
    file.unchecked_ref::<FileWithPath>().relative_path().filter(|path| !path.is_empty()).unwrap_or_else(|| file.name())
}

struct BrowserFile {
    file: File,
    cache: Rc<ReadAheadCache>,
    index: usize,
}

impl BrowserFile {
    fn redacted_name(&self) -> String {
        redact_keys(&get_relative_path(&self.file))
    }
}

impl Bytes for BrowserFile {
    fn length(&self) -> u64 {
        self.file.size() as u64
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        if self.cache.read_at(self.index, offset, out) {
            return Ok(());
        }
        let slice = self.file.slice_with_f64_and_f64(offset as f64, (offset + out.len() as u64) as f64);
        let is_complete = slice.and_then(|slice| read_into(&slice, out)).map_err(|thrown| {
            let (name, cause) = (self.redacted_name(), get_error_message(&thrown));
            Error::new(
                Code::UnreadableFile,
                format!("{name} could not be read. If it was moved or changed, choose it again. {cause}"),
            )
        })?;
        ensure!(is_complete, TruncatedFile, "{} ends early. Choose it again.", self.redacted_name());
        Ok(())
    }
}

/// Wraps `files` for the readers of [`formats`], with one shared read-ahead cache.
pub fn to_input_files(files: Vec<File>) -> Vec<InputFile> {
    let cache = Rc::new(ReadAheadCache::new(files.clone()));
    let to_input_file = |(index, file): (usize, File)| InputFile {
        name: get_relative_path(&file),
        bytes: Rc::new(BrowserFile { file, cache: cache.clone(), index }),
    };
    files.into_iter().enumerate().map(to_input_file).collect()
}

fn redact_keys(text: &str) -> String {
    KeyRedactor::default().redact(text)
}

/// Whether `text` contains anything that may be a key.
#[wasm_bindgen(js_name = holdsKey)]
pub fn contains_key(text: &str) -> bool {
    let mut redactor = KeyRedactor::default();
    redactor.redact(text);
    redactor.has_key_candidates()
}

/// Returns [`formats::select_representatives`] for `names`, with -1 for `None`.
#[wasm_bindgen(js_name = representatives)]
pub fn select_representatives(names: Vec<String>) -> Vec<i32> {
    formats::select_representatives(&names).into_iter().map(|index| index.map_or(-1, |index| index as i32)).collect()
}

/// Returns the kind of each file. `loaded_sample_count` is 0 for a capture without traces, and undefined if none is loaded.
#[wasm_bindgen(js_name = kinds)]
pub fn classify_files(files: Vec<File>, loaded_sample_count: Option<usize>) -> JsValue {
    let loaded = match loaded_sample_count {
        None => LoadedCapture::Absent,
        Some(0) => LoadedCapture::WithoutTraces,
        Some(sample_count) => LoadedCapture::Traces { sample_count },
    };
    to_js(&formats::classify_files(&to_input_files(files), loaded))
}
