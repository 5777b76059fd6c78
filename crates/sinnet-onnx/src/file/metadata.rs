//! Access to fields that stay unread: a model's metadata and producer, and annotations of a graph.
//!
//! A malformed one is skipped here, and written back as it was. Nothing that a model computes
//! depends on them.

use super::entry::Entry;
use super::schema::{annotation, graph, model, node};
use crate::graph::{Graph, Model, Node};
use crate::protobuf::{Field, fields};

impl Model {
    /// The keys and values of its metadata.
    pub fn metadata(&self) -> Vec<(String, String)> {
        let entries = self.unread.all(model::METADATA_PROPS).flat_map(Entry::read);
        entries.map(|entry| (entry.key, entry.value)).collect()
    }

    /// Sets one key of its metadata.
    pub fn set_metadata(&mut self, key: &str, value: &str) {
        let is_old_entry = |field: &Field| {
            field.number == model::METADATA_PROPS
                && Entry::read(field).is_ok_and(|entry| entry.key == key)
        };
        self.unread.retain(|field| !is_old_entry(field));
        self.unread.add(Entry::new(key, value).to_field(model::METADATA_PROPS));
    }

    /// The name and version of the program that made the model, or the empty string.
    pub fn producer(&self) -> String {
        let text = |number| self.unread.all(number).flat_map(Field::text).last();
        let name = text(model::PRODUCER_NAME).unwrap_or_default();
        let version = text(model::PRODUCER_VERSION).unwrap_or_default();
        format!("{name} {version}").trim().into()
    }

    /// Records the name and version of the program that made the model, in place of any earlier ones.
    pub fn set_producer(&mut self, name: &str, version: &str) {
        self.unread = self.unread.without(&[model::PRODUCER_NAME, model::PRODUCER_VERSION]);
        self.unread.add(Field::delimited(model::PRODUCER_NAME, name.to_owned().into()));
        self.unread.add(Field::delimited(model::PRODUCER_VERSION, version.to_owned().into()));
    }
}

impl Graph {
    /// The values that its quantization annotations and its nodes' sharding refer to.
    ///
    /// Those fields are written back unchanged, so these values must keep their names.
    pub(crate) fn annotated_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for message in self.unread.all(graph::QUANTIZATION_ANNOTATION).flat_map(Field::bytes) {
            for field in fields(message).flatten() {
                if field.number == annotation::TENSOR_NAME {
                    names.extend(field.text());
                } else if let Ok(parameter) = Entry::read(&field) {
                    names.push(parameter.value);
                }
            }
        }
        for node in self.nodes.iter().filter(|node| node.is_sharded()) {
            names.extend_from_slice(&node.inputs);
            names.extend_from_slice(&node.outputs);
        }
        names
    }
}

impl Node {
    /// Whether the file says how to split this node's work among devices.
    pub(crate) fn is_sharded(&self) -> bool {
        self.unread.has(node::DEVICE_CONFIGURATIONS)
    }
}
