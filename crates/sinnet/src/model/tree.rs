//! Walking, copying and editing a tree of layers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Attr, Node, Ref, Shim, State};
use crate::{Error, Result};

/// An order in which to visit a tree. A shared layer comes once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Level by level. Files hold layers in this order.
    BreadthFirst,
    /// Depth first, each layer before its children.
    PreOrder,
    /// Depth first, each layer after its children.
    PostOrder,
}

/// The tree below a layer.
impl Node {
    /// The direct children, in order.
    pub fn children(&self) -> Vec<Node> {
        self.read().children.clone()
    }

    /// The child at `index`.
    pub fn child(&self, index: usize) -> Result<Node> {
        let state = self.read();
        let Some(child) = state.children.get(index) else {
            let actual = format!("{} children", state.children.len());
            return Err(Error::mismatch(format!("a child at index {index}"), actual));
        };
        Ok(child.clone())
    }

    /// Replaces the children. Fails if one of them contains this layer.
    pub fn set_children(&self, children: Vec<Node>) -> Result<()> {
        if children.iter().any(|child| child.contains(self)) {
            return Err(Error::invalid(format!("layer {:?} cannot contain itself", self.name())));
        }
        // Dropping the old children may run a user's code, so it happens after the lock is released.
        let _replaced = std::mem::replace(&mut self.write().children, children);
        Ok(())
    }

    /// This layer and all below it.
    pub fn walk(&self, order: Order) -> Vec<Node> {
        match order {
            Order::BreadthFirst => self.walk_breadth_first(),
            Order::PreOrder | Order::PostOrder => self.walk_depth_first(order),
        }
    }

    fn walk_breadth_first(&self) -> Vec<Node> {
        let mut seen = HashSet::from([self.id()]);
        // The result is also the queue: the layers from `next` on have not been expanded yet.
        let mut visited = vec![self.clone()];
        let mut next = 0;
        while next < visited.len() {
            for child in visited[next].children() {
                if seen.insert(child.id()) {
                    visited.push(child);
                }
            }
            next += 1;
        }
        visited
    }

    /// Keeps its own stack, since recursion would overflow the thread's on a deep tree.
    fn walk_depth_first(&self, order: Order) -> Vec<Node> {
        let mut seen = HashSet::from([self.id()]);
        let mut pre_order = vec![self.clone()];
        let mut post_order = Vec::new();
        let mut stack = vec![(self.clone(), self.children().into_iter())];
        while let Some((node, remaining_children)) = stack.last_mut() {
            let Some(child) = remaining_children.next() else {
                post_order.push(node.clone());
                stack.pop();
                continue;
            };
            if seen.insert(child.id()) {
                stack.push((child.clone(), child.children().into_iter()));
                pre_order.push(child);
            }
        }
        if order == Order::PreOrder { pre_order } else { post_order }
    }

    /// See [`Model::copy`](crate::Model::copy).
    pub fn copy(&self) -> Result<Node> {
        // Both maps are keyed by the original, so that what was shared stays shared.
        let mut shim_copies = HashMap::new();
        let mut copies: HashMap<u64, Node> = HashMap::new();
        for (node, shim) in self.all_shims() {
            let copy = shim.copy().map_err(|error| self.locate(&node, error))?;
            shim_copies.insert(shim.identity(), copy);
        }

        // In this order a layer's children have been copied before it.
        for node in self.walk(Order::PostOrder) {
            let mut state = node.read().clone();
            let children = state.children.iter().filter_map(|child| copies.get(&child.id()));
            state.children = children.cloned().collect();
            let shims = state.shims.iter().filter_map(|shim| shim_copies.get(&shim.identity()));
            state.shims = shims.cloned().collect();
            // With the original's random stream, the copy would get the same weights and masks.
            state.random = None;
            for param in state.params.values_mut() {
                param.detach()?;
            }
            copy_custom_attrs(&mut state).map_err(|error| self.locate(&node, error))?;

            let copy = node.derive(state);
            copies.insert(node.id(), copy.clone());
            copy.retarget_refs(|target| copies.get(&target.id()).cloned());
        }
        Ok(copies[&self.id()].clone())
    }

    /// Removes `node` wherever it is a child, and unsets the refs to what leaves the tree.
    pub fn remove_node(&self, node: &Node) {
        for parent in self.walk(Order::BreadthFirst) {
            parent.write().children.retain(|child| child != node);
        }
        self.unset_stray_refs();
    }

