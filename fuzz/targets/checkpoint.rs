//! Checkpoints. The input is tried as it is, and again below a first line with the right checksum.
#![no_main]

use std::cell::RefCell;

use libfuzzer_sys::fuzz_target;
use sinnet::Ops;
use sinnet::config::Registry;
use sinnet_fuzz::fixture;
use sinnet_train::{Trainer, load_config};

fn trainer() -> Trainer {
    let no_overrides: [(&str, &str); 0] = [];
    let config = load_config(fixture("regressor").join("config.cfg"), &no_overrides).unwrap();
    Trainer::new(&config, &Registry::new(), &Ops::cpu()).unwrap()
}

thread_local!(static TRAINER: RefCell<Trainer> = RefCell::new(trainer()));

fuzz_target!(|body: &[u8]| {
    let first_line = format!("sinnet checkpoint 2 {:08x}\n", crc32fast::hash(body));
    TRAINER.with_borrow_mut(|trainer| {
        let _ = trainer.load_checkpoint(body);
        let _ = trainer.load_checkpoint(&[first_line.as_bytes(), body].concat());
    });
});
