//! A profile is a trained network with its preprocessing. It can be saved, and applied to another capture.

use crate::{Settings, parse};
use formats::Tensors;
use sca::alignment::Alignment;
use sca::{Code, Error, Result};
use std::ops::Range;
use train::{Model, Network, Scaling};

const SCALING_TENSORS: [&str; 2] = ["scaling.minimum", "scaling.factor"];
const PATTERN_TENSOR: &str = "alignment.pattern";
const ALIGNMENT_KEYS: [&str; 2] = ["alignment.start", "alignment.reach"];

/// A trained network with its scaling, alignment and settings.
#[derive(Debug, Clone, PartialEq)]
pub struct Profile {
    /// The resolved settings, which give the target and the window.
    pub settings: Settings,
    /// The name of the training capture.
    pub data: String,
    /// The alignment of the training traces, in the capture's sample indices.
    pub alignment: Option<Alignment>,
    pub network: Network,
    pub scaling: Scaling,
    pub weights: Vec<f32>,
}

impl Profile {
    /// Returns the sample range that the network reads.
    pub fn window(&self) -> Range<usize> {
        let [window_start, window_end] = self.settings.subset.samples.unwrap_or([0, self.network.sample_count]);
        window_start..window_end
    }

    /// Serializes to a safetensors file, with the weights in Keras's layout.
    pub fn save(&self) -> Vec<u8> {
        self.to_tensors().write()
    }

    /// Converts to tensors and metadata.
    pub fn to_tensors(&self) -> Tensors {
        let parameters = self.network.parameters().into_iter();
        let mut tensors: Vec<_> = parameters
            .map(|parameter| (parameter.name, parameter.shape, self.weights[parameter.range].to_vec()))
            .collect();
        if let Scaling::PerPosition { minimum, factor } = &self.scaling {
            let named_values = SCALING_TENSORS.into_iter().zip([minimum, factor]);
            tensors.extend(named_values.map(|(name, values)| (name.into(), vec![values.len()], values.clone())));
        }
        let settings = serde_json::to_string(&self.settings).expect("settings are plain data");
        let version = env!("CARGO_PKG_VERSION").into();
        let mut metadata = vec![("stillpoint", version), ("data", self.data.clone()), ("settings", settings)];
        if let Some(Alignment { start, max_shift, pattern }) = &self.alignment {
            tensors.push((PATTERN_TENSOR.into(), vec![pattern.len()], pattern.clone()));
            metadata.extend(ALIGNMENT_KEYS.into_iter().zip([start, max_shift].map(usize::to_string)));
        }
        Tensors { tensors, metadata: metadata.into_iter().map(|(name, text)| (name.into(), text)).collect() }
    }

    /// Parses and validates the output of `to_tensors`.
    pub fn from_tensors(Tensors { tensors, metadata }: Tensors) -> Result<Self> {
        let create_missing_error = |item: &str| {
            Error::new(Code::InvalidInput, format!("This is not a whole Stillpoint profile: it lacks {item}."))
        };
        let settings: Settings = parse("", metadata.get("settings").ok_or_else(|| create_missing_error("settings"))?)?;
        settings.target.validate()?;
        let sample_count =
            settings.subset.samples.map_or(0, |[window_start, window_end]| window_end.saturating_sub(window_start));
        let model = settings.training.model;
        if sample_count < model.min_sample_count() {
            return Err(create_missing_error("a window"));
        }
        crate::plan::check_window(sample_count)?;
        let tensor = |name: &str, shape: &[usize]| {
            let entry = tensors.iter().find(|tensor| tensor.0 == name && tensor.1 == shape);
            entry.map(|(.., values)| values.clone()).ok_or_else(|| create_missing_error(name))
        };
        let network = Network { model, sample_count, class_count: settings.target.class_count() };
        let parameter_values = network
            .parameters()
            .iter()
            .map(|parameter| tensor(&parameter.name, &parameter.shape))
            .collect::<Result<Vec<_>>>()?;
        let scaling = match (model, SCALING_TENSORS.map(|name| tensor(name, &[sample_count]))) {
            (Model::Jitter, _) => Scaling::PerTrace,
            (_, [minimum, factor]) => Scaling::PerPosition { minimum: minimum?, factor: factor? },
        };
        let pattern = tensors.iter().find(|tensor| tensor.0 == PATTERN_TENSOR).map(|(.., values)| values.clone());
        let alignment =
            match (pattern, ALIGNMENT_KEYS.map(|name| metadata.get(name).and_then(|text| text.parse().ok()))) {
                (None, [None, None]) => None,
                (Some(pattern), [Some(start), Some(max_shift)]) => {
                    let valid_alignment = Some(Alignment { start, max_shift, pattern }).filter(Alignment::is_valid);
                    Some(valid_alignment.ok_or_else(|| create_missing_error("a valid alignment.pattern"))?)
                }
                _ => return Err(create_missing_error("a part of its alignment")),
            };
        let data = metadata.get("data").cloned().unwrap_or_default();
        Ok(Self { settings, data, alignment, network, scaling, weights: parameter_values.concat() })
    }
}
