//! Training on several workers, which are threads here. `torchrun` has its tests in Python.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use sinnet::config::Registry;
use sinnet::layers::{Embed, linear, noop};
use sinnet::{AnyModel, DType, Error, Model, Node, Ops, Optimizer, Order, Result, Shim, Tensor};
use sinnet_train::{DataParallel, Ending, Event, Outcome, Trainer, Workers, load_config};

use crate::sealed_backend::Sealed;
use crate::{Workspace, corpus};

/// A worker with a channel to and from each worker, itself included.
pub(crate) struct Thread {
    rank: usize,
    senders: Vec<Sender<Tensor>>,
    receivers: Mutex<Vec<Receiver<Tensor>>>,
    floats_sent: AtomicUsize,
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
            for (total, value) in total.iter_mut().zip(part.to_f64_vec()?) {
                *total += value;
            }
        }
        let shape = values.shape();
        Ok(match values.dtype() {
            DType::U8 => Tensor::from_fn(shape, |at| total[at] as u8)?,
            DType::I64 => Tensor::from_fn(shape, |at| total[at] as i64)?,
            float => {
                self.floats_sent.fetch_add(total.len(), Ordering::Relaxed);
                values.ops().upload(&Tensor::new(shape, total)?.to_float(float)?)?
            }
        })
    }
}

/// `count` workers, each linked to all.
fn linked_workers(count: usize) -> Vec<Thread> {
    let mut workers: Vec<Thread> = (0..count)
        .map(|rank| Thread {
            rank,
            senders: Vec::new(),
            receivers: Mutex::default(),
            floats_sent: AtomicUsize::new(0),
        })
        .collect();
    for from in 0..count {
        for to in 0..count {
            let (sender, receiver) = channel();
            workers[from].senders.push(sender);
            workers[to].receivers.get_mut().unwrap().push(receiver);
        }
    }
    workers
}

