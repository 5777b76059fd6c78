//! Saving an optimizer's memory. Ids last for one process, so layers are named by their position.

use std::collections::HashMap;
use std::io::{Read, Write};

use sinnet_ops::backend::StepState;

use super::Optimizer;
use crate::format::{Fields, msgpack, optional, to_map};
use crate::{Attr, Error, Node, Order, ParamKey, Result};

impl Optimizer {
    /// All that this optimizer has learnt about `model`, and where its schedules stand. Its settings
    /// are not part of it.
    pub fn state_to_bytes(&self, model: &Node) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_state(model, &mut bytes)?;
        Ok(bytes)
    }

    /// Writes [`state_to_bytes`](Self::state_to_bytes) piece by piece, without a copy in memory.
    #[doc(hidden)]
    pub fn write_state(&self, model: &Node, output: &mut dyn Write) -> Result<()> {
        let positions: HashMap<u64, usize> =
            model.walk(Order::BreadthFirst).iter().map(Node::id).zip(0..).collect();
        let mut entries: Vec<_> = self
            .memory
            .iter()
            .filter_map(|(key, memory)| Some(((*positions.get(&key.id)?, &key.name), memory)))
            .collect();
        entries.sort_by_key(|(place, _)| *place);
        let params = entries.into_iter().map(|((layer, name), (steps, state))| {
            to_map(&[
                ("layer", Attr::from(layer)),
                ("name", name.as_str().into()),
                ("steps", (*steps).into()),
                ("first_moment", state.first_moment.clone().into()),
                ("second_moment", state.second_moment.clone().into()),
                ("average", state.average.clone().into()),
            ])
        });
        let state = to_map(&[
            ("step", Attr::from(self.step)),
            ("scores", Attr::List(self.scores.iter().map(|&score| score.into()).collect())),
            ("params", Attr::List(params.collect())),
        ]);
        msgpack::encode_to(output, &state)
    }

    /// Replaces this optimizer's memory with what was saved for a model that is built like `model`.
    /// On any error the optimizer is unchanged.
    pub fn load_state(&mut self, model: &Node, mut bytes: &[u8]) -> Result<()> {
        let len = bytes.len();
        self.read_state(model, &mut bytes, len)
    }

    /// [`load_state`](Self::load_state) for the next `len` bytes of `input`, which must have so many.
    #[doc(hidden)]
    pub fn read_state(&mut self, model: &Node, input: &mut dyn Read, len: usize) -> Result<()> {
        let mut file = Fields::new(msgpack::decode_from(input, len)?)?;
        let nodes = model.walk(Order::BreadthFirst);
        let mut list = |name| file.take(name, Vec::<Attr>::try_from);
        let scores = list("scores")?.into_iter().map(f64::try_from).collect::<Result<_>>()?;
        let memory = list("params")?
            .into_iter()
            .map(|entry| read_entry(entry, &nodes))
            .collect::<Result<_>>()?;
        (self.step, self.scores, self.memory) = (file.take("step", count)?, scores, memory);
        Ok(())
    }
}

/// A number of steps, with room to count on.
fn count(attr: Attr) -> Result<u64> {
    let count = i64::try_from(attr)?;
    count.try_into().map_err(|_| Error::mismatch("a count of 0 or more", count))
}

fn read_entry(entry: Attr, nodes: &[Node]) -> Result<(ParamKey, (u64, StepState))> {
    let mut entry = Fields::new(entry)?;
    let (layer, name): (usize, String) =
        (entry.take("layer", Attr::try_into)?, entry.take("name", Attr::try_into)?);
    let node = nodes
        .get(layer)
        .ok_or_else(|| Error::mismatch(format!("a layer below {}", nodes.len()), layer))?;
    let state = StepState {
        first_moment: entry.take("first_moment", optional)?,
        second_moment: entry.take("second_moment", optional)?,
        average: entry.take("average", optional)?,
    };
    for tensor in [&state.first_moment, &state.second_moment, &state.average].into_iter().flatten()
    {
        node.read().check_declared_shape(&name, tensor)?;
    }
    Ok((ParamKey::new(node.id(), name), (entry.take("steps", count)?, state)))
}
