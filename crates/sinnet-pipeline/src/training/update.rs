//! The forward and backward passes of all components over one batch.

use std::borrow::Cow;

use sinnet::{Backprop, Data, Error, Mode, Ops, Result, Sequences, Tensor, Value};
use sinnet_text::Doc;

use super::learners::Lesson;
use super::student::Student;
use super::{Example, TrainablePipeline};
use crate::layers::Input;

/// The output of a `tok2vec` that learns, while its listeners use it.
struct SharedContext {
    /// The `tok2vec`'s position in the pipeline.
    position: usize,
    vectors: Sequences,
    backprop: Backprop<Value, Value>,
    /// The sum of its listeners' gradients.
    gradient: Option<Tensor>,
}

impl TrainablePipeline {
    /// Adds a batch's gradients to the networks'. They are sums over its tokens, as in spaCy.
    /// Returns the name and the summed loss of each component that has one.
    pub fn update(&self, batch: &[&Example]) -> Result<Vec<(&str, f64)>> {
        let mut variants = Vec::new();
        for rehearsal in &self.rehearsals {
            // The networks are seeded for each step, and so is whatever is drawn from one.
            let mut random = self.models()?[0].random();
            variants.extend(rehearsal.variants(batch, self.tokenizer(), &mut random)?);
        }
        let batch: Vec<&Example> = batch.iter().copied().chain(&variants).collect();

        let mut docs: Vec<Cow<'_, Doc>> =
            batch.iter().map(|example| Cow::Borrowed(&example.doc)).collect();
        let mut contexts: Vec<SharedContext> = Vec::new();
        let mut losses = Vec::new();
        for (position, member) in self.members.iter().enumerate() {
            let in_member = |error| member.locate(error);
            let present: Vec<&Doc> = docs.iter().map(AsRef::as_ref).collect();
            match &self.students[position] {
                Some(student) if member.factory() == "tok2vec" => {
                    contexts.push(encode(student, position, &present).map_err(in_member)?);
                }
                Some(student) => {
                    let context = contexts
                        .iter_mut()
                        .find(|context| Some(context.position) == member.upstream);
                    let loss = learn(student, &batch, &present, context).map_err(in_member)?;
                    losses.push((member.name.as_str(), loss));
                }
                None => {}
            }
            if member.annotates {
                let mut annotated: Vec<Doc> = docs.into_iter().map(Cow::into_owned).collect();
                self.annotate_with(position, &mut annotated).map_err(in_member)?;
                docs = annotated.into_iter().map(Cow::Owned).collect();
            }
        }

        for SharedContext { vectors, backprop, gradient, .. } in contexts {
            if let Some(gradient) = gradient {
                backprop
                    .call_for_params(Sequences::new(gradient, vectors.lengths())?.into_value())?;
            }
        }
        Ok(losses)
    }

    /// Runs the component at `position`, with the weights that it has now.
    fn annotate_with(&self, position: usize, docs: &mut [Doc]) -> Result<()> {
        if self.members[position].is_trained {
            return self.load_one(&self.members[position])?.component()?.annotate(docs);
        }
        let at_start =
            self.at_start.as_ref().ok_or_else(|| Error::invalid("it is not initialized"))?;
        at_start.components[position].component()?.annotate(docs)
    }
}

fn encode(student: &Student, position: usize, docs: &[&Doc]) -> Result<SharedContext> {
    let network = student.network()?;
    let input = network.input(&*student.learner, docs, None)?;
    let input = input.ok_or_else(|| Error::invalid("the batch is empty"))?;
    let (output, backprop) = network.model.call(&input, Mode::Train)?;
    Ok(SharedContext {
        position,
        vectors: Sequences::from_value(output)?,
        backprop,
        gradient: None,
    })
}

/// Runs both passes of one component, and returns its loss.
fn learn(
    student: &Student,
    examples: &[&Example],
    docs: &[&Doc],
    context: Option<&mut SharedContext>,
) -> Result<f64> {
    let network = student.network()?;
    student.share_dropout_with_teacher()?;
    let vectors = context.as_ref().map(|context| &context.vectors);
    let Some(input) = network.input(&*student.learner, docs, vectors)? else { return Ok(0.0) };
    let (output, backprop) = network.model.call(&input, Mode::Train)?;
    let lesson = Lesson { student, examples, docs, model: &network.model, output: output.rows()? };
    let (loss, d_rows) = student.learner.gradient(&lesson)?;
    let d_output = output.with_rows(d_rows)?;

    let Some(context) = context else {
        backprop.call_for_params(d_output)?;
        return Ok(loss);
    };
    let d_features = student.learner.features_of(backprop.call(d_output)?)?;
    let Input { context: Some(d_vectors), .. } = d_features else {
        return Err(Error::invalid("its listener gave no gradient"));
    };
    match &mut context.gradient {
        Some(total) => Ops::cpu().accumulate(total, d_vectors.data())?,
        None => context.gradient = Some(d_vectors.data().clone()),
    }
    Ok(loss)
}
