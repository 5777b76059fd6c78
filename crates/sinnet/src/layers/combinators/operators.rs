//! `>>`, `|`, `+` and `chain!`: the combinators as operators, with their types checked.

use std::marker::PhantomData;
use std::ops::{Add, BitOr, Shr};

use crate::{Data, Model, Node, Rows, layers};

/// Chains any number of layers on one level, with their types checked.
///
/// `a >> b >> c` nests, as it does in Thinc: it is `chain![chain![a, b], c]`. The two compute the
/// same, but their files differ.
///
/// ```
/// use sinnet::chain;
/// use sinnet::layers::{relu, softmax};
///
/// assert_eq!(chain![relu(8), relu(8), softmax(2)].children().len(), 3);
/// assert_eq!((relu(8) >> relu(8) >> softmax(2)).children().len(), 2);
/// ```
#[macro_export]
macro_rules! chain {
    ($first:expr $(, $next:expr)+ $(,)?) => {
        $crate::Chain::new($first)$(.then($next))+.build()
    };
}

/// What [`chain!`] expands to.
#[doc(hidden)]
pub struct Chain<In, Out>(Vec<Node>, PhantomData<fn(In) -> Out>);

impl<In: Data, Out: Data> Chain<In, Out> {
    pub fn new(first: Model<In, Out>) -> Self {
        Self(vec![first.into()], PhantomData)
    }

    pub fn then<Next: Data>(mut self, next: Model<Out, Next>) -> Chain<In, Next> {
        self.0.push(next.into());
        Chain(self.0, PhantomData)
    }

    pub fn build(self) -> Model<In, Out> {
        layers::chain(self.0.iter().map(Node::typed::<In, In>)).typed()
    }
}

/// [`chain`](layers::chain): feeds the left layer's output to the right one.
impl<In: Data, Middle: Data, Out: Data> Shr<Model<Middle, Out>> for Model<In, Middle> {
    type Output = Model<In, Out>;

    fn shr(self, next: Model<Middle, Out>) -> Model<In, Out> {
        chain![self, next]
    }
}

/// [`concatenate`](layers::concatenate): joins the outputs of both layers side by side.
impl<In: Data, Out: Rows> BitOr for Model<In, Out> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        layers::concatenate([self, other])
    }
}

/// [`add`](layers::add): sums the outputs of both layers.
impl<In: Data, Out: Rows> Add for Model<In, Out> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        layers::add([self, other])
    }
}
