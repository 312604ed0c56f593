//! Epoch previews and their saliency.

use crate::harness::{MemoryCapture, SMALL_DEVICE, parse_settings};
use sca::{Code, Device, Leak};
use stillpoint_run::explain::scan_leakage;
use stillpoint_run::scheduler::{Answer, Command};

#[test]
fn the_saliency_of_a_trained_network_covers_both_shares() {
    let run_settings = parse_settings("{}");
    let data = MemoryCapture::new(Device { masked: true, noise: 0.5, traces: 24_000, ..SMALL_DEVICE }, &run_settings);
    let mut run = data.start_evaluation(run_settings);
    let epoch = run.wait_for_decision().stop_epoch.unwrap();
    let Answer::EpochPreview(preview) = run.execute(Command::EpochPreview { epoch }).unwrap() else {
        panic!("expected an epoch preview")
    };
    assert_eq!(preview.key_byte, Some(data.metadata.keys.as_ref().unwrap()[23_999][2]));
    assert_eq!(preview.trajectories.ranks.last(), Some(&0.0));

    let leaks = scan_leakage(&data.to_capture(), &run_settings, &mut |_| ()).unwrap();
    let salient_samples = Vec::from_iter((0..SMALL_DEVICE.samples).filter(|&sample| preview.saliency[sample] > 0.2));
    let leaks_at = |share: usize, sample: usize| leaks.series[share].snr[sample] > 0.5;
    let shares = 0..leaks.series.len();
    assert!(
        salient_samples.iter().all(|&sample| shares.clone().any(|share| leaks_at(share, sample))),
        "{salient_samples:?}"
    );
    assert!(
        shares.filter(|&share| salient_samples.iter().any(|&sample| leaks_at(share, sample))).count() >= 2,
        "{salient_samples:?}"
    );
}

#[test]
fn an_epoch_preview_does_not_change_the_result() {
    let run_settings = parse_settings("{}");
    let data = MemoryCapture::new(SMALL_DEVICE, &run_settings);
    let mut run = data.start_evaluation(run_settings);
    run.execute_until_idle(Command::Step);
    run.execute(Command::EpochPreview { epoch: 1 }).unwrap();
    assert_eq!(run.execute(Command::EpochPreview { epoch: 2 }).unwrap_err().code, Code::OutOfRange);
    assert_eq!(run.execute_until_idle(Command::Resume), data.evaluate(run_settings));
}

#[test]
fn saliency_stays_low_without_leakage() {
    for seed in 0..4 {
        let run_settings = parse_settings(&format!(r#"{{"seed": {seed}}}"#));
        let mut run = MemoryCapture::new(Device { leak: Leak::None, ..SMALL_DEVICE }, &run_settings)
            .start_evaluation(run_settings);
        run.execute_until_idle(Command::Step);
        let Answer::EpochPreview(preview) = run.execute(Command::EpochPreview { epoch: 1 }).unwrap() else {
            panic!("expected an epoch preview")
        };
        assert!(preview.saliency.len() > 20 && preview.saliency.iter().all(|&saliency| saliency < 0.5), "seed {seed}");
    }
}
