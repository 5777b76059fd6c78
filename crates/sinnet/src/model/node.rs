//! A layer's state, and its dims, attrs and refs.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak};

use indexmap::IndexMap;

use super::{Attr, Backprop, LoweringRule, Mode, Order, Param, Shim};
use crate::{Error, Ops, RandomStream, Result, Value, current_ops, random};

/// A layer's forward function: from the input to the output and a backprop callback.
pub(crate) type Forward =
    Arc<dyn Fn(&Node, Value, Mode) -> Result<(Value, Backprop<Value, Value>)> + Send + Sync>;

/// A layer's init function, which may get samples of the input and of the output.
pub(crate) type Init =
    Arc<dyn Fn(&Node, Option<&Value>, Option<&Value>) -> Result<()> + Send + Sync>;

/// One layer's state: its dims, params, attrs, refs, children and shims.
///
/// A node is a shared handle, and two are equal when they are the same layer.
#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    id: u64,
    /// Never held while a child, a shim or a user's function runs.
    state: RwLock<State>,
}

/// Frees a tree level by level, since recursion would overflow the stack on a deep one.
impl Drop for Shared {
    fn drop(&mut self) {
        let mut pending = self.take_children();
        while let Some(Node(child)) = pending.pop() {
            // A child that has another owner lives on, and keeps its own children.
            if let Some(mut child) = Arc::into_inner(child) {
                pending.extend(child.take_children());
            }
        }
    }
}

impl Shared {
    fn take_children(&mut self) -> Vec<Node> {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        std::mem::take(&mut state.children)
    }
}

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) name: String,
    /// The short name of a built-in combinator, whose full name spells out all its children.
    pub(crate) combinator: Option<&'static str>,
    /// What the forward function computes, as steps of a lowered graph.
    pub(crate) lowering: Option<LoweringRule>,
    /// Whether a hook wraps the forward function. No plan or fast path may then skip calling it.
    pub(crate) has_hook: bool,
    /// Whether a gradient must be laid out like the output before the callback gets it.
    pub(crate) checks_gradient: bool,
    /// The id of the layer that this one was copied from.
    pub(crate) origin: Option<u64>,
    pub(crate) ops: Ops,
    pub(crate) forward: Forward,
    pub(crate) init: Init,
    pub(crate) dims: IndexMap<String, Option<usize>>,
    pub(crate) params: IndexMap<String, Param>,
    pub(crate) attrs: IndexMap<String, Attr>,
    pub(crate) refs: IndexMap<String, Ref>,
    pub(crate) children: Vec<Node>,
    pub(crate) shims: Vec<Arc<dyn Shim>>,
    /// Set by [`Node::seed_random`]. Without it the layer draws from the process-wide stream.
    pub(super) random: Option<RandomStream>,
}

/// A ref is weak, since it may name the node that holds it. The tree keeps its target alive.
#[derive(Clone, Default)]
pub(crate) struct Ref(Weak<Shared>);

impl Ref {
    pub(crate) fn to(target: Option<&Node>) -> Self {
        match target {
            Some(node) => Self(Arc::downgrade(&node.0)),
            None => Self(Weak::new()),
        }
    }

    pub(crate) fn target(&self) -> Option<Node> {
        self.0.upgrade().map(Node)
    }
}

/// What a layer knows about a dim, param or ref.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// The layer has nothing of this name.
    Unknown,
    /// The name is declared, but has no value yet.
    Declared,
    /// It has a value.
    Set,
}

impl Presence {
    /// The presence of a name whose entry, if it has one, is `entry`.
    pub(super) fn of<T>(entry: Option<&T>, is_set: impl FnOnce(&T) -> bool) -> Self {
        match entry.map(is_set) {
            None => Self::Unknown,
            Some(false) => Self::Declared,
            Some(true) => Self::Set,
        }
    }
}

/// The entry for `name`, or an error that suggests another.
pub(super) fn find<'a, T>(map: &'a IndexMap<String, T>, what: &str, name: &str) -> Result<&'a T> {
    map.get(name).ok_or_else(|| Error::unknown(what, name, map.keys()))
}

impl State {
    pub(crate) fn get_dim(&self, name: &str) -> Result<usize> {
        find(&self.dims, "dim", name)?.ok_or_else(|| Error::unset("dim", name))
    }

    pub(crate) fn set_dim(&mut self, name: &str, value: usize) -> Result<()> {
        if let Some(old) = *find(&self.dims, "dim", name)?
            && old != value
        {
            return Err(Error::mismatch(format!("{name} {old}"), value));
        }
        self.dims[name] = Some(value);
        Ok(())
    }
}

impl Node {
    pub(super) fn new(name: String, forward: Forward) -> Self {
        Self::with_state(State {
            name,
            combinator: None,
            lowering: None,
            has_hook: false,
            checks_gradient: true,
            origin: None,
            ops: current_ops(),
            forward,
            init: Arc::new(|node, _, _| node.allocate_params()),
            dims: IndexMap::new(),
            params: IndexMap::new(),
            attrs: IndexMap::new(),
            refs: IndexMap::new(),
            children: Vec::new(),
            shims: Vec::new(),
            random: None,
        })
    }

    /// A new layer with `state`, which is a changed copy of this one's.
    pub(crate) fn derive(&self, state: State) -> Self {
        Self::with_state(State { origin: Some(self.id()), ..state })
    }

