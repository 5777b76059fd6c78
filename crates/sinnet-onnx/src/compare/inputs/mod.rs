//! Seeded inputs that are likely to tell two models apart.

mod edges;
mod given;
mod hazards;
mod roles;
mod sizes;
mod values;

use std::collections::HashMap;

pub(super) use edges::Edge;
use given::Given;
use hazards::Hazards;
use indexmap::{IndexMap, IndexSet};
use roles::{Mentions, Role};
use sinnet_base::{Error, Result};
use sinnet_ops::RandomStream;
use sizes::{Chooser, Sizing, dims_of};
use values::{STYLES, Source, Style};

use super::CompareOptions;
use super::interface::Port;
use crate::evaluate::Value;
use crate::graph::{Dim, Model, Type, element_count};
use crate::infer::Facts;

/// The most elements that are generated for one trial.
const MAX_ELEMENTS: usize = 1 << 26;
/// The work to spend on all trials together, as [`roles::cost`] counts it.
const BUDGET: usize = 200_000_000;
const LEAST_TRIALS: usize = 16;
const MOST_TRIALS: usize = 256;

/// One choice of the inputs' shapes, with what follows from it.
#[derive(Clone)]
pub(super) struct Layout {
    shapes: Vec<Vec<usize>>,
    roles: Vec<Role>,
    suspect_rows: Vec<Vec<i64>>,
    cost: usize,
    /// Chooses the rank of inputs that declare none.
    turn: usize,
    /// Whether the first model is invalid at these shapes, even if an evaluator runs it.
    is_invalid: bool,
    /// The size of each open dimension.
    pub(super) sizes: IndexMap<String, usize>,
    /// How many trials it gets.
    pub(super) trials: usize,
}

impl Layout {
    /// Whether it is the better one to vary: it has no axis of 1, which broadcasts, or else costs less.
    pub(super) fn is_plainer_than(&self, other: &Self) -> bool {
        let rank = |layout: &Self| (layout.sizes.values().any(|&size| size < 2), layout.cost);
        rank(self) < rank(other)
    }
}

pub(super) struct Generator<'a> {
    /// The models, sorted and with their functions inlined, to be read and not run.
    models: [Model; 2],
    ports: &'a [Port],
    given: Vec<Given>,
    fixed_sizes: HashMap<String, usize>,
    landmarks: Vec<f64>,
    strings: Vec<Vec<u8>>,
    options: &'a CompareOptions,
    seen: Vec<Vec<Vec<usize>>>,
    cursors: Vec<u64>,
    trial: usize,
    hazards: [Hazards; 2],
    /// The operators for whose sake some edge cases were left out.
    pub(super) spared_operators: IndexSet<String>,
}

impl<'a> Generator<'a> {
    pub(super) fn new(
        originals: [&Model; 2],
        ports: &'a [Port],
        options: &'a CompareOptions,
    ) -> Result<Self> {
        let (given, fixed_sizes) = given::read(originals, ports, options)?;
        let models = [originals[0].flattened()?, originals[1].flattened()?];
        let [first, second] = [0, 1].map(|side| Mentions::of(&models[side].graph));
        // What only one model mentions is where they are likeliest to differ, so it makes up half.
        let (shared, own): (Vec<u64>, Vec<u64>) = first
            .numbers
            .union(&second.numbers)
            .partition(|bits| first.numbers.contains(bits) && second.numbers.contains(bits));
        let repeated = own.iter().cycle().take(own.len().max(shared.len()));
        let landmarks = shared
            .iter()
            .chain(repeated)
            .map(|&bits| f64::from_bits(bits))
            .chain([1.0, -1.0])
            .collect();
        let words = ["", "a", "The", "the cat", "naïve", "42", "-1.5"].map(Into::into);
        let strings = first.strings.into_iter().chain(second.strings).chain(words).collect();
        let (seen, cursors) = (Vec::new(), vec![0; ports.len()]);
        Ok(Self {
            hazards: models.each_ref().map(Hazards::of),
            spared_operators: IndexSet::new(),
            models,
            ports,
            given,
            fixed_sizes,
            landmarks,
            strings,
            options,
            seen,
            cursors,
            trial: 0,
        })
    }

    /// Whether the caller left any input to be generated.
    pub(super) fn generates(&self) -> bool {
        let has_given = self.given.iter().any(|given| given.value.is_some());
        self.ports
            .iter()
            .zip(&self.given)
            .any(|(port, given)| given.value.is_none() && (port.default.is_none() || !has_given))
    }

    /// Whether the number of trials is Sinnet's to choose.
    pub(super) fn retries(&self) -> bool {
        self.generates() && self.options.trials.is_none()
    }

