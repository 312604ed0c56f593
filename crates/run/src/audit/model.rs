//! The models that an audit fits, and their serialization as a safetensors file.

use crate::attack::{Attacker, Classifier};
use crate::parse;
use crate::profile::Profile;
use formats::Tensors;
use ndarray::Array2;
use sca::alignment::Alignment;
use sca::templates::{Discriminant, Method, Template};
use sca::{Code, Error, Intermediate, Points, Result, Target, Traces};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use train::Engine;

const VERSION: u32 = 1;

/// Sorted, disjoint sample ranges. Their concatenation is a model's input.
pub type Spans = Vec<Range<usize>>;

/// Returns the total number of samples in `spans`.
pub fn count_columns(spans: &Spans) -> usize {
    spans.iter().map(Range::len).sum()
}

/// The byte, the intermediate value and the samples that a model attacks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttackTarget {
    pub byte: usize,
    pub value: Intermediate,
    pub is_masked: bool,
    pub spans: Spans,
    /// The sample range with most of the leakage, which a network takes as input.
    pub window: Range<usize>,
    /// A local alignment of these samples, for traces whose shift varies along their length.
    pub alignment: Option<Alignment>,
}

impl AttackTarget {
    /// Converts to a `Target` with the default leakage model.
    pub fn to_sca_target(&self) -> Target {
        Target { byte: self.byte, value: self.value, ..Target::default() }
    }
}

/// The classifier of a model.
pub enum Predictor {
    Template(Template),
    /// An ensemble whose log-probabilities are averaged.
    Networks(Vec<Profile>),
}

/// The fitted model of one key byte.
pub struct Model {
    pub target: AttackTarget,
    pub predictor: Predictor,
}

#[derive(Serialize, Deserialize)]
struct ByteHeader {
    #[serde(rename = "place")]
    target: AttackTarget,
    method: Method,
    description: String,
    /// For each discriminant of a template, whether it is squared. For networks, only the length is used.
    parts: Vec<bool>,
}

impl Model {
    /// Returns the attack method.
    pub fn method(&self) -> Method {
        match &self.predictor {
            Predictor::Template(template) => template.method,
            Predictor::Networks(_) => Method::Network,
        }
    }

    /// For each trace, the log-probability of all 256 values.
    pub async fn predict(&self, traces: &Traces) -> Result<Vec<f32>> {
        match &self.predictor {
            Predictor::Template(template) => Ok(template.predict(traces, 0..traces.row_count())),
            Predictor::Networks(profiles) => {
                let mut members = Vec::new();
                for profile in profiles {
                    members.push(predict_values(profile, None, traces).await?);
                }
                Ok(average(members.iter()))
            }
        }
    }

    /// Serializes the model to tensors.
    pub fn save(&self) -> Tensors {
        let mut tensors = Tensors::default();
        let (description, parts) = match &self.predictor {
            Predictor::Template(Template { description, discriminants: parts, .. }) => {
                parts.iter().enumerate().for_each(|(index, discriminant)| {
                    tensors.insert_with_prefix(&format!("{index}."), save_discriminant(discriminant))
                });
                (description.clone(), parts.iter().map(|discriminant| discriminant.is_squared).collect())
            }
            Predictor::Networks(profiles) => {
                profiles
                    .iter()
                    .enumerate()
                    .for_each(|(index, member)| tensors.insert_with_prefix(&format!("{index}."), member.to_tensors()));
                (String::new(), vec![false; profiles.len()])
            }
        };
        let header = ByteHeader { target: self.target.clone(), method: self.method(), description, parts };
        tensors.metadata.insert("model".into(), serde_json::to_string(&header).expect("the header is serializable"));
        tensors
    }

