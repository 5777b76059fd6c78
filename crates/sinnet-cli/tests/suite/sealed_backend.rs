//! A backend whose storage nothing else can read, as a GPU's is. If the tagger trains on it, every
//! layer, loss and optimizer reaches its data through `Ops` alone.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sinnet::config::{Config, Registry};
use sinnet::ops::backend::{Backend, Buffer, HostBuffer, Kernel, run_reference};
use sinnet::ops::{DType, Device, Ops, Result, Tensor};
use sinnet_train::{Event, Trainer, load_config};

use crate::Workspace;

const SEALED: Device = Device::Other("sealed");

#[derive(Clone, Default)]
pub(crate) struct Sealed {
    /// The number of bytes that have left the device.
    downloaded_bytes: Arc<AtomicUsize>,
}

#[derive(Clone)]
struct SealedBuffer {
    values: HostBuffer,
    backend: Sealed,
}

impl Buffer for SealedBuffer {
    fn device(&self) -> Device {
        SEALED
    }

    fn ops(&self) -> Ops {
        Ops::from_backend(self.backend.clone())
    }

    fn download(&self) -> Result<HostBuffer> {
        self.backend.downloaded_bytes.fetch_add(self.values.to_le_bytes().len(), Ordering::Relaxed);
        Ok(self.values.clone())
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
        Ok(Arc::new(SealedBuffer { values: values.clone(), backend: self.clone() }))
    }

    fn run(
        &self,
        kernel: &Kernel<'_>,
        inputs: &[&dyn Buffer],
        outputs: &mut [&mut dyn Buffer],
    ) -> Result<()> {
        let mut host_inputs = Vec::new();
        for &input in inputs {
            let sealed: &SealedBuffer = (input as &dyn Any).downcast_ref().unwrap();
            host_inputs.push(&sealed.values);
        }
        let mut host_outputs = Vec::new();
        for output in outputs {
            let sealed: &mut SealedBuffer = (*output as &mut dyn Any).downcast_mut().unwrap();
            host_outputs.push(&mut sealed.values);
        }
        run_reference(kernel, &host_inputs, &mut host_outputs)
    }
}

/// Trains, and returns the loss of the best epoch.
fn best_loss(config: &Config, ops: &Ops, folder: &Path) -> sinnet::Result<f64> {
    let outcome = Trainer::new(config, &Registry::new(), ops)?.run(folder, |_| {})?;
    Ok(outcome.best.unwrap().loss)
}

#[test]
fn its_tensors_cannot_be_read_or_mixed_with_the_hosts() -> Result<()> {
    let ops = Ops::from_backend(Sealed::default());
    let host = Tensor::new([1], vec![1.0f32])?;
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
fn the_tagger_trains_on_it_as_on_the_cpu_and_only_its_output_leaves() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let data = workspace.path("dev.conllu").display().to_string();
    let overrides = [
        ("paths.train", &*data),
        ("paths.dev", &data),
        ("training.max_epochs", "1"),
        ("training.batch_size", "5"),
    ];
    let config = load_config(workspace.path("tagger.cfg"), &overrides)?;
    let backend = Sealed::default();

    let mut downloads = Vec::new();
    let trainer = Trainer::new(&config, &Registry::new(), &Ops::from_backend(backend.clone()))?;
    let outcome = trainer.run(workspace.path("sealed"), |event| {
        let bytes = backend.downloaded_bytes.swap(0, Ordering::Relaxed);
        if let Event::Batch { .. } = event {
            downloads.push(bytes);
        }
    })?;
    // A float for each word and each of the six tags.
    let words = workspace.scores("sealed", "dev.conllu")["total"].as_u64().unwrap() as usize;
    assert_eq!(downloads.len(), 6);
    assert_eq!(downloads.iter().sum::<usize>(), words * 6 * 4);

    let sealed = outcome.best.unwrap();
    let cpu_loss = best_loss(&config, &Ops::cpu(), &workspace.path("cpu"))?;
    assert!((sealed.loss / cpu_loss - 1.0).abs() < 1e-4, "{} and {cpu_loss}", sealed.loss);
    assert_eq!(workspace.scores("sealed", "dev.conllu")["accuracy"], sealed.score.unwrap().value());
    Ok(())
}

#[test]
fn every_other_example_trains_on_it_too() -> sinnet::Result<()> {
    let workspace = Workspace::new();
    let cases = [
        ("tagger_bilstm", "dev.conllu"),
        ("text_classifier", "texts.csv"),
        ("text_cnn", "texts.csv"),
        ("text_ngrams", "texts.csv"),
        ("table_regressor", "table.csv"),
    ];
    for (name, data) in cases {
        let data = workspace.path(data).display().to_string();
        let overrides = [
            ("paths.train", &*data),
            ("training.max_epochs", "1"),
            ("training.dev_fraction", "0.6"),
        ];
        let config = load_config(workspace.path(&format!("{name}.cfg")), &overrides)?;
        let folder = workspace.path(name);
        let sealed = best_loss(&config, &Ops::from_backend(Sealed::default()), &folder)?;
        let cpu = best_loss(&config, &Ops::cpu(), &folder)?;
        assert!((sealed / cpu - 1.0).abs() < 1e-4, "{name}: {sealed} and {cpu}");
    }
    Ok(())
}