    /// An input and an axis of it that only one model fixes, unless the caller chose that size.
    pub(super) fn frozen_axis(&self) -> Option<(&str, usize)> {
        let is_chosen = |name: &String| self.options.dims.iter().any(|chosen| chosen.0 == *name);
        let mut open = self
            .ports
            .iter()
            .zip(&self.given)
            .filter(|(_, given)| given.value.is_none() && given.shape.is_none());
        open.find_map(|(port, _)| {
            Some((
                port.name(),
                port.frozen_axes.iter().find(|(_, name)| !name.as_ref().is_some_and(is_chosen))?.0,
            ))
        })
    }

    pub(super) fn is_given(&self, port: usize) -> bool {
        self.given[port].value.is_some()
    }

    /// Whether a generated number may have been chosen to sit on an edge.
    pub(super) fn exact_numbers(&self) -> impl Fn(f64) -> bool + use<> {
        let landmarks: std::collections::HashSet<u32> =
            self.landmarks.iter().map(|&value| (value as f32).to_bits()).collect();
        move |value| (2.0 * value).fract() == 0.0 || landmarks.contains(&(value as f32).to_bits())
    }

    pub(super) fn usual_layouts(&mut self) -> Result<Vec<Layout>> {
        let mut layouts = self.layouts(&sizes::USUAL);
        if layouts.is_empty() {
            return Err(Error::invalid(format!(
                "its inputs are over the limit of {MAX_ELEMENTS} generated elements: give them in a file"
            )));
        }
        layouts.extend(
            self.layouts(&sizes::LARGE).into_iter().filter(|layout| layout.cost < BUDGET / 16),
        );
        // Only a long sequence reaches the last rows of a table of positions.
        let lengths =
            roles::changed_table_lengths(self.models.each_ref().map(|model| &model.graph));
        layouts.extend(self.layouts(&Vec::from_iter(
            lengths.into_iter().flat_map(|rows| [Sizing::ByAxis(1, rows), Sizing::ByAxis(rows, 1)]),
        )));
        let count = layouts.len();
        for (at, layout) in layouts.iter_mut().enumerate() {
            layout.trials = match self.options.trials {
                _ if !self.generates() => 1,
                Some(trials) => trials / count + usize::from(at < trials % count),
                None => (BUDGET / count / layout.cost.max(1))
                    .clamp(LEAST_TRIALS.div_ceil(count), MOST_TRIALS / count),
            };
        }
        Ok(layouts)
    }

    pub(super) fn spare_layouts(&mut self) -> Vec<Layout> {
        self.layouts(&sizes::SPARE)
    }

    /// Those of `sizings` that give new shapes, within the limit.
    fn layouts(&mut self, sizings: &[Sizing]) -> Vec<Layout> {
        let mut layouts = Vec::new();
        for (turn, &sizing) in sizings.iter().enumerate() {
            let mut chooser = Chooser::new(sizing, turn, &self.fixed_sizes);
            let shapes = self.shapes(&mut chooser);
            let sizes = chooser.chosen;
            layouts.extend(self.new_layout(shapes, sizes, turn));
        }
        layouts
    }

    /// The shape of each port.
    fn shapes(&self, chooser: &mut Chooser) -> Vec<Vec<usize>> {
        let shape =
            |(port, given): (&Port, &Given)| match (&given.value, &given.shape, &port.default) {
                (Some(Value::Tensor(tensor)), ..) | (None, None, Some(tensor)) => {
                    tensor.shape().to_vec()
                }
                (Some(_), ..) => Vec::new(),
                (None, Some(shape), _) => shape.clone(),
                (None, None, None) => {
                    chooser.shape(port.name(), port.value_type.as_ref().and_then(dims_of))
                }
            };
        self.ports.iter().zip(&self.given).map(shape).collect()
    }

