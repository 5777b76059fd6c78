//! Training on several workers, which are threads here. `torchrun` has its tests in Python.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use sinnet::config::Registry;
use sinnet::layers::{linear, noop};
use sinnet::{AnyModel, DType, Error, Node, Ops, Order, Result, Shim, Tensor};
use sinnet_train::{DataParallel, Ending, Outcome, Trainer, Workers, load_config};

use crate::sealed_backend::Sealed;
use crate::{Workspace, corpus};

/// A worker with a channel to and from each worker. It counts the floats that it sends.
struct Thread {
    rank: usize,
    senders: Vec<Sender<Tensor>>,
    receivers: Mutex<Vec<Receiver<Tensor>>>,
    floats: AtomicUsize,
}

impl Workers for Thread {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.senders.len()
    }

    fn sum(&self, values: Tensor) -> Result<Tensor> {
        for sender in &self.senders {
            sender.send(values.clone()).map_err(|_| Error::invalid("a worker has gone"))?;
        }
        let mut total = vec![0.0; values.len()];
        for receiver in self.receivers.lock().unwrap().iter() {
            let part = receiver.recv().map_err(|_| Error::invalid("a worker has gone"))?;
            assert_eq!((part.shape(), part.dtype()), (values.shape(), values.dtype()));
            total.iter_mut().zip(part.to_f64_vec()?).for_each(|(total, value)| *total += value);
        }
        let shape = values.shape();
        Ok(match values.dtype() {
            DType::U8 => Tensor::from_fn(shape, |at| total[at] as u8)?,
            DType::I64 => Tensor::from_fn(shape, |at| total[at] as i64)?,
            float => {
                self.floats.fetch_add(total.len(), Ordering::Relaxed);
                values.ops().upload(&Tensor::new(shape, total)?.to_float(float)?)?
            }
        })
    }
}

