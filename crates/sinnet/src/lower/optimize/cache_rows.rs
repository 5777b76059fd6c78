//! Moving the steps that depend on a row of ids alone behind a cache.
//!
//! The first window after them can be cached too. Multiplying a window is a sum of one partial
//! product for each of its rows. If those rows come from the cache, their partial products can too,
//! and the window only adds them up.

use std::collections::BTreeMap;

use sinnet_ops::fused::Dense;

use super::ids_only::IdsOnly;
use super::{CachedWindow, FusedMatmul, OptimizedGraph, Padding, Work};
use crate::lower::{Id, Op, Step, Type};
use crate::{DType, Ops, Result};

impl OptimizedGraph {
    /// This graph with a cache for each tensor of ids that is worth one. The caches hold the
    /// steps' own `rows`, the partial products of `windows`, or both.
    pub(crate) fn with_caches(&self, rows: bool, windows: bool) -> Result<Self> {
        let mut rewrite = Rewrite {
            old: self,
            ids_only: self.find_ids_only(),
            new: Self::default(),
            new_ids: Vec::new(),
            caches: BTreeMap::new(),
            ids_in_cache: vec![0; self.steps.len()],
        };
        let use_counts = self.use_counts();
        for (id, work) in self.steps.iter().enumerate() {
            let mut moved = work.clone();
            moved.renumber(|input| rewrite.new_ids[input]);
            match rewrite.ids_only[id] {
                Some(source) if source.ids != id => {
                    rewrite.copy_into_cache(id, source.ids);
                    if rows && source.has_matmul && is_float_matrix(&self.types[id]) {
                        moved = rewrite.collect_from_cache(id, source.ids);
                    }
                }
                _ => {
                    if windows
                        && use_counts[id] > 0
                        && let Work::Matmul(old_matmul) = work
                        && let Work::Matmul(new_matmul) = &mut moved
                    {
                        rewrite.cache_window(old_matmul, new_matmul)?;
                    }
                }
            }
            rewrite.append(id, moved);
        }
        Ok(rewrite.finish())
    }
}

fn is_float_matrix(output: &Type) -> bool {
    output.dtype == DType::F32 && output.dims.len() == 2
}

/// The state of copying a graph step by step.
struct Rewrite<'a> {
    old: &'a OptimizedGraph,
    ids_only: Vec<Option<IdsOnly>>,
    new: OptimizedGraph,
    /// For each old step so far, its id in `new`.
    new_ids: Vec<Id>,
    /// The cache of each old step that makes ids.
    caches: BTreeMap<Id, Cache>,
    /// For each old step that was copied into a cache, its id there. The ids themselves are step 0.
    ids_in_cache: Vec<Id>,
}

/// A cache whose steps and outputs are still being gathered.
struct Cache {
    /// The `Work::LookUp` in the new graph.
    look_up: Id,
    on_miss: OptimizedGraph,
}

