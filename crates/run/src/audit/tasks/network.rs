//! Trains networks for one byte, to improve on its closed-form attack.

use super::profiled::{ProfiledResult, check_key, evaluate_model, score_validation};
use crate::audit::model::{AttackTarget, Model, Predictor, average, predict_values};
use crate::capture::{Origin, Sets};
use crate::engines::{EngineSegment, Host};
use crate::measurements::ValidationScore;
use crate::profile::Profile;
use crate::trainer::EngineSelector;
use crate::{Plan, Seeds, Settings, Subset};
use sca::Result;
use std::rc::Rc;

const SEED_COUNT: u32 = 2;
/// No more seeds are trained once a network's GE area exceeds this multiple of the area to beat: averaging would not
/// close the gap.
const MAX_AREA_RATIO: f32 = 1.5;

struct TrainedNetwork {
    profile: Profile,
    engine_segments: Vec<EngineSegment>,
    validation: ValidationScore,
    /// The log-probabilities for the validation and test sets.
    outputs: [Vec<f32>; 2],
}

/// Trains an ensemble for `target`. Returns `None` unless it beats `score_to_beat` on the validation set.
pub async fn train_networks(
    (host, engine_selector): (&impl Host, &mut EngineSelector),
    (settings, origin): (&Settings, &Origin),
    (target, sets): (AttackTarget, Sets),
    score_to_beat: ValidationScore,
    on_progress: &mut dyn FnMut(f32),
) -> Result<Option<ProfiledResult>> {
    let [train, validation, test] =
        [&sets.train, &sets.validation, &sets.test].map(|set| Some([set.rows[0], set.rows[set.rows.len() - 1] + 1]));
    let subset = Subset { train, validation, test, samples: Some([target.window.start, target.window.end]) };
    let (sets, mut successful) = (Rc::new(Sets { subset, ..sets }), Vec::new());
    for seed in 0..SEED_COUNT {
        let seeds = Seeds { weights: Some(settings.weights_seed().wrapping_add(seed)), ..settings.seeds };
        let plan = Plan::new(Settings { subset, seeds, target: target.to_sca_target(), ..*settings }, origin.clone())?;
        let mut trainer = engine_selector.create_trainer(host, plan, Rc::clone(&sets)).await?;
        let on_part_progress = &mut |progress| on_progress((seed as f32 + progress) / SEED_COUNT as f32);
        let Some((profile, engine_segments)) =
            trainer.train_until_stop(host, engine_selector, on_part_progress).await?
        else {
            continue;
        };
        let validation_outputs = predict_values(&profile, Some(trainer.engine()), &sets.validation.traces).await?;
        let validation = score_validation(&validation_outputs, &sets.validation.ground_truth, settings)?;
        if validation.found.is_some() {
            let test_outputs = predict_values(&profile, Some(trainer.engine()), &sets.test.traces).await?;
            successful.push(TrainedNetwork {
                profile,
                engine_segments,
                validation,
                outputs: [validation_outputs, test_outputs],
            });
            if validation.area > MAX_AREA_RATIO * score_to_beat.area {
                break;
            }
        }
    }
    let average_outputs =
        |successful: &[TrainedNetwork], set: usize| average(successful.iter().map(|network| &network.outputs[set]));
    successful.sort_by(|a, b| a.validation.area.total_cmp(&b.validation.area));
    let Some(mut validation) = successful.first().map(|best| best.validation) else { return Ok(None) };
    match score_validation(&average_outputs(&successful, 0), &sets.validation.ground_truth, settings)? {
        ensemble_score if ensemble_score.area < validation.area => validation = ensemble_score,
        _ => successful.truncate(1),
    }
    if validation.area >= score_to_beat.area {
        return Ok(None);
    }
    let (key_check, test_outputs) = (
        check_key(&sets, target.is_masked, &average_outputs(&successful, 0), validation),
        average_outputs(&successful, 1),
    );
    let (profiles, engine_segments) =
        successful.into_iter().map(|network| (network.profile, network.engine_segments)).unzip();
    let model = Model { target, predictor: Predictor::Networks(profiles) };
    Ok(Some(ProfiledResult {
        engine_segments,
        ..evaluate_model(&model, &test_outputs, &sets.test.ground_truth, (key_check, validation), settings)?
    }))
}