    /// Parses and validates the output of `save`.
    pub fn open(saved: &Tensors) -> Result<Self> {
        let ByteHeader { target, method, description, parts } = saved
            .metadata
            .get("model")
            .and_then(|json| parse("", json).ok())
            .ok_or_else(create_corrupt_profile_error)?;
        let column_count = target.spans.iter().try_fold(0usize, |sum, span| sum.checked_add(span.len()));
        let is_sorted = target.spans.windows(2).all(|pair| pair[0].end <= pair[1].start);
        let is_valid = is_sorted
            && target.spans.iter().all(|span| !span.is_empty())
            && target.byte < 16
            && target.alignment.iter().all(Alignment::is_valid);
        let column_count = column_count
            .filter(|&column_count| is_valid && column_count > 0 && !parts.is_empty())
            .ok_or_else(create_corrupt_profile_error)?;
        crate::plan::check_window(column_count)?;
        let members = parts
            .iter()
            .enumerate()
            .map(|(index, &is_squared)| (saved.select_by_prefix(&format!("{index}.")), is_squared));
        let predictor = if method == Method::Network {
            let profiles: Vec<_> = members.map(|(member, _)| Profile::from_tensors(member)).collect::<Result<_>>()?;
            profiles
                .iter()
                .all(|member| member.network.sample_count == column_count)
                .then_some(Predictor::Networks(profiles))
        } else {
            let parts: Option<Vec<_>> = members
                .map(|(discriminant, is_squared)| open_discriminant(&discriminant, is_squared, column_count))
                .collect();
            let are_paired = |parts: &Vec<_>| parts.len() == 1 || parts.len() % 2 == 0;
            parts
                .filter(are_paired)
                .map(|parts| Predictor::Template(Template { method, description, discriminants: parts }))
        };
        Ok(Self { target, predictor: predictor.ok_or_else(create_corrupt_profile_error)? })
    }
}

/// Returns a network's log-probabilities for all 256 values, dividing each class's probability equally among its
/// values.
pub async fn predict_values(
    profile: &Profile,
    engine: Option<&mut (dyn Engine + 'static)>,
    traces: &Traces,
) -> Result<Vec<f32>> {
    let (target, mut attacker) = (profile.settings.target, Attacker { profile: profile.clone(), engine });
    let log_sizes: Vec<f32> = target.prior().iter().map(|probability| (256.0 * probability).ln()).collect();
    let classes: [usize; 256] = std::array::from_fn(|value| target.get_class(value as u8).into());
    let log_probabilities = attacker.predict_log_probabilities(traces, traces.row_count()).await?;
    Ok(log_probabilities
        .chunks_exact(target.class_count())
        .flat_map(|log_probabilities| classes.map(|index| log_probabilities[index] - log_sizes[index]))
        .collect())
}

/// Returns the element-wise mean of `members`.
pub fn average<'a>(members: impl ExactSizeIterator<Item = &'a Vec<f32>>) -> Vec<f32> {
    let (weight, mut average) = (1.0 / members.len() as f32, Vec::new());
    for member in members {
        average.resize(member.len(), 0.0);
        average.iter_mut().zip(member).for_each(|(average, member)| *average += weight * member);
    }
    average
}

/// The models of an audit's profile.
#[derive(Default)]
pub struct Models {
    pub metadata: ProfileMetadata,
    /// Each byte's target and the output of `Model::save`.
    pub bytes: Vec<(AttackTarget, Tensors)>,
}

/// How the capture was read when the models were fitted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProfileMetadata {
    /// The capture's name.
    pub data: String,
    pub samples: Range<usize>,
    pub alignment: Option<Alignment>,
    pub is_decryption: bool,
}

impl Models {
    /// Serializes all models to a safetensors file.
    pub fn save(&self) -> Vec<u8> {
        let mut tensors = Tensors::default();
        self.bytes
            .iter()
            .for_each(|(target, model)| tensors.insert_with_prefix(&format!("byte.{}.", target.byte), model.clone()));
        let metadata = serde_json::to_string(&(VERSION, &self.metadata)).expect("the header is serializable");
        tensors.metadata.extend([("stillpoint".into(), env!("CARGO_PKG_VERSION").into()), ("audit".into(), metadata)]);
        tensors.write()
    }