impl Rewrite<'_> {
    /// Puts `work` in the place of the old step `id`. If that makes ids, it gets a cache.
    fn append(&mut self, id: Id, work: Work) {
        let output = &self.old.types[id];
        let new_id = self.new.push(work, output.clone());
        self.new_ids.push(new_id);
        if self.ids_only[id].is_none_or(|source| source.ids != id) {
            return;
        }
        let mut on_miss = OptimizedGraph::default();
        on_miss.push_lowered(&Step { op: Op::Input, inputs: Vec::new(), output: output.clone() });
        // `finish` fills in the graph. A look-up that nothing comes to read is never run.
        let look_up = Work::LookUp { ids: new_id, on_miss: OptimizedGraph::default() };
        let look_up = self.new.push(look_up, output.clone());
        self.caches.insert(id, Cache { look_up, on_miss });
    }

    fn cache_of(&mut self, ids: Id) -> &mut Cache {
        self.caches.get_mut(&ids).expect("ids get their cache before anything reads them")
    }

    fn copy_into_cache(&mut self, id: Id, ids: Id) {
        let mut work = self.old.steps[id].clone();
        if let Work::Matmul(matmul) = &mut work {
            // A cache has neither pad rows nor sequences.
            matmul.margin = None;
            matmul.window = None;
        }
        work.renumber(|input| self.ids_in_cache[input]);
        let output = self.old.types[id].clone();
        self.ids_in_cache[id] = self.cache_of(ids).on_miss.push(work, output);
    }

    /// The step that reads the old step `id` from the cache, in place of computing it.
    fn collect_from_cache(&mut self, id: Id, ids: Id) -> Work {
        let id_in_cache = self.ids_in_cache[id];
        let cache = self.cache_of(ids);
        Work::Collect { look_up: cache.look_up, output: cache.on_miss.add_output(id_in_cache) }
    }

    /// Changes `new` to add up cached partial products, if the rows of its window are in a cache.
    fn cache_window(&mut self, old: &FusedMatmul, new: &mut FusedMatmul) -> Result<()> {
        if old.radius() == 0 {
            return Ok(());
        }
        let (rows, padding) = match &self.old.steps[old.input] {
            Work::Plain(Step { op: Op::Flatten { pad }, inputs, .. }) => {
                let padding = Padding { lengths: self.new_ids[inputs[1]], pad: *pad };
                (inputs[0], Some(padding))
            }
            _ => (old.input, None),
        };
        let Some(source) = self.ids_only[rows] else { return Ok(()) };
        let rows_in_cache = self.ids_in_cache[rows];
        let cache = self.cache_of(source.ids);
        let partial_products = cache.on_miss.add_partial_products(old, rows_in_cache)?;

        // A residual reads the same rows, and can find them in the cache too.
        let mut residual_rows = None;
        for addend in &mut new.addends {
            if *addend == new.input {
                *addend = cache.look_up;
                residual_rows = Some(cache.on_miss.add_output(rows_in_cache));
            }
        }
        new.input = cache.look_up;
        new.cached_window = Some(CachedWindow { partial_products, residual_rows, padding });
        Ok(())
    }

    /// Gives each look-up its graph, with only those outputs that a needed step reads.
    fn finish(self) -> OptimizedGraph {
        let mut graph = self.new;
        graph.outputs = self.old.outputs.iter().map(|&id| self.new_ids[id]).collect();
        let use_counts = graph.use_counts();
        for Cache { look_up, mut on_miss } in self.caches.into_values() {
            if use_counts[look_up] == 0 {
                continue;
            }
            let offered = std::mem::take(&mut on_miss.outputs);
            for (id, work) in graph.steps.iter_mut().enumerate() {
                if use_counts[id] == 0 {
                    continue;
                }
                for output in cache_outputs_read_by(work, look_up) {
                    *output = on_miss.add_output(offered[*output]);
                }
            }
            if let Work::LookUp { on_miss: placeholder, .. } = &mut graph.steps[look_up] {
                *placeholder = on_miss;
            }
        }
        graph
    }
}

/// The places in `work` that name an output of this cache.
fn cache_outputs_read_by(work: &mut Work, cache: Id) -> Vec<&mut usize> {
    match work {
        Work::Collect { look_up, output } if *look_up == cache => vec![output],
        Work::Matmul(FusedMatmul { input, cached_window: Some(window), .. }) if *input == cache => {
            let mut outputs = vec![&mut window.partial_products];
            outputs.extend(&mut window.residual_rows);
            outputs
        }
        _ => Vec::new(),
    }
}

/// Building the graph of a cache.
impl OptimizedGraph {
    /// Makes a step an output, unless it is one, and returns its position among the outputs.
    fn add_output(&mut self, id: Id) -> usize {
        if let Some(position) = self.outputs.iter().position(|&output| output == id) {
            return position;
        }
        self.outputs.push(id);
        self.outputs.len() - 1
    }

    /// Adds an output with what each of `rows` contributes to the windows of `matmul`.
    fn add_partial_products(&mut self, matmul: &FusedMatmul, rows: Id) -> Result<usize> {
        let weights = Dense::side_weights(&matmul.weights, matmul.radius())?;
        let width = weights.rows();
        // The window adds the real bias once, after it has summed its rows.
        let bias = Ops::cpu().zeros([width, 1], DType::F32)?;
        let work = Work::Matmul(FusedMatmul::new(matmul.origin, rows, weights, bias));
        let id = self.push(work, Type::new(DType::F32, [None, Some(width)]));
        Ok(self.add_output(id))
    }
}