    fn with_state(state: State) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self(Arc::new(Shared {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            state: RwLock::new(state),
        }))
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, State> {
        self.0.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.0.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// A number that no other node of this process has. It is not saved.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The name, which for built-in layers is Thinc's.
    pub fn name(&self) -> String {
        self.read().name.clone()
    }

    /// Renames this layer.
    pub fn set_name(&self, name: impl Into<String>) {
        self.write().name = name.into();
    }

    /// The operations of the device that this layer runs on.
    pub fn ops(&self) -> Ops {
        self.read().ops.clone()
    }

    /// The wrapped models of other frameworks.
    pub fn shims(&self) -> Vec<Arc<dyn Shim>> {
        self.read().shims.clone()
    }

    /// Gives each layer of this tree a random stream of its own, from `seed` and its position.
    /// That fixes the initial weights and the dropout masks, whatever else the process does.
    pub fn seed_random(&self, seed: u64) {
        for (position, node) in self.walk(Order::BreadthFirst).iter().enumerate() {
            node.write().random = Some(RandomStream::new(seed).fork(position as u64));
        }
    }

    /// A fresh random stream, for one use by this layer.
    pub fn random(&self) -> RandomStream {
        let own_seed = self.write().random.as_mut().map(RandomStream::next_u64);
        RandomStream::new(own_seed.unwrap_or_else(random::next_global))
    }
}

/// Dims: named sizes, such as `nI` and `nO` for the widths of the input and the output.
impl Node {
    /// The declared dims, in order.
    pub fn dim_names(&self) -> Vec<String> {
        self.read().dims.keys().cloned().collect()
    }

    /// Whether a dim is unknown, declared or set.
    pub fn has_dim(&self, name: &str) -> Presence {
        Presence::of(self.read().dims.get(name), Option::is_some)
    }

    /// A dim that is set.
    pub fn get_dim(&self, name: &str) -> Result<usize> {
        self.read().get_dim(name)
    }

    /// A dim, if it is set.
    pub fn maybe_get_dim(&self, name: &str) -> Option<usize> {
        self.read().dims.get(name).copied().flatten()
    }

    /// Sets a declared dim. Fails if it has another value already.
    pub fn set_dim(&self, name: &str, value: usize) -> Result<()> {
        self.write().set_dim(name, value)
    }

    /// Sets a declared dim, even to another value, provided that no param is allocated.
    pub fn force_dim(&self, name: &str, value: usize) -> Result<()> {
        let mut state = self.write();
        let has_weights = state.params.values().any(|param| param.value.is_some());
        if !has_weights && let Some(dim) = state.dims.get_mut(name) {
            *dim = None;
        }
        state.set_dim(name, value)
    }

    /// Sets a declared dim to the width of `sample`, if there is one.
    pub fn infer_dim(&self, name: &str, sample: Option<&Value>) -> Result<()> {
        match sample {
            Some(sample) => self.set_dim(name, sample.width()?),
            None => Ok(()),
        }
    }
}

/// Attrs: settings that are saved with the model.
impl Node {
    /// The attrs, in order.
    pub fn attr_names(&self) -> Vec<String> {
        self.read().attrs.keys().cloned().collect()
    }

    /// An attr, if there is one of this name.
    pub fn maybe_get_attr(&self, name: &str) -> Option<Attr> {
        self.read().attrs.get(name).cloned()
    }

    /// An attr as a `T`, such as `f64`, `usize`, `bool` or `String`.
    pub fn get_attr<T: TryFrom<Attr, Error: Into<Error>>>(&self, name: &str) -> Result<T> {
        let attr = find(&self.read().attrs, "attr", name)?.clone();
        T::try_from(attr)
            .map_err(|error| Error::invalid(format!("attr {name:?}: {}", error.into())))
    }

    /// Adds or replaces an attr.
    pub fn set_attr(&self, name: &str, value: impl Into<Attr>) {
        let value = value.into();
        // A custom attr's destructor is the user's code, so it runs after the lock is released.
        let _replaced = self.write().attrs.insert(name.into(), value);
    }
}

/// Refs: names for layers further down the tree.
impl Node {
    /// The declared refs, in order.
    pub fn ref_names(&self) -> Vec<String> {
        self.read().refs.keys().cloned().collect()
    }

    /// Whether a ref is unknown, declared or set.
    pub fn has_ref(&self, name: &str) -> Presence {
        Presence::of(self.read().refs.get(name), |reference| reference.target().is_some())
    }

    /// The layer that a ref names.
    pub fn get_ref(&self, name: &str) -> Result<Node> {
        find(&self.read().refs, "ref", name)?.target().ok_or_else(|| Error::unset("ref", name))
    }

    /// The layer that a ref names, if it is set.
    pub fn maybe_get_ref(&self, name: &str) -> Option<Node> {
        self.read().refs.get(name).and_then(Ref::target)
    }

    /// Points a ref at a layer of this tree, or with `None` only declares it.
    pub fn set_ref(&self, name: &str, target: Option<&Node>) -> Result<()> {
        let reference = self.checked_ref(name, target)?;
        self.write().refs.insert(name.into(), reference);
        Ok(())
    }

    pub(crate) fn checked_ref(&self, name: &str, target: Option<&Node>) -> Result<Ref> {
        if target.is_some_and(|target| !self.contains(target)) {
            return Err(Error::invalid(format!(
                "ref {name:?} names a layer outside this one's tree"
            )));
        }
        Ok(Ref::to(target))
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Node {}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.read();
        write!(f, "{} #{} {:?}", state.name, self.id(), state.dims)
    }
}