    /// Parses an audit's profile, or the exported weights of a single run.
    pub fn open(file: &[u8]) -> Result<Self> {
        let tensors = Tensors::read(file)?;
        let Some(json) = tensors.metadata.get("audit") else {
            return Ok(Self::from_run_profile(Profile::from_tensors(tensors)?));
        };
        let (version, metadata): (u32, ProfileMetadata) =
            parse("", json).map_err(|_| create_corrupt_profile_error())?;
        sca::ensure!(version <= VERSION, InvalidInput, "A later Stillpoint wrote this profile. Open it there.");
        let mut bytes = Vec::new();
        for (byte, saved) in (0..16).map(|byte| (byte, tensors.select_by_prefix(&format!("byte.{byte}.")))) {
            if !saved.metadata.is_empty() {
                let Model { target, .. } = Model::open(&saved)?;
                let is_within =
                    |span: &Range<usize>| metadata.samples.start <= span.start && span.end <= metadata.samples.end;
                let is_valid = target.byte == byte
                    && metadata.alignment.iter().all(Alignment::is_valid)
                    && target.spans.iter().all(is_within);
                bytes.push(is_valid.then_some((target, saved)).ok_or_else(create_corrupt_profile_error)?);
            }
        }
        (!bytes.is_empty()).then_some(Self { metadata, bytes }).ok_or_else(create_corrupt_profile_error)
    }

    fn from_run_profile(profile: Profile) -> Self {
        let (Target { byte, value, .. }, window) = (profile.settings.target, profile.window());
        let (data, alignment) = (profile.data.clone(), profile.alignment.clone());
        let end = alignment.iter().map(|alignment| alignment.span(usize::MAX).end).fold(window.end, usize::max);
        let metadata = ProfileMetadata { data, samples: 0..end, alignment, is_decryption: false };
        let target =
            AttackTarget { byte, value, is_masked: false, spans: vec![window.clone()], window, alignment: None };
        let model = Model { target: target.clone(), predictor: Predictor::Networks(vec![profile]) };
        Self { metadata, bytes: vec![(target, model.save())] }
    }
}

fn create_corrupt_profile_error() -> Error {
    Error::new(Code::InvalidInput, "This is not a whole Stillpoint profile. Export it again.")
}

fn save_discriminant(Discriminant { points, centre, projection, slopes, offsets, .. }: &Discriminant) -> Tensors {
    let points: Vec<f32> = match points {
        Points::Span(span) => span.clone().map(|index| index as f32).collect(),
        Points::Indices(indices) => indices.iter().map(|&index| index as f32).collect(),
    };
    let vectors = [("points", points), ("centre", centre.clone()), ("offsets", offsets.to_vec())];
    let matrices = [("projection", projection), ("slopes", slopes)];
    let vectors = vectors.map(|(name, values)| (name.into(), vec![values.len()], values));
    let matrices =
        matrices.map(|(name, matrix)| (name.into(), matrix.shape().to_vec(), matrix.iter().copied().collect()));
    Tensors { tensors: vectors.into_iter().chain(matrices).collect(), ..Tensors::default() }
}

fn open_discriminant(saved: &Tensors, is_squared: bool, column_count: usize) -> Option<Discriminant> {
    let values = |name: &str| {
        let (.., values) = saved.tensors.iter().find(|tensor| tensor.0 == name)?;
        (!values.is_empty() && values.iter().all(|value| value.is_finite())).then(|| values.clone())
    };
    let points: Vec<usize> = values("points")?.into_iter().map(|index| index as usize).collect();
    let (centre, offsets, slopes) = (values("centre")?, values("offsets")?, values("slopes")?);
    let feature_count = slopes.len() / 256;
    let projection = Array2::from_shape_vec((points.len(), feature_count), values("projection")?).ok()?;
    let slopes = Array2::from_shape_vec((256, feature_count), slopes).ok()?;
    let is_valid =
        centre.len() == points.len() && offsets.len() == 256 && points.iter().all(|&index| index < column_count);
    let (points, offsets) = (Points::Indices(points), offsets.into());
    is_valid.then_some(Discriminant { points, centre, projection, is_squared, slopes, offsets })
}