    /// Puts `new` wherever `old` is a child or a ref's target, and says whether `old` was in the
    /// tree. Layers inside `new` are left alone, so `new` may wrap `old`.
    pub fn replace_node(&self, old: &Node, new: &Node) -> bool {
        let nodes = self.walk(Order::BreadthFirst);
        let inside_new: HashSet<u64> = new.walk(Order::BreadthFirst).iter().map(Node::id).collect();
        let replace = |node: Node| if node == *old { new.clone() } else { node };
        for node in &nodes {
            if node == old || inside_new.contains(&node.id()) {
                continue;
            }
            let children = node.children().into_iter().map(replace).collect();
            node.write().children = children;
            node.retarget_refs(|target| Some(replace(target)));
        }
        self.unset_stray_refs();
        nodes.contains(old)
    }

    /// Replaces every layer of the tree with `wrapper(layer)`, and returns the wrapped root.
    pub fn wrap_model_recursive(
        &self,
        mut wrapper: impl FnMut(&Node) -> Result<Node>,
    ) -> Result<Node> {
        for node in &self.walk(Order::BreadthFirst)[1..] {
            self.replace_node(node, &wrapper(node)?);
        }
        wrapper(self)
    }

    /// Sets `attr` on each layer of the tree that is named `layer` and has that attr already.
    /// Returns the number of layers changed.
    pub fn change_attr_values(&self, layer: &str, attr: &str, value: impl Into<Attr>) -> usize {
        self.replace_attrs(|node| node.name() == layer, attr, &value.into())
    }

    /// Sets `dropout_rate` on each layer of the tree that has it. Returns their number.
    pub fn set_dropout_rate(&self, rate: f64) -> usize {
        self.replace_attrs(|_| true, "dropout_rate", &rate.into())
    }

    fn replace_attrs(&self, select: impl Fn(&Node) -> bool, attr: &str, value: &Attr) -> usize {
        let mut changed = 0;
        for node in self.walk(Order::BreadthFirst) {
            if select(&node) && node.maybe_get_attr(attr).is_some() {
                node.set_attr(attr, value.clone());
                changed += 1;
            }
        }
        changed
    }

    /// Adds to `error` the path from this layer down to `target`.
    pub fn locate(&self, target: &Node, mut error: Error) -> Error {
        // Each layer's parent, and its index there. A shared layer gets its shortest path.
        let mut parents = HashMap::new();
        for parent in self.walk(Order::BreadthFirst) {
            for (index, child) in parent.children().into_iter().enumerate() {
                parents.entry(child.id()).or_insert((parent.clone(), index));
            }
        }
        let mut node = target;
        loop {
            error = error.in_layer(&node.label());
            let Some((parent, index)) = parents.get(&node.id()) else { return error };
            if parent.read().children.len() > 1 {
                error = error.in_child(*index);
            }
            node = parent;
        }
    }

    pub(super) fn contains(&self, node: &Node) -> bool {
        self.walk(Order::BreadthFirst).contains(node)
    }

    /// Each shim of the tree once, with the first layer that holds it.
    pub(crate) fn all_shims(&self) -> Vec<(Node, Arc<dyn Shim>)> {
        let mut seen = HashSet::new();
        let mut shims = Vec::new();
        for node in self.walk(Order::BreadthFirst) {
            for shim in node.shims() {
                if seen.insert(shim.identity()) {
                    shims.push((node.clone(), shim));
                }
            }
        }
        shims
    }

    /// Points each ref at what `retarget` gives for its present target.
    fn retarget_refs(&self, retarget: impl Fn(Node) -> Option<Node>) {
        let mut refs = self.read().refs.clone();
        for reference in refs.values_mut() {
            let new_target = reference.target().and_then(&retarget);
            *reference = Ref::to(new_target.as_ref());
        }
        self.write().refs = refs;
    }

    /// Unsets each ref whose target is no longer below the layer that holds it.
    fn unset_stray_refs(&self) {
        for node in self.walk(Order::BreadthFirst) {
            node.retarget_refs(|target| if node.contains(&target) { Some(target) } else { None });
        }
    }
}

/// Replaces each custom attr that must not be shared with its copy.
fn copy_custom_attrs(state: &mut State) -> Result<()> {
    for attr in state.attrs.values_mut() {
        if let Attr::Custom(object) = attr
            && let Some(copy) = object.copy()?
        {
            *attr = copy;
        }
    }
    Ok(())
}
