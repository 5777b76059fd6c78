//! Checkpoints. The input is tried as it is, and again below a first line with the right checksum.
#![no_main]

use std::cell::RefCell;
use std::path::Path;

use libfuzzer_sys::fuzz_target;
use sinnet::Ops;
use sinnet::config::Registry;
use sinnet_fuzz::fixture;
use sinnet_train::{Trainer, load_config};

fn trainer(folder: &Path) -> Trainer {
    let no_overrides: [(&str, &str); 0] = [];
    let config = load_config(folder.join("config.cfg"), &no_overrides).unwrap();
    Trainer::new(&config, &Registry::new(), &Ops::cpu()).unwrap()
}

/// A checkpoint loads only into its own run. The second of these has a table that takes lazy steps.
fn trainers() -> [Trainer; 2] {
    [trainer(&fixture("regressor")), trainer(&fixture("../checkpoints"))]
}

thread_local!(static TRAINERS: RefCell<[Trainer; 2]> = RefCell::new(trainers()));

fuzz_target!(|body: &[u8]| {
    let first_line = format!("sinnet checkpoint 2 {:08x}\n", crc32fast::hash(body));
    TRAINERS.with_borrow_mut(|trainers| {
        for trainer in trainers {
            let _ = trainer.load_checkpoint(body);
            let _ = trainer.load_checkpoint(&[first_line.as_bytes(), body].concat());
        }
    });
});
