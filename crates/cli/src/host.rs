//! The driver's host for native threads: it supplies the capture and the clock.

use crate::files::{DiskFile, Pack, to_input_files};
use crate::progress::Progress;
use formats::{InputFile, Mapping, Requirement};
use run::capture::Capture;
use run::scheduler::Host;
use run::{Settings, parse};
use sca::{Device, Result, ensure};
use serde_json::Value;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

#[derive(Clone)]
enum DataSource {
    Simulated(Device),
    /// The pack, if there is one, precedes the files that it does not contain.
    Files(Option<Pack>, Arc<[DiskFile]>, Box<Mapping>),
}

/// Opens the capture for each worker.
#[derive(Clone)]
pub struct NativeHost {
    data: DataSource,
    start_time: Instant,
}

impl NativeHost {
    /// Packs `files`, or selects the simulator if there are none. `data` is the `data` object of the settings.
    pub fn new(files: &[DiskFile], data: &Value, progress: &Progress) -> Result<Self> {
        let expected_field = if files.is_empty() { "simulated" } else { "mapping" };
        ensure!(
            !files.is_empty() || !data[expected_field].is_null(),
            NoFile,
            "Name some trace files, or try --simulated."
        );
        let is_valid =
            data.is_null() || data.as_object().is_some_and(|fields| fields.keys().all(|name| name == expected_field));
        ensure!(is_valid, InvalidSettings, "The setting data takes a mapping beside files, or else simulated.");
        let json = data.get(expected_field).map_or("{}".into(), Value::to_string);
        let data = if files.is_empty() {
            DataSource::Simulated(parse("data.simulated", &json)?)
        } else {
            let (mapping, mut pack) = (parse("data.mapping", &json)?, Vec::new());
            let unpacked_indices = formats::write_pack(&to_input_files(files), &mut |chunk, fraction| {
                pack.extend(chunk);
                progress.update("Reading the files", fraction);
            })?;
            match unpacked_indices {
                Some(indices) => DataSource::Files(
                    Some(Pack(pack.into())),
                    indices.iter().map(|&index| files[index].clone()).collect(),
                    mapping,
                ),
                None => DataSource::Files(None, files.into(), mapping),
            }
        };
        Ok(Self { data, start_time: Instant::now() })
    }
}

impl Host for NativeHost {
    fn open_capture(&self, settings: &Settings, requirement: Requirement) -> Result<Capture> {
        match &self.data {
            DataSource::Simulated(device) => Capture::simulated(*device, settings),
            DataSource::Files(pack, files, mapping) => {
                let pack = pack.clone().map(|pack| InputFile { name: String::new(), bytes: Rc::new(pack) });
                Capture::from_files(
                    &Vec::from_iter(pack.into_iter().chain(to_input_files(files))),
                    mapping,
                    requirement,
                )
            }
        }
    }

    fn now_ms(&self) -> f64 {
        self.start_time.elapsed().as_secs_f64() * 1e3
    }
}