/// What `body` gives on each of `count` workers.
fn on_workers<R: Send>(count: usize, body: impl Fn(Arc<Thread>) -> R + Sync) -> Vec<R> {
    let mut receivers: Vec<Vec<_>> = (0..count).map(|_| Vec::new()).collect();
    let mut link = |to: usize| {
        let (sender, receiver) = channel();
        receivers[to].push(receiver);
        sender
    };
    let senders: Vec<Vec<_>> = (0..count).map(|_| (0..count).map(&mut link).collect()).collect();
    std::thread::scope(|scope| {
        let start = |(rank, (senders, receivers))| {
            let worker =
                Thread { rank, senders, receivers: Mutex::new(receivers), floats: 0.into() };
            let body = &body;
            scope.spawn(move || body(Arc::new(worker)))
        };
        let threads: Vec<_> = senders.into_iter().zip(receivers).enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// A small tagger on 96 sentences: an epoch has 20 steps, and the last has one sentence.
fn tagger(workspace: &Workspace, ops: &Ops, changes: &[(&str, &str)]) -> Trainer {
    let [train, dev] = ["96.conllu", "dev.conllu"].map(|name| workspace.path(name));
    let mut overrides = vec![
        ("paths.train", train.to_str().unwrap()),
        ("paths.dev", dev.to_str().unwrap()),
        ("network.width", "16"),
        ("network.depth", "2"),
        ("training.max_epochs", "1"),
        ("training.batch_size", "5"),
    ];
    overrides.extend(changes);
    let config = load_config(workspace.path("tagger.cfg"), &overrides).unwrap();
    Trainer::new(&config, &Registry::new(), ops).unwrap()
}

fn workspace() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("96.conllu", corpus(96, 1));
    workspace
}

fn weights(model: &Node) -> Vec<f64> {
    let of = |node: Node| {
        node.param_names()
            .into_iter()
            .flat_map(move |name| node.get_param(&name).unwrap().to_f64_vec().unwrap())
    };
    model.walk(Order::BreadthFirst).into_iter().flat_map(of).collect()
}

/// The outcome, and the last weights.
fn run(trainer: Trainer, workspace: &Workspace, folder: &str) -> (Outcome, Vec<f64>) {
    let model = trainer.model().clone();
    (trainer.run(workspace.path(folder), |_| {}).unwrap(), weights(&model))
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

#[test]
fn workers_take_the_steps_of_one_process() {
    let workspace = workspace();
    // Most of the gradients are longer than this, so clipping before the sum would show.
    let sgd = r#"{"@optimizers": "SGD.v1", "learn_rate": 0.01, "grad_clip": 0.5}"#;
    let changes = [("network.dropout", "0.0"), ("training.optimizer", sgd)];
    let alone = tagger(&workspace, &Ops::cpu(), &changes);
    let first = weights(alone.model());
    let (outcome, expected) = run(alone, &workspace, "alone");
    assert!(distance(&first, &expected) > 1e-2);
    assert_eq!(workspace.metrics("alone")[0]["workers"], 1);

    // Of seven workers, two never get a row.
    for (count, ops) in
        [(2, Ops::cpu()), (7, Ops::cpu()), (2, Ops::from_backend(Sealed::default()))]
    {
        let results = on_workers(count, |worker| {
            let folder = format!("worker{}", worker.rank);
            run(tagger(&workspace, &ops, &changes).workers(worker), &workspace, &folder)
        });
        for (own, weights) in &results {
            assert!(*weights == results[0].1);
            assert!(distance(weights, &expected) < 1e-5, "{}", distance(weights, &expected));
            let losses = [own, &outcome].map(|outcome| outcome.best.as_ref().unwrap().loss);
            assert!((losses[0] / losses[1] - 1.0).abs() < 1e-4, "{losses:?}");
        }
        assert_eq!(workspace.metrics("worker0")[0]["workers"], count);
        assert!(!workspace.path("worker1").exists());
    }
}

#[test]
fn unused_rows_of_tables_are_not_sent() {
    let workspace = workspace();
    let sent = on_workers(2, |worker| {
        let trainer = tagger(&workspace, &Ops::cpu(), &[]).workers(worker.clone());
        let all = 20 * run(trainer, &workspace, "model").1.len();
        worker.floats.load(Ordering::Relaxed) as f64 / all as f64
    });
    assert!(sent[0] < 0.15, "{sent:?}");
}

#[test]
fn one_worker_stops_all_and_they_resume_as_if_unbroken() {
    let workspace = workspace();
    let rate = r#"{"@schedules":"plateau.v1","max_patience":1,"scale":0.5,"schedule":0.05}"#;
    let changes = [("training.max_epochs", "4"), ("training.optimizer.learn_rate", rate)];
    let trainer = |worker: Arc<Thread>| tagger(&workspace, &Ops::cpu(), &changes).workers(worker);
    let whole = on_workers(2, |worker| run(trainer(worker), &workspace, "whole").1);
    assert!(whole[0] == whole[1]);

    // Within an epoch, and at its last batch.
    for batches in [27, 19] {
        let folder = format!("broken{batches}");
        let endings = on_workers(2, |worker| {
            let (rank, asked) = (worker.rank, AtomicUsize::new(0));
            let stop = move || rank == 1 && asked.fetch_add(1, Ordering::Relaxed) == batches;
            run(trainer(worker).stop_when(stop), &workspace, &folder).0.ending
        });
        assert_eq!(endings, [Ending::Interrupted; 2]);
        let resumed = on_workers(2, |worker| {
            let (resumes, mut steps) = (worker.rank == 1, 0);
            let trainer = trainer(worker).resume(resumes);
            let model = trainer.model().clone();
            let count = |event: sinnet_train::Event<'_>| {
                steps += usize::from(matches!(event, sinnet_train::Event::Batch { .. }));
            };
            trainer.run(workspace.path(&folder), count).unwrap();
            assert_eq!(steps, 80 - batches - 1);
            weights(&model)
        });
        assert!(resumed == whole);
    }
}

#[test]
fn workers_that_differ_all_stop_before_the_first_step() {
    let workspace = workspace();
    let other = workspace.path("train.conllu");
    let cases = [
        (("training.max_epochs", "2"), "has training.max_epochs = 2 instead of 1"),
        (("training.optimizer.L2", "0.5"), "has training.optimizer.L2 = 0.5 instead of 0"),
        (("paths.train", other.to_str().unwrap()), "has other training or development data"),
    ];
    for (change, expected) in cases {
        for error in on_workers(3, |worker| {
            let changes = if worker.rank == 2 { vec![change] } else { Vec::new() };
            let trainer = tagger(&workspace, &Ops::cpu(), &changes).workers(worker);
            trainer
                .run(workspace.path("model"), |_| panic!("training began"))
                .unwrap_err()
                .to_string()
        }) {
            assert!(
                error.starts_with(&format!("worker 2, unlike worker 0, {expected}")),
                "{error}"
            );
        }
        assert!(!workspace.path("model").exists());
    }
}

#[test]
fn all_hear_why_the_first_cannot_write() {
    let workspace = workspace();
    for error in on_workers(2, |worker| {
        let trainer = tagger(&workspace, &Ops::cpu(), &[]).workers(worker);
        trainer.run(workspace.path("dev.conllu"), |_| {}).unwrap_err().to_string()
    }) {
        assert!(error.starts_with("worker 0: ") && error.ends_with("this is a file"), "{error}");
    }
}

#[test]
fn all_refuse_an_unfinished_run_unless_one_overwrites_it() {
    let workspace = workspace();
    let trainer = || tagger(&workspace, &Ops::cpu(), &[("training.batch_size", "96")]);
    run(trainer().stop_when(|| true), &workspace, "model");
    for error in on_workers(2, |worker| {
        trainer().workers(worker).run(workspace.path("model"), |_| {}).unwrap_err().to_string()
    }) {
        assert!(error.contains("its run is unfinished"), "{error}");
    }
    let endings = on_workers(2, |worker| {
        let overwrites = worker.rank == 1;
        run(trainer().workers(worker).overwrite(overwrites), &workspace, "model").0.ending
    });
    assert_eq!(endings, [Ending::Complete; 2]);
}

#[test]
fn a_loop_of_ones_own_sums_or_averages() {
    for dtype in [DType::F32, DType::F64] {
        let results = on_workers(3, |worker| -> Result<_> {
            let (rank, model) = (worker.rank, linear(1));
            let row = |value: f32| Tensor::new([1, 2], vec![value, 1.0])?.to_float(dtype);
            model.initialize(&Tensor::new([1, 2], vec![0.0f32; 2])?, None)?;
            model.set_param("W", row(rank as f32 + 5.0)?)?;
            let parallel = DataParallel::new(&model, worker)?;
            let set = || {
                if rank < 2 { model.set_grad("W", &row(4.0 * (rank + 1) as f32)?) } else { Ok(()) }
            };
            set()?;
            parallel.average_gradients([1, 3, 0][rank])?;
            let mean = model.get_grad("W")?.to_f64_vec()?;
            set()?;
            parallel.sum_gradients()?;
            assert!(!model.has_grad("b"));
            Ok([model.get_param("W")?.to_f64_vec()?, mean, model.get_grad("W")?.to_f64_vec()?])
        });
        for result in results {
            assert_eq!(result.unwrap(), [[5.0, 1.0], [7.0, 1.0], [19.0, 3.0]]);
        }
    }
}

#[test]
fn models_that_cannot_be_combined_are_refused() {
    struct Opaque;
    impl Shim for Opaque {
        fn to_bytes(&self) -> Result<Vec<u8>> {
            Ok(Vec::new())
        }
        fn load(&self, _: &[u8]) -> Result<()> {
            Ok(())
        }
        fn copy(&self) -> Result<Arc<dyn Shim>> {
            Ok(Arc::new(Self))
        }
    }
    let x = Tensor::new([1, 1], vec![0.0f32]).unwrap();
    for errors in on_workers(2, |worker| {
        let (wide, opaque): (_, AnyModel) =
            (linear(worker.rank + 1), noop().with_shim(Arc::new(Opaque)));
        wide.initialize(&x, None).unwrap();
        [&*wide, &*opaque]
            .map(|model| DataParallel::new(model, worker.clone()).err().unwrap().to_string())
    }) {
        assert!(errors[0].contains("workers 0 and 1 differ"), "{errors:?}");
        assert!(errors[1].contains("has no get_gradients"), "{errors:?}");
    }
}

#[test]
fn the_plain_command_does_not_train_copies_under_torchrun() {
    let workspace = Workspace::new();
    let output = workspace
        .command("train digits.cfg --output model")
        .envs([("TORCHELASTIC_RUN_ID", "none"), ("WORLD_SIZE", "2")])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("torchrun -m sinnet"));
}
