//! The classes and the oracles' costs against spaCy's, on walks with and without mistakes.

use serde::Deserialize;
use serde_json::Value as Json;
use sinnet::Result;
use sinnet_text::files::Files;

use super::Oracle;
use super::arc_oracle::ArcOracle;
use super::entity_oracle::EntityOracle;
use super::projective::projective_arcs;
use crate::components::transitions::moves::{self, Move, Moves};
use crate::components::transitions::{Action, State, arc_eager, biluo};
use crate::training::Example;
use crate::training::tests::{ask_spacy, config_of, initialized, small_tok2vec, transition_model};

/// spaCy's cost for a move that is not allowed.
const NOT_ALLOWED: i32 = 9000;
/// How many of the examples must have each hard case.
const MIN_EXAMPLES: usize = 20;

#[derive(Deserialize)]
struct Answer {
    /// The walks use the last one's classes.
    inventories: Vec<Inventory>,
    /// One for each example.
    cases: Vec<Case>,
}

/// The classes that a component finds with these settings.
#[derive(Deserialize)]
struct Inventory {
    settings: Json,
    classes: Vec<String>,
}

#[derive(Deserialize)]
struct Case {
    features: Vec<String>,
    /// Each gold token's head and relation, once no arcs cross.
    lifted: Vec<(usize, String)>,
    walks: Vec<Vec<Step>>,
}

#[derive(Deserialize)]
struct Step {
    costs: Vec<i32>,
    chosen: usize,
}

impl Answer {
    /// Fails if the sample is too easy to prove much.
    fn assert_covers(&self, features: &[&str]) {
        let of_both = [
            "whitespace",
            "token without gold",
            "split token",
            "merged tokens",
            "preset sentence start",
        ];
        for feature in of_both.iter().chain(features) {
            let has_it = |case: &&Case| case.features.iter().any(|found| found == feature);
            let count = self.cases.iter().filter(has_it).count();
            assert!(count >= MIN_EXAMPLES, "only {count} examples have: {feature}");
        }
        let walks = self.cases.iter().flat_map(|case| &case.walks);
        let state_count: usize = walks.map(Vec::len).sum();
        assert!(state_count > 9000, "only {state_count} states");
    }

    /// Checks the classes that the learner saves under each of the settings. Returns the last.
    fn check_classes<A: Action>(
        &self,
        factory: &str,
        examples: &[Example],
        name_of: fn(Move<A>) -> String,
    ) -> Result<Moves<A>> {
        let mut last = None;
        for Inventory { settings, classes } in &self.inventories {
            let mut config = config_of(&[(factory, settings.clone())]);
            config["components"][factory]["model"] = transition_model(factory, small_tok2vec());
            let files = initialized(&config, examples)?.files()?;
            let file = Files::Memory(&files).file(&format!("{factory}/moves"));
            let moves = Moves::new(&moves::read(&file)?)?;
            let names: Vec<String> = moves.as_slice().iter().copied().map(name_of).collect();
            assert_eq!(&names, classes, "with {settings}");
            last = Some(moves);
        }
        Ok(last.expect("spaCy names some classes"))
    }
}

impl Case {
    /// Makes the moves that spaCy made, compares the costs in each state, and returns those states.
    fn replay<S: State>(
        &self,
        start: &S,
        oracle: &impl Oracle<S>,
        moves: &Moves<S::Action>,
        example: &Example,
    ) -> Vec<S> {
        let place =
            format!("{}, {:?}, which has {:?}", example.place, example.doc.text(), self.features);
        let mut states = Vec::new();
        for walk in &self.walks {
            let mut state = start.clone();
            for (number, step) in walk.iter().enumerate() {
                assert!(!state.is_final(), "it ends before step {number} of {place}");
                assert_eq!(costs_in(&state, oracle, moves), step.costs, "step {number} of {place}");
                states.push(state.clone());
                state.apply(moves.as_slice()[step.chosen]);
            }
            assert!(state.is_final(), "it goes on after the end of {place}");
        }
        states
    }
}

fn costs_in<S: State>(state: &S, oracle: &impl Oracle<S>, moves: &Moves<S::Action>) -> Vec<i32> {
    let is_allowed = state.allowed_moves();
    let cost_of = oracle.costs(state);
    let cost = |&candidate| if is_allowed(candidate) { cost_of(candidate) } else { NOT_ALLOWED };
    moves.as_slice().iter().map(cost).collect()
}

/// What spaCy calls one of the parser's moves.
fn arc_move_name(Move { action, label }: Move<arc_eager::Action>) -> String {
    let letter = ["S", "D", "L", "R", "B"][action as usize];
    if label.is_set() { format!("{letter}-{label}") } else { letter.into() }
}

/// What spaCy calls one of the entity recognizer's moves.
fn entity_move_name(Move { action, label }: Move<biluo::Action>) -> String {
    let letter = ["M", "B", "I", "L", "U", "O"][action as usize];
    if action == biluo::Action::Outside { letter.into() } else { format!("{letter}-{label}") }
}

#[test]
fn the_parser_has_the_classes_and_the_costs_of_spacy() -> Result<()> {
    let (examples, answer): (_, Answer) = ask_spacy("parser")?;
    answer.assert_covers(&[
        "crossing arcs",
        "several sentences",
        "no sentences",
        "merged across sentences",
        "some arcs missing",
        "no arcs",
    ]);
    let moves = answer.check_classes("parser", &examples, arc_move_name)?;

    let known_labels = moves.labels();
    let mut rare_arc_count = 0;
    let mut put_back_count = 0;
    for (example, case) in examples.iter().zip(&answer.cases) {
        let arcs = projective_arcs(&example.gold)?;
        let lifted: Vec<_> = arcs.iter().map(|arc| (arc.head, arc.label.to_string())).collect();
        assert_eq!(lifted, case.lifted, "{}", example.place);
        for (child, arc) in arcs.iter().enumerate() {
            rare_arc_count += usize::from(arc.head != child && !known_labels.contains(&arc.label));
        }

        let oracle = ArcOracle::new(example, &example.doc, &moves)?;
        let states = case.replay(&arc_eager::State::new(&example.doc), &oracle, &moves, example);
        put_back_count += states.iter().filter(|state| !state.put_back.is_empty()).count();
    }
    assert!(rare_arc_count > 100, "only {rare_arc_count} arcs fall back to `dep`");
    assert!(put_back_count > 500, "only {put_back_count} states have a token that was put back");
    Ok(())
}

#[test]
fn the_entity_recognizer_has_the_classes_and_the_costs_of_spacy() -> Result<()> {
    let (examples, answer): (_, Answer) = ask_spacy("ner")?;
    answer.assert_covers(&[
        "split token in an entity",
        "merged across an entity's start",
        "some entity tags missing",
        "no entity tags",
        "incorrect spans",
        "preset entity",
    ]);
    let moves = answer.check_classes("ner", &examples, entity_move_name)?;

    let incorrect_key = answer.inventories[0].settings["incorrect_spans_key"].as_str();
    let mut open_count = 0;
    for (example, case) in examples.iter().zip(&answer.cases) {
        let oracle = EntityOracle::new(example, incorrect_key, &[]);
        let states = case.replay(&biluo::State::new(&example.doc), &oracle, &moves, example);
        open_count += states.iter().filter(|state| state.open.is_some()).count();
    }
    assert!(open_count > 1000, "only {open_count} states have an open entity");
    Ok(())
}