/// Runs `body` on `count` workers at once, and returns their results in the order of their ranks.
pub(crate) fn on_workers<R: Send>(count: usize, body: impl Fn(Arc<Thread>) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for worker in linked_workers(count) {
            threads.push(scope.spawn(|| body(Arc::new(worker))));
        }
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

/// All weights of a model, in one list.
pub(crate) fn weights(model: &Node) -> Vec<f64> {
    let mut weights = Vec::new();
    for node in model.walk(Order::BreadthFirst) {
        for name in node.param_names() {
            weights.extend(node.get_param(&name).unwrap().to_f64_vec().unwrap());
        }
    }
    weights
}

struct Run {
    outcome: Outcome,
    last_weights: Vec<f64>,
}

impl Run {
    fn best_loss(&self) -> f64 {
        self.outcome.best.as_ref().unwrap().loss
    }
}

fn run(trainer: Trainer, workspace: &Workspace, folder: &str) -> Run {
    let model = trainer.model().clone();
    let outcome = trainer.run(workspace.path(folder), |_| {}).unwrap();
    Run { outcome, last_weights: weights(&model) }
}

/// The largest difference between two lists of weights.
pub(crate) fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

#[test]
fn workers_refit_and_calibrate_as_one_process_does() -> Result<()> {
    let workspace = Workspace::new();
    let data = workspace.path("messages.csv").display().to_string();
    let config = load_config(workspace.path("text_classifier.cfg"), &[("paths.train", data)])?;
    let trainer = || Trainer::new(&config, &Registry::new(), &Ops::cpu()).unwrap();
    let alone = run(trainer(), &workspace, "alone");
    for own in on_workers(3, |worker| run(trainer().workers(worker), &workspace, "together")) {
        let drift = distance(&own.last_weights, &alone.last_weights);
        assert!(drift < 1e-3, "{drift}");
    }
    assert_eq!(workspace.metrics("together").last().unwrap()["refit"], true);
    let log_loss = |folder| workspace.score(folder, "messages_test.csv", "log_loss");
    assert!((log_loss("together") - log_loss("alone")).abs() < 1e-3);
    Ok(())
}

#[test]
fn workers_take_the_steps_of_one_process() {
    let workspace = workspace();
    // Most of the gradients are longer than this, so clipping before the sum would show.
    let sgd = r#"{"@optimizers": "SGD.v1", "learn_rate": 0.01, "grad_clip": 0.5}"#;
    let changes = [("network.dropout", "0.0"), ("training.optimizer", sgd)];
    let trainer = tagger(&workspace, &Ops::cpu(), &changes);
    let first_weights = weights(trainer.model());
    let alone = run(trainer, &workspace, "alone");
    assert!(distance(&first_weights, &alone.last_weights) > 1e-2);
    assert_eq!(workspace.metrics("alone")[0]["workers"], 1);

    // Of seven workers, two never get a row.
    for (count, ops) in
        [(2, Ops::cpu()), (7, Ops::cpu()), (2, Ops::from_backend(Sealed::default()))]
    {
        let runs = on_workers(count, |worker| {
            let folder = format!("worker{}", worker.rank);
            run(tagger(&workspace, &ops, &changes).workers(worker), &workspace, &folder)
        });
        for own in &runs {
            assert!(own.last_weights == runs[0].last_weights);
            let drift = distance(&own.last_weights, &alone.last_weights);
            assert!(drift < 1e-5, "{drift}");
            let loss_ratio = own.best_loss() / alone.best_loss();
            assert!((loss_ratio - 1.0).abs() < 1e-4, "{loss_ratio}");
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
        // What 20 steps would send if each sent every gradient whole.
        let all = 20 * run(trainer, &workspace, "model").last_weights.len();
        worker.floats_sent.load(Ordering::Relaxed) as f64 / all as f64
    });
    assert!(sent[0] < 0.15, "{sent:?}");
}

/// Three tables side by side: two whose rows are sent as lists, and one with a flag for each row.
fn tables() -> Result<Model<Tensor, Tensor>> {
    let table = |rows| Embed::new(8, rows).build();
    let model = table(100_000) | table(5000) | table(40_000);
    model.seed_random(0);
    model.initialize(&Tensor::new([1], vec![0])?, None)?;
    Ok(model)
}

fn backward(model: &Model<Tensor, Tensor>, ids: &[i32]) -> Result<()> {
    let (vectors, backprop) = model.begin_update(&Tensor::new([ids.len()], ids.to_vec())?)?;
    backprop.call(vectors)?;
    Ok(())
}

#[test]
fn a_step_on_large_tables_sends_what_its_batch_touches() -> Result<()> {
    // Two workers have some rows in common, and the third has no gradient.
    let share = |rank: usize, step: i32| [[step, 7, 0], [step, 4999, 100 * step]][rank];
    let alone = tables()?;
    let mut adam = Optimizer::adam(0.01);
    for step in 0..10 {
        backward(&alone, &[share(0, step), share(1, step)].concat())?;
        alone.finish_update(&mut adam)?;
    }

    let results = on_workers(3, |worker| {
        let model = tables()?;
        let parallel = DataParallel::new(&model, worker.clone())?;
        let mut adam = Optimizer::adam(0.01);
        for step in 0..10 {
            if worker.rank < 2 {
                backward(&model, &share(worker.rank, step))?;
            }
            // One worker's gradient may be dense while the others' are not.
            if worker.rank == 1 && step % 2 == 0 {
                let table = model.child(0)?;
                table.set_grad("E", &table.get_grad("E")?)?;
            }
            parallel.sum_gradients()?;
            model.finish_update(&mut adam)?;
        }
        // The flags of the small table, and five rows of each.
        assert!(worker.floats_sent.load(Ordering::Relaxed) <= 10 * (5010 + 3 * 5 * 8));
        Ok(weights(&model))
    });
    let results: Vec<Vec<f64>> = results.into_iter().collect::<Result<_>>()?;
    assert!(results[0] == results[1] && results[0] == results[2]);
    assert!(distance(&results[0], &weights(&alone)) < 1e-6);
    Ok(())
}

#[test]
fn one_worker_stops_all_and_they_resume_as_if_unbroken() {
    let workspace = workspace();
    let rate = r#"{"@schedules":"plateau.v1","max_patience":1,"scale":0.5,"schedule":0.05}"#;
    let changes = [("training.max_epochs", "4"), ("training.optimizer.learn_rate", rate)];
    let trainer = |worker: Arc<Thread>| tagger(&workspace, &Ops::cpu(), &changes).workers(worker);
    let whole = on_workers(2, |worker| run(trainer(worker), &workspace, "whole").last_weights);
    assert!(whole[0] == whole[1]);

    // Within an epoch, and at its last batch.
    for batches in [27, 19] {
        let folder = format!("broken{batches}");
        let endings = on_workers(2, |worker| {
            let rank = worker.rank;
            let asked = AtomicUsize::new(0);
            let stop = move || rank == 1 && asked.fetch_add(1, Ordering::Relaxed) == batches;
            run(trainer(worker).stop_when(stop), &workspace, &folder).outcome.ending
        });
        assert_eq!(endings, [Ending::Interrupted; 2]);
        let resumed = on_workers(2, |worker| {
            // It is enough that one worker asks to resume.
            let resumes = worker.rank == 1;
            let trainer = trainer(worker).resume(resumes);
            let model = trainer.model().clone();
            let mut steps = 0;
            let count_steps = |event: Event<'_>| {
                if let Event::Batch { .. } = event {
                    steps += 1;
                }
            };
            trainer.run(workspace.path(&folder), count_steps).unwrap();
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
        let errors = on_workers(3, |worker| {
            let changes = if worker.rank == 2 { vec![change] } else { Vec::new() };
            let trainer = tagger(&workspace, &Ops::cpu(), &changes).workers(worker);
            let result = trainer.run(workspace.path("model"), |_| panic!("training began"));
            result.unwrap_err().to_string()
        });
        let expected = format!("worker 2, unlike worker 0, {expected}");
        for error in errors {
            assert!(error.starts_with(&expected), "{error}");
        }
        assert!(!workspace.path("model").exists());
    }
}

#[test]
fn all_hear_why_the_first_cannot_write() {
    let workspace = workspace();
    let errors = on_workers(2, |worker| {
        let trainer = tagger(&workspace, &Ops::cpu(), &[]).workers(worker);
        trainer.run(workspace.path("dev.conllu"), |_| {}).unwrap_err().to_string()
    });
    for error in errors {
        assert!(error.starts_with("worker 0: ") && error.ends_with("this is a file"), "{error}");
    }
}

#[test]
fn all_refuse_an_unfinished_run_unless_one_overwrites_it() {
    let workspace = workspace();
    let trainer = || tagger(&workspace, &Ops::cpu(), &[("training.batch_size", "96")]);
    run(trainer().stop_when(|| true), &workspace, "model");
    let errors = on_workers(2, |worker| {
        trainer().workers(worker).run(workspace.path("model"), |_| {}).unwrap_err().to_string()
    });
    for error in errors {
        assert!(error.contains("its run is unfinished"), "{error}");
    }
    let endings = on_workers(2, |worker| {
        let overwrites = worker.rank == 1;
        run(trainer().workers(worker).overwrite(overwrites), &workspace, "model").outcome.ending
    });
    assert_eq!(endings, [Ending::Complete; 2]);
}

#[test]
fn a_loop_of_ones_own_sums_or_averages() {
    for dtype in [DType::F32, DType::F64] {
        for result in on_workers(3, |worker| check_sum_and_average(worker, dtype)) {
            result.unwrap();
        }
    }
}

/// One of three workers' share of a step. The last worker has no examples, and so no gradient.
fn check_sum_and_average(worker: Arc<Thread>, dtype: DType) -> Result<()> {
    let rank = worker.rank;
    let example_count = [1, 3, 0][rank];
    let row = |first: f32| Tensor::new([1, 2], vec![first, 1.0])?.to_float(dtype);
    let model = linear(1);
    model.initialize(&Tensor::new([1, 2], vec![0.0f32; 2])?, None)?;
    let set_own_gradient = || match rank {
        0 => model.set_grad("W", &row(4.0)?),
        1 => model.set_grad("W", &row(8.0)?),
        _ => Ok(()),
    };

    // All start from the weights of worker 0.
    model.set_param("W", row(rank as f32 + 5.0)?)?;
    let parallel = DataParallel::new(&model, worker)?;
    assert_eq!(model.get_param("W")?.to_f64_vec()?, [5.0, 1.0]);

    set_own_gradient()?;
    parallel.average_gradients(example_count)?;
    assert_eq!(model.get_grad("W")?.to_f64_vec()?, [7.0, 1.0]);

    // The last worker still holds the average, so the sum is 4 + 8 + 7.
    set_own_gradient()?;
    parallel.sum_gradients()?;
    assert_eq!(model.get_grad("W")?.to_f64_vec()?, [19.0, 3.0]);
    assert!(!model.has_grad("b"));
    assert_eq!(model.get_param("W")?.to_f64_vec()?, [5.0, 1.0]);
    Ok(())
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
    on_workers(2, |worker| {
        let refusal =
            |model: &Node| DataParallel::new(model, worker.clone()).err().unwrap().to_string();

        let with_own_width = linear(worker.rank + 1);
        with_own_width.initialize(&x, None).unwrap();
        let error = refusal(&with_own_width);
        assert!(error.contains("workers 0 and 1 differ"), "{error}");

        let opaque: AnyModel = noop().with_shim(Arc::new(Opaque));
        let error = refusal(&opaque);
        assert!(error.contains("has no get_gradients"), "{error}");
    });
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
