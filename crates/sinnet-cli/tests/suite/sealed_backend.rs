//! A backend whose storage nothing else can read, as a GPU's is. If the tagger trains on it, no
//! layer, loss or optimizer touches data behind the back of `Ops`.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sinnet::config::Registry;
use sinnet::ops::backend::{Backend, Buffer, HostBuffer, Kernel, run_reference};
use sinnet::ops::{DType, Device, Ops, Result, Tensor};
use sinnet_train::{Event, Trainer, load_config};

use crate::Workspace;

const SEALED: Device = Device::Other("sealed");

/// Counts the bytes that leave the device.
#[derive(Clone, Default)]
pub(crate) struct Sealed(Arc<AtomicUsize>);

#[derive(Clone)]
struct SealedBuffer(HostBuffer, Sealed);

impl Buffer for SealedBuffer {
    fn device(&self) -> Device {
        SEALED
    }

    fn ops(&self) -> Ops {
        Ops::from_backend(self.1.clone())
    }

    fn download(&self) -> Result<HostBuffer> {
        self.1.0.fetch_add(self.0.to_le_bytes().len(), Ordering::Relaxed);
        Ok(self.0.clone())
    }

    fn duplicate(&self) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(self.clone()))
    }
}

impl Backend for Sealed {
    fn device(&self) -> Device {
        SEALED
    }

    fn allocate(&self, dtype: DType, len: usize) -> Result<Arc<dyn Buffer>> {
        self.upload(&HostBuffer::allocate(dtype, len)?)
    }

    fn upload(&self, values: &HostBuffer) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(SealedBuffer(values.clone(), self.clone())))
    }

    fn run(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&dyn Buffer],
        outputs: &mut [&mut dyn Buffer],
    ) -> Result<()> {
        let inputs = inputs
            .iter()
            .map(|input| &(*input as &dyn Any).downcast_ref::<SealedBuffer>().unwrap().0);
        let outputs = outputs
            .iter_mut()
            .map(|output| &mut (*output as &mut dyn Any).downcast_mut::<SealedBuffer>().unwrap().0);
        run_reference(kernel, &inputs.collect::<Vec<_>>(), &mut outputs.collect::<Vec<_>>())
    }
}

#[test]
fn its_tensors_cannot_be_read_or_mixed_with_the_hosts() -> Result<()> {
    let (ops, host) = (Ops::from_backend(Sealed::default()), Tensor::new([1], vec![1.0f32])?);
    let sealed = ops.upload(&host)?;
    assert_eq!(
        sealed.as_slice::<f32>().unwrap_err().to_string(),
        "expected a tensor on cpu, got one on sealed"
    );
    assert_eq!(
        ops.add(&sealed, &host).unwrap_err().to_string(),
        "expected a tensor on sealed, got one on cpu"
    );
    Ok(())
}

#[test]
fn the_tagger_trains_on_it_as_on_the_cpu_and_only_the_loss_leaves() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let data = workspace.path("dev.conllu").display().to_string();
    let overrides = [
        ("paths.train", &*data),
        ("paths.dev", &data),
        ("training.max_epochs", "1"),
        ("training.batch_size", "5"),
    ];
    let (config, backend) =
        (load_config(workspace.path("tagger.cfg"), &overrides)?, Sealed::default());

    let mut downloads = Vec::new();
    let trainer = Trainer::new(&config, &Registry::new(), &Ops::from_backend(backend.clone()))?;
    let sealed = trainer
        .run(workspace.path("sealed"), |event| {
            let bytes = backend.0.swap(0, Ordering::Relaxed);
            downloads.extend(matches!(event, Event::Batch { .. }).then_some(bytes));
        })?
        .best
        .unwrap();
    // Two doubles a step: the loss, and the count of guesses that are no probabilities.
    assert_eq!(downloads, [16; 6]);

    let cpu = Trainer::new(&config, &Registry::new(), &Ops::cpu())?
        .run(workspace.path("cpu"), |_| {})?
        .best
        .unwrap();
    assert!((sealed.loss / cpu.loss - 1.0).abs() < 1e-4, "{} and {}", sealed.loss, cpu.loss);
    assert_eq!(workspace.scores("sealed", "dev.conllu")["accuracy"], sealed.score.value());
    Ok(())
}

#[test]
fn every_other_example_trains_on_it_too() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let cases = [
        ("tagger_bilstm", "dev.conllu"),
        ("text_classifier", "texts.csv"),
        ("text_ngrams", "texts.csv"),
        ("table_regressor", "table.csv"),
    ];
    for (name, data) in cases {
        let data = workspace.path(data).display().to_string();
        let config = load_config(
            workspace.path(&format!("{name}.cfg")),
            &[
                ("paths.train", &*data),
                ("training.max_epochs", "1"),
                ("training.dev_fraction", "0.6"),
            ],
        )?;
        let [sealed, cpu] = [Ops::from_backend(Sealed::default()), Ops::cpu()].map(|ops| {
            Trainer::new(&config, &Registry::new(), &ops)
                .unwrap()
                .run(workspace.path(name), |_| {})
                .unwrap()
                .best
                .unwrap()
                .loss
        });
        assert!((sealed / cpu - 1.0).abs() < 1e-4, "{name}: {sealed} and {cpu}");
    }
    Ok(())
}