    /// The layout with these shapes, unless they were tried before or are over the limit.
    fn new_layout(
        &mut self,
        shapes: Vec<Vec<usize>>,
        sizes: IndexMap<String, usize>,
        turn: usize,
    ) -> Option<Layout> {
        let generated = (0..shapes.len()).filter(|&at| {
            !self.is_given(at)
                && (self.ports[at].default.is_none() || self.given[at].shape.is_some())
        });
        let elements = generated
            .map(|at| element_count(&shapes[at]).unwrap_or(usize::MAX))
            .fold(0, usize::saturating_add);
        if elements > MAX_ELEMENTS || self.seen.contains(&shapes) {
            return None;
        }
        self.seen.push(shapes.clone());
        let mut cost = 30 * elements;
        let mut is_invalid = false;
        let [first, second] = [0, 1].map(|side| {
            let model = &mut self.models[side];
            let named: HashMap<_, _> = self
                .ports
                .iter()
                .zip(&shapes)
                .filter_map(|(port, shape)| Some((port.names[side].as_ref()?, shape)))
                .collect();
            for input in &mut model.graph.inputs {
                if let (Some(Type::Tensor(_, dims)), Some(shape)) =
                    (&mut input.value_type, named.get(&input.name))
                {
                    *dims = Some(shape.iter().copied().map(Dim::Fixed).collect());
                }
            }
            let facts = Facts::of(&model.graph, model.opset());
            cost = cost.saturating_add(roles::cost(&model.graph, &facts));
            is_invalid |= side == 0 && hazards::joins_unfit_shapes(&model.graph, &facts);
            let mut found = roles::roles(&model.graph, &facts);
            self.ports
                .iter()
                .map(|port| {
                    port.names[side]
                        .as_ref()
                        .and_then(|name| found.remove(name))
                        .unwrap_or_default()
                })
                .collect::<Vec<Role>>()
        });
        let suspects = |(a, b): (&Role, &Role)| {
            a.tables.iter().zip(&b.tables).flat_map(|(a, b)| roles::differing_rows(a, b)).collect()
        };
        let suspect_rows = first.iter().zip(&second).map(suspects).collect();
        // Indices cover the larger table, or a model that lost rows would pass.
        let either = |(a, b): (Role, Role)| Role {
            range: a
                .range
                .zip(b.range)
                .map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)))
                .or(a.range)
                .or(b.range),
            counts_from_start: a.counts_from_start || b.counts_from_start,
            is_divisor: a.is_divisor || b.is_divisor,
            is_size: a.is_size || b.is_size,
            is_clamped: (a.is_clamped || a.range.is_none()) && (b.is_clamped || b.range.is_none()),
            tables: Vec::new(),
        };
        Some(Layout {
            turn,
            is_invalid,
            shapes,
            roles: first.into_iter().zip(second).map(either).collect(),
            suspect_rows,
            cost,
            sizes,
            trials: 4,
        })
    }

    /// The next trial's value for each port, with `None` for a default that stays. An error says
    /// which input cannot be generated. Values past 100 wait for `may_be_extreme`.
    pub(super) fn next(
        &mut self,
        layout: &Layout,
        may_be_extreme: bool,
    ) -> Result<Vec<Option<Value>>, String> {
        let trial = self.trial;
        self.values(layout, |random| {
            // In every other round of the styles, each input goes its own way.
            let style = STYLES[if (trial / STYLES.len()).is_multiple_of(2) {
                trial % STYLES.len()
            } else {
                random.below(STYLES.len())
            }];
            if style.is_extreme() && !may_be_extreme { STYLES[trial % 2] } else { style }
        })
    }

    fn values(
        &mut self,
        layout: &Layout,
        choose_style: impl Fn(&mut RandomStream) -> Style,
    ) -> Result<Vec<Option<Value>>, String> {
        let trial = self.trial;
        let generates = self.generates();
        self.trial += 1;
        let mut values = Vec::new();
        for (at, (port, given)) in self.ports.iter().zip(&self.given).enumerate() {
            let random =
                &mut RandomStream::new(self.options.seed).fork(trial as u64).fork(at as u64);
            let style = choose_style(random);
            values.push(match (&given.value, &port.default) {
                (Some(value), _) => Some(value.clone()),
                (None, Some(default)) if given.range.is_none() && given.shape.is_none() => {
                    (generates && trial % 3 == 2)
                        .then(|| values::vary(default, random, trial % 6 == 5))
                        .flatten()
                        .map(Value::Tensor)
                }
                (None, _) => {
                    let (role, suspect_rows, cursor) =
                        (&layout.roles[at], &layout.suspect_rows[at][..], &mut self.cursors[at]);
                    let (landmarks, strings) = (&self.landmarks[..], &self.strings[..]);
                    let mut source = Source {
                        style,
                        role,
                        range: given.range,
                        landmarks,
                        suspect_rows,
                        strings,
                        cursor,
                        random,
                    };
                    let value = port
                        .value_type
                        .as_ref()
                        .and_then(|ty| generate(&mut source, ty, &layout.shapes[at], trial));
                    let declared =
                        port.value_type.as_ref().map_or("no declared type".into(), Type::to_string);
                    Some(value.ok_or_else(|| {
                        format!(
                            "input {:?} has {declared}, which cannot be generated: give it",
                            port.name()
                        )
                    })?)
                }
            });
        }
        Ok(values)
    }
}

fn generate(
    source: &mut Source,
    value_type: &Type,
    shape: &[usize],
    trial: usize,
) -> Option<Value> {
    match value_type {
        Type::Tensor(data_type, _) => source.tensor(*data_type, shape.to_vec()).map(Value::Tensor),
        Type::Optional(_) if trial % 4 == 3 => Some(Value::None),
        Type::Optional(item) => generate(source, item, shape, trial),
        Type::Sequence(item) if matches!(**item, Type::Tensor(..)) => (0..[2, 3, 1][trial % 3])
            .map(|_| generate(source, item, shape, trial))
            .collect::<Option<_>>()
            .map(Value::Sequence),
        _ => None,
    }
}
